//! Swap as a kind of resource.

use std::{collections::BTreeMap, path::Path};

use hostconfig_crds::{
    reason::Reason,
    reference::Kind,
    resources::{self as spec, Presence},
    validate,
};
use hostconfig_edit::Undo;
use serde::{Deserialize, Serialize};

use super::{
    boot_units, device,
    fstab::{self, Fstab, Row},
    kubelet, swapping,
};
use crate::{
    host::{
        Host,
        discovery::{SwapSetting, swap_setting},
    },
    kinds::{
        contract::{
            Clash, Cx, Describe, Difference, DroppedFields, Verdict, Watch, Written, all_true,
            both_set_differently, declared,
        },
        file::{File, Shape},
        procedure::{Assessed, Procedural, Procedure, Run, Step, Texts, earliest, rewrite, text},
    },
    model::{Failure, Problem, Raw, Renderer},
};

const ALL: &str = "*";
/// Starting any service also turns on the swap that this target wants, such as zram, and partitions
/// that systemd finds by their type. An empty file masks the target.
const TARGET: &str = "/etc/systemd/system/swap.target";
/// This unit replaces the masked target, and turns off swap that other services have turned on.
const UNIT: (&str, &str) = (
    "/etc/systemd/system/hostconfig-swap-off.service",
    "# Managed by hostconfig.
[Unit]
Description=Turn off all swap that /etc/fstab doesn't list
After=swap.target zramswap.service zram-config.service dphys-swapfile.service
Before=kubelet.service k3s.service k3s-agent.service rke2-server.service rke2-agent.service
ConditionVirtualization=!container

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/sbin/swapoff --all
ExecStart=-/sbin/swapon --all
",
);
const WANTED_BY: (&str, &str) = (
    "/etc/systemd/system/multi-user.target.d/hostconfig-swap-off.conf",
    "# Managed by hostconfig.\n[Unit]\nWants=hostconfig-swap-off.service\n",
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    path: String,
    is_on: bool,
    size: Option<u64>,
    /// If the path is `*`: the config's other swap paths, which are left alone.
    spared: Vec<String>,
    undoing: Option<State>,
}

/// The parts of the swap state that matter to a change, either as found or as wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    is_on: BTreeMap<String, bool>,
    /// The size of each swap file, or `None` where there is no file.
    files: BTreeMap<String, Option<u64>>,
    units: Texts,
    fstab: Vec<Undo>,
    /// The swap files that we made have our label. If this is false, they can't be told from anyone else's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_labelled: bool,
}

impl Describe for Swap {
    fn key(&self) -> &str {
        &self.path
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        Clash::on([
            ("state", self.is_on != other.is_on),
            ("size", both_set_differently(&self.size, &other.size)),
        ])
    }

    fn fields(&self) -> Vec<String> {
        declared([("size", self.size.is_some())])
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Swaps]
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        let own = match self.path.as_str() {
            ALL => vec![TARGET, UNIT.0, WANTED_BY.0],
            path => Vec::from_iter(self.is_on.then_some(path)),
        };
        own.into_iter().map(Written::entry).chain([Written::part(fstab::PATH)]).collect()
    }

    fn kept(&self) -> Option<Raw> {
        Some(Raw::of(&self.is_on))
    }
}

impl Procedural for Swap {
    type Spec = spec::Swap;
    type Original = State;

    fn render(spec: &spec::Swap, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let path = renderer.field("path", &spec.path, validate::swap_path)?;
        let size = renderer
            .optional("size", spec.size.as_deref(), |it| validate::swap_size(it).map(drop))?;
        let is_on = spec.state == Presence::Present;
        if is_on && path == ALL {
            return Err(renderer.invalid("path", "is *, which needs state: Absent"));
        }
        let size = size.and_then(|it| validate::swap_size(&it).ok());
        Ok(Self { path, is_on, size, spared: Vec::new(), undoing: None })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<State> {
        let (mut fstab, active) = (Fstab::read(cx)?, swapping::active(cx.host));
        let mut goal = match &self.undoing {
            Some(original) => {
                fstab.revert(&original.fstab)?;
                original.clone().without_replaced_files(cx.host)
            }
            None if self.is_on => self.turning_on(cx, &mut fstab).await?,
            None => self.turning_off(cx, &mut fstab, &active).await?,
        };
        let critical = cx.critical();
        let setting = if self.is_on { swap_setting(cx.host, &critical).await } else { None };
        let remark = self.guard_kubelet(cx, setting.as_ref(), &mut goal);
        let (mut was, mut difference) = (State::default(), Difference::default());
        let (mut off, mut files, mut on): (Vec<Step>, Vec<Step>, Vec<Step>) = Default::default();
        // Working swap stays on until a check has shown that the new file fits on the disk.
        let mut proof = None;
        for (path, size) in &goal.files {
            let found = swapping::existing(cx.host, path.as_ref())?;
            if found != *size {
                was.files.insert(path.clone(), found);
                proof = found.and(*size).map(|it| swapping::check_room(path, it));
                let file = |size: Option<u64>| {
                    size.map_or("no file".to_owned(), |it| format!("a file of {} MiB", it >> 20))
                };
                difference.add(file(found), file(*size));
                let run = match size {
                    Some(size) => swapping::create(path, *size),
                    None => Run::program(&["rm", "--", path]),
                };
                files.push(run.into());
            }
        }
        for (path, is_wanted) in &goal.is_on {
            let (is_on, is_replaced) = (active.contains(path), was.files.contains_key(path));
            let is_there = is_replaced || cx.host.stat(path.as_ref()).is_some();
            let turns_off = is_on && (is_replaced || !is_wanted);
            let turns_on = *is_wanted && is_there && (is_replaced || !is_on);
            if turns_off != turns_on {
                difference.turn(format!("swapping on {path}"), turns_on);
            }
            off.extend(turns_off.then(|| swapping::off(path).into()));
            on.extend(turns_on.then(|| swapping::on(path).into()));
            was.is_on.extend((turns_off || turns_on).then(|| (path.clone(), is_on)));
        }
        let fires = !was.is_on.is_empty();
        if fires || !files.is_empty() {
            swapping::expect_own_kernel(cx.host)?;
        }
        // Only root may read a swap file, because it holds the memory of every process.
        if self.is_on && files.is_empty() && cx.host.is_file(self.path.as_ref()) {
            let path = goal.is_on.keys().next().unwrap_or(&self.path);
            cx.watches.push(Watch::Path(path.into()));
            let file =
                File { shape: Shape::File(None), mode: Some(0o600), ..File::holding(path, None) };
            if let Some(change) = file.needed_change(cx).await? {
                files.push(Step::File(change));
                difference.add("another mode", "mode 0600");
            }
        }
        let (mut persist, units) = rewrite(cx, goal.units).await?;
        persist.extend((!units.is_empty()).then_some(Step::QueueDaemonReload));
        persist.extend(fstab.steps(cx).await?);
        if !persist.is_empty() {
            let state = if self.is_on { "on at boot" } else { "kept off at boot" };
            difference.turn(state, self.undoing.is_none());
        }
        if self.is_on && (!on.is_empty() || fstab.is_changed()) {
            kubelet::expect_tolerant(setting.as_ref(), &critical)?;
        }
        let summary = all_true([
            ("turn off", !off.is_empty()),
            ("write the file", !files.is_empty()),
            ("turn on", !on.is_empty()),
            ("persist", !persist.is_empty()),
        ]);
        // Reload systemd before swapoff. Until then, it turns the swap on again whenever we start a command.
        let steps = match on.is_empty() && !off.is_empty() {
            true => {
                [persist, vec![Run::program(&["systemctl", "daemon-reload"]).into()], off, files]
            }
            false => [off, files, on, persist],
        };
        let steps = Vec::from_iter(steps.into_iter().flatten());
        if steps.is_empty() && self.undoing.is_none() {
            self.expect_same_at_boot(cx, &fstab).await?;
            return Ok(Verdict::Converged(remark));
        }
        let is_labelled = !was.files.is_empty();
        let original = State { units, fstab: fstab.undos, is_labelled, ..was };
        let procedure = Procedure { proof, ..Procedure::new(steps, original) };
        Ok(procedure.verdict(summary, difference, fires))
    }

    fn merge(first: State, later: State) -> State {
        let is_labelled =
            if first.files.is_empty() { later.is_labelled } else { first.is_labelled };
        State {
            is_on: earliest(first.is_on, later.is_on),
            files: earliest(first.files, later.files),
            units: earliest(first.units, later.units),
            fstab: fstab::join_undos(first.fstab, later.fstab),
            is_labelled,
        }
    }

    /// A file that we have created had no earlier size, and keeps the size that it has.
    fn with_dropped(&self, original: State, _: &mut DroppedFields) -> Option<Self> {
        let size = original.files.into_values().next().flatten().filter(|_| self.is_on)?;
        Some(Self { size: Some(size), ..self.clone() })
    }

    fn restoring(path: &str, original: State) -> Self {
        Self { path: path.to_owned(), undoing: Some(original), ..Self::default() }
    }
}

impl State {
    /// Leaves out each path where someone else's file has replaced the one that we made.
    fn without_replaced_files(mut self, host: &dyn Host) -> Self {
        let is_replaced = |path: &&String| match swapping::existing(host, path.as_ref()) {
            Ok(None) => false,
            Ok(Some(_)) => self.is_labelled && !swapping::has_our_label(host, path.as_ref()),
            Err(_) => true,
        };
        for path in Vec::from_iter(self.files.keys().filter(is_replaced).cloned()) {
            self.files.remove(&path);
            self.is_on.remove(&path);
        }
        self
    }
}

impl Swap {
    /// If this entry is `*`, notes the config's other swap entries, so that they are not turned off.
    pub fn spare(&mut self, declared_paths: &[String]) {
        if self.path == ALL {
            self.spared = declared_paths.iter().filter(|path| *path != ALL).cloned().collect();
        }
    }

    /// Adds kubelet's drop-in to the goal, or its removal. Returns a remark if the drop-in is missing and can't
    /// be added now, because only a change of the entry may change the host.
    fn guard_kubelet(
        &self,
        cx: &Cx<'_>,
        setting: Option<&SwapSetting>,
        goal: &mut State,
    ) -> Option<Problem> {
        let path = kubelet::drop_in_path(&cx.records().critical, &self.path)?;
        let original: State = cx.records().original(cx.id).unwrap_or_default();
        let is_ours = original.units.contains_key(&path);
        if !self.is_on {
            goal.units.extend((is_ours && self.undoing.is_none()).then_some((path, None)));
            return None;
        }
        let file = setting.filter(|it| it.is_tolerated)?.file.clone()?;
        if !cx.is_new && !is_ours && !cx.host.is_file(path.as_ref()) {
            return Some(kubelet::unguarded(file));
        }
        let area = goal.is_on.keys().next()?;
        goal.units.insert(path, text(kubelet::drop_in(&file, area)));
        None
    }

    async fn expect_same_at_boot(&self, cx: &mut Cx<'_>, fstab: &Fstab) -> Result<(), Problem> {
        // Our unit turns off all swap at boot, and then turns on only what fstab lists.
        if self.path == ALL || cx.host.is_file(UNIT.0.as_ref()) {
            return Ok(());
        }
        let path = real_path(cx, &self.path).await?;
        match listed(cx, fstab, |it| it == path).await?.first() {
            Some(row) => boot_units::expect_swapping(cx, row).await,
            None => boot_units::expect_not_swapping(cx, path.as_ref()),
        }
    }

    async fn turning_on(&self, cx: &mut Cx<'_>, fstab: &mut Fstab) -> Result<State, Problem> {
        let path = real_path(cx, &self.path).await?;
        let is_device = device::is_named_by(&path) && !cx.host.is_file(path.as_ref());
        if is_device && self.size.is_some() {
            let cause = format!("{} is under /dev, so it takes no `size`.", self.path);
            return Err(Problem::new(Reason::WrongType, cause));
        } else if swapping::existing(cx.host, path.as_ref())?.is_none() && self.size.is_none() {
            let cause = format!("the host has no {}", self.path);
            let advice = "Correct the path, or for a file, give it a `size`.";
            return Err(Problem::new(Reason::NotFound, cause).advise(advice));
        }
        let listed = listed(cx, fstab, |it| it == path).await?;
        // If there are several lines, systemd uses the first.
        if listed.first().is_none_or(|row| row.has("noauto")) {
            let [source, path, file_system, options] =
                [&self.path, "none", "swap", "nofail"].map(str::to_owned);
            let row = Row { source, path, file_system, options };
            fstab.set(pattern(listed.iter().chain([&row])), Some(row.line(0)), None)?;
        }
        let files = self.size.map(|size| (path.clone(), Some(size))).into_iter().collect();
        Ok(State { is_on: [(path, true)].into(), files, ..State::default() })
    }

    async fn turning_off(
        &self,
        cx: &mut Cx<'_>,
        fstab: &mut Fstab,
        active: &[String],
    ) -> Result<State, Problem> {
        let mut named = vec![self.path.clone()];
        if self.path == ALL {
            let records = cx.records();
            let kept_on = records.kept_of_kind(Kind::Swap).into_iter().filter(|it| it.1);
            named = self.spared.iter().cloned().chain(kept_on.map(|it| it.0.to_owned())).collect();
        }
        for path in &mut named {
            *path = real_path(cx, path).await?;
        }
        let must_turn_off = |path: &str| named.iter().any(|it| it == path) != (self.path == ALL);
        let listed = listed(cx, fstab, must_turn_off).await?;
        if !listed.is_empty() {
            fstab.set(pattern(listed.iter()), None, None)?;
        }
        // Only a file that we have made is deleted.
        let original: State = cx.records().original(cx.id).unwrap_or_default();
        let original = original.without_replaced_files(cx.host);
        let is_masked =
            cx.host.resolve(TARGET.as_ref()).is_some_and(|it| it == Path::new("/dev/null"));
        let mut units = Vec::new();
        if self.path == ALL {
            units.extend([UNIT, WANTED_BY]);
            units.extend((!is_masked).then_some((TARGET, "")));
        }
        let to_turn_off = active.iter().filter(|it| must_turn_off(it));
        Ok(State {
            is_on: to_turn_off.map(|it| (it.clone(), false)).collect(),
            files: original.files.into_iter().filter(|(_, size)| size.is_none()).collect(),
            units: units.into_iter().map(|(path, it)| (path.to_owned(), text(it))).collect(),
            ..State::default()
        })
    }
}

/// Returns the path by which the kernel names this swap area, even if the file doesn't exist yet.
async fn real_path(cx: &mut Cx<'_>, source: &str) -> Result<String, Problem> {
    let (host, path) = (cx.host, Path::new(source));
    let planned = || {
        Some(host.resolve(path.parent().filter(|it| it.is_absolute())?)?.join(path.file_name()?))
    };
    let found = device::resolve(cx, source).await?.or_else(planned);
    Ok(found.map_or_else(|| source.to_owned(), |it| it.to_string_lossy().into_owned()))
}

async fn listed(
    cx: &mut Cx<'_>,
    fstab: &Fstab,
    is_match: impl Fn(&str) -> bool,
) -> Result<Vec<Row>, Problem> {
    let mut rows = Vec::new();
    for row in fstab.rows().into_iter().filter(|it| it.file_system == "swap") {
        rows.extend(is_match(&real_path(cx, &row.source).await?).then_some(row));
    }
    Ok(rows)
}

fn pattern<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let sources = Vec::from_iter(rows.map(|it| fstab::pattern(&it.source)));
    format!(r"^\s*({})\s+\S+\s+swap(\s|$)", sources.join("|"))
}
