//! The hostconfig agent: converges one host, for a cluster or on its own.

mod apply;
mod clock;
mod cluster;
mod exec;
mod host;
mod kinds;
mod model;
mod packages;
mod plan;
mod render;
mod store;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use self::apply::Format;

/// What the fleet benchmark needs to run the agent's Kubernetes code with a fake engine.
#[doc(hidden)]
pub mod bench {
    pub use crate::{
        cluster::relay_without_host,
        model::protocol::{Report, ToEngine},
    };
}

#[derive(Parser)]
#[command(version, about = "Keeps this host as its HostConfigs declare")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The form of the log on standard error
    #[arg(long, global = true, value_enum, default_value = "text")]
    log_format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Converge this host from files, with no cluster
    ///
    /// Exits 0 when converged, 1 on failure or bad input, and 2 when --audit finds drift.
    Apply(apply::Arguments),
    /// Serve this node's HostState, as the DaemonSet does
    Run(cluster::Settings),
    #[command(hide = true)]
    Engine { node_name: String },
    #[command(hide = true)]
    Guard,
    #[command(hide = true)]
    Render,
    #[command(hide = true)]
    Job { directory: PathBuf, keep: usize },
}

pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap's own code for bad usage is 2, which here means drift.
        Err(error) => {
            return if error.print().is_ok() && !error.use_stderr() {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            };
        }
    };
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match arguments.log_format {
        Format::Text => log.init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
    // The modes of the files that we create must not depend on the umask of whoever started us.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));

    run(arguments.command, arguments.log_format).unwrap_or_else(|error| {
        match arguments.log_format {
            Format::Text => {
                eprintln!("error: {}", hostconfig_text::printable(&error.to_string()))
            }
            Format::Json => tracing::error!("{error}"),
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command, log_format: Format) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        Command::Apply(arguments) => return apply::run(&arguments),
        Command::Run(settings) => cluster::run(settings, log_format == Format::Json)?,
        Command::Engine { node_name } => match exec::serve::serve(node_name)? {},
        Command::Guard => exec::guard::run()?,
        Command::Render => render::sandbox::serve()?,
        Command::Job { directory, keep } => host::local::runner::run(&directory, keep)?,
    }
    Ok(ExitCode::SUCCESS)
}
