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
        Change, Clash, Cx, CxBatch, Describe, Difference, DroppedFields, Outcome, Prepared,
        Resource, StageResult, Task, Verdict, Watch, Written, all_true, each, original_of,
    },
    file::{self, File, StagedFile},
};
use crate::{
    host::{Host, command::Command, files::FileChange},
    model::{Doing, Failure, Problem, Records, Renderer, Restore, UndoStep},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelModule {
    /// The name has `_` in place of `-`, as in the kernel.
    pub name: String,
    state: ModuleState,
    options: Option<String>,
    /// An undo removes our files, and its `state` only says whether the module was loaded.
    undoing: bool,
    /// The earlier values of dropped options, which are set in the running kernel and written to no file.
    #[serde(skip)]
    restored_options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    loaded: bool,
    /// The earlier value of each option that we set. It is empty if the kernel doesn't show the value.
    #[serde(default)]
    options: BTreeMap<String, String>,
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

    fn fields(&self) -> Vec<String> {
        let options = self.options.iter().flat_map(|it| it.split_whitespace());
        options.map(|it| it.split_once('=').map_or(it, |(key, _)| key).replace('-', "_")).collect()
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
    type Action = Action;
    type Staged = (Vec<StagedFile>, LiveChange);
    type Original = Original;

    fn render(spec: &spec::KernelModule, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::module_name)?.replace('-', "_");
        Ok(Self {
            name,
            state: spec.state,
            options: spec.options.clone(),
            undoing: false,
            restored_options: Vec::new(),
        })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Action>, Problem> {
        self.expect_no_rival(cx.host)?;
        let (name, mut files) = (&self.name, Vec::new());
        for (path, content) in self.paths().iter().zip(self.file_contents()) {
            files.extend(File::generated(path, content).needed_change(cx).await?);
        }
        cx.watches.push(Watch::Directory("/etc/modprobe.d".into()));
        let presence = live::presence(cx.host, name);
        let options = self.options.as_deref().unwrap_or_default();
        let read = |option: &str| Parameter::read(cx.host, name, option);
        let is_loadable = matches!(presence, Presence::Loaded(_) | Presence::Available);
        // The reason why a boot would not load the module as declared, even with our files in place.
        let mut obstacle = None;
        if is_loadable && self.state == ModuleState::Loaded && !self.undoing {
            rivals::expect_not_blocked(cx.host, name, &self.paths()[1])?;
            if presence != Presence::Available {
                let hidden = options.split_whitespace().filter(|it| read(it).is_hidden());
                boot::expect_known(cx, name, &Vec::from_iter(hidden)).await?;
            }
            if files.is_empty() {
                obstacle = boot::obstacle(cx, name, options).await?;
            }
        }

        let restored = self.restored_options.iter().map(String::as_str);
        let declared = Vec::from_iter(options.split_whitespace().chain(restored).map(read));
        let wanted = self.state == ModuleState::Loaded;
        let (settable, fixed): (Vec<_>, Vec<_>) =
            declared.iter().filter(|it| it.differs()).partition(|it| it.is_writable);
        let problem = |reason: Reason, text: &str| Problem::new(reason, format!("{name} {text}"));
        match &presence {
            _ if self.undoing => {}
            Presence::Missing(hint) if wanted => {
                let advice = format!(
                    "Use its own name, not an alias, or require the package that has it.{hint}"
                );
                let cause = "is not among this kernel's modules";
                return Err(problem(Reason::ModuleNotFound, cause).advise(advice));
            }
            Presence::BuiltIn if !wanted => {
                let cause = "is built into this kernel, and can't be blocked";
                let advice = "Skip it here with `when`.";
                return Err(problem(Reason::ModuleBuiltIn, cause).advise(advice));
            }
            Presence::BuiltIn if !fixed.is_empty() || !settable.is_empty() => {
                let cause = "is built into this kernel, so its options belong on the kernel's command line.";
                return Err(problem(Reason::ModuleBuiltIn, cause));
            }
            _ => {}
        }

        let reconfigured = files.iter().any(|change| change.path == self.paths()[1]);
        // If the kernel doesn't show an option, only a reload makes sure that it is set.
        let hidden_options = reconfigured && declared.iter().any(Parameter::is_hidden);
        // An undo reloads the module once, and then accepts the options that the host's own files give it.
        let fixed_options = !fixed.is_empty() && (reconfigured || !self.undoing);
        let loaded = matches!(presence, Presence::Loaded(_));
        let must_unload = loaded && (!wanted || fixed_options || hidden_options);
        let user = match &presence {
            Presence::Loaded(user) if must_unload => user.as_ref(),
            _ => None,
        };
        let unload = must_unload && user.is_none();
        let load = wanted && (unload || presence == Presence::Available);
        let settable = if unload { Vec::new() } else { settable };
        let parameters =
            Vec::from_iter(settable.iter().map(|it| (it.path.clone(), it.wanted.clone())));

        let summary = all_true([
            ("persist", !files.is_empty()),
            ("unload", unload),
            ("load", load),
            ("set options", !parameters.is_empty()),
        ]);
        // Make the possible changes before reporting the obstacle, but don't reload with the wrong options.
        if let Some(obstacle) = obstacle
            && (summary.is_empty() || unload)
        {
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
        if !self.may_stay(cx)
            && let Some(user) = user
        {
            let cause = format!("is in use by {user}, so it isn't unloaded");
            let advice = "The change holds from the next boot; free it, or reboot the node.";
            return Err(problem(Reason::ModuleInUse, &cause).advise(advice));
        }
        let remark = || {
            problem(
                Reason::ModuleBuiltIn,
                "is built into this kernel, so there is nothing to load.",
            )
        };
        Ok(Verdict::Converged((presence == Presence::BuiltIn).then(remark)))
    }

    fn file_changes(action: &Action) -> Vec<&FileChange> {
        action.files.iter().collect()
    }

    async fn stage(tasks: Vec<Task<Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        each(tasks, async |Task { action, id, checkpoints, .. }| {
            let mut restores = Vec::new();
            if checkpoints {
                let back = Self::restoring(&id.key, &action.original);
                restores = file::checkpoint_existing(&back.paths(), cx).await?;
                restores.push(Restore::put_back(id.clone(), &back));
            }
            let mut files = Vec::new();
            for change in action.files {
                files.push(StagedFile::new(change, cx).await?);
            }
            Ok(Prepared::new((files, action.live), Some((id, action.original)), restores))
        })
        .await
    }

    async fn commit((files, live): Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        if let untouched @ Outcome::Untouched(_) = StagedFile::commit_all(files, cx).await? {
            return Ok(untouched);
        }
        // rmmod is used because `modprobe -r` would also remove other unused modules.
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

    async fn with_dropped(
        &self,
        original: Original,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        if self.state != ModuleState::Loaded {
            return None;
        }
        let mut module = self.clone();
        for key in &dropped.names() {
            let Some(value) = original.options.get(key) else { continue };
            let option = format!("{key}={value}");
            let parameter = Parameter::read(cx.host, &self.name, &option);
            if !value.is_empty() && (parameter.is_writable || !parameter.differs()) {
                module.restored_options.push(option);
            } else {
                dropped.leave(key, "the option keeps its value until the module is next loaded");
            }
        }
        Some(module)
    }

    fn forget_field(original: &mut Original, field: &str) {
        original.options.remove(field);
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
        Self { name: name.to_owned(), state, options, undoing: true, restored_options: Vec::new() }
    }

    /// Whether a module that is in use may stay loaded as it is, without that being a failure.
    fn may_stay(&self, cx: &Cx<'_>) -> bool {
        let trials = &cx.records().trials;
        match trials.configs.get(cx.config) {
            Some(trial) if trials.is_rolling_back(cx.config) => {
                trial.awaits_reboot() && trial.is_drained
            }
            _ => self.undoing || cx.awaits_reboot(),
        }
    }

    fn expect_no_rival(&self, host: &dyn Host) -> Result<(), Problem> {
        let ([_, ours], [_, content]) = (self.paths(), self.file_contents());
        let options =
            if self.state == ModuleState::Loaded { self.options.as_deref() } else { None };
        let rival = content.and_then(|_| rivals::find(host, &self.name, &ours, options));
        let Some(rival) = rival else { return Ok(()) };
        Err(rivals::problem(rival, &format!("which wins over {} by name order", ours.display())))
    }

    /// Returns the file that loads the module at boot, and the file that configures or blocks it.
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
            // A `blacklist` line alone only stops loading by alias.
            ModuleState::Blocked => {
                [None, Some(format!("blacklist {name}\ninstall {name} /bin/false\n"))]
            }
        }
    }
}
