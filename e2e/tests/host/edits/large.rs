//! Edits of files that are near the limits. The caps end an agent that takes too much.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::agent::*;

const CAPS: [&str; 3] = ["prlimit", "--as=400000000", "--cpu=20"];

fn merging(format: &str, content: &str) -> String {
    let edit =
        json!({"name": "a", "path": "/srv/a", "merge": {"format": format, "content": content}});
    from_json("test", &json!({"removalPolicy": "Revert", "fileEdits": [edit]}))
}

#[test]
fn many_keys_are_merged_and_reverted_without_a_pass_over_the_file_for_each() {
    let host = Host::debian();
    for (format, sign) in [("YAML", ": "), ("TOML", " = "), ("INI", "="), ("Env", "=")] {
        let lines = |count: usize, value: &str| {
            String::from_iter((0..count).map(|n| format!("key{n}{sign}{value}\n")))
        };
        let before = lines(5000, "'some value of an ordinary length'");
        host.write("/srv/a", &before);
        host.run_under(&CAPS, &merging(format, &lines(300, "1")), 0);
        assert!(host.read("/srv/a").starts_with(&lines(300, "1")));
        host.run_under(&CAPS, &reverting("test", ""), 0);
        assert!(host.read("/srv/a") == before);
    }
}

#[test]
fn a_file_that_would_take_too_much_memory_is_refused_with_the_limit() {
    let host = Host::debian();
    let keys = String::from_iter((0..200_000).map(|n| format!("k{n} = 1\n")));
    let list = format!("{{\"a\": [{}1]}}", "1,".repeat(900_000));
    let line = config("fileEdits: [{name: a, path: /srv/a, line: {value: b}}]");
    for (file, manifest, limit) in [
        (keys, merging("TOML", "z = 1"), "100000 keys and values"),
        (list.clone(), merging("JSON", "{\"z\": 1}"), "100000 keys and values"),
        (list, merging("YAML", "z: 1"), "100000 keys and values"),
        ("a=1;".repeat(1_000_000), merging("Env", "z=1"), "200000 words"),
        ("\n".repeat(4_000_000), line, "250000 lines"),
    ] {
        host.write("/srv/a", file);
        host.run_under(&CAPS, &manifest, 1).assert_reason("fileEdit:a", "ParseError", &[limit]);
    }
}
