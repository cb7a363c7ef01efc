//! The lab's programs, for work that needs no cluster.

use serde_json::Value;

use crate::command::{self, Output, lab};

/// Runs one of the programs that `e2e/lab which` knows, in the repository's root.
#[track_caller]
pub fn tool(name: &str, args: &[&str], stdin: &str) -> Output {
    command::run_program(&lab(&["which", name]), args, stdin.as_bytes())
}

/// The objects in YAML text, as kubectl reads them.
#[track_caller]
pub fn objects(yaml: &str) -> Vec<Value> {
    let args = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"];
    let json = tool("kubectl", &args, yaml).expect_success();
    let objects = serde_json::Deserializer::from_str(&json).into_iter();
    objects.collect::<Result<_, _>>().expect("kubectl prints JSON")
}

/// The chart as Helm renders it for the release and namespace `hostconfig`.
pub fn render_chart(args: &[&str]) -> Output {
    let template = ["template", "hostconfig", "charts/hostconfig", "--namespace=hostconfig"];
    tool("helm", &[&template, args].concat(), "")
}
