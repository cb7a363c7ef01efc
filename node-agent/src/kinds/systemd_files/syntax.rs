//! The syntax of unit files and drop-ins, as systemd.syntax(7) describes it.

use std::path::Path;

use crate::host::Host;

#[derive(Debug, PartialEq)]
pub struct Setting {
    pub section: String,
    pub key: String,
    pub value: String,
}

/// Returns the file's assignments, or none if it can't be read.
pub fn read_settings(host: &dyn Host, path: impl AsRef<Path>) -> Vec<Setting> {
    settings(&host.lossy_text(path.as_ref()).unwrap_or_default())
}

/// Returns the assignments in the text, in order.
pub fn settings(text: &str) -> Vec<Setting> {
    let (mut all, mut section, mut joined) = (Vec::new(), String::new(), String::new());
    // The empty line at the end completes a last line that ends in a backslash.
    for line in text.lines().map(str::trim).chain([""]) {
        if line.starts_with(['#', ';']) {
            continue;
        }
        joined += line;
        if (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            joined.pop();
            joined.push(' ');
            continue;
        }
        let line = std::mem::take(&mut joined);
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            name.clone_into(&mut section);
        } else if let Some((key, value)) = line.split_once('=') {
            let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
            all.push(Setting { section: section.clone(), key, value });
        }
    }
    all
}

/// Splits a value at the white space that is outside quotes.
pub fn words(value: &str) -> Vec<String> {
    let (mut all, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend([Some(character), characters.next()].into_iter().flatten()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if character.is_whitespace() && quote.is_none() => {
                all.push(std::mem::take(&mut word))
            }
            _ => word.push(character),
        }
    }
    all.push(word);
    all.retain(|word| !word.is_empty());
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_continues_past_comments_and_a_quote_keeps_its_spaces() {
        let all = settings("[A]\r\nB = c \\\n# d\n 'e f' g\\x2dh\n;I=j\n[K]\nL=\\");
        let keys = Vec::from_iter(all.iter().map(|it| format!("{}.{}", it.section, it.key)));
        assert_eq!(keys, ["A.B", "K.L"]);
        assert_eq!(words(&all[0].value), ["c", "e f", "g\\x2dh"]);
    }
}
