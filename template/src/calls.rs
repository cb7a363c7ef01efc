//! Finds calls of filters, tests, functions and methods that don't exist.

use std::collections::{BTreeSet, HashSet};

use minijinja::{Environment, ErrorKind, Value, context};

use crate::{
    lookups::Lookup,
    syntax::{Node, Role, Tag},
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnknownCall {
    Filter(String),
    Test(String),
    Function(String),
    Method(String),
}

struct Finder<'a> {
    source: &'a str,
    /// The names that the template doesn't define.
    outside: &'a HashSet<String>,
    /// True if the template defines a macro, which could be stored in a map and called as a method.
    has_macros: bool,
    calls: BTreeSet<UnknownCall>,
}

pub fn unknown(
    environment: &Environment<'_>,
    source: &str,
    tags: &[Tag<'_>],
    outside: &HashSet<String>,
) -> Vec<UnknownCall> {
    let has_macros = tags.iter().any(|tag| tag.keyword == "macro");
    let mut finder = Finder { source, outside, has_macros, calls: BTreeSet::new() };
    tags.iter().for_each(|tag| finder.visit(&tag.nodes));
    let mut state = environment.empty_state();
    // A template may test `"name" is filter` before it uses the filter, so report none in that case.
    let asks = |test: &str| finder.calls.contains(&UnknownCall::Test(test.to_owned()));
    let (asks_for_filters, asks_for_tests) = (asks("filter"), asks("test"));
    let is_unknown = |call: &UnknownCall| match call {
        UnknownCall::Filter(name) => {
            let error = state.apply_filter(name, &[]).err();
            !asks_for_filters && error.is_some_and(|it| it.kind() == ErrorKind::UnknownFilter)
        }
        UnknownCall::Test(name) => {
            let error = state.perform_test(name, &[]).err();
            !asks_for_tests && error.is_some_and(|it| it.kind() == ErrorKind::UnknownTest)
        }
        UnknownCall::Method(name) => {
            [Value::from(""), Value::from([0]), context! { any => 0 }].iter().all(|value| {
                let error = value.call_method(&mut state, name, &[]).err();
                error.is_some_and(|it| it.kind() == ErrorKind::UnknownMethod)
            })
        }
        UnknownCall::Function(name) => !Lookup::is_name(name),
    };
    finder.calls.into_iter().filter(is_unknown).collect()
}

/// Whether a method is called on `vars` itself, or on parentheses that may hold it.
pub fn has_method_of_vars(nodes: &[Node<'_>]) -> bool {
    use Role::{Attribute, Parentheses, Variable};
    let is_call = |it: &[Node<'_>]| {
        matches!(
            (it[0].role, it[2].role, it[3].role),
            (Variable("vars") | Parentheses, Attribute(_), Parentheses)
        )
    };
    nodes.windows(4).any(is_call) || nodes.iter().any(|it| has_method_of_vars(&it.inner))
}

impl Finder<'_> {
    fn visit(&mut self, nodes: &[Node<'_>]) {
        for (at, node) in nodes.iter().enumerate() {
            let arguments = nodes.get(at + 1).filter(|it| it.role == Role::Parentheses);
            let receiver = at.checked_sub(2).map(|at| nodes[at].role);
            let call = match node.role {
                Role::Filter(name) => {
                    let passed = arguments.and_then(|it| self.named_in(name, &it.inner));
                    self.calls.extend(passed);
                    Some(UnknownCall::Filter(name.to_owned()))
                }
                Role::Test(name) => Some(UnknownCall::Test(name.to_owned())),
                _ if arguments.is_none() => None,
                Role::Variable(name) if self.outside.contains(name) => {
                    Some(UnknownCall::Function(name.to_owned()))
                }
                Role::Attribute(_) if self.has_macros => None,
                Role::Attribute(_) if matches!(receiver, Some(Role::Variable("loop" | "self"))) => {
                    None
                }
                Role::Attribute(name) => Some(UnknownCall::Method(name.to_owned())),
                _ => None,
            };
            self.calls.extend(call);
            self.visit(&node.inner);
        }
    }

    /// Returns the filter or test whose name is passed as a string to a filter such as `map` or `select`.
    fn named_in(&self, filter: &str, arguments: &[Node<'_>]) -> Option<UnknownCall> {
        let (position, call): (usize, fn(String) -> UnknownCall) = match filter {
            "map" => (0, UnknownCall::Filter),
            "select" | "reject" => (0, UnknownCall::Test),
            "selectattr" | "rejectattr" => (1, UnknownCall::Test),
            _ => return None,
        };
        match arguments.split(|it| it.role == Role::Separator).nth(position)? {
            [Node { role: Role::Text, span, .. }] => {
                Some(call(self.source[span.clone()].trim_matches(['"', '\'']).to_owned()))
            }
            _ => None,
        }
    }
}
