//! Reverts the fields that a resource no longer declares. The resource is checked as if it declared their
//! earlier values until it has them, so one change applies the revision and takes the fields back.

use hostconfig_crds::reference::ResourceId;

use crate::{
    kinds::{self, Action, Cx, CxMut, Desired, DroppedFields, Verdict},
    model::{CONTENT_FIELD, Problem},
    plan::{CheckItem, would_harm_or_never_work},
};

pub struct FieldRevert {
    claim: ResourceId,
    fields: DroppedFields,
    /// The resource with the earlier values filled in, unless there are none to put back.
    pub desired: Option<Desired>,
}

impl FieldRevert {
    /// Returns `None` if the resource has no dropped field.
    pub async fn of(item: &CheckItem, cx: &Cx<'_>) -> Option<Self> {
        if item.dropped_fields.is_empty() {
            return None;
        }
        let declared = &item.resource.desired;
        let claim = declared.claims().swap_remove(0);
        let mut fields = DroppedFields::new(item.dropped_fields.clone());
        let original = cx.records().ledger.original(&claim).cloned();
        let desired = match &original {
            Some(it) => kinds::of(claim.kind).with_dropped(&**declared, it, &mut fields, cx).await,
            None => None,
        };
        Some(Self { claim, fields, desired })
    }

    /// Assesses the resource with its earlier values. Returns `None` once that leaves nothing to do, or if
    /// putting them back would do harm.
    pub async fn assess(&mut self, cx: &mut Cx<'_>) -> Option<Result<Verdict<Action>, Problem>> {
        let (desired, attributes) = (self.desired.as_ref()?, cx.attributes);
        let verdict = kinds::of(self.claim.kind).assess(&**desired, cx).await;
        cx.attributes = attributes;
        match verdict {
            Ok(Verdict::Converged(_)) => None,
            Err(problem) if would_harm_or_never_work(&problem) => {
                self.fields.leave_all(&problem.to_string());
                None
            }
            other => Some(other),
        }
    }

    /// Records that the fields are dealt with. What happens to a reverted field from now on is not ours.
    pub fn finish(self, work: &CxMut<'_>) {
        let mut records = work.records.borrow_mut();
        let Some(entry) = records.ledger.edit().entries.get_mut(&self.claim) else { return };
        for (field, why_left) in self.fields.into_outcomes() {
            if !entry.dropped_fields.remove(&field) {
                continue;
            }
            if let Some(why) = why_left {
                entry.left_fields.insert(field, why);
            } else {
                let forget = |original| kinds::of(self.claim.kind).forget_field(original, &field);
                let rest = entry.original.clone().map(forget);
                // The original loses its content only if that content is back in the file.
                entry.has_left_secret &= field != CONTENT_FIELD || rest == entry.original;
                entry.original = rest;
            }
        }
    }
}
