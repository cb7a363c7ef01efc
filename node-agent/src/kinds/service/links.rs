//! Disables a unit whose file or declared name is a symbolic link. systemd would delete that link
//! too, and so remove the unit or its name.

use std::path::{Path, PathBuf};

use super::install::DEPENDENCIES;
use crate::{
    host::{Host, units::Unit},
    model::places::{UNIT_DIRECTORIES, template_of},
};

/// Returns the links that enable a unit, or `None` unless `declared` or the unit's own file is a link.
pub fn enabling(host: &dyn Host, declared: &str, unit: &Unit) -> Option<Vec<PathBuf>> {
    let is_link = |path: &PathBuf| host.is_link(path);
    let configured = Path::new(UNIT_DIRECTORIES[0]);
    let (named, own) = (configured.join(declared), configured.join(&unit.id));
    let template = template_of(&unit.id).map(|name| configured.join(name));
    let has_linked_template = template.as_ref().is_some_and(is_link);
    if !is_link(&named) && !is_link(&own) && !has_linked_template {
        return None;
    }

    let file = if template.is_none() { host.resolve(unit.fragment_path.as_ref()) } else { None };
    let mut links = Vec::from_iter(has_linked_template.then(|| own.clone()));
    for path in host.list(configured) {
        if DEPENDENCIES.iter().any(|(_, suffix)| path.extension() == Some(suffix.as_ref())) {
            links.extend([declared, &unit.id].map(|name| path.join(name)));
        } else if path != named && path != own && file.is_some() && host.resolve(&path) == file {
            // This is another alias of the unit, and a target may want the unit by that name.
            links.push(path);
        }
    }
    links.dedup();
    links.retain(is_link);
    Some(links)
}
