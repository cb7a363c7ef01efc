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
    if output == Format::Csv && !matches!(command, Command::Audit(_)) {
        return Err(Error::other("only `audit` has a CSV; use --output text or json"));
    }
    let cluster = || connection.connect();
    match command {
        Command::Audit(asked) => audit::run(&cluster()?, &asked, output).await,
        Command::Status(asked) => status::run(&cluster()?, &asked, output).await,
        Command::Plan(asked) => plan::run(&connection, &asked, output).await,
        Command::Lint(asked) => Ok(lint::run(&asked, output)),
        Command::Doctor => doctor::run(&cluster()?, output).await,
        Command::History(asked) => history::run(&cluster()?, &asked, output).await,
        Command::Undo(asked) => undo::run(&cluster()?, &asked, output).await,
        Command::Updates(asked) => updates::run(&cluster()?, &asked, output).await,
        Command::Patch { config } => patch::run(&cluster()?, &config, output).await,
        Command::Run(asked) => one_off::run(&cluster()?, &asked, output).await,
        Command::Reboot(asked) => one_off::reboot(&cluster()?, &asked, output).await,
        Command::Retry { configs } => control::retry(&cluster()?, &configs, output).await,
        Command::Pause(scope) => control::pause(&cluster()?, &scope, true, output).await,
        Command::Resume(scope) => control::pause(&cluster()?, &scope, false, output).await,
        Command::Completion { shell } => Ok(complete::script(shell)),
    }
}
