//! Templates for a syntax such as a regular expression, in which a value must stay text.

use minijinja::Value;

use crate::{error::invalid, templates::Templates};

/// Escapes a value, or says why the syntax can't take it.
type Escape = fn(&str) -> Result<String, &'static str>;

impl Templates {
    /// Returns templates that pass the output of each `{{ }}` through `escape`, unless it is marked `| safe`.
    /// A value that `escape` refuses is an error, even if it is marked.
    pub fn escaping(&self, escape: Escape) -> Self {
        let mut environment = self.environment.clone();
        // Ansible's users write this filter out of habit, and its result must not be escaped a second time.
        environment.add_filter("regex_escape", move |text: String| {
            escape(&text).map(Value::from_safe_string).map_err(invalid)
        });
        environment.set_formatter(move |output, state, value| {
            if value.is_undefined() {
                return minijinja::escape_formatter(output, state, value);
            }
            let text = value.to_string();
            let escaped = escape(&text).map_err(invalid)?;
            Ok(output.write_str(if value.is_safe() { &text } else { &escaped })?)
        });
        Self { environment }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_values_are_escaped() {
        let templates = Templates::default().escaping(|text| Ok(text.replace('$', "$$")));
        let render = |source| templates.render(source, &json!({"a": "$1", "n": 2}));
        assert_eq!(render("$1 {{ a }} {{ a | safe }} {{ n }}").unwrap(), "$1 $$1 $1 2");
        assert_eq!(render("{{ a | regex_escape }}").unwrap(), "$$1");
        assert!(render("{{ typo }}").is_err() && render("{{ typo | regex_escape }}").is_err());
    }
}
