//! Kernel parameters, live and for the next boot. Each key has a file of its own, and so an owner of its own.

use std::{fs, io, path::PathBuf};

use hostconfig_crds::{reason::Reason, resources as spec, validate};
use serde::{Deserialize, Serialize};

use super::{
    Change, Effects, Look, Outcome, Verdict, World,
    file::{self, File},
};
use crate::{
    problem::{Doing, Problem},
    render::{Failure, Renderer},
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
        let [live, persisted] = self.paths();
        let now = match fs::read_to_string(&live) {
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
        let differs = !same_value(&now, &self.value)
            && self.undoing.as_ref().is_none_or(|ours| same_value(ours, &now));
        let line = self.undoing.is_none().then(|| format!("{} = {}\n", self.name, self.value));
        let persist = File::generated(&persisted, line).action(look)?;
        if !differs && persist.is_none() {
            return Ok(Verdict::Converged(None));
        }
        let action = Action {
            live: differs.then(|| (live, self.value.clone())),
            persist,
            original: Original { value: now, ours: self.value.clone() },
        };
        let summary = if differs { "set" } else { "persist" }.to_owned();
        Ok(Verdict::Change(Change {
            summary,
            fires: differs,
            routine: false,
            action: super::Action::Sysctl(Box::new(action)),
        }))
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        (!same_value(&self.value, &other.value)).then_some("value")
    }
}

impl Action {
    /// Live first, so that a value that the kernel refuses is never left for the next boot.
    pub(super) fn apply(self, world: &mut World, effects: &Effects) -> Result<Outcome, Problem> {
        effects.announce(&mut world.store, Some(super::Original::Sysctl(self.original)));
        world.store.sync()?;
        if let Some((path, value)) = &self.live {
            fs::write(path, format!("{value}\n")).map_err(|error| match error.kind() {
                io::ErrorKind::InvalidInput => Problem::new(
                    Reason::ValueRefused,
                    format!("the kernel refuses the value {value:?}. Correct it."),
                ),
                _ => Problem::io(format_args!("write {}", path.display()), error),
            })?;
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

/// The kernel reads `0x10`, and shows `16`.
fn same_value(one: &str, other: &str) -> bool {
    let number = |word: &str| {
        word.strip_prefix("0x")
            .map_or_else(|| word.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok())
    };
    let meaning = |text: &str| {
        text.split(' ')
            .map(|word| number(word).map_or_else(|| word.to_owned(), |number| number.to_string()))
            .collect::<Vec<_>>()
    };
    meaning(one) == meaning(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_compare_by_meaning() {
        assert!(same_value(&by_value("4096\t 0x10\n"), &by_value(" 4096 16")));
        assert!(!same_value("4096 16", "4096"));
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
