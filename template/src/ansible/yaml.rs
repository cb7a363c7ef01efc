//! Writes YAML in Ansible's layout. Text is quoted wherever YAML 1.1 or 1.2 would read it as another type,
//! which a writer of YAML 1.2 doesn't do for `no` or `1:30`.

use serde_json::Value;

const KEYWORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

pub struct Style {
    pub indent: usize,
    /// Whether a list or map that holds only scalars is written on one line.
    pub inlines_leaves: bool,
}

impl Style {
    pub fn document(&self, value: &Value) -> String {
        self.lines(value).join("\n") + "\n"
    }

    fn inline(&self, value: &Value) -> Option<String> {
        let is_inline = |inner: Vec<&Value>| {
            let is_leaf = inner.iter().all(|it| !it.is_array() && !it.is_object());
            inner.is_empty() || (self.inlines_leaves && is_leaf)
        };
        match value {
            Value::Array(items) => is_inline(items.iter().collect())
                .then(|| format!("[{}]", Vec::from_iter(items.iter().map(scalar)).join(", "))),
            Value::Object(map) => is_inline(map.values().collect()).then(|| {
                let entries = map.iter().map(|(key, it)| format!("{}: {}", text(key), scalar(it)));
                format!("{{{}}}", Vec::from_iter(entries).join(", "))
            }),
            other => Some(scalar(other)),
        }
    }

    fn lines(&self, value: &Value) -> Vec<String> {
        if let Some(line) = self.inline(value) {
            return vec![line];
        }
        let (mut lines, width) = (Vec::new(), self.indent);
        for item in value.as_array().into_iter().flatten() {
            let width = if self.inline(item).is_some() { 2 } else { width };
            for (at, line) in self.lines(item).into_iter().enumerate() {
                lines.push(format!("{:width$}{line}", if at == 0 { "-" } else { "" }));
            }
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            if let Some(line) = self.inline(value) {
                lines.push(format!("{}: {line}", text(key)));
                continue;
            }
            lines.push(format!("{}:", text(key)));
            let width = if value.is_array() { 0 } else { width };
            lines.extend(self.lines(value).iter().map(|line| format!("{:width$}{line}", "")));
        }
        lines
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), text)
}

fn text(text: &str) -> String {
    let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '/')
        && !KEYWORDS.contains(&&*text.to_ascii_lowercase());
    let is_address_or_size = text.starts_with(|it: char| it.is_ascii_digit())
        && (text.matches('.').count() > 1 || text.ends_with(['i', 'm', 's', 'h', 'G', 'M']));
    let is_simple = text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./@=+ ".contains(it));
    let needs_escape = |it: char| it.is_control() || "\u{2028}\u{2029}\u{feff}".contains(it);
    if (is_word || is_address_or_size) && is_simple && !text.ends_with(' ') {
        text.to_owned()
    } else if text.contains(needs_escape) {
        let escaped = |letter: char| match letter {
            '\n' | '\t' | '"' | '\\' => letter.escape_default().to_string(),
            _ if needs_escape(letter) => format!("\\u{:04x}", u32::from(letter)),
            _ => letter.to_string(),
        };
        format!("\"{}\"", String::from_iter(text.chars().map(escaped)))
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
