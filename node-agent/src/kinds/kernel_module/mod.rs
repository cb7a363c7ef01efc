//! Kernel modules, live and for the next boot.

mod boot;
mod live;
mod rivals;

use std::{collections::BTreeMap, path::PathBuf};

use hostconfig_crds::{
    reason::Reason,
    resources::{self as spec, ModuleState},
    validate,
};
use serde::{Deserialize, Serialize};

use self::live::{Parameter, Presence};
use super::{
    contract::{
        Change, Clash, Cx, CxMut, Describe, Difference, Outcome, Prepared, Resource, Task, Verdict,
        Watch, Written, all_true, each, original_of,
    },
    file::{self, File, StagedFile},
};
use crate::{
    host::{Host, Staging, command::Command, files::FileChange},
    model::{
        checkpoint::Restore,
        ledger::UndoStep,
        problem::{Doing, Problem},
        records::Records,
        renderer::{Failure, Renderer},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelModule {
    /// With `_` for `-`, as the kernel has it.
    pub name: String,
    state: ModuleState,
    options: Option<String>,
    /// Our files go, and `state` only says whether it was loaded.
    undoing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    loaded: bool,
    /// What each option that we set was; empty where the kernel doesn't show it.
    #[serde(default)]
    options: BTreeMap<String, String>,
}

pub struct Seen {
    presence: Presence,
    parameters: Vec<Parameter>,
    files: Vec<FileChange>,
    /// Whether a module that is in use may keep running as it is, and not be called a failure.
    may_stay: bool,
    /// Why a boot would not load it as declared, once our files are in place.
    obstacle: Option<Problem>,
}

pub struct Action {
    files: Vec<FileChange>,
    live: LiveChange,
    original: Original,
}

pub struct LiveChange {
    name: String,
    unload: bool,
    load: bool,
    parameters: Vec<(PathBuf, String)>,
}

impl Describe for KernelModule {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        // The options have one file, which a config that leaves them out would remove.
        Clash::on([
            ("state", self.state != other.state),
            ("options", self.options != other.options),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        self.paths().map(Watch::Path).into()
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        self.paths().map(Written::whole).into()
    }
}

impl Resource for KernelModule {
    type Spec = spec::KernelModule;
    type Seen = Seen;
    type Action = Action;
    type Staged = (Vec<StagedFile>, LiveChange);
    type Original = Original;

    fn render(spec: &spec::KernelModule, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::module_name)?.replace('-', "_");
        Ok(Self { name, state: spec.state, options: spec.options.clone(), undoing: false })
    }

    async fn observe(&self, cx: &mut Cx<'_>) -> Result<Seen, Problem> {
        self.expect_no_rival(cx.host)?;
        let mut files = Vec::new();
        for (path, content) in self.paths().iter().zip(self.file_contents()) {
            files.extend(File::generated(path, content).needed_change(cx).await?);
        }
        cx.watches.push(Watch::Directory("/etc/modprobe.d".into()));
        let presence = live::presence(cx.host, &self.name);
        let is_loadable = matches!(presence, Presence::Loaded(_) | Presence::Available);
        let mut obstacle = None;
        if is_loadable && self.state == ModuleState::Loaded && !self.undoing {
            rivals::expect_not_blocked(cx.host, &self.name, &self.paths()[1])?;
            let options = self.options.as_deref().unwrap_or_default();
            if presence != Presence::Available {
                let is_hidden = |it: &&str| Parameter::read(cx.host, &self.name, it).is_hidden();
                let hidden = Vec::from_iter(options.split_whitespace().filter(is_hidden));
                boot::expect_known(cx, &self.name, &hidden).await?;
            }
            if files.is_empty() {
                obstacle = boot::obstacle(cx, &self.name, options).await?;
            }
        }
        let options = self.options.iter().flat_map(|options| options.split_whitespace());
        let Records { trials, journal, .. } = &*cx.records();
        let may_stay = match trials.configs.get(cx.config) {
            Some(trial) if trials.is_rolling_back(cx.config) => {
                trial.awaits_reboot() && trial.is_drained
            }
            _ => self.undoing || journal.of(cx.config).reboot_for.contains_key(cx.id),
        };
        Ok(Seen {
            presence,
            obstacle,
            parameters: options
                .map(|option| Parameter::read(cx.host, &self.name, option))
                .collect(),
            files,
            may_stay,
        })
    }

    fn plan(&self, seen: Seen) -> Result<Verdict<Action>, Problem> {
        let (name, Seen { presence, parameters: declared, files, may_stay, obstacle }) =
            (&self.name, seen);
        let wanted = self.state == ModuleState::Loaded;
        let (settable, fixed): (Vec<_>, Vec<_>) =
            declared.iter().filter(|it| it.differs()).partition(|it| it.is_writable);
        let say = |reason: Reason, text: &str| Problem::new(reason, format!("{name} {text}"));
        match &presence {
            _ if self.undoing => {}
            Presence::Missing(hint) if wanted => {
                return Err(say(
                    Reason::ModuleNotFound,
                    &format!(
                        "is not among this kernel's modules. Use its own name, not an alias, or require the package that has it.{hint}"
                    ),
                ));
            }
            Presence::BuiltIn if !wanted => {
                return Err(say(
                    Reason::ModuleBuiltIn,
                    "is built into this kernel, and can't be blocked. Skip it here with `when`.",
                ));
            }
            Presence::BuiltIn if !fixed.is_empty() || !settable.is_empty() => {
                return Err(say(
                    Reason::ModuleBuiltIn,
                    "is built into this kernel, so its options belong on the kernel's command line.",
                ));
            }
            _ => {}
        }

        let reconfigured = files.iter().any(|change| change.path == self.paths()[1]);
        // An option that the kernel doesn't show can be known to hold only by loading with it.
        let hidden_options = reconfigured && declared.iter().any(Parameter::is_hidden);
        // An undo reloads once, and takes what the host's own files then give.
        let fixed_options = !fixed.is_empty() && (reconfigured || !self.undoing);
        let loaded = matches!(presence, Presence::Loaded(_));
        let must_unload = loaded && (!wanted || fixed_options || hidden_options);
        let user = if let Presence::Loaded(user) = &presence {
            user.as_ref().filter(|_| must_unload)
        } else {
            None
        };
        let unload = must_unload && user.is_none();
        let load = wanted && (unload || presence == Presence::Available);
        let settable = settable.into_iter().filter(|_| !unload);
        let parameters: Vec<_> = settable.map(|it| (it.path.clone(), it.wanted.clone())).collect();

        let summary = all_true([
            ("persist", !files.is_empty()),
            ("unload", unload),
            ("load", load),
            ("set options", !parameters.is_empty()),
        ]);
        // What can be put right now is done first. A reload would bring back the wrong options.
        if let Some(obstacle) = obstacle.filter(|_| summary.is_empty() || unload) {
            return Err(obstacle);
        }
        if !summary.is_empty() {
            let fires = unload || load || !parameters.is_empty();
            let mut difference = Difference::default();
            if loaded != wanted && presence != Presence::BuiltIn {
                difference.turn("loaded", wanted);
            }
            declared.iter().for_each(|parameter| parameter.explain(&mut difference));
            if !files.is_empty() {
                difference.turn(if wanted { "set up for boot" } else { "blocked" }, !self.undoing);
            }
            let live = LiveChange { name: name.clone(), unload, load, parameters };
            let options = declared.iter().filter_map(Parameter::as_option).collect();
            let action = Action { files, live, original: Original { loaded, options } };
            return Ok(Verdict::Change(Change::new(summary, difference, fires, action)));
        }
        match user.filter(|_| !may_stay) {
            Some(user) => Err(say(
                Reason::ModuleInUse,
                &format!(
                    "is in use by {user}, so it isn't unloaded. The change holds from the next boot; free it, or reboot the node."
                ),
            )),
            None => Ok(Verdict::Converged((presence == Presence::BuiltIn).then(|| {
                say(
                    Reason::ModuleBuiltIn,
                    "is built into this kernel, so there is nothing to load.",
                )
            }))),
        }
    }

    fn file_changes(action: &Action) -> Vec<&FileChange> {
        action.files.iter().collect()
    }

    async fn stage(
        tasks: Vec<Task<Action>>,
        cx: &CxMut<'_>,
        staging: &mut dyn Staging,
    ) -> Vec<Result<Prepared<Self::Staged, Original>, Problem>> {
        each(tasks, async |Task { action, id, checkpoints, .. }| {
            let mut restores = Vec::new();
            if checkpoints {
                let back = Self::restoring(&id.key, &action.original);
                restores = file::checkpoint_existing(&back.paths(), cx, staging).await?;
                restores.push(Restore::put_back(id.clone(), &back));
            }
            let mut files = Vec::new();
            for change in action.files {
                files.push(StagedFile::new(change, cx, staging).await?);
            }
            Ok(Prepared::new((files, action.live), Some((id, action.original)), restores))
        })
        .await
    }

    async fn commit(
        (files, live): Self::Staged,
        cx: &CxMut<'_>,
        staging: &mut dyn Staging,
    ) -> Result<Outcome, Problem> {
        let mut files = files.into_iter();
        if let Some(first) = files.next()
            && let untouched @ Outcome::Untouched(_) = first.commit(cx, staging).await?
        {
            return Ok(untouched);
        }
        for file in files {
            file.commit_part(cx, staging).await?;
        }
        // Not `modprobe -r`, which would take other unused modules along.
        for (wanted, program) in [(live.unload, "rmmod"), (live.load, "modprobe")] {
            let command =
                Command { args: &[program, &live.name], ..Command::new("\"$1\" -- \"$2\"") };
            if wanted {
                let advice = "Its output, and `dmesg` on the node, say why.";
                cx.host.run(command).await?.or_problem(Reason::CommandFailed, program, advice)?;
            }
        }
        for (path, value) in &live.parameters {
            cx.host.write_setting(path, value).doing("write", path)?;
        }
        Ok(Outcome::Started)
    }

    fn merge(first: Original, later: Original) -> Original {
        Original { options: later.options.into_iter().chain(first.options).collect(), ..first }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        Some(Self::restoring(&step.id.key, &original_of(step, records)?))
    }
}

impl KernelModule {
    fn restoring(name: &str, Original { loaded, options }: &Original) -> Self {
        let state = if *loaded { ModuleState::Loaded } else { ModuleState::Blocked };
        let options =
            loaded.then(|| options.iter().map(|(key, value)| format!("{key}={value} ")).collect());
        Self { name: name.to_owned(), state, options, undoing: true }
    }

    fn expect_no_rival(&self, host: &dyn Host) -> Result<(), Problem> {
        let ([_, ours], [_, content]) = (self.paths(), self.file_contents());
        let options = self.options.as_deref().filter(|_| self.state == ModuleState::Loaded);
        let rival = content.and_then(|_| rivals::find(host, &self.name, &ours, options));
        let Some((path, line)) = rival else { return Ok(()) };
        let message = format!(
            "{} says `{line}`, which wins over {} by name order. Remove that line, as with a fileEdit that this module requires.",
            path.display(),
            ours.display()
        );
        Err(Problem::new(Reason::Overridden, message))
    }

    /// The file that loads it at boot, and the one that configures or blocks it.
    fn paths(&self) -> [PathBuf; 2] {
        ["modules-load.d", "modprobe.d"]
            .map(|directory| format!("/etc/{directory}/hostconfig-{}.conf", self.name).into())
    }

    fn file_contents(&self) -> [Option<String>; 2] {
        let name = &self.name;
        match self.state {
            _ if self.undoing => [None, None],
            ModuleState::Loaded => [
                Some(format!("{name}\n")),
                self.options.as_ref().map(|options| format!("options {name} {options}\n")),
            ],
            // A blacklist alone stops only loading by alias.
            ModuleState::Blocked => {
                [None, Some(format!("blacklist {name}\ninstall {name} /bin/false\n"))]
            }
        }
    }
}
