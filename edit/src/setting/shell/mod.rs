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
    bytes::{end_of_line, fault},
    error::Error,
};

/// This bounds the memory that a file takes.
const MAX_WORDS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The shell runs it whenever it reads the file.
    Always,
    /// It is under a condition, in a loop, function or subshell, or after a `return`.
    Maybe,
    /// It holds only for the command that follows it, as in `A=1 command`.
    Command,
}

pub struct Assignment<'a> {
    pub name: &'a [u8],
    pub value: Range<usize>,
    pub reach: Reach,
    /// The value is several bare words, as only systemd reads them.
    pub is_loose: bool,
    pub is_exported: bool,
    /// The lines of the assignment, if nothing but a comment shares them.
    pub own_lines: Option<Range<usize>>,
}

pub struct Use<'a> {
    pub name: &'a [u8],
    pub at: usize,
    pub in_function: bool,
    /// The variable that gets the result.
    pub assigned_to: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Script<'a> {
    pub assignments: Vec<Assignment<'a>>,
    pub uses: Vec<Use<'a>>,
    /// The last place where something other than an assignment may change each variable.
    pub changed_at: HashMap<&'a [u8], usize>,
    /// The last command that may change any variable, such as `.` or `eval`.
    pub any_changed_at: Option<usize>,
    pub exported: HashSet<&'a [u8]>,
    pub read_only: HashMap<&'a [u8], usize>,
    /// The first command after which the shell may not read on.
    pub returns_at: Option<usize>,
    /// The first piece of code that is no assignment.
    pub code_at: Option<usize>,
    /// The end of the last line that has each variable's assignment commented out.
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
    /// Each compound command that is open, and where it starts.
    frames: Vec<(Frame, usize)>,
    /// The words of the present command.
    words: Vec<Range<usize>>,
    /// The present command follows `&&`, `||` or `|`.
    is_chained: bool,
    /// A function's name has been read, and its body comes next.
    awaits_body: bool,
    /// Where the present line starts, while it has nothing but one command.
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
            Some((_, at)) => Err(fault(text, *at, "the shell code that starts here never ends")),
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

    /// Gives the variable that the word assigns to.
    fn target(&self, word: &Range<usize>) -> Option<&'a [u8]> {
        let word = &self.text[word.clone()];
        let name = leading_name(word);
        (!name.is_empty() && word[name.len()..].starts_with(b"=")).then_some(name)
    }

    fn in_function(&self) -> bool {
        // The cap keeps a file that is all nesting from taking quadratic time.
        self.frames.iter().take(64).any(|(frame, _)| *frame == Frame::Function)
    }

    /// `line_end` is set where the command ends with its line.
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
            own_lines: lines.clone().filter(|_| is_alone),
        };
        match (self.target(first), command) {
            (Some(name), Some(command)) => {
                let mut loose = assign(name, &(first.start..last.end), true);
                loose.is_loose = true;
                // No command starts with a dash, so only systemd can be the reader of such a line.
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
                        Some(b"export") if is_certain => drop(self.script.exported.insert(name)),
                        Some(b"readonly") => drop(self.script.read_only.insert(name, word.start)),
                        _ => {}
                    }
                    match target {
                        Some(name) => {
                            self.script.assignments.push(assign(name, word, arguments.len() == 1));
                        }
                        None => drop(self.script.code_at.get_or_insert(word.start)),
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

    /// Notes what a command, which is the first of the words, can do to variables.
    fn note_effects(&mut self, words: &[Range<usize>], is_certain: bool) {
        let (text, at, in_function) = (self.text, words[0].start, self.in_function());
        let script = &mut self.script;
        match &text[words[0].clone()] {
            b"." | b"source" | b"eval" => script.any_changed_at = Some(at),
            b"return" if !in_function => drop(script.returns_at.get_or_insert(at)),
            b"exit" if is_certain => drop(script.returns_at.get_or_insert(at)),
            b"unset" | b"read" | b"for" | b"select" | b"getopts" | b"let" => {
                for word in &words[1..] {
                    script.changed_at.insert(leading_name(&text[word.clone()]), at);
                }
            }
            // This covers `A+=1` and `A[0]=1` in bash, and `A = 1` in systemd.
            word => drop(script.changed_at.insert(leading_name(word), at)),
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
