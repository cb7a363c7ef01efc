//! The services that an update has broken, and that its rollback could not start. No later set is Ready without them.

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use hostconfig_text::first_of;

use crate::{
    host::command::quote,
    kinds::contract::{Cx, CxMut, FollowUp},
    model::{Problem, Records, SETTLE, places::short_name},
};

/// The list is empty until a new revision replaces the one that was rolled back.
pub fn units(records: &Records, config: &str) -> Vec<String> {
    if records.trials.has_begun_rollback(config) {
        return Vec::new();
    }
    records.notes.left_down.get(config).into_iter().flatten().cloned().collect()
}

/// Forgets each unit that runs again, is disabled, or has been declared. Fails if a start has not helped the rest.
pub async fn follow(cx: &Cx<'_>, work: &CxMut<'_>, have_been_started: bool) -> FollowUp {
    let all = units(&cx.records(), cx.config);
    let (mut down, mut is_starting) = (Vec::new(), false);
    for name in all {
        let (unit, id) =
            (cx.host.unit(&name).await?, ResourceId::new(Kind::Service, short_name(&name)));
        let is_up = unit.is_active() && unit.active_for(cx.host.now().moment) >= SETTLE;
        let is_declared = !cx.records().ledger.claims_of(&id).is_empty();
        if is_up || is_declared || cx.host.unit_file_state(&unit).await? != "enabled" {
            let mut records = work.records.borrow_mut();
            let noted = &mut records.notes.edit().left_down;
            noted.retain(|_, units| {
                units.remove(&name);
                !units.is_empty()
            });
        } else {
            is_starting |= !unit.is_down() && !unit.has_crashed();
            down.push(name);
        }
    }
    let shown = first_of(&down, 5);
    if is_starting {
        return Ok(Some(Problem::new(Reason::Applying, format!("waiting for {shown} to stay up"))));
    } else if down.is_empty() || !have_been_started {
        return Ok(None);
    }
    let cause =
        format!("an update has broken {shown}, and neither its rollback nor this set has helped");
    Err(Problem::new(Reason::UnitFailed, cause)
        .advise("Correct the service and retry, or disable the service."))
}

pub fn start_script(units: &[String]) -> String {
    let units = Vec::from_iter(units.iter().map(|it| quote(it))).join(" ");
    format!(
        "systemctl daemon-reload\nsystemctl reset-failed -- {units} || true\nsystemctl start -- {units}\n"
    )
}
