//! The optional fields of a resource, which a config can drop while the resource stays.

use std::collections::BTreeMap;

/// The fields that are to be reverted. A field that has to be left as it is gets a cause.
pub struct DroppedFields(BTreeMap<String, Option<String>>);

impl DroppedFields {
    pub fn new(names: Vec<String>) -> Self {
        Self(names.into_iter().map(|name| (name, None)).collect())
    }

    pub fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// Has the status list the field as retained, if it is among the dropped fields.
    pub fn leave(&mut self, field: &str, why: &str) {
        if let Some(cause) = self.0.get_mut(field) {
            cause.get_or_insert_with(|| why.to_owned());
        }
    }

    pub fn leave_all(&mut self, why: &str) {
        self.names().iter().for_each(|field| self.leave(field, why));
    }

    pub fn into_outcomes(self) -> impl Iterator<Item = (String, Option<String>)> {
        self.0.into_iter()
    }
}

/// Returns the names of the fields that are marked as declared.
pub fn declared<const N: usize>(fields: [(&str, bool); N]) -> Vec<String> {
    fields.into_iter().filter(|(_, is_declared)| *is_declared).map(|it| it.0.to_owned()).collect()
}
