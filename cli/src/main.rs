//! `kubectl hostconfig`.

mod arguments;
mod audit;
mod cluster;
mod complete;
mod connect;
mod control;
mod doctor;
mod done;
#[cfg(test)]
mod fixture;
mod history;
mod interruption;
mod lint;
mod name;
mod node;
mod one_off;
mod page;
mod patch;
mod plan;
mod pods;
mod proxy;
#[cfg(test)]
#[path = "../../e2e/fixtures/released.rs"]
mod released;
mod selectors;
mod snapshot;
mod status;
mod undo;
mod updates;
mod wait;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    arguments::{Arguments, Command},
    cluster::Error,
    page::{Format, Page, Tone},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if complete::is_asked_by_kubectl() {
        return complete::answer_kubectl().await;
    }
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap exits with 2 on bad usage, but here 2 means that there are changes or findings.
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
        Command::Audit(arguments) => audit::run(&connection.connect()?, &arguments, output).await,
        _ if output == Format::Csv => {
            Err(Error::Other("only `audit` has a CSV; use --output text or json".into()))
        }
        Command::Status(arguments) => status::run(&connection.connect()?, &arguments, output).await,
        Command::Plan(arguments) => plan::run(&connection, &arguments, output).await,
        Command::Lint(arguments) => Ok(lint::run(&arguments, output)),
        Command::Doctor => doctor::run(&connection.connect()?, output).await,
        Command::History(arguments) => {
            history::run(&connection.connect()?, &arguments, output).await
        }
        Command::Undo(arguments) => undo::run(&connection.connect()?, &arguments, output).await,
        Command::Updates(arguments) => {
            updates::run(&connection.connect()?, &arguments, output).await
        }
        Command::Patch { config } => patch::run(&connection.connect()?, &config, output).await,
        Command::Run(arguments) => one_off::run(&connection.connect()?, &arguments, output).await,
        Command::Reboot(arguments) => {
            one_off::reboot(&connection.connect()?, &arguments, output).await
        }
        Command::Retry { configs } => {
            control::retry(&connection.connect()?, &configs, output).await
        }
        Command::Pause(scope) => control::pause(&connection.connect()?, &scope, true, output).await,
        Command::Resume(scope) => {
            control::pause(&connection.connect()?, &scope, false, output).await
        }
        Command::Completion { shell } => Ok(complete::script(shell)),
    }
}
