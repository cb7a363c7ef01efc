//! Limits a template's depth before it is parsed. The parser and the compiler recurse once for each operator in
//! a chain, without a limit, and a stack overflow would end the process.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use crate::error::Error;

/// The longest allowed chain of operators, including the `elif`s that lead to it.
const MAX_CHAIN: usize = 500;
/// The deepest allowed nesting of brackets and blocks together.
const MAX_DEPTH: usize = 32;

/// A pair of brackets or a whole tag. Its `height` is an upper bound for the height of its syntax tree.
#[derive(Default)]
struct Group {
    /// The greatest height among the items before the last comma.
    finished: usize,
    /// The count of `and`, `or` and `if` in the current item. These bind less tightly than other operators.
    connectives: usize,
    /// The greatest height among the current item's operands before the last `and` or `or`.
    operands: usize,
    /// The count of operators in the current operand.
    operators: usize,
    /// The greatest height among the groups inside the current operand.
    inner: usize,
}

impl Group {
    fn operand_height(&self) -> usize {
        self.operands.max(self.operators + self.inner)
    }

    fn height(&self) -> usize {
        self.finished.max(self.connectives + self.operand_height())
    }
}

#[derive(Default)]
struct Shape {
    /// For each open block, the count of its `elif`s so far.
    blocks: Vec<usize>,
    outer: Vec<Group>,
    group: Group,
    at_keyword: bool,
    /// True inside a `set` tag until its `=`. A `set` without `=` opens a block.
    sets_block: bool,
    after_operand: bool,
}

impl Shape {
    fn keyword(&mut self, word: &str) {
        match word {
            _ if opens_block(word) => self.blocks.push(0),
            "set" => self.sets_block = true,
            "elif" if let Some(elifs) = self.blocks.last_mut() => *elifs += 1,
            _ if word.starts_with("end") => {
                self.blocks.pop();
            }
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
            // `and` and `or` are operators only after an operand. Anywhere else, they are names.
            Ident("and" | "or") if after_operand => {
                (group.operands, group.operators, group.inner) = (group.operand_height(), 0, 0);
                group.connectives += 1;
            }
            Ident("and" | "or" | "if") => group.connectives += 1,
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
                if std::mem::take(&mut self.sets_block) {
                    self.blocks.push(0);
                }
                *group = Group::default();
            }
            _ => group.operators += 1,
        }
    }

    fn exceeded_limit(&self) -> Option<String> {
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

/// Refuses a template that is over a limit. Returns a copy that is safe to compile, with `/` in place of `*`,
/// `%`, `+` and `~`. The compiler evaluates constants, and `'x' * 99999999` would exhaust memory.
pub fn check(source: &str, is_expression: bool, syntax: &SyntaxConfig) -> Result<String, Error> {
    let (mut shape, mut safe_copy) = (Shape::default(), source.to_owned());
    // Stop at a token error. The parser reports the same error later.
    for (token, span) in tokenize(source, is_expression, syntax.clone()).map_while(Result::ok) {
        let at = span.start_offset as usize;
        let refuse = |kind: String| {
            let line = 1 + source.bytes().take(at).filter(|byte| *byte == b'\n').count();
            Err(Error::plain(line, kind))
        };
        if is_expression && matches!(token, Token::VariableEnd) {
            return refuse("an expression takes no }}; leave it out".to_owned());
        }
        let grows = matches!(token, Token::Mul | Token::Mod | Token::Plus | Token::Tilde);
        if grows && shape.after_operand && source.get(at..at + 1).is_some() {
            safe_copy.replace_range(at..at + 1, "/");
        }
        shape.take(&token);
        if let Some(kind) = shape.exceeded_limit() {
            return refuse(kind);
        }
    }
    Ok(safe_copy)
}
