//! `hostconfig-agent apply`: the same engine on the local host, with no cluster.

use std::{
    collections::VecDeque,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use hostconfig_crds::{
    RETRY_ANNOTATION,
    conditions::{DRIFTED, READY, is_true},
    host_config::{HostConfig, Mode},
    host_state::{Assignment, ConfigReport, HostStateSpec, Preview, Repair, Retained},
    manifest::{self, Diagnostic},
    reason::Reason,
    revision::{Resolved, Revision},
    seal::Key,
};
use hostconfig_text::printable;
use kube::ResourceExt;
use serde::Serialize;

use crate::{
    exec::{self, Engine, Inbox, LocalEngine},
    host::local::facts,
    model::{
        places::STATE_DIRECTORY,
        problem::Problem,
        protocol::{Report, ToEngine, stopped_by},
    },
    plan::{Changed, Settings},
    store::{Machine, Store},
};

/// While watching.
const CHANGES_KEPT: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Change nothing: report what would change, and exit 2 if anything would
    #[arg(long)]
    audit: bool,
    /// With --audit: also run each `validate` on a copy, and simulate the package transactions
    #[arg(long, requires = "audit")]
    validate: bool,
    /// Keep the host converged until interrupted
    #[arg(long)]
    watch: bool,
    /// The form of the result on standard output
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    /// HostConfigs, with the ConfigMaps and Secrets that they use; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Output<'a> {
    configs: &'a [ConfigReport],
    changes: &'a VecDeque<Changed>,
    repairs: &'a [Repair],
    retained: &'a [Retained],
    /// What stops every config.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Stop<'a>>,
}

#[derive(Serialize)]
struct Stop<'a> {
    reason: Reason,
    message: &'a str,
}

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
                print(arguments, &stopped(names.iter(), &problem), &VecDeque::new())?;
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
            // Its time would differ from each look to the next.
            let same =
                shown.as_ref().map(|(last, _)| last).filter(|last| last.problem == report.problem);
            report = same.cloned().unwrap_or_else(|| stopped(names.iter(), problem));
        }
        let is_news =
            shown.as_ref().is_none_or(|(last, listed)| (last, listed) != (&report, &changes));
        // When watching, the log already tells a person of every step.
        if is_news && (arguments.output == Format::Json || !is_working) {
            print(arguments, &report, &changes)?;
            if !arguments.watch {
                // The process ends here, which frees it far sooner.
                std::mem::forget(engine);
                return Ok(exit_code(&report, arguments.audit));
            }
            shown = Some((report, changes.clone()));
        }
    }
}

fn stopped<'a>(names: impl Iterator<Item = &'a String>, problem: &Problem) -> Report {
    let problem = problem.clone().permanent();
    let configs = names
        .map(|name| stopped_by(&problem, (name, name, name), 1, jiff::Timestamp::now()))
        .collect();
    Report { configs, problem: Some(problem), ..Report::default() }
}

/// `names` gets those of the configs, as soon as they are known.
async fn start(arguments: &Arguments, names: &mut Vec<String>) -> Result<LocalEngine, Problem> {
    let lines = |diagnostics: Vec<Diagnostic>| {
        let lines: Vec<String> = diagnostics.iter().map(ToString::to_string).collect();
        Problem::new(Reason::InvalidSpec, lines.join("\n"))
    };
    let manifests = manifest::read(&arguments.files).map_err(lines)?;
    for warning in manifests
        .configs
        .iter()
        .flat_map(|config| manifests.slips(config).1)
        .chain(manifests.warnings.clone())
    {
        eprintln!("warning: {warning}");
    }
    if manifests.configs.is_empty() {
        return Err(Problem::new(Reason::InvalidSpec, "there is no HostConfig in the files given"));
    }
    let is_guarded =
        |config: &&HostConfig| config.spec.rollout.rolls_back_after().is_some() && !arguments.audit;
    for name in manifests.configs.iter().filter(is_guarded).map(ResourceExt::name_any) {
        eprintln!(
            "warning: {name}: spec.rollout.onFailure: nothing is rolled back without a cluster"
        );
    }
    for config in manifests.configs.iter().filter(|config| config.spec.updates.is_some()) {
        eprintln!(
            "warning: {}: spec.updates: nothing is patched without a cluster",
            config.name_any()
        );
    }
    names.extend(manifests.configs.iter().map(ResourceExt::name_any));
    let resolved: Vec<Resolved> = manifests
        .configs
        .iter()
        .map(|config| manifests.resolve(config))
        .collect::<Result<_, _>>()
        .map_err(lines)?;
    if !rustix::process::geteuid().is_root() {
        return Err(Problem::new(
            Reason::Unsupported,
            "this reads and changes the host as root; run it with sudo",
        ));
    }

    let store = if arguments.audit {
        Store::peek(STATE_DIRECTORY.as_ref(), &Machine::local())?
    } else {
        Store::open_local()?
    };
    let store = exec::understood(store)?;
    let key = store.key.clone();
    let dependencies = |config: &HostConfig| {
        (
            config.name_any(),
            config.spec.depends_on.iter().map(|dependency| dependency.name.clone()).collect(),
        )
    };
    let settings = Settings {
        watch: arguments.watch,
        depends_on: manifests.configs.iter().map(dependencies).collect(),
        ..Settings::default()
    };
    let mut local =
        LocalEngine::start(facts::host_name(), settings, store, Inbox::default()).await?;
    let mut spec = HostStateSpec::default();
    for (config, resolved) in manifests.configs.iter().zip(resolved) {
        spec.assignments.push(assign(&mut local.engine, config, resolved, &key, arguments)?);
    }
    local.engine.receive(ToEngine::Spec { generation: 1, spec });
    Ok(local)
}

/// Does the controller's part, with the node's key in place of the controller's.
fn assign(
    engine: &mut Engine,
    config: &HostConfig,
    resolved: Resolved,
    key: &Key,
    arguments: &Arguments,
) -> Result<Assignment, Problem> {
    // A config has only one revision here, so its own name will do.
    let name = config.name_any();
    let revision =
        resolved.seal(key).map_err(|error| Problem::new(Reason::HostError, error.to_string()))?;
    let sealed_key = revision.secrets.as_ref().map(|sealed| sealed.controller_key.clone());
    engine.give_revision(name.clone(), Revision { updates: None, ..revision });
    Ok(Assignment {
        config: name.clone(),
        id: name.clone(),
        preview: arguments.validate.then(|| Preview {
            of: name.clone(),
            diff: false,
            validate: true,
        }),
        revision: name,
        mode: if arguments.audit { Mode::Audit } else { config.spec.mode },
        sealed_key,
        interval: config.spec.interval,
        suspend: config.spec.suspend,
        removal_policy: config.spec.removal_policy,
        retry: config.annotations().get(RETRY_ANNOTATION).cloned(),
        ..Assignment::default()
    })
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

fn print(arguments: &Arguments, report: &Report, changes: &VecDeque<Changed>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if arguments.output == Format::Json {
        serde_json::to_writer(
            &mut out,
            &Output {
                configs: &report.configs,
                changes,
                repairs: &report.repairs,
                retained: &report.retained,
                error: report
                    .problem
                    .as_ref()
                    .map(|it| Stop { reason: it.reason, message: &it.message }),
            },
        )?;
        writeln!(out)?;
        return out.flush();
    }
    for config in &report.configs {
        let mut lines = Vec::new();
        let changed =
            changes.iter().filter(|change| change.config == config.name && !arguments.watch);
        lines.extend(changed.map(|change| format!("{}: {}", change.resource, change.action)));
        for change in &config.plan {
            lines.push(format!("{}: {}", change.resource, change.words()));
            let values = change.found.iter().zip(&change.wanted);
            lines.extend(values.map(|(found, wanted)| format!("  found {found}; wanted {wanted}")));
            lines.extend(quoted(change.output.as_ref()));
        }
        lines.extend(config.skipped.iter().map(|it| format!("{it}: skipped by its `when`")));
        for resource in &config.resources {
            lines.push(format!("{}: {}: {}", resource.resource, resource.reason, resource.message));
            lines.extend(quoted(resource.output.as_ref()));
        }
        for left in report.retained.iter().filter(|left| left.config == config.name) {
            lines.extend(
                left.message.iter().map(|why| format!("{}: not reverted: {why}", left.resource)),
            );
        }
        let headline = config.condition(READY).filter(|_| {
            config.resources.iter().all(|resource| resource.ready) && config.plan.is_empty()
        });
        let headline = headline
            .map(|ready| format!(", {}: {}", ready.reason, ready.message))
            .unwrap_or_default();
        let phase = if is_true(&config.conditions, DRIFTED) && is_true(&config.conditions, READY) {
            "Drifted".to_owned()
        } else {
            format!("{:?}", config.phase)
        };
        writeln!(out, "{}: {phase}{headline}", config.name)?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    out.flush()
}

fn quoted(output: Option<&String>) -> impl Iterator<Item = String> {
    output.into_iter().flat_map(|output| output.lines()).map(|line| format!("  | {line}"))
}
