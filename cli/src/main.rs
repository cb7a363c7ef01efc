//! `kubectl hostconfig`.

mod agent;
mod cluster;
mod complete;
mod connect;
#[cfg(test)]
mod fixture;
mod lint;
mod page;
mod plan;
#[cfg(test)]
#[path = "../../e2e/fixtures/released.rs"]
mod released;
mod snapshot;
mod status;
mod steer;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{
    cluster::Error,
    page::{Format, Page, Tone},
};

const BINARY: &str = "kubectl-hostconfig";

#[derive(Parser)]
#[command(name = BINARY, bin_name = "kubectl hostconfig", version)]
#[command(about = "Inspects, previews and steers the HostConfigs that keep nodes configured")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The form of the output
    #[arg(short, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    connection: connect::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is stuck, on which node, and what to do about it
    #[command(after_help = "Examples:
  kubectl hostconfig status
  kubectl hostconfig status --node worker-3
  kubectl hostconfig status haproxy --watch --timeout 10m")]
    Status(status::Arguments),
    /// Show what applying the files would do on each node, and change no host
    #[command(after_help = "Examples:
  kubectl hostconfig plan -f haproxy.yaml --diff
  kustomize build . | kubectl hostconfig plan -f -

Exits 0 if nothing would change, 2 if something would, 3 if the plan is incomplete,
and 1 if something would fail, or on an error.")]
    Plan(plan::Arguments),
    /// Check manifests as the API server and the controller would, with no cluster
    Lint(lint::Arguments),
    /// Try what has failed again now
    Retry {
        /// The configs to retry
        #[arg(required = true, value_name = "CONFIG", value_parser = cluster::config_name)]
        configs: Vec<String>,
    },
    /// Stop rolling out and repairing; nothing is reverted
    #[command(after_help = "Examples:
  kubectl hostconfig pause haproxy                   one config, on every node
  kubectl hostconfig pause --node worker-3           every config, on one node
  kubectl hostconfig pause haproxy --node worker-3   one config, on one node")]
    Pause(steer::Scope),
    /// Undo a pause
    Resume(steer::Scope),
    /// Print a shell's completion script for kubectl-hostconfig
    #[command(after_help = "To complete `kubectl hostconfig`, with config and node names, \
link this program\nonto your PATH as kubectl_complete-hostconfig.")]
    Completion { shell: clap_complete::Shell },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if complete::is_asked_by_kubectl() {
        return complete::answer_kubectl().await;
    }
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap's own code for bad usage is 2, which here means changes.
        Err(error) => return u8::from(error.print().is_err() || error.use_stderr()).into(),
    };
    run(arguments).await.unwrap_or_else(|error| {
        let mut page = Page::default();
        for line in error.to_string().lines() {
            page.line([Tone::Bad.of("error: "), line.into()]);
        }
        page.eprint();
        ExitCode::FAILURE
    })
}

async fn run(Arguments { command, output, connection }: Arguments) -> Result<ExitCode, Error> {
    match command {
        Command::Status(arguments) => status::run(&connection.connect()?, &arguments, output).await,
        Command::Plan(arguments) => plan::run(&connection, &arguments, output).await,
        Command::Lint(arguments) => Ok(lint::run(&arguments, output)),
        Command::Retry { configs } => steer::retry(&connection.connect()?, &configs, output).await,
        Command::Pause(scope) => steer::pause(&connection.connect()?, &scope, true, output).await,
        Command::Resume(scope) => steer::pause(&connection.connect()?, &scope, false, output).await,
        Command::Completion { shell } => Ok(complete::script(shell)),
    }
}
