//! Runs the parts of a template that read only values which are known before any node renders it.

use std::collections::BTreeMap;

use minijinja::ErrorKind;
use serde_json::Value as Json;

use crate::{
    data::Shared,
    error::Error,
    shape::opens_block,
    syntax::{self, Node, Role},
    templates::Templates,
};

/// The templates that `lint` renders run without a sandbox, so they get few steps. The engine also charges for memory in steps.
const FUEL: u64 = 20_000;

/// The vars and the element that are the same on every node.
#[derive(Default)]
pub struct Known {
    pub vars: BTreeMap<String, Shared>,
    pub item: Option<(String, Shared)>,
}

/// The result is `Ok(None)` if it may differ between nodes, or takes too long to work out.
pub type Constant<T> = Result<Option<T>, Error>;

pub struct Constants(Templates);

impl Default for Constants {
    fn default() -> Self {
        let mut templates = Templates::default();
        templates.environment.set_fuel(Some(FUEL));
        Self(templates)
    }
}

type Context = BTreeMap<String, Shared>;

impl Constants {
    pub fn holds(&self, source: &str, known: &Known) -> Constant<bool> {
        self.run(source, true, known, |context| self.0.holds(source, context))
    }

    pub fn evaluate(&self, source: &str, known: &Known) -> Constant<Json> {
        self.run(source, true, known, |context| self.0.evaluate(source, context))
    }

    pub fn prints_collection(&self, source: &str, known: &Known) -> Constant<bool> {
        self.run(source, false, known, |context| Ok(self.0.prints_collection(source, context)))
    }

    /// If the whole template can't be rendered, each `{{ }}` that every node reaches is still tried.
    pub fn render(&self, source: &str, known: &Known) -> Constant<String> {
        let render =
            |source| self.run(source, false, known, |context| self.0.render(source, context));
        if let Some(whole) = render(source)? {
            return Ok(Some(whole));
        }
        let mut depth = 0_usize;
        for tag in syntax::tags(source, false, self.0.environment.syntax()) {
            let names = tag.nodes.iter().take_while(|it| &source[it.span.clone()] != "=");
            let is_known = |it: &Node<'_>| {
                let item = known.item.as_ref().map_or("vars", |it| &it.0);
                !it.inner.is_empty()
                    || [Role::Variable("vars"), Role::Variable(item)].contains(&it.role)
            };
            if tag.keyword == "set" && names.clone().any(is_known) {
                break;
            }
            if let ("", 0, Some(first), Some(last)) =
                (tag.keyword, depth, tag.nodes.first(), tag.nodes.last())
            {
                let part = format!("{{{{ {} }}}}", &source[first.span.start..last.span.end]);
                self.run(&part, false, known, |context| self.0.render(&part, context)).map_err(
                    |it| Error {
                        line: it.line + source[..first.span.start].matches('\n').count(),
                        ..it
                    },
                )?;
            }
            let sets_block = tag.keyword == "set" && names.count() == tag.nodes.len();
            depth += usize::from(opens_block(tag.keyword) || sets_block);
            depth = depth.saturating_sub(usize::from(tag.keyword.starts_with("end")));
        }
        Ok(None)
    }

    fn run<T>(
        &self,
        source: &str,
        is_expression: bool,
        known: &Known,
        run: impl FnOnce(&Context) -> Result<T, Error>,
    ) -> Constant<T> {
        let Ok(used) = self.0.uses(source, is_expression) else { return Ok(None) };
        let is_known = |name: &String| {
            let root = name.split('.').next().unwrap_or(name);
            ["vars", "range", "dict", "namespace"].contains(&root)
                || known.item.as_ref().is_some_and(|it| it.0 == root)
        };
        let vars = used.named.iter().map(|name| Some((name, known.vars.get(name)?)));
        let vars: Option<BTreeMap<_, _>> = vars.collect();
        let Some(vars) = vars.filter(|_| !used.any && used.outside.iter().all(is_known)) else {
            return Ok(None);
        };
        let mut context = Context::from([("vars".to_owned(), Shared::new(&vars))]);
        context.extend(known.item.clone());
        match run(&context) {
            Err(error) if error.cause == Some(ErrorKind::OutOfFuel) => Ok(None),
            result => result.map(Some),
        }
    }
}
