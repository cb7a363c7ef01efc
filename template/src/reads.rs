//! Finds the names that a template reads from its context. Only tokens are examined, and nothing is run.

use std::collections::HashSet;

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use crate::shape::opens_block;

#[derive(Debug, PartialEq)]
pub struct Read {
    /// The name with its first attribute, such as `vars.zone`.
    pub name: String,
    pub need: Need,
    /// The literals that the name is compared with by `==`, `!=` or `in`.
    pub compared_with: Vec<Literal>,
}

/// Whether the template fails if the name is undefined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Always,
    /// The result depends on which branch is taken.
    Perhaps,
    /// The template tests whether the name is defined, or supplies a default.
    Never,
}

#[derive(Debug, PartialEq)]
pub enum Literal {
    Text(String),
    /// A number, `true` or `false`.
    Bare(String),
}

pub fn find(
    source: &str,
    is_expression: bool,
    syntax: &SyntaxConfig,
    outside: &HashSet<String>,
) -> Vec<Read> {
    let tokens = tokenize(source, is_expression, syntax.clone()).map_while(Result::ok);
    let tokens = Vec::from_iter(
        tokens.map(|(token, _)| token).filter(|it| !matches!(it, Token::TemplateData(_))),
    );
    let (mut reads, mut depth) = (Vec::new(), 0_usize);
    for tag in tokens.split(|it| matches!(it, Token::VariableEnd | Token::BlockEnd)) {
        let (keyword, body) = match tag {
            [Token::BlockStart, Token::Ident(word), body @ ..] => (*word, body),
            [Token::VariableStart, body @ ..] | body => ("", body),
        };
        let is_reached = depth == 0 && ["", "if"].contains(&keyword);
        reads.extend((0..body.len()).filter_map(|at| read_at(body, at, is_reached, outside)));
        let sets_block = keyword == "set" && !body.iter().any(|it| matches!(it, Token::Assign));
        depth += usize::from(opens_block(keyword) || sets_block);
        depth = depth.saturating_sub(usize::from(keyword.starts_with("end")));
    }
    reads
}

fn read_at(
    body: &[Token<'_>],
    at: usize,
    is_reached: bool,
    outside: &HashSet<String>,
) -> Option<Read> {
    use Token::*;
    let (before, [Ident(root), rest @ ..]) = body.split_at(at) else { return None };
    if !outside.contains(*root) || matches!(before, [.., Dot | Pipe | Ident("is")]) {
        return None;
    }
    let (name, after) = match rest {
        [Assign | ParenOpen, ..] | [Dot, Ident(_), ParenOpen, ..] => return None,
        [Dot, Ident(key), after @ ..] | [BracketOpen, Str(key), BracketClose, after @ ..] => {
            (format!("{root}.{key}"), after)
        }
        after => ((*root).to_owned(), after),
    };
    let is_guard = |pair: &[Token<'_>]| {
        matches!(
            pair,
            [Pipe, Ident("default" | "d")] | [Ident("is" | "not"), Ident("defined" | "undefined")]
        )
    };
    // An undefined value may cause no error if it is only passed on, or if a branch skips it.
    let may_go_unused = before
        .iter()
        .any(|it| matches!(it, Ident("and" | "or") | ParenOpen | BracketOpen | BraceOpen))
        || body.iter().any(|it| matches!(it, Ident("if")))
        || matches!(after, [Ident("is"), ..] | [Pipe, Ident("tojson"), ..]);
    let need = match body.windows(2).any(is_guard) {
        true => Need::Never,
        false if is_reached && !may_go_unused => Need::Always,
        false => Need::Perhaps,
    };
    Some(Read { name, need, compared_with: compared(before, after) })
}

fn compared(before: &[Token<'_>], after: &[Token<'_>]) -> Vec<Literal> {
    use Token::*;
    let starts = |before: &[Token<'_>]| {
        matches!(before, [] | [.., ParenOpen | Ident("and" | "or" | "not" | "if" | "else")])
    };
    let ends = |after: &[Token<'_>]| {
        matches!(after, [] | [ParenClose | Ident("and" | "or" | "if" | "else"), ..])
    };
    match (before, after) {
        (_, [Eq | Ne, value, rest @ ..]) if starts(before) && ends(rest) => {
            Vec::from_iter(literal(value))
        }
        ([rest @ .., value, Eq | Ne], _) if starts(rest) && ends(after) => {
            Vec::from_iter(literal(value))
        }
        (
            _,
            [Ident("not"), Ident("in"), BracketOpen | ParenOpen, items @ ..]
            | [Ident("in"), BracketOpen | ParenOpen, items @ ..],
        ) if starts(before) => {
            let item = |pair: &[Token<'_>]| match pair {
                [value, Comma | BracketClose | ParenClose] => literal(value),
                _ => None,
            };
            items.chunks(2).map_while(item).collect()
        }
        _ => Vec::new(),
    }
}

fn literal(token: &Token<'_>) -> Option<Literal> {
    Some(match token {
        Token::Str(text) => Literal::Text((*text).to_owned()),
        Token::Int(number) => Literal::Bare(number.to_string()),
        Token::Float(number) => Literal::Bare(number.to_string()),
        Token::Ident(word @ ("true" | "false" | "True" | "False")) => {
            Literal::Bare(word.to_lowercase())
        }
        _ => return None,
    })
}
