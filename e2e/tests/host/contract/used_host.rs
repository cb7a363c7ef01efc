//! The contract's terms for a host that others have used, and still use.

use hostconfig_e2e::Host;
use serde_json::json;

use super::terms::Run;
use crate::agent::*;

pub struct Used {
    /// Asks the program that owns the setting whether the first version is in effect.
    pub ask_owner: Box<dyn Fn(&Host)>,
    /// A directory above what the resource writes, as a word of the shell.
    pub parent: Option<&'static str>,
    pub namesakes: Vec<Namesake>,
    /// These come last, one after another, and nothing cleans up after them.
    pub changes: Vec<LaterChange>,
}

/// The thing exists already, under another name or in another file.
pub struct Namesake {
    pub make: String,
    pub remove: String,
    /// The reason with which the resource fails, where both can't hold.
    pub refusal: Option<&'static str>,
}

/// Someone else changes the thing between our change and Revert.
pub struct LaterChange {
    pub make: String,
    /// Succeeds after the Revert.
    pub is_kept: String,
}

impl Run<'_> {
    pub(super) fn works_through_a_link_and_a_mount(&self) {
        let Some(parent) = self.used.parent else { return };
        let shell =
            |script: &str| self.host.sh(&format!("dir={parent}; moved=$dir-moved; {script}"));
        shell("mkdir -p $dir; mv $dir $moved; ln -s $moved $dir");
        self.applies_and_reverts("through a link");
        shell("test -L $dir; rm $dir; mkdir $dir; mount --bind $moved $dir");
        if self.case.reboots {
            shell("echo $moved $dir none bind >>/etc/fstab");
        }
        self.applies_and_reverts("in a mount");
        shell("umount $dir; rmdir $dir; mv $moved $dir; sed -i \"\\|^$moved |d\" /etc/fstab");
    }

    pub(super) fn respects_what_exists_already(&self) {
        for Namesake { make, remove, refusal } in &self.used.namesakes {
            self.host.sh(make);
            if let Some(reason) = refusal {
                let before = self.picture();
                let report = self.host.fail(&self.alone(&self.case.first));
                assert_eq!(report.config("a")["resources"][0]["reason"], *reason, "{report}");
                self.converge(&self.alone(&json!({})));
                assert_eq!(self.picture(), before, "after a refusal, beside: {make}");
            } else {
                self.applies_and_reverts(make);
            }
            self.host.sh(remove);
        }
    }

    pub(super) fn revert_keeps_what_others_have_changed(&self) {
        assert!(!self.used.changes.is_empty(), "the case has no later change");
        for LaterChange { make, is_kept } in &self.used.changes {
            self.converge(&self.alone(&self.case.first));
            self.host.sh(make);
            self.converge(&self.alone(&json!({})));
            self.host.sh(is_kept);
        }
    }

    #[track_caller]
    fn applies_and_reverts(&self, circumstance: &str) {
        let before = self.picture();
        self.converge(&self.alone(&self.case.first));
        self.ask_owner();
        self.converge(&self.alone(&json!({})));
        assert_eq!(self.picture(), before, "after Revert: {circumstance}");
    }
}
