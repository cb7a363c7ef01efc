//! The changes that one resource wants in a kernel command line, taking its earlier changes into account.

use hostconfig_crds::formats::command_line::{Changes, matches, split};
use serde::{Deserialize, Serialize};

/// The name of the boot entry that is booted only once.
pub const TRIAL: &str = "hostconfig-trial";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memo {
    /// The changes that have been made the boot loader's default.
    pub settled: Option<Changes>,
    pub footprint: Footprint,
    /// The agent may have been killed before it had written all the boot loader's files.
    pub is_unfinished: bool,
    pub trial: Option<Trial>,
}

/// The difference that the resource has made to the default command line.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    added: Vec<String>,
    displaced: Vec<String>,
}

/// A one-time boot that has been requested.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub goal: Goal,
    /// The ID of the boot during which the trial was requested.
    pub boot_id: String,
    /// The revision and the retry annotation. A change of either allows another trial.
    pub attempt: (String, Option<String>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub declared: Changes,
    /// The changes of earlier revisions that this revision no longer asks for. They are to be undone.
    leftover: Footprint,
}

fn has(line: &str, argument: &str) -> bool {
    split(line).iter().any(|it| is_same(it, argument))
}

fn is_same(one: &str, other: &str) -> bool {
    matches(one, other) && matches(other, one)
}

impl Footprint {
    pub fn union(mut self, more: &Self) -> Self {
        for (ours, theirs) in
            [(&mut self.added, &more.added), (&mut self.displaced, &more.displaced)]
        {
            ours.extend(Vec::from_iter(theirs.iter().filter(|it| !ours.contains(it)).cloned()));
        }
        self
    }

    /// Returns the footprint after `declared` is applied to `line`, whose present footprint is `self`.
    pub fn after(&self, declared: &Changes, line: &str) -> Self {
        let (base, present) = (self.undo(line), declared.present.join(" "));
        let displaced =
            split(&base).into_iter().filter(|it| declared.touches(it) && !has(&present, it));
        Self {
            added: declared.present.iter().filter(|it| !has(&base, it)).cloned().collect(),
            displaced: displaced.map(str::to_owned).collect(),
        }
    }

    fn is_in(&self, line: &str) -> bool {
        self.added.iter().any(|it| has(line, it)) || self.displaced.iter().any(|it| !has(line, it))
    }

    fn undo(&self, line: &str) -> String {
        if !self.is_in(line) {
            return line.to_owned();
        }
        let mut words = split(line);
        words.retain(|word| !self.added.iter().any(|it| is_same(it, word)));
        let end = words.iter().take_while(|it| **it != "--").count();
        words.splice(
            end..end,
            self.displaced.iter().map(String::as_str).filter(|it| !has(line, it)),
        );
        words.join(" ")
    }
}

impl Goal {
    /// Arguments that the `others` declare are not undone, because those resources now own them.
    pub fn new(declared: Changes, footprint: &Footprint, others: &[Changes]) -> Self {
        let is_free =
            |it: &&String| !others.iter().chain([&declared]).any(|changes| changes.touches(it));
        let free = |all: &[String]| all.iter().filter(is_free).cloned().collect();
        let leftover =
            Footprint { added: free(&footprint.added), displaced: free(&footprint.displaced) };
        Self { declared, leftover }
    }

    pub fn holds(&self, line: &str) -> bool {
        self.declared.holds(line) && !self.leftover.is_in(line)
    }

    pub fn apply(&self, line: &str) -> String {
        self.declared.apply(&self.leftover.undo(line))
    }

    /// Removes the goal's arguments from one part of a command line, when another part is to hold them.
    pub fn clear(&self, part: &str) -> String {
        let is_removed = |word: &str| {
            self.declared.touches(word) || self.leftover.added.iter().any(|it| is_same(it, word))
        };
        let words = split(part);
        if !words.iter().any(|it| is_removed(it)) {
            return part.to_owned();
        }
        Vec::from_iter(words.into_iter().filter(|it| !is_removed(it))).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(present: &str, absent: &str) -> Changes {
        let list = |text| split(text).into_iter().map(str::to_owned).collect();
        Changes { present: list(present), absent: list(absent) }
    }

    #[test]
    fn what_a_revision_drops_goes_back_to_how_the_host_had_it() {
        let (mut line, mut footprint) =
            ("ro quiet a=1 x=\"b c\" -- single".to_owned(), Footprint::default());
        for (declared, expected) in [
            (changes("a=2 b ro", "quiet"), "x=\"b c\" a=2 b ro -- single"),
            (changes("a=3", ""), "x=\"b c\" ro quiet a=3 -- single"),
            (changes("", ""), "x=\"b c\" ro quiet a=1 -- single"),
        ] {
            let goal = Goal::new(declared.clone(), &footprint, &[]);
            assert!(!goal.holds(&line));
            (footprint, line) = (footprint.after(&declared, &line), goal.apply(&line));
            assert_eq!(line, expected);
            assert!(goal.holds(&line));
        }
    }

    #[test]
    fn what_has_moved_to_another_resource_stays() {
        let footprint = Footprint::default().after(&changes("a b", ""), "ro");
        assert_eq!(
            Goal::new(Changes::default(), &footprint, &[changes("a", "")]).apply("ro a b"),
            "ro a"
        );
    }
}
