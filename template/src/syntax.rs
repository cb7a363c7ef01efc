//! The tags of a template as trees of tokens, in which each token has its role in the grammar.

use std::ops::Range;

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

pub struct Tag<'a> {
    /// The statement's first word, or empty for an expression.
    pub keyword: &'a str,
    pub nodes: Vec<Node<'a>>,
}

pub struct Node<'a> {
    pub role: Role<'a>,
    /// The node's bytes in the source.
    pub span: Range<usize>,
    /// The nodes between the brackets, if this node is a pair of brackets.
    pub inner: Vec<Node<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role<'a> {
    /// `,`, `:`, `=`, or the `*` that spreads arguments.
    Separator,
    If,
    Else,
    Or,
    And,
    Not,
    Comparison(&'static str),
    /// `+`, `-`, `~`, `*`, `/`, `//` or `%`, between two operands.
    Arithmetic(&'a str),
    Variable(&'a str),
    Attribute(&'a str),
    Filter(&'a str),
    Test(&'a str),
    Text,
    Integer,
    Float,
    Parentheses,
    Brackets,
    Other,
}

/// The parser's state, which decides the role of the next token.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Operand,
    Attribute,
    Filter,
    Test,
    /// After the name of a test, which may take one argument without parentheses.
    AfterTest,
    AfterOperand,
    /// Between the two words of `not in`.
    InsideNotIn,
}

/// The source must have passed [`crate::shape::check`], which limits the depth of the trees.
pub fn tags<'a>(source: &'a str, is_expression: bool, syntax: &SyntaxConfig) -> Vec<Tag<'a>> {
    let (mut tags, mut keyword, mut nodes) = (Vec::new(), "", Vec::new());
    let (mut outer, mut position, mut at_keyword) = (Vec::new(), Position::Operand, false);
    for (token, span) in tokenize(source, is_expression, syntax.clone()).map_while(Result::ok) {
        let span = span.start_offset as usize..span.end_offset as usize;
        let is_keyword = std::mem::replace(&mut at_keyword, matches!(token, Token::BlockStart));
        match token {
            Token::TemplateData(_) | Token::VariableStart | Token::BlockStart => {}
            Token::Ident(word) if is_keyword => {
                keyword = word;
                if word == "filter" {
                    position = Position::Filter;
                }
            }
            Token::VariableEnd | Token::BlockEnd => {
                let (keyword, nodes) = (std::mem::take(&mut keyword), std::mem::take(&mut nodes));
                tags.push(Tag { keyword, nodes });
                position = Position::Operand;
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                outer.push((span.start, std::mem::take(&mut nodes)));
                position = Position::Operand;
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let Some((start, before)) = outer.pop() else { break };
                let is_round = matches!(token, Token::ParenClose);
                let role = if is_round { Role::Parentheses } else { Role::Brackets };
                let inner = std::mem::replace(&mut nodes, before);
                nodes.push(Node { role, span: start..span.end, inner });
                position = Position::AfterOperand;
            }
            _ => {
                let role;
                (role, position) = classify(&token, &source[span.clone()], position);
                nodes.push(Node { role, span, inner: Vec::new() });
            }
        }
    }
    if is_expression {
        tags.push(Tag { keyword, nodes });
    }
    tags
}

fn classify<'a>(token: &Token<'a>, text: &'a str, position: Position) -> (Role<'a>, Position) {
    use Position::{AfterOperand, AfterTest, InsideNotIn, Operand};
    use Token::*;
    let role = match (token, position) {
        (Ident(name), Position::Attribute) => return (Role::Attribute(name), AfterOperand),
        (Ident(name), Position::Filter) => return (Role::Filter(name), AfterOperand),
        (Ident("not"), Position::Test) => return (Role::Other, Position::Test),
        (Ident(name), Position::Test) => return (Role::Test(name), AfterTest),
        (Ident("is"), AfterOperand | AfterTest) => return (Role::Other, Position::Test),
        (Ident("not"), AfterOperand) => return (Role::Other, InsideNotIn),
        (Dot, _) => return (Role::Other, Position::Attribute),
        (Pipe, _) => return (Role::Other, Position::Filter),
        (Str(_) | String(_), _) => return (Role::Text, AfterOperand),
        (Int(_) | Int128(_), _) => return (Role::Integer, AfterOperand),
        (Float(_), _) => return (Role::Float, AfterOperand),
        (Ident("in"), InsideNotIn) => Role::Comparison("not in"),
        (Ident("in"), AfterOperand) => Role::Comparison("in"),
        (Ident("if"), AfterOperand) => Role::If,
        (Ident("else"), AfterOperand | AfterTest) => Role::Else,
        (Ident("or"), AfterOperand | AfterTest) => Role::Or,
        (Ident("and"), AfterOperand | AfterTest) => Role::And,
        (Ident("not"), Operand) => Role::Not,
        (Ident(name), _) => return (Role::Variable(name), AfterOperand),
        (Eq, _) => Role::Comparison("=="),
        (Ne, _) => Role::Comparison("!="),
        (Lt, _) => Role::Comparison("<"),
        (Lte, _) => Role::Comparison("<="),
        (Gt, _) => Role::Comparison(">"),
        (Gte, _) => Role::Comparison(">="),
        (Comma | Colon | Assign, _) | (Mul | Pow, Operand) => Role::Separator,
        (Minus, Operand | AfterTest) | (Pow, _) => Role::Other,
        _ => Role::Arithmetic(text),
    };
    (role, Operand)
}

/// Returns the offset of the first node that spells `name`, with or without quotes.
pub fn position_of(name: &str, source: &str, nodes: &[Node<'_>]) -> Option<usize> {
    nodes.iter().find_map(|node| {
        let rest = source[node.span.start..].trim_start_matches(['"', '\'']).strip_prefix(name);
        match rest.filter(|it| !it.starts_with(|next: char| next.is_alphanumeric() || next == '_'))
        {
            Some(_) => Some(node.span.start),
            None => position_of(name, source, &node.inner),
        }
    })
}
