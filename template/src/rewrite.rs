//! Rewrites a template to call the functions in [`crate::operators`], because the engine has no hook for its
//! operators. Vars and facts are text, and to Jinja "12" is less than "9" and "false" is true. No line break is
//! added or removed, so errors keep their line numbers.

use std::{collections::HashSet, ops::Range};

use crate::{
    lookups::Lookup,
    operators::{
        ADD, ALTERNATIVE, COMPARE, CONDITION, FACTOR, ITEMS, LONE_LITERAL, PRINTED, PRINTED_ITEMS,
        RELEASE,
    },
    printing::Printed,
    syntax::{Node, Role, Tag},
};

pub struct Rewritten<'a> {
    source: &'a str,
    pub text: String,
    /// How many bytes of the source have been copied to `text`.
    copied: usize,
    /// For each replacement, its range in `text` and its range in the source.
    edits: Vec<(Range<usize>, Range<usize>)>,
    printed: Printed,
    /// The names that the template doesn't define.
    outside: &'a HashSet<String>,
}

impl<'a> Rewritten<'a> {
    pub fn of(
        source: &'a str,
        tags: &[Tag<'_>],
        is_condition: bool,
        printed: Printed,
        outside: &'a HashSet<String>,
    ) -> Self {
        let mut this =
            Self { source, text: String::new(), copied: 0, edits: Vec::new(), printed, outside };
        for Tag { keyword, nodes } in tags {
            match *keyword {
                "if" | "elif" => {
                    let first = nodes.split(|it| it.role == Role::Separator).next();
                    this.condition(first.unwrap_or_default());
                }
                "for" => this.loop_head(nodes),
                _ => this.list(nodes, is_condition),
            }
        }
        this.text += &source[this.copied..];
        this
    }

    /// Maps a range of the rewritten text back to the source.
    pub fn in_source(&self, range: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let before = self.edits.partition_point(|(new, _)| new.start < at);
            let last = self.edits[..before].last();
            last.map_or(at, |(new, old)| old.end + at.saturating_sub(new.end))
        };
        offset(range.start)..offset(range.end)
    }

    /// Replacements must be made from left to right.
    fn replace(&mut self, old: Range<usize>, new: &str) {
        self.text += &self.source[self.copied..old.start];
        self.copied = old.end;
        self.edits.push((self.text.len()..self.text.len() + new.len(), old));
        self.text += new;
    }

    fn call(&mut self, function: &str, nodes: &[Node<'_>], arguments: impl FnOnce(&mut Self)) {
        let (Some(first), Some(last)) = (nodes.first(), nodes.last()) else { return };
        self.replace(first.span.start..first.span.start, &format!(" {function}("));
        arguments(self);
        self.replace(last.span.end..last.span.end, ")");
    }

    fn loop_head(&mut self, nodes: &[Node<'_>]) {
        let start = nodes.iter().position(|it| it.role == Role::Comparison("in"));
        let rest = match &nodes[start.map_or(nodes.len(), |at| at + 1)..] {
            [rest @ .., last] if is_recursive(rest, last) => rest,
            rest => rest,
        };
        let mut parts = rest.splitn(2, |it| it.role == Role::If);
        let items = parts.next().unwrap_or_default();
        if items.iter().any(|it| it.role == Role::Separator) {
            self.list(items, false);
        } else {
            self.call(ITEMS, items, |this| this.list(items, false));
        }
        parts.for_each(|it| self.condition(it));
    }

    fn condition(&mut self, nodes: &[Node<'_>]) {
        self.call(CONDITION, nodes, |this| this.list(nodes, true));
    }

    /// Rewrites a list of expressions. `is_condition` is true if the result is used only as true or false.
    fn list(&mut self, nodes: &[Node<'_>], is_condition: bool) {
        for branch in nodes.split(|it| matches!(it.role, Role::Separator | Role::Else)) {
            let mut parts = branch.split(|it| it.role == Role::If);
            self.alternatives(parts.next().unwrap_or_default(), is_condition);
            parts.for_each(|it| self.condition(it));
        }
    }

    fn alternatives(&mut self, nodes: &[Node<'_>], is_condition: bool) {
        let mut parts = nodes.split(|it| it.role == Role::Or).peekable();
        let compares = nodes.iter().any(|it| matches!(it.role, Role::Comparison(_)));
        while let Some(part) = parts.next() {
            let is_text = matches!(part, [Node { role: Role::Text, span, .. }] if span.len() > 2);
            match parts.peek() {
                // Catch the mistakes `x == "a" or "b"` and `x == ("a" or "b")`.
                next if is_text && ((is_condition && compares) || next.is_some()) => {
                    self.call(LONE_LITERAL, part, |_| {});
                }
                Some(_) if is_condition => self.condition(part),
                // Before a literal, `or` supplies a default, so the text "false" is an ordinary value there.
                Some(next) if !is_literal(next) => {
                    self.call(ALTERNATIVE, part, |this| this.conjunction(part, false));
                }
                _ => self.conjunction(part, is_condition),
            }
        }
    }

    fn conjunction(&mut self, nodes: &[Node<'_>], is_condition: bool) {
        let mut parts = nodes.split(|it| it.role == Role::And).peekable();
        while let Some(part) = parts.next() {
            let negations = part.iter().take_while(|it| it.role == Role::Not).count();
            if negations > 0 || parts.peek().is_some() {
                self.condition(&part[negations..]);
            } else {
                self.comparison(part, is_condition);
            }
        }
    }

    fn comparison(&mut self, nodes: &[Node<'_>], is_condition: bool) {
        let parts = with_operators(nodes, |role| matches!(role, Role::Comparison(_)));
        match nodes {
            [only] if only.role == Role::Parentheses => self.list(&only.inner, is_condition),
            _ if parts.len() == 1 => self.sum(nodes),
            _ => self.call(COMPARE, nodes, |this| {
                let has_release = parts.iter().any(|(operand, _)| is_release(operand));
                for (mut operand, operator) in parts.iter().copied() {
                    let mut negation = None;
                    if operator.is_some_and(|it| it.role == Role::Comparison("not in"))
                        && let [rest @ .., word] = operand
                    {
                        (operand, negation) = (rest, Some(word));
                    }
                    this.compared(operand, has_release);
                    if let Some(it) = negation {
                        this.replace(it.span.clone(), "");
                    }
                    if let Some(Node { role: Role::Comparison(name), span, .. }) = operator {
                        this.replace(span.clone(), &format!(", '{name}', "));
                    }
                }
            }),
        }
    }

    fn compared(&mut self, nodes: &[Node<'_>], has_release: bool) {
        match nodes {
            _ if is_release(nodes) => self.call(RELEASE, nodes, |_| {}),
            // Quote the literal, because as a number 9.10 would be 9.1.
            [only] if has_release && only.role == Role::Float => {
                self.replace(only.span.clone(), &format!("'{}'", &self.source[only.span.clone()]));
            }
            [only] if has_release && !only.inner.is_empty() => {
                for item in only.inner.split(|it| it.role == Role::Separator) {
                    if is_literal(item) {
                        self.compared(item, true)
                    } else {
                        self.list(item, false)
                    }
                }
            }
            _ => self.sum(nodes),
        }
    }

    /// Rewrites `+` unless its meaning is clear, which it is beside a literal or in a sum that also has `-`.
    fn sum(&mut self, nodes: &[Node<'_>]) {
        let terms = with_operators(nodes, |role| role == Role::Arithmetic("+"));
        if terms.len() == 1
            || terms.iter().any(|(term, _)| is_literal(term))
            || nodes.iter().any(|it| it.role == Role::Arithmetic("-"))
        {
            return self.product(nodes);
        }
        self.call(ADD, nodes, |this| {
            for (term, plus) in terms {
                this.product(term);
                if let Some(it) = plus {
                    this.replace(it.span.clone(), ",");
                }
            }
        });
    }

    fn product(&mut self, nodes: &[Node<'_>]) {
        let mut follows_times = false;
        for (operand, operator) in with_operators(nodes, |it| matches!(it, Role::Arithmetic(_))) {
            let precedes_times = operator.is_some_and(|it| it.role == Role::Arithmetic("*"));
            let descend = |this: &mut Self| this.operand(operand);
            if (follows_times || precedes_times) && !is_literal(operand) {
                self.call(FACTOR, operand, descend);
            } else {
                descend(self);
            }
            follows_times = precedes_times;
        }
    }

    fn operand(&mut self, nodes: &[Node<'_>]) {
        let count = nodes.first().and_then(|it| self.printed.get(&it.span.start));
        let (printed, rest) = nodes.split_at(count.map_or(0, |it| nodes.len().min(*it)));
        let is_joined = rest.get(1).is_some_and(|it| it.role == Role::Filter("join"));
        self.call(if is_joined { PRINTED_ITEMS } else { PRINTED }, printed, |it| {
            it.groups(printed)
        });
        self.groups(rest);
    }

    fn groups(&mut self, nodes: &[Node<'_>]) {
        for (at, node) in nodes.iter().enumerate() {
            let is_called = nodes.get(at + 1).is_some_and(|it| it.role == Role::Parentheses);
            match node.role {
                Role::Variable(name)
                    if is_called && Lookup::is_name(name) && self.outside.contains(name) =>
                {
                    self.replace(node.span.clone(), &format!("__{name}"));
                }
                _ if !node.inner.is_empty() => self.list(&node.inner, false),
                _ => {}
            }
        }
    }
}

/// Returns each operand with the operator that follows it.
fn with_operators<'n, 'a>(
    nodes: &'n [Node<'a>],
    is_operator: impl Fn(Role<'a>) -> bool,
) -> Vec<(&'n [Node<'a>], Option<&'n Node<'a>>)> {
    let mut operators = nodes.iter().filter(|it| is_operator(it.role));
    nodes.split(|it| is_operator(it.role)).map(|operand| (operand, operators.next())).collect()
}

fn is_literal(nodes: &[Node<'_>]) -> bool {
    matches!(nodes, [Node { role: Role::Text | Role::Integer | Role::Float, .. }])
}

fn is_release(nodes: &[Node<'_>]) -> bool {
    let [root, _, field] = nodes else { return false };
    matches!(
        (root.role, field.role),
        (Role::Variable("os"), Role::Attribute("version" | "codename"))
            | (Role::Variable("host"), Role::Attribute("kernel"))
            | (Role::Variable("runtime" | "kubernetes"), Role::Attribute("version"))
    )
}

/// Returns true if the last word of a loop's head is the keyword `recursive`, and not a variable.
fn is_recursive(before: &[Node<'_>], last: &Node<'_>) -> bool {
    use Role::*;
    let ends_operand = |it: &Node<'_>| {
        matches!(it.role, Variable(_) | Attribute(_) | Filter(_) | Parentheses | Brackets)
            || is_literal(std::slice::from_ref(it))
    };
    last.role == Variable("recursive") && before.last().is_some_and(ends_operand)
}
