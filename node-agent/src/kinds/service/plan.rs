//! Compares a unit with its desired state, and chooses the operations to ask of systemd.

use std::path::Path;

use hostconfig_crds::{reason::Reason, resources::ServiceState};

use super::{
    action::Action,
    desired::{Links, Original, Service, Startup},
    observe::Observed,
};
use crate::{
    host::units::{Operation, Unit},
    kinds::contract::{Change, Difference, Verdict},
    model::{Problem, journal::Trigger, places::UNIT_DIRECTORIES},
};

impl Service {
    pub(super) fn decide(
        &self,
        unit: &Unit,
        observed: Observed,
    ) -> Result<Verdict<Action>, Problem> {
        let (name, trigger) = (&unit.id, observed.trigger);
        let (running, stopped) =
            (self.state == Some(ServiceState::Running), self.state == Some(ServiceState::Stopped));
        let masked = unit.load_state == "masked"
            || matches!(observed.startup, Startup::Masked | Startup::MaskedUntilBoot);
        let missing = unit.load_state == "not-found";
        let (mut operations, mut remark) = (Vec::new(), None);
        let problem = |reason: Reason, text: &str| Problem::new(reason, format!("{name} {text}"));

        if masked && self.masked == Some(false) {
            operations.push(Operation::Unmask);
        } else if masked && (running || self.enabled == Some(true)) {
            let advice = "If it should run, set `masked: false`.";
            return Err(problem(Reason::UnitMasked, "is masked").advise(advice));
        } else if missing && observed.on_disk {
            operations.push(Operation::DaemonReload);
        } else if missing && (running || (self.enabled == Some(true) && unit.is_active())) {
            let advice = format!("Correct the name, or require what installs it.{}", observed.hint);
            return Err(problem(Reason::UnitNotFound, "is not known to systemd").advise(advice));
        } else if missing && self.state.is_none() && self.masked != Some(true) {
            let cause = "is not known to systemd, and has no `state`, so it is skipped.";
            remark = Some(problem(Reason::Skipped, cause));
        } else if matches!(unit.load_state.as_str(), "error" | "bad-setting")
            && (running || trigger.is_some() || (!stopped && !self.defined_by.is_empty()))
        {
            let cause = format!("can't be loaded: {}", unit.load_error.1);
            let advice =
                format!("Correct its unit file. `systemd-analyze verify {name}` names the line.");
            return Err(problem(Reason::UnitInvalid, &cause).advise(advice));
        }

        // Someone else has changed the unit's files, and has not reloaded systemd.
        if observed.is_stale && operations.is_empty() && trigger.is_none() {
            operations.push(Operation::DaemonReload);
        }

        let relinking = observed.relinking;
        match (self.enabled, &observed.startup) {
            _ if missing && !observed.on_disk => {}
            (Some(true), Startup::Disabled | Startup::Masked | Startup::MaskedUntilBoot) => {
                operations.push(Operation::Enable)
            }
            (Some(false), Startup::Enabled) if relinking.replaces_disable => {}
            (Some(false), Startup::Enabled) => operations.push(Operation::Disable),
            (Some(_), Startup::Fixed(state)) => {
                let cause = format!("is {state}, so `enabled` has no effect on it.");
                remark = Some(problem(Reason::UnitStatic, &cause));
            }
            _ => {}
        }

        if !relinking.wanted.is_empty() && !operations.contains(&Operation::Enable) {
            operations.push(Operation::Relink);
        }

        let up = !unit.is_down();
        match (&observed.socket, &trigger) {
            (Some(socket), _) if stopped => {
                let cause = format!("is started on demand by {socket}");
                let problem = problem(Reason::SocketActivated, &cause)
                    .advise("To keep it stopped, declare that Stopped too.");
                if up {
                    return Err(problem);
                }
                remark = Some(problem);
            }
            _ if stopped => operations.extend(up.then_some(Operation::Stop)),
            _ if self.masked == Some(true) || (missing && !observed.on_disk) => {}
            (_, Some(pending))
                if pending.trigger == Trigger::Reload && unit.is_active() && unit.can_reload =>
            {
                operations.push(Operation::Reload)
            }
            (_, Some(pending))
                if up
                    || observed.finished_oneshot
                    || observed.is_failed_daemon
                    || (pending.attempted && !running && !masked) =>
            {
                operations.push(Operation::Restart)
            }
            _ if observed.closed_address.is_some() => operations.push(Operation::Restart),
            _ if running && !unit.is_active() && !observed.finished_oneshot => {
                operations.push(Operation::Start)
            }
            _ => {}
        }
        let is_masked_until_boot = observed.startup == Startup::MaskedUntilBoot;
        if self.masked == Some(true) && (!masked || is_masked_until_boot) {
            operations.push(Operation::Mask);
        }

        if let Some((operation, setting)) = operations.iter().find_map(|it| refusal(unit, *it))
 // For a unit that the node needs, `guard` refuses the stop with a better reason.
 && !(operation == Operation::Stop && observed.is_critical)
        {
            let cause = format!("sets {setting}, so systemd won't {} it", operation.as_str());
            let advice = "Take it out of `services`, and do that in a script, in the unit's own way: for auditd, `service auditd restart`.";
            return Err(problem(Reason::Unsupported, &cause).advise(advice));
        }
        if operations.is_empty() {
            return Ok(Verdict::Converged(remark));
        }
        let mut original = Original { links: relinking.before, ..original(&operations) };
        if is_masked_until_boot && original.masked == Some(false) {
            // To undo this, remove only our link. Unmasking would also remove the earlier mask in /run.
            original.masked = None;
            original.links.insert(Path::new(UNIT_DIRECTORIES[0]).join(name), None);
        }
        let original = (original != Original::default()).then_some(original);
        let mut difference = difference(&operations, unit, &relinking.wanted);
        if !stopped
            && trigger.is_none()
            && let Some(address) = observed.closed_address
        {
            difference.turn(format_args!("listening on {address}"), true);
        }
        let summary = Vec::from_iter(operations.iter().map(|it| it.as_str())).join(", ");
        let fires = operations.iter().any(|operation| operation.is_job());
        let is_quiet =
            operations.iter().all(|it| matches!(it, Operation::Relink | Operation::DaemonReload));
        let (unit, links) = (unit.clone(), relinking.wanted);
        // Removing a link of an enabled unit follows a change of its `[Install]` section, so it
        // is not drift.
        let routine = trigger.is_some()
            || (self.enabled == Some(true) && links.values().any(Option::is_none));
        let action = Action { original, operations, unit, links, served: Default::default() };
        let change = Change::new(summary, difference, fires, action);
        Ok(Verdict::Change(Change { routine, is_quiet, ..change }))
    }
}

fn difference(operations: &[Operation], unit: &Unit, links: &Links) -> Difference {
    let mut difference = Difference::default();
    for operation in operations {
        match operation {
            Operation::Start => difference.add(&unit.active_state, "running"),
            Operation::Stop => difference.add(&unit.active_state, "stopped"),
            Operation::Enable | Operation::Disable => {
                difference.turn("enabled", *operation == Operation::Enable)
            }
            Operation::Mask | Operation::Unmask => {
                difference.turn("masked", *operation == Operation::Mask)
            }
            Operation::DaemonReload if unit.load_state == "not-found" => {
                difference.turn("known to systemd", true)
            }
            Operation::DaemonReload => difference.turn("reloaded since its files changed", true),
            Operation::Relink => {
                for (link, target) in links {
                    difference.turn(format_args!("linked at {}", link.display()), target.is_some());
                }
            }
            Operation::Restart | Operation::Reload => {}
        }
    }
    difference
}

fn refusal(unit: &Unit, operation: Operation) -> Option<(Operation, &'static str)> {
    let setting = match operation {
        Operation::Stop | Operation::Restart if unit.refuse_manual_stop => "RefuseManualStop",
        Operation::Start | Operation::Restart if unit.refuse_manual_start => "RefuseManualStart",
        _ => return None,
    };
    Some((operation, setting))
}

fn original(operations: &[Operation]) -> Original {
    let mut original = Original::default();
    for operation in operations {
        match operation {
            Operation::Start => original.state = Some(ServiceState::Stopped),
            Operation::Stop => original.state = Some(ServiceState::Running),
            Operation::Enable | Operation::Disable => {
                original.enabled = Some(*operation == Operation::Disable)
            }
            Operation::Mask | Operation::Unmask => {
                original.masked = Some(*operation == Operation::Unmask)
            }
            Operation::DaemonReload
            | Operation::Relink
            | Operation::Restart
            | Operation::Reload => {}
        }
    }
    original
}
