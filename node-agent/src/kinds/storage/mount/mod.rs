//! Mounts as a kind of resource.

mod assess;
mod harm;
mod options_only;
mod remount;
mod settings;

use std::path::Path;

use hostconfig_crds::{
    reference::Kind,
    resources::{self as spec, MountState},
    validate,
};
use hostconfig_edit::Undo;
use serde::{Deserialize, Serialize};

use self::settings::Settings;
use super::fstab::{self, Row};
use crate::{
    host::Host,
    kinds::{
        contract::{Clash, Cx, Describe, DroppedFields, Edge, Peers, Traits, Watch, Written},
        procedure::{Assessed, Procedural},
    },
    model::{Failure, Naming, Renderer},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    path: String,
    /// `None` if the state is `Absent`, or the entry has only options.
    wanted: Option<Row>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    options_only: Option<OptionsOnly>,
    format: bool,
    over_existing: bool,
    undoing: Option<Original>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    /// The mount that was there before our first change.
    mounted: Option<Row>,
    /// Every row that we may have mounted since our first change.
    ours: Vec<Row>,
    fstab: Vec<Undo>,
    /// The number of directories that we created: the mount point and its missing parents.
    made_directories: usize,
    /// The rows that fstab had for the mount point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listed: Option<Vec<Row>>,
    /// Whether the directory underneath was immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    was_locked: Option<bool>,
    /// The earlier options, if we have changed nothing else. An undo then needs no other field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    options_only: Option<OptionsOnly>,
}

/// The wanted options of an entry with no `source`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OptionsOnly {
    pub settings: Settings,
    if_exists: bool,
    /// In an original, the line that we have added to fstab, as it would be without our options.
    added_line: Option<String>,
}

impl Mount {
    /// The file or directory that is mounted, unless the source is not a path.
    pub fn source_path(&self) -> Option<&Path> {
        self.wanted.as_ref().map(|it| Path::new(&it.source)).filter(|it| it.is_absolute())
    }
}

impl Describe for Mount {
    fn key(&self) -> &str {
        &self.path
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        match (&self.options_only, &other.options_only) {
            (Some(ours), _) => return ours.clash(other),
            (_, Some(theirs)) => return theirs.clash(self),
            _ => {}
        }
        match (&self.wanted, &other.wanted) {
            (Some(ours), Some(theirs)) => Clash::on([
                ("source", ours.source != theirs.source),
                ("type", ours.file_system != theirs.file_system),
                ("options", ours.options != theirs.options),
            ]),
            (ours, theirs) => Clash::on([("state", ours != theirs)]),
        }
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let theirs = other.get::<Self>().and_then(|it| it.options_only.as_ref());
        self.options_only.as_mut().zip(theirs).is_some_and(|(ours, theirs)| ours.yield_to(theirs))
    }

    fn fields(&self) -> Vec<String> {
        self.options_only.iter().flat_map(|it| it.settings.keys().cloned()).collect()
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Path(self.path.clone().into())]
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        if self.options_only.is_some() {
            return vec![Written::part(fstab::PATH)];
        }
        vec![Written::mount(&self.path, self.wanted.is_some()), Written::part(fstab::PATH)]
    }

    /// Orders a mount after its source, and before the resources at or below its mount point. An
    /// unmount comes after the mounts and swap files inside it.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        if self.options_only.is_some() {
            return Vec::new();
        }
        let source = self.source_path();
        let mut edges = Vec::new();
        for kind in [Kind::Mount, Kind::File, Kind::FileEdit, Kind::Swap] {
            for (at, peer) in peers.of_kind(kind) {
                let path = peer.path().unwrap_or(peer.key().as_ref());
                let is_inside = path.starts_with(&self.path)
                    && !(kind == Kind::Mount && peer.key() == self.path);
                let must_go_first =
                    self.wanted.is_none() && matches!(kind, Kind::Mount | Kind::Swap);
                if is_inside {
                    edges.push(if must_go_first { Edge::After(at) } else { Edge::Before(at) });
                } else if source.is_some_and(|it| it.starts_with(path)) {
                    edges.push(Edge::After(at));
                }
            }
        }
        edges
    }

    fn makes_alias(&self) -> bool {
        true
    }
}

impl Procedural for Mount {
    type Spec = spec::Mount;
    type Original = Original;

    const TRAITS: Traits = Traits { naming: Naming::Path, ..Traits::USUAL };

    fn render(spec: &spec::Mount, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        if spec.is_options_only() {
            let path = renderer.field("path", &spec.path, spec::Mount::check_existing_point)?;
            let options_only = Some(OptionsOnly::render(spec, &path, renderer)?);
            return Ok(Self { path, options_only, ..Self::default() });
        }
        let path = renderer.field("path", &spec.path, validate::mount_path)?;
        let wanted = match (spec.state, &spec.source, &spec.file_system) {
            (MountState::Mounted, Some(source), Some(file_system)) => Some(Row {
                source: renderer.field("source", source, validate::mount_source)?,
                path: path.clone(),
                file_system: renderer.field("type", file_system, validate::mount_type)?,
                options: renderer.each("options", &spec.options, validate::mount_option)?.join(","),
            }),
            _ => None,
        };
        let spec::Mount { format, over_existing, .. } = *spec;
        Ok(Self { path, wanted, format, over_existing, ..Self::default() })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Original> {
        match &self.options_only {
            Some(options) => options.plan_change(&self.path, cx).await,
            None => self.plan_change(cx).await,
        }
    }

    fn merge(mut first: Original, later: Original) -> Original {
        first.ours.retain(|it| !later.ours.contains(it));
        first.ours.extend(later.ours);
        let was_locked = first.was_locked.or(later.was_locked);
        let both = first.options_only.zip(later.options_only);
        let options_only = both.map(|(first, later)| first.merge(later));
        Original {
            fstab: fstab::join_undos(first.fstab, later.fstab),
            was_locked,
            options_only,
            ..first
        }
    }

    fn restoring(path: &str, original: Original) -> Self {
        let options_only = original.options_only.clone();
        Self { path: path.to_owned(), options_only, undoing: Some(original), ..Self::default() }
    }

    fn with_dropped(&self, original: Original, dropped: &mut DroppedFields) -> Option<Self> {
        let (mut mount, Some(earlier)) = (self.clone(), original.options_only) else {
            if self.options_only.is_some() {
                dropped.leave_all("the entry has had a `source`; declare the opposite option");
            }
            return None;
        };
        let earlier: Settings =
            earlier.settings.into_iter().filter(|it| dropped.has(&it.0)).collect();
        mount.options_only.as_mut()?.settings.extend(earlier);
        Some(mount)
    }

    fn forget_field(original: &mut Original, field: &str) {
        if let Some(earlier) = &mut original.options_only {
            earlier.settings.remove(field);
        }
    }
}
