//! Splits shell code into words and operators.

use std::ops::Range;

use crate::{
    bytes::{bare, end_of_line, start_of_line, syntax_error},
    error::Error,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Word,
    /// A semicolon, or a line end with the here-documents that follow it.
    End,
    /// `&&` or `||`.
    AndOr,
    Pipe,
    Background,
    Open,
    Close,
    /// An operator such as `>`, with its target.
    Redirection,
    Comment,
}

pub struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    /// The delimiters of the here-documents that start on the next line.
    delimiters: Vec<Vec<u8>>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, delimiters: Vec::new() }
    }

    pub fn read(&mut self) -> Result<Option<(Token, Range<usize>)>, Error> {
        self.skip_blanks();
        let (text, start) = (self.text, self.at);
        let comment = || (Token::Comment, bare(&text[start..end_of_line(text, start)]).len());
        let (token, length) = match &text[start..] {
            [] => return Ok(None),
            [b'#', ..] => comment(),
            [b';', b';', ..] => (Token::End, 2),
            // systemd takes such a line as a comment, and no shell accepts it.
            [b';', ..] if self.starts_line() => comment(),
            [b'\n' | b';', ..] => (Token::End, 1),
            [b'&', b'&', ..] | [b'|', b'|', ..] => (Token::AndOr, 2),
            [b'|', ..] => (Token::Pipe, 1),
            [b'&', ..] => (Token::Background, 1),
            [b'(', ..] => (Token::Open, 1),
            [b')', ..] => (Token::Close, 1),
            [b'<' | b'>', ..] => (Token::Redirection, self.redirection_end()? - start),
            _ => (Token::Word, self.word_end()? - start),
        };
        self.at = start + length;
        if text[start] == b'\n' {
            self.skip_here_documents(start)?;
        }
        Ok(Some((token, start..self.at)))
    }

    fn starts_line(&self) -> bool {
        let mut before = self.text[..self.at].iter().rev();
        before.find(|it| !matches!(it, b' ' | b'\t')).is_none_or(|it| *it == b'\n')
    }

    fn skip_blanks(&mut self) {
        loop {
            self.at += match &self.text[self.at..] {
                [b' ' | b'\t', ..] | [b'\r', b'\n', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'\\', b'\r', b'\n', ..] => 3,
                _ => return,
            };
        }
    }

    fn redirection_end(&mut self) -> Result<usize, Error> {
        let rest = &self.text[self.at..];
        let operator = &rest[..rest.iter().take_while(|it| b"<>&|-".contains(it)).count()];
        self.at += operator.len();
        if operator.ends_with(b"&-") {
            return Ok(self.at);
        }
        self.skip_blanks();
        let end = self.word_end()?;
        if matches!(operator, b"<<" | b"<<-") {
            let word = self.text[self.at..end].iter().copied();
            self.delimiters.push(word.filter(|it| !b"\\'\"".contains(it)).collect());
        }
        Ok(end)
    }

    fn skip_here_documents(&mut self, line_end: usize) -> Result<(), Error> {
        for delimiter in std::mem::take(&mut self.delimiters) {
            loop {
                if self.at == self.text.len() {
                    return Err(syntax_error(self.text, line_end, "this here-document never ends"));
                }
                let line = &self.text[self.at..end_of_line(self.text, self.at)];
                self.at += line.len();
                let tabs = line.iter().take_while(|it| **it == b'\t').count();
                if bare(&line[tabs..]) == delimiter {
                    break;
                }
            }
        }
        Ok(())
    }

    fn word_end(&self) -> Result<usize, Error> {
        let (text, mut at) = (self.text, self.at);
        // The closing character of each quote or bracket that is open.
        let mut open: Vec<u8> = Vec::new();
        while at < text.len() {
            match (open.last().copied(), &text[at..]) {
                (Some(closer), [byte, ..]) if closer == *byte => {
                    open.pop();
                }
                (Some(b'\''), _) => {}
                (_, [b'\\', b'\r', b'\n', ..]) => at += 2,
                (_, [b'\\', ..]) => at += 1,
                (Some(b'`'), _) => {}
                (_, [b'$', bracket @ (b'(' | b'{'), ..]) => {
                    open.push(if *bracket == b'(' { b')' } else { b'}' });
                    at += 1;
                }
                (_, [quote @ (b'`' | b'"'), ..]) => open.push(*quote),
                (Some(b'"'), _) => {}
                (_, [b'\'', ..]) if !open.ends_with(b"\"}") => open.push(b'\''),
                (Some(b')'), [b'(', ..]) => open.push(b')'),
                (Some(b')'), [b'#', ..]) if text[at - 1].is_ascii_whitespace() => {
                    at = end_of_line(text, at) - 1;
                }
                // This starts an array in bash.
                (None, [b'(', ..]) if text[self.at..at].ends_with(b"=") => open.push(b')'),
                (None, [b'\r', b'\n', ..]) => break,
                (None, [byte, ..]) if b" \t\n;&|<>()".contains(byte) => break,
                _ => {}
            }
            at += 1;
        }
        if open.is_empty() && at <= text.len() {
            return Ok(at);
        }
        let line = start_of_line(text, self.at);
        Err(syntax_error(text, line, "a quote or bracket in this value is never closed"))
    }
}
