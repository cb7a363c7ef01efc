//! Renders fields that have a syntax of their own, in which a value must stay text.

use super::{Failure, Renderer};

impl Renderer<'_> {
    /// Calls `render` with templates that pass each value through `escape`.
    pub fn escaping(
        &mut self,
        escape: fn(&str) -> Result<String, &'static str>,
        render: impl FnOnce(&mut Self) -> Result<String, Failure>,
    ) -> Result<String, Failure> {
        let escaping = self.templates.as_ref().map(|it| it.escaping(escape));
        let plain = std::mem::replace(&mut self.templates, escaping);
        let rendered = render(self);
        self.templates = plain;
        rendered
    }
}
