//! `hostconfig-agent apply`: the same engine on the local host, with no cluster.

mod arguments;
mod print;
mod start;

use std::{collections::VecDeque, process::ExitCode};

use hostconfig_crds::{
    conditions::{DRIFTED, READY, is_true},
    reason::Reason,
};
use jiff::Timestamp;

pub use self::arguments::{Arguments, Format};
use self::{print::print, start::start};
use crate::{
    exec,
    model::{
        Problem,
        protocol::{Report, stopped_by},
    },
    plan::Changed,
};

/// The number of changes that a report lists with `--watch`.
const CHANGES_KEPT: usize = 1000;

type Error = Box<dyn std::error::Error>;

pub fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    exec::block_on(converge(arguments))?
}

async fn converge(arguments: &Arguments) -> Result<ExitCode, Error> {
    let mut names = Vec::new();
    let mut engine = match start(arguments, &mut names).await {
        Ok(engine) => engine,
        Err(problem) => {
            if arguments.output == Format::Json {
                print(arguments, &stopped(&names, &problem), &VecDeque::new())?;
            }
            return Err(match problem.reason {
                Reason::InvalidSpec | Reason::Unsupported => problem.into(),
                reason => format!("{}: {problem}", reason.as_str()).into(),
            });
        }
    };
    let (mut changes, mut shown) = (VecDeque::new(), None::<(Report, VecDeque<Changed>)>);
    loop {
        let (mut report, is_working) = match engine.next().await {
            exec::Output::Report { report, is_working } => (*report, is_working),
            exec::Output::Changed(change) => {
                changes.push_back(change);
                if arguments.watch && changes.len() > CHANGES_KEPT {
                    changes.pop_front();
                }
                continue;
            }
            _ => continue,
        };
        if let Some(problem) = &report.problem {
            // The last report of the same problem is reused, because a new one would differ in its time and
            // be printed again.
            let same =
                shown.as_ref().map(|(last, _)| last).filter(|last| last.problem == report.problem);
            report = same.cloned().unwrap_or_else(|| stopped(&names, problem));
        }
        let is_news =
            shown.as_ref().is_none_or(|(last, listed)| (last, listed) != (&report, &changes));
        // Text is printed only once the work is done, because the log already shows every step.
        if is_news && (arguments.output == Format::Json || !is_working) {
            print(arguments, &report, &changes)?;
            if !arguments.watch {
                // The process is about to exit, which frees the engine's memory much faster than dropping it.
                std::mem::forget(engine);
                return Ok(exit_code(&report, arguments.audit));
            }
            shown = Some((report, changes.clone()));
        }
    }
}

fn stopped(names: &[String], problem: &Problem) -> Report {
    let problem = problem.clone().permanent();
    let report = |name: &String| stopped_by(&problem, (name, name, name), 1, Timestamp::now());
    let configs = names.iter().map(report).collect();
    Report { configs, problem: Some(problem), ..Report::default() }
}

fn exit_code(report: &Report, audit: bool) -> ExitCode {
    if !report.configs.iter().all(|config| is_true(&config.conditions, READY)) {
        return ExitCode::FAILURE;
    }
    if audit && report.configs.iter().any(|config| is_true(&config.conditions, DRIFTED)) {
        ExitCode::from(2)
    } else {
        ExitCode::SUCCESS
    }
}
