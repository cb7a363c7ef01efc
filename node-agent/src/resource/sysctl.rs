//! Kernel parameters, live and for the next boot. Each key has a file of its own, and so an owner of its own.

use std::{fs, io, path::PathBuf};

use hostconfig_crds::{reason::Reason, resources as spec, validate};
use serde::{Deserialize, Serialize};

use super::{
    Change, Effects, Look, Outcome, Verdict, World,
    file::{self, File},
};
use crate::{
    host::kernel_values,
    problem::{Doing, Problem},
    render::{Failure, Renderer},
    store::notes::BlindWrite,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sysctl {
    /// With dots between its parts, and a slash for a dot within one.
    pub name: String,
    value: String,
    /// For an undo, the value that we set.
    undoing: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    value: String,
    ours: String,
}

pub struct Action {
    live: Option<(PathBuf, String)>,
    persist: Option<file::Action>,
    original: Original,
    /// To be noted once it is made, as it can't be read back.
    blind: Option<BlindWrite>,
}

impl Original {
    pub fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }

    pub fn restore(&self, name: &str) -> Sysctl {
        Sysctl {
            name: name.to_owned(),
            value: self.value.clone(),
            undoing: Some(self.ours.clone()),
        }
    }
}

impl Sysctl {
    pub fn render(spec: &spec::Sysctl, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::sysctl_name)?;
        // As for sysctl(8), the first separator decides what the others mean.
        let is_path = name.find(['.', '/']).is_some_and(|at| name[at..].starts_with('/'));
        let value = renderer.field("value", &spec.value, validate::one_line)?;
        Ok(Self {
            name: if is_path { swap_separators(&name) } else { name },
            value: by_value(&value),
            undoing: None,
        })
    }

    /// The live value, and the file that sets it at boot. That sorts after `99-sysctl.conf`, so it wins.
    pub fn paths(&self) -> [PathBuf; 2] {
        [
            format!("/proc/sys/{}", swap_separators(&self.name)).into(),
            format!("/etc/sysctl.d/zz-hostconfig-{}.conf", self.name.replace('/', "%")).into(),
        ]
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let [live, _] = self.paths();
        if kernel_values::is_write_only(&live) {
            return self.assess_blindly(look);
        }
        let now = match fs::read_to_string(&live) {
            // As `stable_secret` answers until it is set.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => String::new(),
            Ok(text) => by_value(&text),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.undoing.is_some() => {
                self.value.clone()
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let message = format!(
                    "the kernel has no parameter {}. Correct the name, or load the module that has it.{}",
                    self.name,
                    file::near_names(&live)
                );
                return Err(Problem::new(Reason::NotFound, message));
            }
            Err(error) => return Err(error).doing("read", live),
        };
        // A value that someone else has set since is theirs.
        let holds = |value: &String| kernel_values::holds(&self.name, &now, value);
        let differs = !holds(&self.value) && self.undoing.as_ref().is_none_or(holds);
        let persist = self.persist(look)?;
        if !differs && persist.is_none() {
            return Ok(Verdict::Converged(None));
        }
        let action = Action {
            live: differs.then(|| (live, self.value.clone())),
            persist,
            original: Original { value: now, ours: self.value.clone() },
            blind: None,
        };
        let summary = if differs { "set" } else { "persist" }.to_owned();
        Ok(Verdict::Change(Change {
            summary,
            fires: differs,
            routine: false,
            action: super::Action::Sysctl(Box::new(action)),
        }))
    }

    /// Once for each revision and boot. There is no value to put back.
    fn assess_blindly(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let [live, _] = self.paths();
        let write =
            BlindWrite { revision: look.revision.to_owned(), boot_id: look.host.boot_id.clone() };
        let last =
            look.store.notes.blind_writes.get(look.config).and_then(|all| all.get(&self.name));
        let due = self.undoing.is_none() && last != Some(&write);
        // A boot starts every unit afresh, after the boot file has been applied.
        let fires = due && last.is_none_or(|last| last.revision != write.revision);
        let persist = self.persist(look)?;
        if !due && persist.is_none() {
            return Ok(Verdict::Converged(Some(write_only())));
        }
        let action = Action {
            live: due.then(|| (live, self.value.clone())),
            persist,
            original: Original { value: String::new(), ours: self.value.clone() },
            blind: due.then_some(write),
        };
        Ok(Verdict::Change(Change {
            summary: if due { "set" } else { "persist" }.to_owned(),
            fires,
            routine: due,
            action: super::Action::Sysctl(Box::new(action)),
        }))
    }

    fn persist(&self, look: &mut Look<'_>) -> Result<Option<file::Action>, Problem> {
        let line = self.undoing.is_none().then(|| format!("{} = {}\n", self.name, self.value));
        File::generated(&self.paths()[1], line).action(look)
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        (!same_value(&self.name, &self.value, &other.value)).then_some("value")
    }
}

pub fn write_only() -> Problem {
    Problem::new(
        Reason::WriteOnly,
        "it is write-only, so its value can't be read; it is set once for each revision and boot",
    )
}

impl Action {
    pub fn is_blind(&self) -> bool {
        self.blind.is_some()
    }
    /// Live first, so that a value that the kernel refuses is never left for the next boot.
    pub(super) fn apply(self, world: &mut World, effects: &Effects) -> Result<Outcome, Problem> {
        effects.announce(&mut world.store, Some(super::Original::Sysctl(self.original)));
        if let Err(problem) = world.store.sync() {
            return Ok(Outcome::Untouched(problem));
        }
        if let Some((path, value)) = &self.live {
            let before = fs::read(path).ok();
            if let Err(error) = fs::write(path, format!("{value}\n")) {
                let problem = match error.kind() {
                    io::ErrorKind::InvalidInput => Problem::new(
                        Reason::ValueRefused,
                        format!("the kernel refuses the value {value:?}. Correct it."),
                    ),
                    _ => Problem::io(format_args!("write {}", path.display()), error),
                };
                // Of several numbers, the kernel may have taken the first.
                return if fs::read(path).ok() == before {
                    Ok(Outcome::Untouched(problem))
                } else {
                    Err(problem)
                };
            }
        }
        if let Some(write) = self.blind {
            let writes =
                world.store.notes.edit().blind_writes.entry(effects.config.clone()).or_default();
            writes.insert(effects.id.key.clone(), write);
        }
        file::write_generated(world, effects, self.persist).map(|()| Outcome::Started)
    }
}

fn swap_separators(name: &str) -> String {
    name.chars()
        .map(|c| {
            if c == '.' {
                '/'
            } else if c == '/' {
                '.'
            } else {
                c
            }
        })
        .collect()
}

fn by_value(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn same_value(name: &str, one: &str, other: &str) -> bool {
    kernel_values::holds(name, one, other) && kernel_values::holds(name, other, one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_compare_by_meaning() {
        assert!(same_value("a", &by_value("4096\t 0x10\n"), &by_value(" 4096 16")));
        assert!(!same_value("a", "4096 16", "4096"));
    }

    #[test]
    fn a_dot_within_a_part_is_written_as_a_slash() {
        let sysctl = Sysctl {
            name: "net.ipv4.conf.eth0/1.rp_filter".into(),
            value: "1".into(),
            undoing: None,
        };
        assert_eq!(sysctl.paths()[0], PathBuf::from("/proc/sys/net/ipv4/conf/eth0.1/rp_filter"));
    }
}
