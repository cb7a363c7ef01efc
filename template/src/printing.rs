//! Finds the values that go straight from a var or a loop's element into text. Such a boolean prints as `true`,
//! as it was written. A computed boolean prints as `True`, as it always has.

use std::collections::{HashMap, HashSet};

use crate::syntax::{Node, Role, Tag};

/// The filters and methods whose results hold only parts of their input.
const SELECTING: [&str; 20] = [
    "items",
    "values",
    "get",
    "dictsort",
    "dict2items",
    "items2dict",
    "combine",
    "flatten",
    "sort",
    "list",
    "reverse",
    "unique",
    "first",
    "last",
    "select",
    "reject",
    "selectattr",
    "rejectattr",
    "from_json",
    "from_yaml",
];
const PRINTING: [&str; 3] = ["string", "quote", "join"];

/// For each value to print in this way, the offset of its first node and the number of its nodes.
pub type Printed = HashMap<usize, usize>;

struct Finder<'a> {
    source: &'a str,
    outside: &'a HashSet<String>,
    /// The names that the template has bound so far, each with whether it holds data. Each loop has a scope.
    scopes: Vec<HashMap<&'a str, bool>>,
    printed: Printed,
}

pub fn find<'a>(
    source: &'a str,
    tags: &[Tag<'a>],
    is_expression: bool,
    outside: &'a HashSet<String>,
) -> Printed {
    let scopes = vec![HashMap::new()];
    let mut finder = Finder { source, outside, scopes, printed: Printed::new() };
    // A macro or a loop may read a name that is set further down.
    tags.iter().for_each(|tag| finder.bind(tag));
    for tag in tags {
        finder.visit(&tag.nodes, tag.keyword.is_empty() && !is_expression);
        finder.bind(tag);
    }
    finder.printed
}

impl<'a> Finder<'a> {
    fn bind(&mut self, Tag { keyword, nodes }: &Tag<'a>) {
        let ends_names = |it: &Node<'_>| match *keyword {
            "for" => it.role == Role::Comparison("in"),
            _ => &self.source[it.span.clone()] == "=",
        };
        let (names, is_data) = match (*keyword, nodes.iter().position(ends_names)) {
            ("for" | "set", Some(at)) => {
                let value = nodes[at + 1..].split(|it| it.role == Role::If).next();
                (&nodes[..at], value.is_some_and(|it| self.data_in(it) == it.len()))
            }
            ("set" | "with" | "macro" | "call", _) => (&nodes[..], false),
            _ => (&nodes[..0], false),
        };
        match *keyword {
            "for" => self.scopes.push(HashMap::new()),
            "endfor" if self.scopes.len() > 1 => drop(self.scopes.pop()),
            _ => {}
        }
        for node in names.iter().flat_map(|it| it.inner.iter().chain([it])) {
            if let (Role::Variable(name), Some(scope)) = (node.role, self.scopes.last_mut())
                && name != "vars"
            {
                *scope.entry(name).or_insert(true) &= is_data;
            }
        }
    }

    /// Counts the nodes at the start of an operand that only select a part of a var or an element.
    fn data_in(&self, nodes: &[Node<'_>]) -> usize {
        let Some(Role::Variable(root)) = nodes.first().map(|it| it.role) else { return 0 };
        let bound = self.scopes.iter().rev().find_map(|it| it.get(root).copied());
        let is_call = |at: usize| nodes.get(at).is_some_and(|it| it.role == Role::Parentheses);
        if !bound.unwrap_or_else(|| self.outside.contains(root)) || is_call(1) {
            return 0;
        }
        let mut count = 1;
        while let Some(node) = nodes.get(count) {
            let next = nodes.get(count + 1).map(|it| it.role);
            let with_arguments = 2 + usize::from(is_call(count + 2));
            count += match (&self.source[node.span.clone()], next) {
                _ if node.role == Role::Brackets => 1,
                (".", Some(Role::Attribute(_) | Role::Integer)) if !is_call(count + 2) => 2,
                (_, Some(Role::Attribute(name) | Role::Filter(name)))
                    if SELECTING.contains(&name) =>
                {
                    with_arguments
                }
                // `vars.x | default(false)` has always printed `False` for a var that is not set.
                (_, Some(Role::Filter("default" | "d"))) if root != "vars" || count > 3 => {
                    with_arguments
                }
                _ => break,
            };
        }
        count
    }

    fn visit(&mut self, nodes: &[Node<'_>], is_output: bool) {
        nodes.iter().for_each(|it| self.visit(&it.inner, false));
        for branch in nodes.split(|it| matches!(it.role, Role::Separator | Role::Else)) {
            let value = branch.split(|it| it.role == Role::If).next().unwrap_or_default();
            let operands = value.split(|it| it.role == Role::Arithmetic("~"));
            let is_text = is_output || operands.clone().count() > 1;
            operands.for_each(|it| self.operand(it, is_text));
        }
    }

    fn operand(&mut self, nodes: &[Node<'_>], is_text: bool) {
        let count = self.data_in(nodes);
        let is_operator = |it: &Node<'_>| {
            use Role::*;
            matches!(it.role, Or | And | Not | Comparison(_) | Arithmetic(_))
        };
        let roles = |nodes: &[Node<'_>], wanted: fn(Role<'_>) -> bool| {
            nodes.iter().any(|it| wanted(it.role))
        };
        let count = match &nodes[count..] {
            [] if is_text => count,
            [_, Node { role: Role::Filter(name), .. }, ..] if PRINTING.contains(name) => count,
            [_, Node { role: Role::Filter("default" | "d"), .. }, arguments]
                if is_text && !roles(&arguments.inner, |it| it == Role::Separator) =>
            {
                count
            }
            // A search without a match prints as nothing.
            [.., Node { role: Role::Filter("regex_search"), .. }, _]
                if is_text && !nodes.iter().any(is_operator) =>
            {
                nodes.len()
            }
            _ => 0,
        };
        if let Some(first) = nodes.first().filter(|_| count > 0) {
            self.printed.insert(first.span.start, count);
        }
    }
}
