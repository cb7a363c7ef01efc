//! Messages for calls of filters, tests, functions and methods that don't exist.

use hostconfig_template::UnknownCall;

const REFERENCE: &str = "https://docs.rs/minijinja/latest/minijinja";

/// Returns the name that is called, and the message.
pub fn explain(call: &UnknownCall) -> (&str, String) {
    let (kind, name) = match call {
        UnknownCall::Filter(name) => ("filter", name),
        UnknownCall::Test(name) => ("test", name),
        UnknownCall::Function(name) => ("function", name),
        UnknownCall::Method(name) => {
            return (name, format!("there is no method `{name}`; use a filter or a test"));
        }
    };
    let places = format!("docs/reference/templates.md or {REFERENCE}/{kind}s");
    (name, format!("there is no {kind} `{name}`; use one of those in {places}"))
}
