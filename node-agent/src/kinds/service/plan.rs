//! From a unit's state and what is wanted, to what to ask of systemd.

use hostconfig_crds::{reason::Reason, resources::ServiceState};

use super::{
    change::Action,
    desired::{Original, Service},
    observe::{Seen, Startup},
};
use crate::{
    host::units::{Operation, Unit},
    kinds::verdict::{Change, Difference, Verdict},
    model::{critical::is_critical_unit, journal::Trigger, problem::Problem},
};

impl Service {
    pub(super) fn decide(
        &self,
        Seen { unit, observed, trigger }: Seen,
    ) -> Result<Verdict<Action>, Problem> {
        let name = &unit.id;
        let (running, stopped) =
            (self.state == Some(ServiceState::Running), self.state == Some(ServiceState::Stopped));
        let masked = unit.load_state == "masked" || observed.startup == Startup::Masked;
        let missing = unit.load_state == "not-found";
        let (mut operations, mut remark) = (Vec::new(), None);
        let say = |reason: Reason, text: &str| Problem::new(reason, format!("{name} {text}"));

        if masked && self.masked == Some(false) {
            operations.push(Operation::Unmask);
        } else if masked && (running || self.enabled == Some(true)) {
            return Err(say(
                Reason::UnitMasked,
                "is masked. If it should run, set `masked: false`.",
            ));
        } else if missing && observed.on_disk {
            operations.push(Operation::DaemonReload);
        } else if missing && running {
            return Err(say(
                Reason::UnitNotFound,
                &format!(
                    "is not known to systemd. Correct the name, or require what installs it.{}",
                    observed.hint
                ),
            ));
        } else if missing && self.state.is_none() && self.masked != Some(true) {
            remark = Some(say(
                Reason::Skipped,
                "is not known to systemd, and has no `state`, so it is skipped.",
            ));
        } else if matches!(unit.load_state.as_str(), "error" | "bad-setting")
            && (running || trigger.is_some())
        {
            return Err(say(
                Reason::UnitInvalid,
                &format!("can't be loaded: {} Correct its unit file.", unit.load_error.1),
            ));
        }

        match (self.enabled, &observed.startup) {
            _ if missing && !observed.on_disk => {}
            (Some(true), Startup::Disabled | Startup::Masked) => operations.push(Operation::Enable),
            (Some(false), Startup::Enabled) => operations.push(Operation::Disable),
            (Some(_), Startup::Fixed(state)) => {
                remark = Some(say(
                    Reason::UnitStatic,
                    &format!("is {state}, so `enabled` has no effect on it."),
                ))
            }
            _ => {}
        }

        let up = !unit.is_down();
        match (&observed.socket, &trigger) {
            (Some(socket), _) if stopped => {
                let problem = say(
                    Reason::SocketActivated,
                    &format!(
                        "is started on demand by {socket}. To keep it stopped, declare that Stopped too."
                    ),
                );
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
                    || (pending.attempted && !running && !masked) =>
            {
                operations.push(Operation::Restart)
            }
            _ if running && !unit.is_active() && !observed.finished_oneshot => {
                operations.push(Operation::Start)
            }
            _ => {}
        }
        if self.masked == Some(true) && !masked {
            operations.push(Operation::Mask);
        }

        if operations.iter().any(|operation| {
            matches!(operation, Operation::Stop | Operation::Mask | Operation::Disable)
        }) && is_critical_unit(name)
        {
            return Err(say(
                Reason::Protected,
                "is not stopped, disabled or masked: the agent needs it, and could not undo that. Restarting it is allowed.",
            ));
        }
        if let Some((operation, setting)) = operations.iter().find_map(|it| refusal(&unit, *it)) {
            return Err(say(
                Reason::Unsupported,
                &format!(
                    "sets {setting}, so systemd won't {} it. Take it out of `services`, and do that in a script, in the unit's own way: for auditd, `service auditd restart`.",
                    operation.as_str()
                ),
            ));
        }
        if operations.is_empty() {
            return Ok(Verdict::Converged(remark));
        }
        Ok(Verdict::Change(Change {
            is_quiet: false,
            difference: difference(&operations, &unit),
            summary: operations
                .iter()
                .map(|operation| operation.as_str())
                .collect::<Vec<_>>()
                .join(", "),
            fires: operations.iter().any(|operation| operation.is_job()),
            routine: trigger.is_some(),
            caveat: None,
            action: Action { original: original(&operations), operations, unit },
        }))
    }
}

fn difference(operations: &[Operation], unit: &Unit) -> Difference {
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
            Operation::DaemonReload => difference.turn("known to systemd", true),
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

fn original(operations: &[Operation]) -> Option<Original> {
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
            Operation::DaemonReload | Operation::Restart | Operation::Reload => {}
        }
    }
    (original != Original::default()).then_some(original)
}
