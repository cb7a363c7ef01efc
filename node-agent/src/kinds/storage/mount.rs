//! Mounts as a kind of resource.

use std::path::Path;

use hostconfig_crds::{
    reference::Kind,
    resources::{self as spec, MountState},
    validate,
};
use hostconfig_edit::Undo;
use serde::{Deserialize, Serialize};

use super::{
    device,
    fstab::{self, Fstab, Row},
    mounting::{Goal, Unmounts},
};
use crate::{
    host::Host,
    kinds::{
        context::Cx,
        describe::{Describe, Edge, Peers, Watch, Written},
        procedure::{Assessed, Procedural, Procedure, Run},
        resource::Traits,
        verdict::{Clash, Difference},
    },
    model::{
        names::Naming,
        problem::Problem,
        renderer::{Failure, Renderer},
    },
};

const NETWORK_TYPES: [&str; 9] =
    ["nfs", "nfs4", "cifs", "smb3", "ceph", "glusterfs", "lustre", "beegfs", "9p"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    path: String,
    /// Nothing where it is Absent.
    wanted: Option<Row>,
    format: bool,
    over_existing: bool,
    undoing: Option<Original>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    mounted: Option<Row>,
    /// Each that we may have mounted since.
    ours: Vec<Row>,
    fstab: Vec<Undo>,
    /// The mount point and its parents, as far as they were missing.
    made_directories: usize,
}

impl Describe for Mount {
    fn key(&self) -> &str {
        &self.path
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        match (&self.wanted, &other.get::<Self>()?.wanted) {
            (Some(ours), Some(theirs)) => Clash::on([
                ("source", ours.source != theirs.source),
                ("type", ours.file_system != theirs.file_system),
                ("options", ours.options != theirs.options),
            ]),
            (ours, theirs) => Clash::on([("state", ours != theirs)]),
        }
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Path(self.path.clone().into())]
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        vec![Written::mount(&self.path, self.wanted.is_some()), Written::part(fstab::PATH)]
    }

    /// What is at or below it comes after it, and its source before.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let source =
            self.wanted.as_ref().map(|it| Path::new(&it.source)).filter(|it| it.is_absolute());
        let mut edges = Vec::new();
        for kind in [Kind::Mount, Kind::File, Kind::FileEdit, Kind::Swap] {
            for (at, peer) in peers.of_kind(kind) {
                let path = peer.path().unwrap_or(peer.key().as_ref());
                let is_inside = path.starts_with(&self.path)
                    && !(kind == Kind::Mount && peer.key() == self.path);
                match is_inside {
                    true if self.wanted.is_none() && matches!(kind, Kind::Mount | Kind::Swap) => {
                        edges.push(Edge::After(at))
                    }
                    true => edges.push(Edge::Before(at)),
                    false if source.is_some_and(|it| it.starts_with(path)) => {
                        edges.push(Edge::After(at))
                    }
                    false => {}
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
        Ok(Self {
            path,
            wanted,
            format: spec.format,
            over_existing: spec.over_existing,
            undoing: None,
        })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Original> {
        let mut fstab = Fstab::read(cx)?;
        let listed = Vec::from_iter(fstab.rows().into_iter().filter(|it| it.path == self.path));
        match &self.undoing {
            Some(original) => fstab.revert(&original.fstab)?,
            None => self.list_in(&mut fstab)?,
        }
        let earlier: Option<Original> = cx.records().original(cx.id);
        let ours = earlier.iter().flat_map(|it| &it.ours);
        let goal = Goal {
            path: &self.path,
            wanted: self.undoing.as_ref().map_or(self.wanted.as_ref(), |it| it.mounted.as_ref()),
            unmounts: match (&self.undoing, &self.wanted) {
                (Some(original), _) => Unmounts::Only(original.ours.clone()),
                (None, Some(_)) => Unmounts::Only(listed.iter().chain(ours).cloned().collect()),
                (None, None) => Unmounts::Any,
            },
            listed: &listed,
            has_new_options: fstab.is_changed(),
            format: self.format,
            over_existing: self.over_existing || self.undoing.is_some(),
        };
        let live = goal.plan(cx).await?;
        let (fires, mut words, persist) =
            (!live.steps.is_empty(), live.words, fstab.steps(cx).await?);
        words.extend(fstab.is_changed().then_some("edit fstab"));
        let mut difference = Difference::default();
        if fires {
            difference.add(
                describe(live.mounted.as_ref(), live.flags.as_deref()),
                describe(goal.wanted, None),
            );
        }
        match (fstab.is_changed(), listed.is_empty(), goal.wanted) {
            (false, ..) => {}
            (_, false, Some(_)) => difference.add("another line in fstab", "the declared line"),
            (_, is_unlisted, _) => difference.turn("in fstab", is_unlisted),
        }
        // What can't be mounted never gets into fstab, and what is busy still leaves it.
        let mut steps =
            if goal.wanted.is_some() { [live.steps, persist] } else { [persist, live.steps] }
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
        if let Some(Original { made_directories: count @ 1.., mounted: None, .. }) = &self.undoing
            && (fires
                || cx
                    .host
                    .find(self.path.as_ref())
                    .is_ok_and(|it| it.is_some_and(|it| it.is_empty_directory()))
                    && live.mounted.is_none())
        {
            let made = Path::new(&self.path).ancestors().take(*count).filter_map(Path::to_str);
            let script = "for directory; do rmdir -- \"$directory\" || break; done";
            steps.push(Run::script("rmdir", script, &Vec::from_iter(made)).into());
            words.push("remove the mount point");
        }
        let original = Original {
            mounted: live.mounted,
            ours: Vec::from_iter(goal.wanted.cloned()),
            fstab: fstab.undos,
            made_directories: live.made_directories,
        };
        Ok(Procedure::new(steps, original).verdict(words.join(", "), difference, fires))
    }

    fn merge(mut first: Original, later: Original) -> Original {
        first.ours.retain(|it| !later.ours.contains(it));
        first.ours.extend(later.ours);
        Original { fstab: fstab::both(first.fstab, later.fstab), ..first }
    }

    fn restoring(path: &str, original: Original) -> Self {
        Self {
            path: path.to_owned(),
            wanted: None,
            format: false,
            over_existing: false,
            undoing: Some(original),
        }
    }
}

impl Mount {
    fn list_in(&self, fstab: &mut Fstab) -> Result<(), Problem> {
        let start = format!(r"^\s*[^#\s]\S*\s+{}", fstab::pattern(&self.path));
        let has_inner =
            fstab.rows().iter().any(|it| it.path.starts_with(&format!("{}/", self.path)));
        let line = self.wanted.as_ref().map(|row| {
            let is_device = device::is_named_by(&row.source) && !row.has("bind");
            for_boot(row, is_device).line(if is_device { 2 } else { 0 })
        });
        fstab.set(format!(r"{start}/*\s"), line, has_inner.then(|| format!(r"{start}/\S")))
    }
}

/// Options may hold a password, so only those without a value are shown.
fn describe(row: Option<&Row>, flags: Option<&str>) -> String {
    let Some(Row { source, file_system, options, .. }) = row else {
        return "nothing mounted".to_owned();
    };
    let options = flags.unwrap_or(options).split_terminator(',').filter(|it| !it.contains('='));
    format!(
        "{source} ({})",
        Vec::from_iter([file_system.as_str()].into_iter().chain(options)).join(" ")
    )
}

/// With `nofail` alone systemd wouldn't wait at all, and services would write underneath it.
fn for_boot(row: &Row, is_device: bool) -> Row {
    let is_remote = row.has("_netdev")
        || NETWORK_TYPES.contains(&&*row.file_system)
        || row.file_system.starts_with("fuse");
    let target = if is_remote {
        "x-systemd.before=remote-fs.target"
    } else {
        "x-systemd.before=local-fs.target"
    };
    // It counts from before udev starts, so a short one would miss a disk that is there.
    let timeout = is_device.then_some("x-systemd.device-timeout=60s");
    let is_new = |option: &&str| {
        !row.options.split(',').any(|it| it.split('=').next() == option.split('=').next())
    };
    let added = ["nofail", target].into_iter().chain(timeout).filter(is_new);
    let options = Vec::from_iter(row.options.split_terminator(',').chain(added)).join(",");
    Row { options, ..row.clone() }
}
