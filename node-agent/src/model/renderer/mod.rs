//! Renders single fields, and tracks which of them a Secret feeds.

mod escaping;
mod facts;
mod loops;
mod numbers;
mod questions;
mod roots;
mod vars;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use hostconfig_crds::{
    one_off,
    resources::{KeyRef, Source},
    revision::Blob,
    validate,
};
use hostconfig_template::{self as template, Shared, Templates, has_markup};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::questions::{Answer, Inquiry, KeptAnswers, Question};
use super::{
    facts::Facts,
    render_input::{Failure, Input},
};

const NO_TEXTS: &str = "gives a list with something other than text in it; put each name in quotes";
/// The limit on the output of all templates of one config together.
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// The lines of one field that a Secret feeds, trimmed and in order.
pub struct SecretLines {
    pub field: String,
    pub lines: Vec<String>,
}

/// What came of one entry, with or without a `forEach`.
#[derive(PartialEq)]
pub enum Loop {
    /// The entry was rendered at least once.
    Rendered,
    /// `when` was false, for every element if there are any.
    Skipped,
    /// `forEach` gave no element.
    Empty,
}

/// The names that a template can read.
#[derive(Clone, Serialize)]
struct Scope<'a> {
    vars: Shared,
    node: BTreeMap<&'static str, &'a str>,
    #[serde(flatten)]
    facts: BTreeMap<&'static str, Shared>,
    /// The current element of a `forEach`, under its name.
    #[serde(flatten)]
    item: BTreeMap<String, Shared>,
}

pub struct Renderer<'a> {
    input: &'a Input,
    templates: Option<Templates>,
    inquiry: Arc<Inquiry>,
    /// A function that is called with each field's name before its template runs, in case the template ends
    /// the process.
    on_field: fn(&str),
    scope: Scope<'a>,
    /// The vars in `scope`, one by one.
    shared_vars: BTreeMap<String, Shared>,
    secret_vars: BTreeSet<String>,
    /// The values of `secret_vars`.
    secret_values: BTreeMap<String, Value>,
    /// For each of `secret_vars`, the keys in [`Input::secrets`] that feed it.
    keys_by_var: BTreeMap<String, BTreeSet<String>>,
    /// The lines that templates have computed from Secrets, and that contain no Secret literally.
    derived_secrets: BTreeSet<String>,
    /// For each declared var that has no value on this node, the reason.
    undefined: BTreeMap<&'a str, String>,
    place: String,
    /// Names the current element of a `forEach`, for messages.
    item_label: Option<String>,
    secret_fed: bool,
    /// The keys in [`Input::secrets`] that feed the current resource or var.
    secret_keys: BTreeSet<String>,
    secret_lines: Vec<SecretLines>,
    total_bytes: usize,
}

type Form = fn(&str) -> Result<(), String>;

impl<'a> Renderer<'a> {
    pub fn new(input: &'a Input, templates: Option<Templates>, on_field: fn(&str)) -> Self {
        let node = BTreeMap::from([("name", input.node_name.as_str())]);
        let scope = Scope {
            vars: Shared::new(&serde_json::Map::new()),
            node,
            facts: roots::roots(&input.facts, &Inquiry::default()),
            item: BTreeMap::new(),
        };
        Self {
            input,
            templates,
            inquiry: Arc::default(),
            on_field,
            scope,
            shared_vars: BTreeMap::new(),
            secret_vars: BTreeSet::new(),
            secret_values: BTreeMap::new(),
            item_label: None,
            undefined: BTreeMap::new(),
            place: String::new(),
            secret_fed: false,
            secret_keys: BTreeSet::new(),
            secret_lines: Vec::new(),
            keys_by_var: BTreeMap::new(),
            derived_secrets: BTreeSet::new(),
            total_bytes: 0,
        }
    }

    /// Moves on to the resource or var at `place`.
    pub fn enter(&mut self, place: String) {
        (self.place, self.secret_fed) = (place, false);
        self.item_label = None;
        self.scope.item.clear();
        self.secret_keys.clear();
        self.secret_lines.clear();
    }

    /// Whether a Secret has fed any field of the current resource so far.
    pub fn is_secret_fed(&self) -> bool {
        self.secret_fed
    }

    /// The lines of the current resource that Secrets have fed so far.
    pub fn secret_lines(&self) -> &[SecretLines] {
        &self.secret_lines
    }

    /// A digest of the Secrets that have fed the current resource so far, or `None` if no Secret has.
    pub fn secrets_digest(&self) -> Option<String> {
        let values = self.secret_keys.iter().filter_map(|key| self.input.secrets.get(key));
        let each = BTreeSet::from_iter(values.map(|it| Sha256::digest(it.bytes()).to_vec()));
        self.secret_fed.then(|| hex::encode(Sha256::digest(Vec::from_iter(each).concat())))
    }

    pub fn into_derived_secrets(self) -> Vec<String> {
        self.derived_secrets.into_iter().collect()
    }

    pub fn facts(&self) -> &Facts {
        &self.input.facts
    }

    pub fn is_one_off(&self) -> bool {
        self.input.revision.one_off
    }

    pub fn holds(&self, field: &str, when: Option<&str>) -> Result<bool, Failure> {
        let Some(when) = when else { return Ok(true) };
        let templates = self.templates(field)?;
        let used = templates.inspect_expression(when).unwrap_or_default();
        self.expect_facts(field, &used)?;
        templates.holds(when, &self.scope).map_err(|error| self.broken(field, &error, &used))
    }

    /// Renders a field that is always a template, and checks the result with `form`. No Secret may feed it.
    pub fn field(&mut self, field: &str, text: &str, form: Form) -> Result<String, Failure> {
        let value = self.without_secrets(field, text)?;
        // A command may print a list. Anything else is rendered again only if it has a bracket.
        if field != "run"
            && has_markup(text)
            && value.contains(['[', '{', '('])
            && self.templates(field)?.prints_collection(text, &self.scope)
        {
            return Err(self.invalid(field, template::PRINTS_COLLECTION));
        }
        let has_shared_vars = !self.input.revision.vars_from.is_empty();
        if has_shared_vars && ["path", "name"].contains(&field) && value.contains("{{") {
            let message = "has {{ in it, because the values of varsFrom are not rendered; move that value to `vars`";
            return Err(self.invalid(field, message));
        }
        form(&value).map_err(|message| self.invalid(field, &message))?;
        Ok(value)
    }

    pub fn optional(
        &mut self,
        field: &str,
        text: Option<&str>,
        form: Form,
    ) -> Result<Option<String>, Failure> {
        text.map(|text| self.field(field, text, form)).transpose()
    }

    /// Renders a list of texts. An entry that is one expression may give a list, whose texts take its place.
    pub fn each(
        &mut self,
        list: &str,
        texts: &[String],
        form: Form,
    ) -> Result<Vec<String>, Failure> {
        let mut all = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let field = format!("{list}[{index}]");
            let Some(serde_json::Value::Array(items)) = self.list_or_map(&field, text)? else {
                all.push(self.field(&field, text, form)?);
                continue;
            };
            self.without_secrets(&field, text)?;
            for item in items {
                let item = item.as_str().ok_or_else(|| self.invalid(&field, NO_TEXTS))?;
                form(item).map_err(|message| self.invalid(&field, &message))?;
                all.push(item.to_owned());
            }
        }
        Ok(all)
    }

    fn without_secrets(&mut self, field: &str, text: &str) -> Result<String, Failure> {
        let fed_before = std::mem::take(&mut self.secret_fed);
        let value = self.template(field, text)?;
        if std::mem::replace(&mut self.secret_fed, fed_before) {
            return Err(self.invalid(field, "uses a Secret, but shows in status"));
        }
        Ok(value)
    }

    /// Returns every value of a ConfigMap or Secret, by key.
    pub fn contents(
        &mut self,
        from: &Source,
        template: bool,
    ) -> Result<BTreeMap<String, Blob>, Failure> {
        let input = self.input;
        let (whole, values) = match (&from.config_map_key_ref, &from.secret_key_ref) {
            (_, Some(secret)) => (secret, &input.secrets),
            (Some(config_map), None) => (config_map, &input.revision.config_maps),
            (None, None) => return Err(self.invalid("contentFrom", "is missing")),
        };
        self.secret_fed |= from.secret_key_ref.is_some();
        let mut all = BTreeMap::new();
        for (key, blob) in values {
            let Some(key) = key.strip_prefix(&whole.source_key()) else { continue };
            let field = format!("contentFrom[{key}]");
            let blob = match blob {
                Blob::Text(text) if template => Blob::Text(self.template(&field, text)?.into()),
                other => other.clone(),
            };
            if from.secret_key_ref.is_some() {
                self.note_secret_content(&field, &blob);
            }
            all.insert(key.to_owned(), blob);
        }
        Ok(all)
    }

    /// Parses content that is in another program's format. The error of `parse` must not quote the content.
    pub fn parsed<T>(
        &mut self,
        field: &str,
        inline: Option<&str>,
        from: Option<&Source>,
        parse: fn(&[u8]) -> Result<T, String>,
    ) -> Result<Option<T>, Failure> {
        let blob = self.content(field, inline.map(Arc::from), from, false)?;
        blob.map(|it| parse(it.bytes()).map_err(|why| self.invalid(field, &why))).transpose()
    }

    pub fn command(
        &mut self,
        field: &str,
        text: Option<&str>,
        template: bool,
    ) -> Result<Option<String>, Failure> {
        let Some(text) = text else { return Ok(None) };
        let command = self.text(field, Some(text), None, template)?;
        validate::command(&command).map_err(|message| self.invalid(field, &message))?;
        Ok(Some(command))
    }

    pub fn text(
        &mut self,
        field: &str,
        inline: Option<&str>,
        from: Option<&Source>,
        template: bool,
    ) -> Result<String, Failure> {
        let blob = self.content(field, inline.map(Arc::from), from, template)?;
        let blob = blob.ok_or_else(|| self.invalid(field, "is missing"))?;
        self.utf8(field, &blob).map(str::to_owned)
    }

    pub fn content(
        &mut self,
        field: &str,
        inline: Option<Arc<str>>,
        from: Option<&Source>,
        template: bool,
    ) -> Result<Option<Blob>, Failure> {
        let (field, mut blob) = match (inline, from) {
            (Some(text), _) => (field.to_owned(), Blob::Text(text)),
            (None, Some(from)) => {
                let field = format!("{field}From");
                let blob =
                    self.source(from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref());
                let missing = || self.invalid(&field, "its source is not in the revision");
                let blob = blob.ok_or_else(missing)?.clone();
                (field, blob)
            }
            (None, None) => return Ok(None),
        };
        if template {
            blob = Blob::Text(self.template(&field, self.utf8(&field, &blob)?)?.into());
        }
        if from.is_some_and(|it| it.secret_key_ref.is_some()) {
            self.note_secret_content(&field, &blob);
        }
        Ok(Some(blob))
    }

    fn source(&mut self, config_map: Option<&KeyRef>, secret: Option<&KeyRef>) -> Option<&'a Blob> {
        // The command of a one-off is sealed with the secrets, but is not treated as one.
        if let Some(key) = secret.filter(|key| !one_off::is_command(&key.source_key())) {
            self.secret_fed = true;
            self.secret_keys.insert(key.source_key());
        }
        let from_secret = secret.and_then(|key| self.input.secrets.get(&key.source_key()));
        from_secret.or_else(|| self.input.revision.config_maps.get(&config_map?.source_key()))
    }

    fn template(&mut self, field: &str, text: &str) -> Result<String, Failure> {
        if !has_markup(text) {
            return Ok(text.to_owned());
        }
        let used = self.templates(field)?.inspect(text).unwrap_or_default();
        self.expect_facts(field, &used)?;
        self.secret_fed |= used.touches(&self.secret_vars);
        let rendered = self.templates(field)?.render(text, &self.scope);
        let rendered = rendered.map_err(|error| self.broken(field, &error, &used))?;
        self.total_bytes += rendered.len();
        if self.total_bytes > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES >> 20;
            let message = format!("the config's templates come to more than {limit} MiB; split it");
            return Err(self.invalid(field, &message));
        }
        if used.touches(&self.secret_vars) {
            self.note_secret_keys(&used);
            self.note_secret_template(field, text, &rendered)?;
        }
        Ok(rendered)
    }

    fn note_secret_keys(&mut self, used: &template::VarUse) {
        let read = self.keys_by_var.iter().filter(|it| used.any || used.named.contains(it.0));
        self.secret_keys.extend(read.flat_map(|(_, keys)| keys.iter().cloned()));
    }

    fn note_secret_content(&mut self, field: &str, content: &Blob) {
        let text = String::from_utf8_lossy(content.bytes());
        let lines = trimmed_lines(&text).map(str::to_owned).collect();
        self.secret_lines.push(SecretLines { field: field.to_owned(), lines });
    }

    /// Renders a template as if the secret vars had other values. The text is empty if that fails.
    pub fn with_other_secrets(&self, field: &str, source: &str) -> Result<String, Failure> {
        let scope = Scope { vars: self.vars_with_other_secrets(), ..self.scope.clone() };
        Ok(self.templates(field)?.render(source, &scope).unwrap_or_default())
    }

    /// Notes the lines that a Secret feeds. Those are the lines that change when the secret vars have other
    /// values.
    fn note_secret_template(
        &mut self,
        field: &str,
        source: &str,
        rendered: &str,
    ) -> Result<(), Failure> {
        let other = self.with_other_secrets(field, source)?;
        let public: HashSet<&str> = trimmed_lines(source).chain(trimmed_lines(&other)).collect();
        let secret = trimmed_lines(rendered).filter(|line| !public.contains(line));
        let lines = Vec::from_iter(secret.map(str::to_owned));

        let values = self.input.secrets.values().filter_map(|it| str::from_utf8(it.bytes()).ok());
        let values = Vec::from_iter(values.map(str::trim).filter(|it| !it.is_empty()));
        let derived = lines.iter().filter(|line| !values.iter().any(|value| line.contains(value)));
        self.derived_secrets.extend(derived.cloned());
        self.secret_lines.push(SecretLines { field: field.to_owned(), lines });
        Ok(())
    }

    fn templates(&self, field: &str) -> Result<&Templates, Failure> {
        (self.on_field)(&format!("{}.{field}", self.place));
        self.templates.as_ref().ok_or(Failure::NeedsTemplates)
    }

    fn utf8<'b>(&self, field: &str, blob: &'b Blob) -> Result<&'b str, Failure> {
        str::from_utf8(blob.bytes())
            .map_err(|_| self.invalid(field, "is not UTF-8 text; save it as UTF-8"))
    }

    fn broken(&self, field: &str, error: &template::Error, used: &template::VarUse) -> Failure {
        let mut message = match self.secret_fed || used.touches(&self.secret_vars) {
            true => format!(
                "line {}: the template fails; the details are withheld, as a Secret feeds it",
                error.line
            ),
            false => error.describe(true),
        };
        for (name, why) in self.undefined.iter().filter(|(name, _)| used.named.contains(**name)) {
            message += &format!(" (vars.{name}: {why})");
        }
        message.extend(self.absent_fact(used));
        self.invalid(field, &message)
    }

    /// Like [`Self::invalid`], for a cause that may quote the field's text. The cause is withheld if a Secret
    /// feeds the resource.
    pub fn refuse(&self, field: &str, cause: &dyn std::fmt::Display) -> Failure {
        let withheld = "is malformed; the details are withheld, as a Secret feeds it";
        self.invalid(field, &if self.secret_fed { withheld.to_owned() } else { cause.to_string() })
    }

    pub fn invalid(&self, field: &str, message: &str) -> Failure {
        let item = self.item_label.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        Failure::Invalid(format!("{}.{field}{item}: {message}", self.place))
    }
}

fn trimmed_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}
