//! The usual case, which spares systemd a full account: a unit that is to run has long been doing so.

use hostconfig_crds::resources::ServiceState;

use super::{desired::Service, observe::is_still_enabled, watch::Watches};
use crate::{host::units::SETTLE, kinds::context::Cx};

pub async fn holds(service: &Service, cx: &Cx<'_>) -> bool {
    let (host, name) = (cx.host, service.unit());
    // An instance may be enabled through its template's link.
    let is_plain = service.state == Some(ServiceState::Running)
        && service.enabled != Some(false)
        && service.masked != Some(true)
        && !name.contains('@');
    if !is_plain || has_work_open(cx) {
        return false;
    }
    let Some(unit) = host.steady_unit(&name).await else { return false };
    let minds_startup = service.enabled.is_some() || service.masked.is_some();
    host.now().moment.since(unit.since) >= SETTLE
        && (!minds_startup || is_still_enabled(host, &name, &unit.unit_file_state, &unit.wanted_by))
        && !has_work_open(cx)
}

/// Other work runs while systemd answers, so this is asked afterwards too.
fn has_work_open(cx: &Cx<'_>) -> bool {
    let journal = &cx.records().journal;
    cx.trigger.is_some()
        || journal.of(cx.config).triggers.contains_key(cx.id)
        || journal.daemon_reload_pending
        || cx.in_progress.get::<Watches>().0.contains_key(&cx.id.key)
}
