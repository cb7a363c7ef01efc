//! The rules about paths that a change must pass, whatever its kind.

use crate::{
    host::files::{FileChange, Work},
    kinds::{
        self, Action, Cx, Extent, RenderedResource,
        file::File,
        paths::{Declarations, Declared, Guard, MissingMounts, Rivals},
    },
    model::Problem,
    plan::Check,
};

/// Applies the rules during one check. What a rule needs from the host is read once, when it is first needed.
pub struct Permits<'a> {
    check: &'a Check,
    guard: Option<Guard<'a>>,
    missing_mounts: Option<MissingMounts>,
    rivals: Option<Rivals>,
}

impl<'a> Permits<'a> {
    pub fn new(check: &'a Check) -> Self {
        Self { check, guard: None, missing_mounts: None, rivals: None }
    }

    /// Refuses a change of a declared resource, or returns what the change has to wait for.
    pub fn ask(
        &mut self,
        resource: &RenderedResource,
        action: &Action,
        cx: &Cx<'a>,
    ) -> Result<Option<Problem>, Problem> {
        let (check, host) = (self.check, cx.host);
        let declarations = cx.in_progress.get::<Declarations>();
        for written in resource.desired.writes(host) {
            if let Extent::Mount { is_wanted } = written.extent {
                once(&mut self.guard, || Guard::read(host, &cx.records().critical))?
                    .permit_mount(&written.path, is_wanted)?;
            }
        }
        // A repair that writes content again was permitted the first time, and has to be quick.
        let is_rewrite = |it: &FileChange| !cx.is_new && matches!(it.work, Work::Write(_));
        for change in kinds::of(check.kind).file_changes(action) {
            if !is_rewrite(change) && !File::is_our_creation(&cx.records(), change) {
                once(&mut self.guard, || Guard::read(host, &cx.records().critical))?
                    .permit_change(change)?;
            }
        }
        // Only a new desired state is checked for rivals. One that has held before evidently has none.
        if cx.is_new && (check.enforcing || check.wants_diffs) {
            let counts = |it: &Declared| match check.enforcing {
                true => it.is_in_force,
                false => *it.config == *check.config,
            };
            let read = || Rivals::of(resource, host, &declarations, counts);
            self.rivals.get_or_insert_with(read).expect_none(host, resource)?;
        }
        if !check.enforcing {
            return Ok(None);
        }
        let missing = once(&mut self.missing_mounts, || MissingMounts::read(host, &declarations))?;
        Ok(missing.wait(host, resource))
    }
}

fn once<T>(slot: &mut Option<T>, read: impl FnOnce() -> Result<T, Problem>) -> Result<&T, Problem> {
    let value = slot.take().map_or_else(read, Ok)?;
    Ok(slot.insert(value))
}
