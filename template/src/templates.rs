//! Inspects, renders and evaluates templates.

use std::{
    collections::{BTreeSet, HashSet},
    io,
};

use minijinja::{
    AutoEscape, Environment, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Serde,
};
use serde::Serialize;

use crate::{
    ansible, attributes, builtins,
    calls::{self, UnknownCall},
    data,
    error::Error,
    limits::{FUEL, MAX_OUTPUT_BYTES},
    lookups::{self, Lookup},
    operators, printing,
    reads::{self, Read},
    rewrite::Rewritten,
    shape, syntax,
};

/// Returns false if rendering would certainly leave `text` unchanged.
pub fn has_markup(text: &str) -> bool {
    text.match_indices('{')
        .any(|(at, _)| matches!(text.as_bytes().get(at + 1), Some(b'{' | b'%' | b'#')))
}

/// Returns the expression of a template that may be nothing but one `{{ }}`.
pub fn lone_expression(text: &str) -> Option<&str> {
    text.trim().strip_prefix("{{")?.strip_suffix("}}")
}

/// The vars that a template reads.
#[derive(Debug, Default, PartialEq)]
pub struct VarUse {
    pub named: BTreeSet<String>,
    /// True if the template uses `vars` as a whole, and so may read any var.
    pub any: bool,
    /// All that the template reads and doesn't define, such as `host.kernel`.
    pub outside: BTreeSet<String>,
}

impl VarUse {
    fn of(undeclared: impl IntoIterator<Item = String>, source: &str) -> Self {
        // A template that rebinds `vars` hides its reads from `undeclared`, so read the text too.
        let spelled = source.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
        let spelled = spelled.filter(|word| word.starts_with("vars.")).map(str::to_owned);
        let mut found = Self { any: source.contains("vars["), ..Self::default() };
        for name in undeclared.into_iter().chain(spelled) {
            let mut parts = name.split('.');
            match (parts.next(), parts.next()) {
                (Some("vars"), Some(var)) => {
                    found.named.insert(var.to_owned());
                }
                (Some("vars"), None) => found.any = true,
                _ => {}
            }
            found.outside.insert(name);
        }
        found
    }

    pub fn touches(&self, vars: &BTreeSet<String>) -> bool {
        (self.any && !vars.is_empty()) || !self.named.is_disjoint(vars)
    }
}

pub struct Templates {
    pub(crate) environment: Environment<'static>,
}

impl Default for Templates {
    fn default() -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(100);
        environment.set_debug(true);
        // `debug()` prints every var, and would carry a secret past the check of what a template reads.
        environment.remove_global("debug");
        // YAML's word for Jinja's `none` is `null`.
        environment.add_global("null", Value::from(()));
        operators::add_to(&mut environment);
        builtins::add_to(&mut environment);
        attributes::add_to(&mut environment);
        ansible::add_to(&mut environment);
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
        environment.set_syntax(syntax.expect("the default delimiters are valid"));
        Self { environment }
    }
}

impl Templates {
    /// Makes `exists`, `installed` and `active` work. An error of `ask` fails the template.
    pub fn answer_lookups_with(
        &mut self,
        ask: impl Fn(Lookup, &str) -> Result<bool, String> + Clone + Send + Sync + 'static,
    ) {
        lookups::add_to(&mut self.environment, ask);
    }

    /// Checks the syntax, and returns the vars that the template reads.
    pub fn inspect(&self, source: &str) -> Result<VarUse, Error> {
        if !has_markup(source) {
            return Ok(VarUse::default());
        }
        self.uses(source, false)
    }

    pub fn inspect_expression(&self, source: &str) -> Result<VarUse, Error> {
        self.uses(source, true)
    }

    pub(crate) fn uses(&self, source: &str, is_expression: bool) -> Result<VarUse, Error> {
        let mut used = VarUse::of(self.undeclared(source, is_expression, true)?, source);
        // `vars.get("x")` looks like a read of a var named `get`, but may read any var.
        if ["get", "items", "keys", "values"].iter().any(|it| used.named.contains(*it)) {
            let tags = syntax::tags(source, is_expression, self.environment.syntax());
            used.any |= tags.iter().any(|tag| calls::has_method_of_vars(&tag.nodes));
        }
        Ok(used)
    }

    /// Returns the line of the template on which a name, such as `os.id` or a filter's, is first used.
    pub fn line_of(&self, source: &str, is_expression: bool, name: &str) -> Option<usize> {
        self.undeclared(source, is_expression, false).ok()?;
        let tags = syntax::tags(source, is_expression, self.environment.syntax());
        let at = tags.iter().find_map(|tag| syntax::position_of(name, source, &tag.nodes))?;
        Some(1 + source[..at].matches('\n').count())
    }

    /// Checks the limits and the syntax, and returns the names that the source doesn't define.
    fn undeclared(
        &self,
        source: &str,
        is_expression: bool,
        nested: bool,
    ) -> Result<HashSet<String>, Error> {
        let copy = shape::check(source, is_expression, self.environment.syntax())?;
        let names = match is_expression {
            true => self
                .environment
                .compile_expression_owned(copy)
                .map(|it| it.undeclared_variables(nested)),
            false => {
                self.environment.template_from_str(&copy).map(|it| it.undeclared_variables(nested))
            }
        };
        names.map_err(|error| Error::at(&error, error.range().and_then(|it| source.get(it))))
    }

    /// Returns each use of a name that the template doesn't define. The list is empty after a syntax error.
    pub fn reads(&self, source: &str, is_expression: bool) -> Vec<Read> {
        let Some(outside) = self.outside_names(source, is_expression) else { return Vec::new() };
        reads::find(source, is_expression, self.environment.syntax(), &outside)
    }

    /// Returns each call of something that doesn't exist. The list is empty after a syntax error.
    pub fn unknown_calls(&self, source: &str, is_expression: bool) -> Vec<UnknownCall> {
        let Some(outside) = self.outside_names(source, is_expression) else { return Vec::new() };
        let tags = syntax::tags(source, is_expression, self.environment.syntax());
        calls::unknown(&self.environment, source, &tags, &outside)
    }

    fn outside_names(&self, source: &str, is_expression: bool) -> Option<HashSet<String>> {
        let mut outside = self.undeclared(source, is_expression, false).ok()?;
        outside.retain(|name| self.environment.globals().all(|(global, _)| global != name));
        Some(outside)
    }

    /// Calls `run` with the rewritten source. An error quotes the original source, and not the rewritten one.
    fn run<T>(
        &self,
        source: &str,
        is_expression: bool,
        run: impl FnOnce(&str) -> Result<T, minijinja::Error>,
    ) -> Result<T, Error> {
        let outside = self.undeclared(source, is_expression, false)?;
        let tags = syntax::tags(source, is_expression, self.environment.syntax());
        let printed = printing::find(source, &tags, is_expression, &outside);
        let rewritten = Rewritten::of(source, &tags, is_expression, printed, &outside);
        drop(tags);
        run(&rewritten.text).map_err(|error| {
            Error::at(&error, error.range().and_then(|it| source.get(rewritten.in_source(it))))
        })
    }

    pub fn render(&self, source: &str, context: &impl Serialize) -> Result<String, Error> {
        if !has_markup(source) {
            return Ok(source.to_owned());
        }
        let mut output = Bounded(Vec::new());
        self.run(source, false, |text| {
            let template = self.environment.template_from_str(text)?;
            template.render_captured_to(Value::from(Serde(context)), &mut output).map(drop)
        })?;
        String::from_utf8(output.0).map_err(|it| Error::plain(1, it.to_string()))
    }

    /// Evaluates an expression. An undefined value is an error, also inside a list or a map.
    pub fn evaluate(
        &self,
        source: &str,
        context: &impl Serialize,
    ) -> Result<serde_json::Value, Error> {
        let value = self.run(source, true, |text| {
            let expression = self.environment.compile_expression_owned(text.to_owned())?;
            expression.eval(Value::from(Serde(context)))
        })?;
        data::to_json(&value).map_err(|error| Error::at(&error, Some(source.trim())))
    }

    /// Returns true if the expression reads the top-level name.
    pub fn expression_reads(&self, source: &str, name: &str) -> bool {
        self.undeclared(source, true, false).is_ok_and(|names| names.contains(name))
    }

    /// Evaluates a `when`. The result must be a boolean, because Jinja treats any non-empty text as true.
    pub fn holds(&self, source: &str, context: &impl Serialize) -> Result<bool, Error> {
        let value = self.run(source, true, |text| {
            self.environment
                .compile_expression_owned(text.to_owned())?
                .eval(Value::from(Serde(context)))
        })?;
        if value.kind() == minijinja::value::ValueKind::Bool {
            return Ok(value.is_true());
        }
        let kind = format!(
            "the result is {}, not true or false; write `vars.x | bool`, or compare it",
            value.kind()
        );
        Err(Error::plain(1, kind))
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(source: &str) -> Result<String, String> {
        Templates::default()
            .render(source, &json!({"vars": {"a": "<&>"}}))
            .map_err(|error| error.describe(true))
    }

    #[test]
    fn text_is_unescaped_and_keeps_its_line_ends() {
        assert_eq!(render("{{ vars.a }}\r\n\n").unwrap(), "<&>\r\n\n");
    }

    #[test]
    fn an_undefined_name_is_an_error_with_its_line() {
        let error = render("one\n{{ vars.b }}").unwrap_err();
        assert!(error.starts_with("line 2: undefined value in `vars.b`"), "{error}");
    }

    #[test]
    fn endless_and_huge_templates_are_stopped() {
        let endless =
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        assert!(render(endless).unwrap_err().contains("more than 1000000 steps"));
        assert!(
            render("{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}")
                .unwrap_err()
                .contains("4 MiB")
        );
    }

    #[test]
    fn a_condition_must_be_a_boolean() {
        let holds = |source| Templates::default().holds(source, &json!({"vars": {"a": "false"}}));
        assert_eq!(holds("vars.a == 'false'"), Ok(true));
        assert!(
            holds("vars.a").is_err()
                && holds("vars.typo").is_err()
                && holds("vars.typo == 'x'").is_err()
        );
    }

    #[test]
    fn every_way_to_read_a_var_is_seen() {
        let secret = BTreeSet::from(["s".to_owned()]);
        let touches = |source| Templates::default().inspect(source).unwrap().touches(&secret);
        for source in [
            "{{ vars.s }}",
            "{{ vars['s'] }}",
            "{% set v = vars %}{{ v.s }}",
            "{% set vars = vars %}{{ vars.s }}",
            "{{ vars | tojson }}",
            "{{ vars.get('s') }}",
            "{{ [(vars).values() | list] }}",
            "{{ vars.s[1:] }}",
            "{% macro m() %}{{ vars.s }}{% endmacro %}{{ m() }}",
        ] {
            assert!(touches(source), "{source}");
        }
        assert!(!touches("{{ vars.other.items() }} {{ vars.items }} {{ os.id }}"));
    }
}
