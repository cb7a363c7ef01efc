//! A gate's expression: CEL over `object`.

use std::{collections::HashMap, sync::Arc};

use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions, Value};
use hostconfig_text as text;
use serde_json::Value as Json;

pub const MAX_BYTES: usize = 1024;
/// Limits nesting. The parser's default limit would overflow a thread's stack.
const MAX_DEPTH: u16 = 12;
/// Limits the loop iterations for one object, so that nested loops can't block the controller.
const MAX_ITERATIONS: u64 = 100_000;

pub struct Expression {
    env: Arc<Env>,
    program: IdedExpr,
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("is longer than {MAX_BYTES} bytes; split it into several gates"));
        }
        let mut env = Env::stdlib();
        env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
        let parsed = env.parser().max_recursion_depth(MAX_DEPTH).parse(source);
        let program = parsed.map_err(|found| {
            let first = found.errors.first();
            let first = first.map(|it| format!(" at {}:{}: {}", it.pos.0, it.pos.1, it.msg));
            format!("is not CEL{}; correct it", text::head(&first.unwrap_or_default(), 200))
        })?;
        let expression = Self { env: env.into(), program };
        let example = "as in object.status.phase == \"Ready\"";
        match expression.evaluate(&Json::Object(Default::default())) {
            Err(ExecutionError::UndeclaredReference(name)) => Err(format!(
                "uses {name}, which is unknown; use CEL's own functions on `object`, {example}"
            )),
            _ if !expression.program.references().has_variable("object") => {
                Err(format!("doesn't look at `object`; write a condition on it, {example}"))
            }
            _ => Ok(expression),
        }
    }

    pub fn holds(&self, object: &Json) -> Result<bool, String> {
        match self.evaluate(object) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gives neither true nor false".to_owned()),
            Err(error) => Err(text::head(&error.to_string(), 200)),
        }
    }

    fn evaluate(&self, object: &Json) -> Result<Value, ExecutionError> {
        let mut context = Context::with_env(self.env.clone());
        context.add_variable_from_value("object", value(object));
        context.resolve(&self.program)
    }
}

/// Converts JSON to CEL. serde would make a count unsigned, and CEL would then refuse `count - 1`.
fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number
            .as_i64()
            .map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int),
        Json::String(words) => words.as_str().into(),
        Json::Array(items) => Vec::from_iter(items.iter().map(value)).into(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, it)| (key.clone(), value(it)));
            HashMap::<String, Value>::from_iter(fields).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn check_sample(source: &str) -> Result<bool, String> {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let object = json!({"spec": {"replicas": 3}, "status": {"ready": 2, "conditions": conditions}, "many": vec![0; 100]});
        Expression::compile(source).unwrap().holds(&object)
    }

    #[test]
    fn an_expression_is_true_false_or_an_error_that_says_why() {
        assert_eq!(check_sample("object.status.ready >= object.spec.replicas - 1"), Ok(true));
        assert_eq!(
            check_sample(
                "object.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
            ),
            Ok(true)
        );
        assert_eq!(
            check_sample("has(object.status.ceph) && object.status.ceph.matches('^OK')"),
            Ok(false)
        );
        assert!(check_sample("object.status.ceph == 'OK'").unwrap_err().contains("ceph"));
        assert!(
            check_sample("object.status.ready").unwrap_err().contains("neither true nor false")
        );
        assert!(
            check_sample("object.many.all(a, object.many.all(b, object.many.all(c, a == c)))")
                .is_err()
        );
    }

    #[test]
    fn no_length_of_chain_overflows_the_stack() {
        for link in [".a", "+1", "[0]", "||a", ".f()", "?a:a", "<a"] {
            let source = format!("object{}", link.repeat((MAX_BYTES - 6) / link.len()));
            assert!(
                Expression::compile(&source).and_then(|it| it.holds(&json!({}))).is_err(),
                "{link}"
            );
        }
        assert_eq!(
            check_sample(
                "object.status.conditions.all(a, (a.type != 'x' || [1, (2)].exists(b, (b + 1) > size(a.type))) && true)"
            ),
            Ok(true)
        );
    }

    #[test]
    fn what_can_never_be_true_of_an_object_is_refused() {
        let deep = format!("{}object{}", "(".repeat(500), ")".repeat(500));
        for (source, why) in [
            ("object.a ==", "is not CEL at 1:"),
            ("", "is not CEL"),
            ("self.status == 'OK'", "uses self"),
            ("true", "doesn't look at `object`"),
            (&deep, "is not CEL"),
            (&"object.a && ".repeat(100), "is longer"),
        ] {
            let error = Expression::compile(source).err().unwrap_or_default();
            assert!(error.contains(why), "{source}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

        #[test]
        fn no_text_ends_the_program(source in r#"(object|\.a|\.all\(x,|has\(|[-!?:.,(){}\[\]'"\\é ]|&&|==|/0|9{19}|u){1,12}"#) {
            let outcome = Expression::compile(&source).and_then(|it| it.holds(&json!({"a": [1]})));
            prop_assert!(outcome != Err(String::new()));
        }
    }
}
