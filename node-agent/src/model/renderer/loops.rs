//! Repeats an entry for each element of its `forEach`.

use hostconfig_crds::for_each::{self, ForEach};
use hostconfig_template::Shared;
use hostconfig_text::head;
use serde_json::Value;

use super::{Failure, Loop, Renderer};

const FIELD: &str = "forEach";

impl Renderer<'_> {
    /// Calls `render` for the entry at `place`, once for each element for which `when` holds.
    pub fn repeat(
        &mut self,
        place: &str,
        for_each: Option<&str>,
        when: Option<&str>,
        mut render: impl FnMut(&mut Self) -> Result<(), Failure>,
    ) -> Result<Loop, Failure> {
        self.enter(place.to_owned());
        let for_each = for_each.map(ForEach::parse);
        // A `when` that doesn't read the element comes first, so that it can guard the list too.
        let is_per_item = match for_each.zip(when) {
            Some((it, when)) => self.templates("when")?.expression_reads(when, it.name),
            None => false,
        };
        if !is_per_item && !self.holds("when", when)? {
            return Ok(Loop::Skipped);
        }
        let Some(ForEach { name, expression }) = for_each else {
            return render(self).map(|()| Loop::Rendered);
        };
        let items = self.items(expression)?;
        let mut outcome = Loop::Empty;
        for (index, item) in items.iter().enumerate() {
            self.enter(place.to_owned());
            self.item_label = Some(format!("{name} {index}, {}", head(&item.to_string(), 80)));
            self.scope.item.insert(name.to_owned(), Shared::new(item));
            if item.is_null() {
                return Err(self.invalid(FIELD, "the element has no value; remove it"));
            }
            if !is_per_item || self.holds("when", when)? {
                render(self)?;
                outcome = Loop::Rendered;
            }
        }
        Ok(outcome)
    }

    /// Names the current entry, with its element if it has one.
    pub fn place(&self) -> String {
        let item = self.item_label.as_ref().map(|it| format!(" ({it})"));
        format!("{}{}", self.place, item.unwrap_or_default())
    }

    fn items(&self, expression: &str) -> Result<Vec<Value>, Failure> {
        let templates = self.templates(FIELD)?;
        let used = templates.inspect_expression(expression).unwrap_or_default();
        if used.touches(&self.secret_vars) {
            return Err(self.invalid(FIELD, "uses a Secret, but its elements show in status"));
        }
        self.expect_facts(FIELD, &used)?;
        let value = templates.evaluate(expression, &self.scope);
        let value = value.map_err(|error| self.broken(FIELD, &error, &used))?;
        for_each::elements(expression, value).map_err(|message| self.invalid(FIELD, &message))
    }
}
