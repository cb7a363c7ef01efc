//! The order of a config's resources: written edges, then automatic ones, then kind and position.

use std::{collections::HashMap, path::Path, rc::Rc};

use hostconfig_crds::{graph::Graph, reason::Reason, reference::Kind, resources::ServiceState};

use super::slot::{Role, Slot};
use crate::{
    host::{is_within, packages::SOURCE_PATHS, systemd::UNIT_DIRECTORIES},
    problem::Problem,
    render::Item,
    resource::{Body, file::Shape},
    store::Store,
};

/// Slots for `items`, to be placed after `offset` others.
pub fn slots(items: &[Rc<Item>], store: &Store, offset: usize) -> Result<Vec<Slot>, Problem> {
    let index: HashMap<_, _> = items.iter().enumerate().map(|(at, item)| (&item.id, at)).collect();
    let mut graph = Graph::new(items.len());
    let mut notifies = vec![Vec::new(); items.len()];
    for (at, item) in items.iter().enumerate() {
        for (needed, trigger) in
            item.needs.iter().filter_map(|(id, trigger)| Some((*index.get(id)?, trigger)))
        {
            graph.add(at, needed);
            notifies[needed].extend(trigger.map(|trigger| (item.id.clone(), trigger)));
        }
    }
    automatic_edges(items).into_iter().for_each(|(node, needed)| graph.suggest(node, needed));
    let order = graph.order().map_err(|cycle| {
        let names: Vec<String> = cycle.iter().map(|at| items[*at].id.to_string()).collect();
        Problem::new(Reason::InvalidSpec, format!("dependency cycle: {}", names.join(" -> ")))
            .hopeless()
    })?;

    let mut position = vec![0; items.len()];
    order.iter().enumerate().for_each(|(place, at)| position[*at] = offset + place);
    let slot = |at: usize| {
        let mut slot = Slot::new(items[at].clone(), Role::Declared, items[at].body.digest(store));
        slot.needs = graph.needs(at).iter().map(|needed| position[*needed]).collect();
        slot.notifies = std::mem::take(&mut notifies[at]);
        slot
    };
    Ok(order.into_iter().map(slot).collect())
}

/// Pairs of a resource and one that it comes after.
fn automatic_edges(items: &[Rc<Item>]) -> Vec<(usize, usize)> {
    let paths = || items.iter().enumerate().filter_map(|(at, item)| Some((at, item.body.path()?)));
    let by_path: HashMap<&Path, usize> = paths()
        .filter(|(at, _)| items[*at].id.kind == Kind::File)
        .map(|(at, path)| (path, at))
        .collect();
    let sources: Vec<usize> =
        paths().filter(|(_, path)| is_within(path, &SOURCE_PATHS)).map(|(at, _)| at).collect();
    let unit_files: Vec<(usize, &Path)> =
        paths().filter(|(_, path)| is_within(path, &UNIT_DIRECTORIES)).collect();
    let is_absent =
        |at: usize| matches!(&items[at].body, Body::File(file) if file.shape == Shape::Absent);

    let mut edges = Vec::new();
    for (at, item) in items.iter().enumerate() {
        match &item.body {
            Body::File(file) => {
                let parent = Path::new(&file.path)
                    .ancestors()
                    .skip(1)
                    .find_map(|parent| by_path.get(parent));
                // A directory can go only after what is in it.
                edges.extend(
                    parent.map(
                        |parent| if is_absent(*parent) { (*parent, at) } else { (at, *parent) },
                    ),
                );
            }
            Body::Package(_) => edges.extend(sources.iter().map(|source| (at, *source))),
            Body::Service(service) => {
                edges.extend(
                    unit_files
                        .iter()
                        .filter(|(_, path)| service.is_defined_by(path))
                        .map(|(file, _)| (at, *file)),
                );
                let socket = format!("{}.socket", service.name);
                let stops = |other: &Rc<Item>| {
                    other.id.key == socket && service.state == Some(ServiceState::Stopped)
                };
                edges.extend(items.iter().position(stops).map(|socket| (at, socket)));
            }
            Body::FileEdit(edit) => edges.extend(
                Path::new(&edit.path)
                    .ancestors()
                    .find_map(|path| by_path.get(path))
                    .map(|file| (at, *file)),
            ),
            Body::KernelModule(_) | Body::Sysctl(_) | Body::Script(_) => {}
        }
    }
    edges
}
