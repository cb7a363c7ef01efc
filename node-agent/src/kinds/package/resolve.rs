//! Turns declared packages into a transaction that the package manager accepts, and that does no more.

use hostconfig_crds::reason::Reason;

use crate::{
    host::packages::{
        Available, Database, PackageManager, PackageStep, Simulation, version_matches,
    },
    model::Problem,
};

/// Turns each name and pin into exactly what the index has, so that no tool takes it for a pattern.
pub async fn resolve(
    manager: &dyn PackageManager,
    steps: Vec<&PackageStep>,
) -> Result<Vec<Result<PackageStep, Problem>>, Problem> {
    let is_indexed = |step: &PackageStep| step.install && step.file.is_none();
    let wanted: Vec<&str> =
        steps.iter().filter(|step| is_indexed(step)).map(|step| step.name.as_str()).collect();
    let mut available =
        if wanted.is_empty() { Vec::new() } else { manager.look_up(&wanted).await? }.into_iter();
    let resolve = |step: &PackageStep| {
        if is_indexed(step) { resolve_one(step, available.next()) } else { Ok(step.clone()) }
    };
    Ok(steps.into_iter().map(resolve).collect())
}

fn resolve_one(step: &PackageStep, available: Option<Available>) -> Result<PackageStep, Problem> {
    let name = &step.name;
    match (available, &step.version) {
        (Some(Available::Real { .. }), None) => Ok(step.clone()),
        (Some(Available::Real { versions, barred }), Some(wanted)) => {
            match versions.iter().find(|version| version_matches(wanted, version)) {
                Some(version) if wanted.ends_with('*') && barred.versions.contains(version) => {
                    let message = format!(
                        "the host's {} give every {name} {wanted} a negative priority",
                        barred.by
                    );
                    Err(Problem::new(Reason::VersionNotFound, message)
                        .advise(format!("Change them, or ask for exactly {version}.")))
                }
                Some(version) => Ok(PackageStep { version: Some(version.clone()), ..step.clone() }),
                None => {
                    let offered = versions[..versions.len().min(10)].join(", ");
                    let cause = format!("the host's repositories have no {name} {wanted}");
                    let advice = format!("Choose from: {offered}.");
                    Err(Problem::new(Reason::VersionNotFound, cause).advise(advice))
                }
            }
        }
        (Some(Available::Virtual(providers)), version) => match &providers[..] {
            [provider] if version.is_none() && !step.hold => {
                Ok(PackageStep { name: provider.clone(), ..step.clone() })
            }
            _ => {
                let message =
                    format!("{name} is a virtual name, provided by {}", providers.join(", "));
                Err(Problem::new(Reason::AmbiguousPackage, message)
                    .advise("Declare the package that you want."))
            }
        },
        (Some(Available::Excluded(problem)), _) => Err(problem),
        _ => {
            let cause = format!("the host's repositories have no package {name}");
            let advice = "Correct the name, or add its repository.";
            Err(Problem::new(Reason::PackageNotFound, cause).advise(advice))
        }
    }
}

/// Adds similar names to the advice for a package that no repository has.
pub fn suggest(problem: Problem, name: &str, known: &[String]) -> Problem {
    if problem.reason != Reason::PackageNotFound {
        return problem;
    }
    problem.advise(hostconfig_text::did_you_mean(name, known).trim_start())
}

pub fn is_missing(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::PackageNotFound | Reason::VersionNotFound)
}

/// Picks as many steps as work together and remove nothing undeclared. Fills in `refusals` for the others.
pub async fn accept(
    manager: &dyn PackageManager,
    database: &Database,
    mut waiting: Vec<(usize, PackageStep)>,
    refusals: &mut [Option<Problem>],
) -> (Vec<(usize, PackageStep)>, Simulation) {
    let simulate = async |batch: &[(usize, PackageStep)]| {
        let steps: Vec<PackageStep> = batch.iter().map(|(_, step)| step.clone()).collect();
        check_simulation(manager.simulate(&steps).await, &steps, database)
    };
    if waiting.len() > 1
        && let Ok(simulation) = simulate(&waiting).await
    {
        return (waiting, simulation);
    }
    // A step can make another possible, so repeat until no more steps are accepted.
    let (mut accepted, mut simulation) = (Vec::new(), Simulation::default());
    loop {
        let before = accepted.len();
        for (at, step) in std::mem::take(&mut waiting) {
            accepted.push((at, step));
            match simulate(&accepted).await {
                Ok(with_it) => (simulation, refusals[at]) = (with_it, None),
                Err(problem) => {
                    refusals[at] = Some(problem);
                    waiting.extend(accepted.pop());
                }
            }
        }
        if accepted.len() == before || waiting.is_empty() {
            return (accepted, simulation);
        }
    }
}

/// Refuses a transaction that goes beyond what is declared, and names a hold that is in its way.
pub fn check_simulation(
    simulated: Result<Simulation, Problem>,
    steps: &[PackageStep],
    database: &Database,
) -> Result<Simulation, Problem> {
    let declares = |name: &str, what: fn(&PackageStep) -> bool| {
        steps.iter().any(|step| what(step) && database.listed_name(&step.name) == name)
    };
    let removed = simulated.iter().flat_map(|it| &it.removes).map(String::as_str);
    let undeclared = Vec::from_iter(removed.filter(|name| !declares(name, |step| step.remove)));
    if !undeclared.is_empty() {
        let message = format!("it would also remove {}", undeclared.join(", "));
        return Err(Problem::new(Reason::WouldRemovePackages, message)
            .advise("If that is right, declare those Absent too."));
    }

    let output =
        simulated.as_ref().err().and_then(|problem| problem.output.as_deref()).unwrap_or_default();
    let involves = |name: &str| match &simulated {
        Ok(simulation) => simulation.installs.contains(name),
        // An error message names a package either by its bare name or as NAME-VERSION.
        Err(_) => output
            .split_whitespace()
            .filter_map(|word| word.strip_prefix(name))
            .any(|rest| matches!(rest.as_bytes(), [] | [b'-', b'0'..=b'9', ..])),
    };
    let mut held = database.held.iter().map(|name| database.listed_name(name));
    let Some(name) = held.find(|name| involves(name) && !declares(name, |step| step.release))
    else {
        return simulated;
    };
    let message = format!("the hold on {name} is in the way");
    let advice = format!(
        "Lift it on the host, or declare {name} with the version and `hold` that you want."
    );
    Err(Problem::new(Reason::PackageHeld, message).advise(advice).with_output(output))
}
