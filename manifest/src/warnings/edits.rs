//! Finds edits of one file that contradict each other. The agent refuses such a config.

use hostconfig_crds::{resources::FileEdit, revision::Revision, validate::Issue};

pub fn find(revision: &Revision) -> Vec<Issue> {
    let issue = |(earlier, later): (usize, usize)| {
        let name = &revision.file_edits[earlier].name;
        let message = format!(
            "contradicts spec.fileEdits[{earlier}] ({name}), so each would undo the other; make the two agree"
        );
        Issue::new(format!("spec.fileEdits[{later}]"), message)
    };
    FileEdit::contradictions(&revision.file_edits).into_iter().map(issue).collect()
}
