//! Finds out, without running it, where shell code sets and uses each variable.

mod tokens;
pub mod value;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use self::{
    tokens::{Token, Tokens},
    value::{leading_name, used_names},
};
use crate::{
    bytes::{end_of_line, syntax_error},
    error::Error,
};

/// Limits the memory that parsing a file needs.
const MAX_WORDS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The assignment runs whenever the shell reads the file.
    Always,
    /// The assignment is under a condition, in a loop, function or subshell, or after a `return`.
    Maybe,
    /// The assignment applies only to the command that follows it, as in `A=1 command`.
    Command,
}

pub struct Assignment<'a> {
    pub name: &'a [u8],
    pub value: Range<usize>,
    pub reach: Reach,
    /// True if the value is several unquoted words, which only systemd reads as one value.
    pub is_loose: bool,
    pub is_exported: bool,
    /// The lines of the assignment, if nothing but a comment shares them.
    pub own_lines: Option<Range<usize>>,
}

pub struct Use<'a> {
    pub name: &'a [u8],
    pub at: usize,
    pub in_function: bool,
    /// The variable whose value contains this use.
    pub assigned_to: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Script<'a> {
    pub assignments: Vec<Assignment<'a>>,
    pub uses: Vec<Use<'a>>,
    /// For each variable, the last offset at which something other than an assignment may change it.
    pub changed_at: HashMap<&'a [u8], usize>,
    /// The offset of the last command that may change any variable, such as `.` or `eval`.
    pub any_changed_at: Option<usize>,
    pub exported: HashSet<&'a [u8]>,
    pub read_only: HashMap<&'a [u8], usize>,
    /// The offset of the first command that may stop the shell from reading the rest of the file.
    pub returns_at: Option<usize>,
    /// The offset of the first code that is not an assignment.
    pub code_at: Option<usize>,
    /// For each variable, the end of the last line that has a commented-out assignment to it.
    pub commented: HashMap<&'a [u8], usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Frame {
    If,
    Case,
    Loop,
    Group,
    Function,
    Subshell,
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a [u8],
    script: Script<'a>,
    /// The open compound commands, each with its starting offset.
    frames: Vec<(Frame, usize)>,
    /// The words of the current command.
    words: Vec<Range<usize>>,
    /// True if the current command follows `&&`, `||` or `|`.
    is_chained: bool,
    /// True if a function's name has been read, and its body comes next.
    awaits_body: bool,
    /// The start of the current line, as long as the line has only one command.
    line_start: Option<usize>,
}

impl<'a> Script<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, Error> {
        let mut parser = Parser { text, line_start: Some(0), ..Parser::default() };
        let (mut tokens, mut words) = (Tokens::new(text), 0);
        while let Some((token, range)) = tokens.read()? {
            words += usize::from(matches!(token, Token::Word | Token::Open));
            parser.take(token, range);
            if words + parser.script.uses.len() > MAX_WORDS {
                return Err(Error::Refused(format!("is over the limit of {MAX_WORDS} words")));
            }
        }
        parser.end_command(false, Some(text.len()));
        match parser.frames.last() {
            Some((_, at)) => {
                Err(syntax_error(text, *at, "the shell code that starts here never ends"))
            }
            None => Ok(parser.script),
        }
    }
}

impl<'a> Parser<'a> {
    fn take(&mut self, token: Token, range: Range<usize>) {
        match token {
            Token::Word => return self.word(range),
            Token::Comment => return self.comment(range),
            Token::End if self.text[range.start] == b'\n' => {
                self.end_command(false, Some(range.end));
                self.line_start = Some(range.end);
                return;
            }
            Token::End => {
                self.end_command(false, None);
                self.line_start = None;
                return;
            }
            Token::Redirection => {}
            Token::AndOr | Token::Pipe | Token::Background => {
                self.end_command(token != Token::AndOr, None);
                self.is_chained = token != Token::Background;
            }
            Token::Open => {
                self.awaits_body = !self.words.is_empty() && !self.is_in(Frame::Case);
                self.end_command(true, None);
                self.frames.push((Frame::Subshell, range.start));
            }
            // In a `case`, this ends a pattern, and there is no frame to close.
            Token::Close => {
                self.end_command(true, None);
                self.close(&[Frame::Subshell]);
            }
        }
        self.note_code(range.start);
    }

    fn note_code(&mut self, at: usize) {
        self.script.code_at.get_or_insert(at);
        self.line_start = None;
    }

    fn comment(&mut self, range: Range<usize>) {
        let text = self.text[range.start + 1..range.end].trim_ascii_start();
        let name = leading_name(text);
        if self.words.is_empty() && text[name.len()..].starts_with(b"=") {
            self.script.commented.insert(name, end_of_line(self.text, range.end));
        }
    }

    fn is_in(&self, frame: Frame) -> bool {
        self.frames.last().is_some_and(|(innermost, _)| *innermost == frame)
    }

    fn close(&mut self, kinds: &[Frame]) {
        self.frames.pop_if(|(frame, _)| kinds.contains(frame));
        self.is_chained = false;
    }

    fn word(&mut self, range: Range<usize>) {
        let word = &self.text[range.clone()];
        if word == b"{" && self.words.len() == 2 && self.text[self.words[0].clone()] == *b"function"
        {
            self.words.clear();
            self.awaits_body = true;
        }
        if !self.words.is_empty() {
            return self.words.push(range);
        }
        let at = range.start;
        let awaits_body = std::mem::take(&mut self.awaits_body);
        match word {
            b"if" => self.frames.push((Frame::If, at)),
            b"while" | b"until" => self.frames.push((Frame::Loop, at)),
            b"{" if awaits_body => self.frames.push((Frame::Function, at)),
            b"{" => self.frames.push((Frame::Group, at)),
            b"case" | b"for" | b"select" => {
                self.frames.push((if word == b"case" { Frame::Case } else { Frame::Loop }, at));
                self.words.push(range);
            }
            b"fi" => self.close(&[Frame::If]),
            b"esac" => self.close(&[Frame::Case]),
            b"done" => self.close(&[Frame::Loop]),
            b"}" => self.close(&[Frame::Group, Frame::Function]),
            b"then" | b"elif" | b"else" | b"do" | b"!" => {}
            _ => return self.words.push(range),
        }
        self.note_code(at);
    }

    /// Returns the name of the variable that the word assigns to.
    fn target(&self, word: &Range<usize>) -> Option<&'a [u8]> {
        let word = &self.text[word.clone()];
        let name = leading_name(word);
        (!name.is_empty() && word[name.len()..].starts_with(b"=")).then_some(name)
    }

    fn in_function(&self) -> bool {
        // Look at only 64 frames, so that a deeply nested file doesn't take quadratic time.
        self.frames.iter().take(64).any(|(frame, _)| *frame == Frame::Function)
    }

    /// Records the current command. `line_end` is `Some` if the command is the last on its line.
    fn end_command(&mut self, in_subshell: bool, line_end: Option<usize>) {
        let (words, text) = (std::mem::take(&mut self.words), self.text);
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return };
        let is_certain = !std::mem::take(&mut self.is_chained)
            && !in_subshell
            && self.frames.is_empty()
            && self.script.returns_at.is_none();
        let reach = if is_certain { Reach::Always } else { Reach::Maybe };
        let lines = self.line_start.zip(line_end).map(|(start, end)| start..end);
        let leading = words.iter().take_while(|word| self.target(word).is_some()).count();
        let command = words.get(leading).map(|word| &text[word.clone()]);
        let assign = |name: &'a [u8], word: &Range<usize>, is_alone: bool| Assignment {
            name,
            value: word.start + name.len() + 1..word.end,
            reach,
            is_loose: false,
            is_exported: command == Some(b"export"),
            own_lines: if is_alone { lines.clone() } else { None },
        };
        match (self.target(first), command) {
            (Some(name), Some(command)) => {
                let mut loose = assign(name, &(first.start..last.end), true);
                loose.is_loose = true;
                // No command starts with a dash, so a line like `A=-x -y` must be meant for systemd.
                let is_flags = leading == 1 && command.starts_with(b"-");
                if !is_flags {
                    loose.reach = Reach::Command;
                    self.script.changed_at.insert(name, first.start);
                    self.note_effects(&words[leading..], is_certain);
                }
                self.script.assignments.push(loose);
                self.note_uses(&words, is_flags.then_some(name));
            }
            (_, None | Some(b"export" | b"readonly" | b"declare" | b"typeset")) => {
                let arguments = &words[usize::from(command.is_some())..];
                for word in arguments {
                    let (name, target) = (leading_name(&text[word.clone()]), self.target(word));
                    match command {
                        Some(b"export") if is_certain => {
                            self.script.exported.insert(name);
                        }
                        Some(b"readonly") => {
                            self.script.read_only.insert(name, word.start);
                        }
                        _ => {}
                    }
                    match target {
                        Some(name) => {
                            self.script.assignments.push(assign(name, word, arguments.len() == 1));
                        }
                        None => {
                            self.script.code_at.get_or_insert(word.start);
                        }
                    }
                    self.note_uses(std::slice::from_ref(word), target);
                }
            }
            _ => {
                self.script.code_at.get_or_insert(first.start);
                self.note_effects(&words, is_certain);
                self.note_uses(&words, None);
            }
        }
    }

    /// Records how the command in `words` may change variables, or stop the shell from reading on.
    fn note_effects(&mut self, words: &[Range<usize>], is_certain: bool) {
        let (text, at, in_function) = (self.text, words[0].start, self.in_function());
        let script = &mut self.script;
        match &text[words[0].clone()] {
            b"." | b"source" | b"eval" => script.any_changed_at = Some(at),
            b"return" if !in_function => {
                script.returns_at.get_or_insert(at);
            }
            b"exit" if is_certain => {
                script.returns_at.get_or_insert(at);
            }
            b"unset" | b"read" | b"for" | b"select" | b"getopts" | b"let" => {
                for word in &words[1..] {
                    script.changed_at.insert(leading_name(&text[word.clone()]), at);
                }
            }
            // This covers `A+=1` and `A[0]=1` in bash, and `A = 1` in systemd.
            word => {
                script.changed_at.insert(leading_name(word), at);
            }
        }
    }

    fn note_uses(&mut self, words: &[Range<usize>], assigned_to: Option<&'a [u8]>) {
        let (text, in_function) = (self.text, self.in_function());
        for word in words {
            for name in used_names(&text[word.clone()]) {
                self.script.uses.push(Use { name, at: word.start, in_function, assigned_to });
            }
        }
    }
}
