//! Making one config's files and edits agree, so that none undoes another.

use super::{Failure, Item};
use crate::resource::{Body, file::Shape};

/// Refuses edits that contradict each other, and folds each into any content declared for its file.
pub fn edits(items: &mut [Item]) -> Result<(), Failure> {
    for at in 0..items.len() {
        let Body::FileEdit(edit) = &items[at].body else { continue };
        let (edit, id) = (edit.clone(), items[at].id.clone());
        let Item { secret_fed, disruption, .. } = items[at];
        let invalid = |why: String| Failure::Invalid(format!("{id}: {why}"));
        let mut folded_into = None;
        for other in
            items[..at].iter_mut().filter(|other| other.body.path() == Some(edit.path.as_ref()))
        {
            match &mut other.body {
                Body::FileEdit(earlier) if earlier.clash(&edit).is_some() => {
                    return Err(invalid(format!(
                        "it contradicts {}; make the two agree",
                        other.id
                    )));
                }
                Body::File(file) if file.shape != Shape::File(None) => {
                    edit.fold_into(file).map_err(invalid)?;
                    other.secret_fed |= secret_fed;
                    other.disruption = other.disruption.max(disruption);
                    folded_into = Some(other.id.clone());
                }
                _ => {}
            }
        }
        // The file now makes the change, so it must fire the edit's triggers.
        let Some(file) = folded_into else { continue };
        for item in items.iter_mut() {
            let triggers: Vec<_> = item
                .needs
                .iter()
                .filter(|(needed, _)| *needed == id)
                .map(|(_, trigger)| (file.clone(), *trigger))
                .collect();
            item.needs.extend(triggers);
        }
    }
    Ok(())
}
