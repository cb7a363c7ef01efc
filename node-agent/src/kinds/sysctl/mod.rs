//! Kernel parameters, live and for the next boot. Each key has its own file, so it can have its own owner.

mod boot;
mod coupled;
mod spelling;

use std::{collections::BTreeMap, io, path::PathBuf};

use hostconfig_crds::{reason::Reason, reference::Kind, resources as spec, validate};
use serde::{Deserialize, Serialize};

use self::spelling::{dotted, live_path, normal_value};
use super::{
    contract::{
        Change, Clash, Cx, CxBatch, Describe, Difference, Edge, Outcome, Peers, Prepared, Resource,
        StageResult, Task, Traits, Verdict, Watch, Written, each, possible_originals,
    },
    file::{self, File, StagedFile},
};
use crate::{
    host::{Host, files::FileChange, kernel_values},
    model::{BlindWrite, Doing, Failure, How, Problem, Records, Renderer, Restore, UndoStep},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sysctl {
    /// The key, with dots between its parts. A dot within a part is written as a slash.
    pub name: String,
    value: String,
    /// Set only for an undo: the values that we may have written.
    undoing: Option<Vec<String>>,
    /// Set only for an undo: the other keys to put back, as in [`Original::coupled`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    coupled: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    value: String,
    ours: String,
    /// The values of other keys that the kernel overwrites when this key changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    coupled: BTreeMap<String, String>,
}

enum Live {
    Value(String),
    /// The value can't be read back, so it is written once for each revision and boot.
    WriteOnly {
        now: BlindWrite,
        last: Option<BlindWrite>,
    },
}

pub struct Action {
    live: Option<(PathBuf, String)>,
    coupled: BTreeMap<String, String>,
    boot_files: Vec<FileChange>,
    original: Original,
    /// The write to a write-only key, which is recorded once it has been made.
    blind: Option<BlindWrite>,
}

impl Describe for Sysctl {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        Clash::on([("value", !same_value(&self.name, &self.value, &other.get::<Self>()?.value))])
    }

    fn watches(&self) -> Vec<Watch> {
        let overwriters = coupled::overwriters(&self.name).map(live_path);
        self.paths().into_iter().chain(overwriters).map(Watch::Path).collect()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let declared = |key| peers.find(Kind::Sysctl, key);
        coupled::overwriters(&self.name).filter_map(declared).map(Edge::After).collect()
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        self.own_files().into_iter().map(Written::whole).collect()
    }
}

impl Resource for Sysctl {
    type Spec = spec::Sysctl;
    type Action = Action;
    /// The error of staging a boot file is reported only after the live value has been set.
    type Staged = (Task<Action>, Vec<Result<StagedFile, Problem>>);
    type Original = Original;

    const TRAITS: Traits = Traits { forgets_earlier_values: true, ..Traits::USUAL };

    fn render(spec: &spec::Sysctl, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::sysctl_name)?;
        let value = renderer.field("value", &spec.value, validate::one_line)?;
        Ok(Self::declared(dotted(&name), normal_value(&value)))
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Action>, Problem> {
        let live = self.read_live(cx)?;
        let (boot_files, obstacle) = self.compare_boot(cx).await?;
        let (was, differs, fires, blind, remark) = match live {
            Live::Value(now) => {
                // An undo leaves alone a value that someone else has set since.
                let holds = |value: &String| kernel_values::holds(&self.name, &now, value);
                let is_ours = self.undoing.as_ref().is_none_or(|ours| ours.iter().any(holds));
                let differs = !holds(&self.value) && is_ours;
                (now, differs, differs, None, None)
            }
            Live::WriteOnly { now, last } => {
                let due = self.undoing.is_none() && last.as_ref() != Some(&now);
                // A new boot fires no triggers, because every unit starts after the boot file has
                // been applied.
                let fires = due && last.is_none_or(|last| last.revision != now.revision);
                (String::new(), due, fires, due.then_some(now), Some(write_only()))
            }
        };
        if !differs && boot_files.is_empty() {
            return obstacle.map_or(Ok(Verdict::Converged(remark)), Err);
        }
        let [path, _] = self.paths();
        let difference = if differs {
            let found = if was.is_empty() { "no value that can be read" } else { &was };
            Difference::of(found, &self.value)
        } else if self.undoing.is_some() {
            Difference::of("set at boot by our file", "no such file")
        } else {
            Difference::of(
                format!("{was}, but not at boot"),
                format!("{}, at boot too", self.value),
            )
        };
        let (routine, caveat) = (blind.is_some(), blind.as_ref().map(|_| write_only().to_string()));
        let original = Original { value: was, ours: self.value.clone(), coupled: BTreeMap::new() };
        let live = differs.then(|| (path, self.value.clone()));
        let action = Action { live, coupled: self.coupled.clone(), boot_files, original, blind };
        let change =
            Change::new(if differs { "set" } else { "persist" }, difference, fires, action);
        Ok(Verdict::Change(Change { routine, caveat, ..change }))
    }

    fn file_changes(action: &Action) -> Vec<&FileChange> {
        action.boot_files.iter().collect()
    }

    async fn stage(tasks: Vec<Task<Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        each(tasks, async |mut task| {
            let Task { action, id, checkpoints, .. } = &mut task;
            action.original.coupled = coupled::at_risk(cx.host, &id.key, &action.original.value);
            let mut restores = Vec::new();
            if *checkpoints {
                let Original { value, ours, coupled } = action.original.clone();
                let back = Self { name: id.key.clone(), value, undoing: Some(vec![ours]), coupled };
                restores = file::checkpoint_existing(&back.own_files(), cx).await?;
                restores.push(Restore::put_back(id.clone(), &back));
                let why = "it is write-only, so what it was is unknown";
                let lost = || Restore::new(id.clone(), How::Impossible(why.to_owned()));
                restores.extend(action.blind.is_some().then(lost));
            }
            let mut boot_files = Vec::new();
            for change in std::mem::take(&mut action.boot_files) {
                boot_files.push(StagedFile::new(change, cx).await);
            }
            let original = Some((id.clone(), action.original.clone()));
            Ok(Prepared::new((task, boot_files), original, restores))
        })
        .await
    }

    /// Sets the live value first, so that a value that the kernel refuses is never left for the next boot.
    async fn commit(staged: Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let (Task { action, config, id, .. }, boot_files) = staged;
        if let Some((path, value)) = &action.live {
            let before = cx.host.lossy_text(path).ok();
            if let Err(error) = cx.host.write_setting(path, &format!("{value}\n")) {
                let problem = match error.kind() {
                    io::ErrorKind::InvalidInput => {
                        let cause = format!("the kernel refuses the value {value:?}");
                        Problem::new(Reason::ValueRefused, cause).advise("Correct it.")
                    }
                    _ => Problem::io(format_args!("write {}", path.display()), error),
                };
                // If the value has several numbers, the kernel may have accepted the first ones.
                let is_untouched = cx.host.lossy_text(path).ok() == before;
                return if is_untouched { Ok(Outcome::Untouched(problem)) } else { Err(problem) };
            }
            for (name, value) in &action.coupled {
                let path = live_path(name);
                match cx.host.write_setting(&path, &format!("{value}\n")) {
                    // The interface no longer exists.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    written => written.doing("write", path)?,
                }
            }
        }
        if let Some(write) = action.blind {
            let mut records = cx.records.borrow_mut();
            records.notes.edit().blind_writes.entry(config).or_default().insert(id.key, write);
        }
        for boot_file in boot_files {
            if let Outcome::Untouched(problem) = boot_file?.commit(cx).await? {
                return Err(problem);
            }
        }
        Ok(Outcome::Started)
    }

    fn merge(first: Original, later: Original) -> Original {
        Original { ours: later.ours, ..first }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let originals = possible_originals::<Self>(step, records);
        let Original { value, coupled, .. } = originals.first()?.clone();
        let ours = originals.into_iter().map(|original| original.ours).collect();
        Some(Self { name: step.id.key.clone(), value, undoing: Some(ours), coupled })
    }
}

impl Sysctl {
    fn declared(name: String, value: String) -> Self {
        Self { name, value, undoing: None, coupled: BTreeMap::new() }
    }

    /// Returns the live file and our boot file. The boot file sorts after `99-sysctl.conf`, so it wins.
    fn paths(&self) -> [PathBuf; 2] {
        [live_path(&self.name), Self::file_in("/etc/sysctl.d", &self.name)]
    }

    /// Returns our boot files. For a module's key, the second file is the one that loads the module.
    fn own_files(&self) -> Vec<PathBuf> {
        let list = boot::module_of(&self.name).map(|_| "/etc/modules-load.d");
        let files =
            ["/etc/sysctl.d"].into_iter().chain(list).map(|it| Self::file_in(it, &self.name));
        files.chain(self.last_file()).collect()
    }

    /// The file that sets an interface's forwarding again at boot, after `ip_forward` has overwritten it.
    fn last_file(&self) -> Option<PathBuf> {
        coupled::is_set_too_early(&self.name)
            .then(|| Self::file_in("/etc/sysctl.d", &format!("zz-{}", self.name)))
    }

    fn file_in(directory: &str, name: &str) -> PathBuf {
        format!("{directory}/{}{}.conf", boot::OUR_PREFIX, name.replace('/', "%")).into()
    }

    /// Returns the changes to our boot files, and the reason why a boot would not set the value even with them.
    async fn compare_boot(
        &self,
        cx: &mut Cx<'_>,
    ) -> Result<(Vec<FileChange>, Option<Problem>), Problem> {
        let ([_, ours], mut read) = (self.paths(), Vec::new());
        let others = boot::assignment(cx.host, &self.name, &ours, &mut read);
        // A directory's watch misses a change to the target of a link in it.
        let links = read.iter().filter(|it| cx.host.is_link(it));
        cx.watches.extend(links.filter_map(|it| cx.host.resolve(it)).map(Watch::Path));
        cx.watches.extend(boot::DIRECTORIES.map(|it| Watch::Directory(it.into())));
        let agrees =
            |it: &boot::Assignment| kernel_values::holds(&self.name, &it.value, &self.value);
        let is_set_by_others = others.as_ref().is_some_and(agrees) && cx.host.stat(&ours).is_none();
        let is_declared = self.undoing.is_none();
        let line =
            (is_declared && !is_set_by_others).then(|| format!("{} = {}\n", self.name, self.value));
        let mut boot_files = Vec::from_iter(File::generated(&ours, line).needed_change(cx).await?);
        if let Some((module, list)) = boot::module_of(&self.name).zip(self.own_files().get(1)) {
            let is_needed = is_declared && boot::is_loaded_late(cx.host, module, list);
            let line = is_needed.then(|| format!("{module}\n"));
            cx.watches.push(Watch::Path(list.clone()));
            boot_files.extend(File::generated(list, line).needed_change(cx).await?);
        }
        if let Some(last) = self.last_file() {
            let forwarding = Self::file_in("/etc/sysctl.d", coupled::IP_FORWARD);
            let is_needed =
                is_declared && (!is_set_by_others || cx.host.stat(&forwarding).is_some());
            // systemd-sysctl sets a repeated value at its first position, unless `-key` has cancelled
            // that line.
            let lines = is_needed.then(|| format!("-{0}\n{0} = {1}\n", self.name, self.value));
            boot_files.extend(File::generated(&last, lines).needed_change(cx).await?);
        }
        let rival = others.filter(|it| !agrees(it));
        let obstacle =
            if is_declared { boot::obstacle(cx.host, &self.name, rival.as_ref()) } else { None };
        Ok((boot_files, obstacle))
    }

    fn read_live(&self, cx: &Cx<'_>) -> Result<Live, Problem> {
        let [live, _] = self.paths();
        if cx.host.stat(&live).is_some_and(|found| kernel_values::is_write_only(&found)) {
            let (revision, boot_id) = (cx.revision.to_owned(), cx.host.boot_id().to_owned());
            let records = cx.records();
            let written = records.notes.blind_writes.get(cx.config);
            let last = written.and_then(|all| all.get(&self.name)).cloned();
            return Ok(Live::WriteOnly { now: BlindWrite { revision, boot_id }, last });
        }
        let now = match cx.host.text(&live) {
            // Reading `stable_secret` fails with EIO until the key is set.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => String::new(),
            Ok(text) => normal_value(&text),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.undoing.is_some() => {
                self.value.clone()
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let cause = format!("the kernel has no parameter {}", self.name);
                let advice = format!(
                    "Correct the name, or load the module that has it.{}",
                    file::near_names(cx.host, &live)
                );
                return Err(Problem::new(Reason::NotFound, cause).advise(advice));
            }
            Err(error) => return Err(error).doing("read", live),
        };
        Ok(Live::Value(now))
    }
}

fn write_only() -> Problem {
    Problem::new(
        Reason::WriteOnly,
        "it is write-only, so its value can't be read; it is set once for each revision and boot",
    )
}

fn same_value(name: &str, one: &str, other: &str) -> bool {
    kernel_values::holds(name, one, other) && kernel_values::holds(name, other, one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_compare_by_meaning() {
        assert!(same_value("a", &normal_value("4096\t 0x10\n"), &normal_value(" 4096 16")));
        assert!(!same_value("a", "4096 16", "4096"));
    }

    #[test]
    fn a_dot_within_a_part_is_written_as_a_slash() {
        let sysctl = Sysctl::declared("net.ipv4.conf.eth0/1.rp_filter".into(), "1".into());
        assert_eq!(sysctl.paths()[0], PathBuf::from("/proc/sys/net/ipv4/conf/eth0.1/rp_filter"));
    }
}
