//! Measures a template by its tokens. The parser and the compiler recurse once for each link of a
//! chain, with no limit of their own, and a stack overflow ends the process.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use crate::error::Error;

/// Operators that each take the result of the one before, with the `elif`s that lead to them.
const MAX_CHAIN: usize = 500;
/// Brackets and blocks together.
const MAX_DEPTH: usize = 32;

/// One pair of brackets, or a whole tag. Its height is at least that of its syntax tree.
#[derive(Default)]
struct Group {
    /// Of the items before the last comma.
    finished: usize,
    /// `and`, `or` and `if` in this item, which bind less tightly than the rest.
    joints: usize,
    /// Of the item's operands before the last `and` or `or`.
    operands: usize,
    /// In this operand.
    operators: usize,
    /// Of the groups in this operand.
    inner: usize,
}

impl Group {
    fn operand_height(&self) -> usize {
        self.operands.max(self.operators + self.inner)
    }

    fn height(&self) -> usize {
        self.finished.max(self.joints + self.operand_height())
    }
}

#[derive(Default)]
struct Shape {
    /// For each open block, its `elif`s so far.
    blocks: Vec<usize>,
    outer: Vec<Group>,
    group: Group,
    at_keyword: bool,
    /// In a `set` that has had no `=`, which opens a block.
    sets_block: bool,
    after_operand: bool,
}

impl Shape {
    fn keyword(&mut self, word: &str) {
        match word {
            _ if opens_block(word) => self.blocks.push(0),
            "set" => self.sets_block = true,
            "elif" => self.blocks.last_mut().into_iter().for_each(|elifs| *elifs += 1),
            _ if word.starts_with("end") => drop(self.blocks.pop()),
            _ => {}
        }
    }

    fn take(&mut self, token: &Token<'_>) {
        use Token::*;
        let at_keyword = std::mem::replace(&mut self.at_keyword, matches!(token, BlockStart));
        let after_operand = std::mem::take(&mut self.after_operand);
        let group = &mut self.group;
        match token {
            Ident(word) if at_keyword => self.keyword(word),
            // Anywhere else, these are names.
            Ident("and" | "or") if after_operand => {
                (group.operands, group.operators, group.inner) = (group.operand_height(), 0, 0);
                group.joints += 1;
            }
            Ident("and" | "or" | "if") => group.joints += 1,
            Ident("not" | "in" | "is") => group.operators += 1,
            Ident("else") | Colon | TemplateData(_) | VariableStart | BlockStart => {}
            Ident(_) | Str(_) | String(_) | Int(_) | Int128(_) | Float(_) => {
                self.after_operand = true
            }
            Comma => *group = Group { finished: group.height(), ..Group::default() },
            Assign => self.sets_block &= !self.outer.is_empty(),
            ParenOpen | BracketOpen | BraceOpen => {
                group.operators += 1;
                self.outer.push(std::mem::take(group));
            }
            ParenClose | BracketClose | BraceClose => {
                let height = group.height();
                *group = self.outer.pop().unwrap_or_default();
                (group.inner, self.after_operand) = (group.inner.max(height), true);
            }
            VariableEnd | BlockEnd => {
                self.blocks.extend(std::mem::take(&mut self.sets_block).then_some(0));
                *group = Group::default();
            }
            _ => group.operators += 1,
        }
    }

    fn excess(&self) -> Option<String> {
        if self.blocks.len() + self.outer.len() > MAX_DEPTH {
            return Some(format!(
                "brackets and blocks are nested deeper than the limit of {MAX_DEPTH} levels; flatten them"
            ));
        }
        (self.blocks.iter().sum::<usize>() + self.group.height() > MAX_CHAIN).then(|| {
            format!(
                "a chain of operators or elifs is longer than the limit of {MAX_CHAIN}; use a list or a map, as in x in [\"a\", \"b\"]"
            )
        })
    }
}

pub fn opens_block(keyword: &str) -> bool {
    ["if", "for", "with", "filter", "autoescape", "block", "macro", "call"].contains(&keyword)
}

/// Refuses what is over a limit. Gives a twin with the same syntax and names that is safe to compile
/// anywhere: the compiler works out constants, and `'x' * 99999999` is one.
pub fn check(source: &str, is_expression: bool, syntax: &SyntaxConfig) -> Result<String, Error> {
    let (mut shape, mut inert) = (Shape::default(), source.to_owned());
    // The parser stops at the same fault, and reports it.
    for (token, span) in tokenize(source, is_expression, syntax.clone()).map_while(Result::ok) {
        let at = span.start_offset as usize;
        let refuse = |kind: String| {
            let line = 1 + source.bytes().take(at).filter(|byte| *byte == b'\n').count();
            Err(Error { line, kind, detail: None })
        };
        if is_expression && matches!(token, Token::VariableEnd) {
            return refuse("an expression takes no }}; leave it out".to_owned());
        }
        let grows = matches!(token, Token::Mul | Token::Mod | Token::Plus | Token::Tilde);
        if grows && shape.after_operand && source.get(at..at + 1).is_some() {
            inert.replace_range(at..at + 1, "/");
        }
        shape.take(&token);
        if let Some(kind) = shape.excess() {
            return refuse(kind);
        }
    }
    Ok(inert)
}
