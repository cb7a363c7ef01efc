//! Kernel modules, live and for the next boot.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reason::Reason,
    resources::{self as spec, ModuleState},
    text, validate,
};
use serde::{Deserialize, Serialize};

use super::{
    Change, Effects, Look, Outcome, Verdict, World, all_true,
    file::{self, File},
    first_true,
};
use crate::{
    host::{
        facts::first_line,
        jobs::{self, Command},
    },
    problem::{Doing, Problem},
    render::{Failure, Renderer},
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

#[derive(Debug, PartialEq)]
enum Presence {
    /// With what uses it, if anything does.
    Loaded(Option<String>),
    BuiltIn,
    Available,
    /// With near names.
    Missing(String),
}

pub struct Action {
    name: String,
    files: Vec<file::Action>,
    unload: bool,
    load: bool,
    parameters: Vec<(PathBuf, String)>,
    original: Original,
}

impl Original {
    pub fn and(self, later: Self) -> Self {
        Self { options: later.options.into_iter().chain(self.options).collect(), ..self }
    }

    pub fn restore(&self, name: &str) -> KernelModule {
        let state = if self.loaded { ModuleState::Loaded } else { ModuleState::Blocked };
        let options = self.options.iter().map(|(key, value)| format!("{key}={value} "));
        let options = self.loaded.then(|| options.collect());
        KernelModule { name: name.to_owned(), state, options, undoing: true }
    }
}

impl KernelModule {
    pub fn render(spec: &spec::KernelModule, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::module_name)?.replace('-', "_");
        Ok(Self { name, state: spec.state, options: spec.options.clone(), undoing: false })
    }

    /// The file that loads it at boot, and the one that configures or blocks it.
    pub fn paths(&self) -> [PathBuf; 2] {
        ["modules-load.d", "modprobe.d"]
            .map(|directory| format!("/etc/{directory}/hostconfig-{}.conf", self.name).into())
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let (name, presence) = (&self.name, self.presence(&look.host.facts.host.kernel));
        let wanted = self.state == ModuleState::Loaded;
        let (settable, fixed): (Vec<_>, Vec<_>) =
            self.differing_parameters().into_iter().partition(|(path, _)| is_writable(path));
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

        let mut files = Vec::new();
        for (path, content) in self.paths().iter().zip(self.file_contents()) {
            files.extend(File::generated(path, content).action(look)?);
        }
        let reconfigured = files.iter().any(|action| action.path() == self.paths()[1]);
        // An option that the kernel doesn't show can be known to hold only by loading with it.
        let hidden_options =
            reconfigured && self.parameters().any(|(path, _)| fs::read(path).is_err());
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
        let parameters = if unload { Vec::new() } else { settable };

        let summary = all_true([
            ("persist", !files.is_empty()),
            ("unload", unload),
            ("load", load),
            ("set options", !parameters.is_empty()),
        ]);
        if !summary.is_empty() {
            let action = Action {
                name: name.clone(),
                files,
                unload,
                load,
                parameters,
                original: Original { loaded, options: self.live_options() },
            };
            let fires = unload || load || !action.parameters.is_empty();
            return Ok(Verdict::Change(Change {
                summary,
                fires,
                routine: false,
                action: super::Action::KernelModule(action),
            }));
        }
        let reboot_comes = look.store.journal.of(look.config).reboot_for.contains_key(look.id);
        match user.filter(|_| !reboot_comes && !self.undoing) {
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

    fn presence(&self, kernel: &str) -> Presence {
        let live = Path::new("/sys/module").join(&self.name);
        if live.join("initstate").exists() {
            return Presence::Loaded(user_of(&live));
        }
        let listed = |index: &str| {
            let text =
                fs::read_to_string(format!("/lib/modules/{kernel}/{index}")).unwrap_or_default();
            let name = |line: &str| {
                Some(
                    line.split(':')
                        .next()?
                        .rsplit('/')
                        .next()?
                        .split('.')
                        .next()?
                        .replace('-', "_"),
                )
            };
            text.lines().filter_map(name).collect::<Vec<_>>()
        };
        if live.exists() || listed("modules.builtin").contains(&self.name) {
            return Presence::BuiltIn;
        }
        let available = listed("modules.dep");
        if available.contains(&self.name) {
            Presence::Available
        } else {
            Presence::Missing(text::did_you_mean(&self.name, available))
        }
    }

    fn parameters(&self) -> impl Iterator<Item = (PathBuf, String)> {
        let pairs = self
            .options
            .iter()
            .flat_map(|options| options.split_whitespace())
            .map(|option| option.split_once('=').unwrap_or((option, "1")));
        pairs.map(|(key, value)| {
            (
                format!("/sys/module/{}/parameters/{}", self.name, key.replace('-', "_")).into(),
                value.to_owned(),
            )
        })
    }

    fn live_options(&self) -> BTreeMap<String, String> {
        let live = |path: PathBuf| {
            let value = first_line(&path.to_string_lossy()).unwrap_or_default();
            let key = path.file_name()?.to_string_lossy().into_owned();
            (!value.contains(char::is_whitespace) && value != "(null)").then_some((key, value))
        };
        self.parameters().filter_map(|(path, _)| live(path)).collect()
    }

    fn differing_parameters(&self) -> Vec<(PathBuf, String)> {
        let flag = |value: &str| match value {
            "Y" | "y" | "on" => "1".to_owned(),
            "N" | "n" | "off" => "0".to_owned(),
            other => other
                .strip_prefix("0x")
                .and_then(|hex| u64::from_str_radix(hex, 16).ok())
                .map_or_else(|| other.to_owned(), |number| number.to_string()),
        };
        self.parameters()
            .filter(|(path, value)| {
                fs::read_to_string(path).is_ok_and(|now| flag(now.trim()) != flag(value))
            })
            .collect()
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        // The options have one file, which a config that leaves them out would remove.
        first_true([
            ("state", self.state != other.state),
            ("options", self.options != other.options),
        ])
    }
}

impl Action {
    pub(super) fn apply(self, world: &mut World, effects: &Effects) -> Result<Outcome, Problem> {
        effects.announce(&mut world.store, Some(super::Original::KernelModule(self.original)));
        let written = file::write_generated(world, effects, self.files);
        if let Err(problem) = written.and_then(|()| world.store.sync()) {
            return Ok(Outcome::Untouched(problem));
        }
        // Not `modprobe -r`, which would take other unused modules along.
        for (wanted, program) in [(self.unload, "rmmod"), (self.load, "modprobe")] {
            let command =
                Command { args: &[program, &self.name], ..Command::new("\"$1\" -- \"$2\"") };
            if wanted {
                jobs::run(&world.host.systemd, &command)?.or_problem(
                    Reason::CommandFailed,
                    program,
                    "Its output, and `dmesg` on the node, say why.",
                )?;
            }
        }
        self.parameters
            .iter()
            .try_for_each(|(path, value)| fs::write(path, value).doing("write", path))?;
        Ok(Outcome::Started)
    }
}

/// A driver's reference count stays 0 while it runs a network card, so bound devices count too.
fn user_of(module: &Path) -> Option<String> {
    let entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let holder = entries(module.join("holders"))
        .map(name)
        .min()
        .map(|holder| format!("the module {holder}"));
    let bound = entries(module.join("drivers"))
        .flat_map(|driver| entries(driver.path()))
        .filter(|entry| entry.path().is_symlink());
    let device = bound
        .map(name)
        .filter(|name| name != "module")
        .min()
        .map(|device| format!("the device {device}"));
    let counted = first_line(&module.join("refcnt").to_string_lossy())
        .filter(|count| count != "0")
        .map(|_| "a mount, device or process".to_owned());
    holder.or(device).or(counted)
}

fn is_writable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o200 != 0)
}
