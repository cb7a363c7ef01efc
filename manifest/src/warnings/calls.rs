//! Messages for calls of filters, tests, functions and methods that don't exist.

use hostconfig_template::UnknownCall;

const REFERENCE: &str = "https://docs.rs/minijinja/latest/minijinja";

pub fn explain(call: &UnknownCall) -> String {
    let (kind, name) = match call {
        UnknownCall::Filter(name) => ("filter", name),
        UnknownCall::Test(name) => ("test", name),
        UnknownCall::Function(name) => ("function", name),
        UnknownCall::Method(name) => {
            return format!(
                "there is no method `{name}`; use a filter or a test, as in `x | split(\",\")` or `x is startingwith(\"a\")`"
            );
        }
    };
    format!("there is no {kind} `{name}`; use one of those in {REFERENCE}/{kind}s")
}
