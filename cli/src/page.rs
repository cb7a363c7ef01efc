//! All output goes through this module, which escapes it so that no host or cluster can control the terminal.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use clap::{
    ValueEnum,
    builder::styling::{AnsiColor, Style},
};
use hostconfig_crds::values::Duration;
use hostconfig_text as text;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For `audit` alone
    Csv,
}

impl Format {
    pub fn print<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> Page) {
        match self {
            Self::Text | Self::Csv => render(value).print(),
            Self::Json => write(io::stdout(), &json(value)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Bad,
}

impl Tone {
    pub fn of(self, words: impl AsRef<str>) -> Span {
        Span { tone: self, text: text::printable(words.as_ref()).replace('\n', "\\n") }
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// Printable text within one line.
#[derive(Clone, PartialEq)]
pub struct Span {
    tone: Tone,
    text: String,
}

impl<T: AsRef<str>> From<T> for Span {
    fn from(words: T) -> Self {
        Tone::Plain.of(words)
    }
}

#[derive(Default, PartialEq)]
pub struct Page {
    lines: Vec<Vec<Span>>,
}

impl Page {
    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.lines.push(spans.into_iter().collect());
    }

    pub fn text(&mut self, tone: Tone, words: &str) {
        words.lines().for_each(|line| self.line([tone.of(line)]));
    }

    pub fn warning(&mut self, words: &str) {
        self.line([Tone::Busy.of("warning: "), words.into()]);
    }

    /// Adds a line with a mark, its subject in bold, and a few words about the subject.
    pub fn heading(&mut self, mark: Span, subject: impl AsRef<str>, words: Span) {
        self.line([mark, Tone::Strong.of(subject), "  ".into(), words]);
    }

    /// Adds a faint line that names the entries which `when` has skipped, if there are any.
    pub fn skipped(&mut self, entries: &[String]) {
        if !entries.is_empty() {
            self.text(Tone::Faint, &format!("skipped by `when`: {}", entries.join(", ")));
        }
    }

    /// Adds the last `limit` lines of a command's output.
    pub fn output(&mut self, output: Option<&str>, limit: usize) {
        let lines: Vec<&str> = output.into_iter().flat_map(|it| it.trim_end().lines()).collect();
        let tail = &lines[lines.len().saturating_sub(limit)..];
        self.nest("  | ", |page| tail.iter().for_each(|line| page.line([line.into()])));
    }

    /// Adds an empty line, unless the page is empty or already ends with one.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.lines.push(Vec::new());
        }
    }

    /// Adds the lines that `fill` writes, each with `margin` in front.
    pub fn nest(&mut self, margin: &str, fill: impl FnOnce(&mut Self)) {
        let start = self.lines.len();
        fill(self);
        for line in self.lines[start..].iter_mut().filter(|line| !line.is_empty()) {
            line.insert(0, Tone::Faint.of(margin));
        }
    }

    /// Adds a table whose columns are three spaces apart, like kubectl's.
    pub fn table(&mut self, rows: Vec<Vec<Span>>) {
        let width = |cell: &Span| cell.text.chars().count();
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(width).max();
        let widths: Vec<usize> = (0..).map_while(widest).collect();
        for row in rows {
            self.line(row.into_iter().zip(&widths).flat_map(|(cell, column)| {
                let padding = " ".repeat(column - width(&cell) + 3);
                [cell, padding.into()]
            }));
        }
    }

    pub fn render(&self, colour: bool) -> String {
        let mut all = String::new();
        for line in &self.lines {
            let paint = |Span { tone, text }: &Span| match tone.style() {
                style if colour && !text.is_empty() => format!("{style}{text}{style:#}"),
                _ => text.clone(),
            };
            all += line.iter().map(paint).collect::<String>().trim_end_matches(' ');
            all.push('\n');
        }
        all
    }

    pub fn print(&self) {
        write(io::stdout(), &self.render(AutoStream::choice(&io::stdout()) != ColorChoice::Never));
    }

    pub fn eprint(&self) {
        write(io::stderr(), &self.render(AutoStream::choice(&io::stderr()) != ColorChoice::Never));
    }
}

/// Says on standard error what a command is waiting for.
pub fn progress(words: &str) {
    Page { lines: vec![vec![Tone::Faint.of(format!("◎ {words}"))]] }.eprint();
}

/// Writes the text, and exits if that fails. A closed pipe, as with `head`, is not an error.
pub fn write(mut stream: impl Write, words: &str) {
    if let Err(error) = stream.write_all(words.as_bytes()).and_then(|()| stream.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = writeln!(io::stderr(), "error: can't write the output: {error}");
        std::process::exit(1);
    }
}

/// JSON allows some control characters unescaped. This escapes them too, so that they can't affect a terminal.
fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).expect("our output has only string keys");
    let mut safe = String::with_capacity(plain.len());
    for c in plain.chars() {
        if (c.is_ascii() && c != '\x7f') || text::printable(&c.to_string()).starts_with(c) {
            safe.push(c);
        } else {
            safe += &format!("\\u{:04x}", u32::from(c));
        }
    }
    safe + "\n"
}

pub fn header(names: &[&str]) -> Vec<Span> {
    names.iter().map(|name| Tone::Strong.of(name)).collect()
}

pub fn some_of(names: &[impl AsRef<str>]) -> String {
    text::first_of(names, 5)
}

/// Describes `time` relative to `now`, such as `in 1m5s`, `now` or `3h ago`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let ahead = time.as_second() - now.as_second();
    let seconds = ahead.unsigned_abs();
    let span = Duration::from_secs(if seconds < 600 { seconds } else { seconds / 60 * 60 });
    match ahead {
        0 => "just now".to_owned(),
        1.. => format!("in {span}"),
        _ => format!("{span} ago"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_escapes_reach_a_terminal() {
        let mut page = Page::default();
        page.line([Tone::Bad.of("a\x1b[2J\nb"), "\u{9b}\r".into()]);
        assert_eq!(page.render(false), "a\\u{1b}[2J\\nb\\u{9b}\\r\n");
        assert_eq!(page.render(true), "\x1b[31ma\\u{1b}[2J\\nb\x1b[0m\\u{9b}\\r\n");
    }

    #[test]
    fn json_escapes_every_control_character_and_keeps_its_meaning() {
        let words = "é\x1b\x7f\u{9b}\u{202e}";
        assert_eq!(json(&words), "\"é\\u001b\\u007f\\u009b\\u202e\"\n");
        assert_eq!(serde_json::from_str::<String>(&json(&words)).unwrap(), words);
    }
}
