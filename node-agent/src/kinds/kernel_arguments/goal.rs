//! What one resource asks of a command line, given what it has done to it before.

use hostconfig_crds::formats::command_line::{Changes, matches, split};
use serde::{Deserialize, Serialize};

/// Names the boot entry that is for once.
pub const TRIAL: &str = "hostconfig-trial";

/// A resource's memo.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memo {
    /// What has been made the default.
    pub settled: Option<Changes>,
    pub footprint: Footprint,
    /// A kill may have come before the boot loader's files were all written.
    pub is_unfinished: bool,
    pub trial: Option<Trial>,
}

/// How the default differs from what it would be without the resource.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    added: Vec<String>,
    displaced: Vec<String>,
}

/// A boot that has been asked for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub goal: Goal,
    /// The boot before it.
    pub boot_id: String,
    /// Another revision, or a retry, gets another try.
    pub attempt: (String, Option<String>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub declared: Changes,
    /// What earlier revisions did that this one doesn't ask for, and that is to be taken back.
    leftover: Footprint,
}

fn has(line: &str, argument: &str) -> bool {
    split(line).iter().any(|it| is_same(it, argument))
}

fn is_same(one: &str, other: &str) -> bool {
    matches(one, other) && matches(other, one)
}

impl Footprint {
    pub fn and(mut self, more: &Self) -> Self {
        for (ours, theirs) in
            [(&mut self.added, &more.added), (&mut self.displaced, &more.displaced)]
        {
            ours.extend(Vec::from_iter(theirs.iter().filter(|it| !ours.contains(it)).cloned()));
        }
        self
    }

    /// The footprint that `declared` leaves, where this is the one that `line` has.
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
    /// What `others` declare is theirs to decide.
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

    /// For a part of the command line, where another part is to hold the goal's arguments.
    pub fn clear(&self, part: &str) -> String {
        let goes = |word: &str| {
            self.declared.touches(word) || self.leftover.added.iter().any(|it| is_same(it, word))
        };
        let words = split(part);
        if !words.iter().any(|it| goes(it)) {
            return part.to_owned();
        }
        Vec::from_iter(words.into_iter().filter(|it| !goes(it))).join(" ")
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
