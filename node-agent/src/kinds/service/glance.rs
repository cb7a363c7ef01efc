//! The usual case, which spares systemd a full account: a unit that is to run has long been doing so.

use hostconfig_crds::resources::ServiceState;

use super::{
    desired::Service, in_effect::is_volatile, install::Install, observe::is_still_enabled, relink,
    watch::Watches,
};
use crate::{
    host::units::{SETTLE, SteadyUnit},
    kinds::contract::Cx,
};

pub async fn holds(service: &Service, cx: &Cx<'_>) -> bool {
    let (host, name) = (cx.host, service.unit());
    // An instance may be enabled through its template's link.
    let is_plain = service.state == Some(ServiceState::Running)
        && service.enabled != Some(false)
        && service.masked != Some(true)
        && service.defined_by.is_empty()
        && service.links.is_empty()
        && !name.ends_with(".socket")
        && !name.contains('@');
    if !is_plain || has_work_open(cx) {
        return false;
    }
    let Some(unit) = host.steady_unit(&name).await else { return false };
    let minds_startup = service.enabled.is_some() || service.masked.is_some();
    host.now().moment.since(unit.since) >= SETTLE
        && (!minds_startup || is_still_enabled(host, &name, &unit.unit_file_state, &unit.wanted_by))
        && (service.enabled.is_none() || has_right_links(cx, &name, &unit))
        && !has_work_open(cx)
}

fn has_right_links(cx: &Cx<'_>, name: &str, unit: &SteadyUnit) -> bool {
    let install = Install::read(cx.host, name, &unit.fragment_path, &unit.drop_in_paths);
    !is_volatile(&unit.fragment_path)
        && install.links == relink::known(cx)
        && relink::differences(cx, name, &unit.fragment_path, &install).is_empty()
}

/// Other work runs while systemd answers, so this is asked afterwards too.
fn has_work_open(cx: &Cx<'_>) -> bool {
    let journal = &cx.records().journal;
    cx.trigger.is_some()
        || journal.of(cx.config).triggers.contains_key(cx.id)
        || journal.daemon_reload_pending
        || cx.in_progress.get::<Watches>().0.contains_key(&cx.id.key)
}
