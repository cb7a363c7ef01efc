//! A line loses or changes a word.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::{
    agent::*,
    rollback::node::{Node, failing, reason},
};

const HOSTS: &str = "127.0.0.1\tlocalhost a.b aXb  c\n10.0.0.1 a.b\n";

fn replacing(word: &str, new: &str) -> String {
    config(&format!(
        r#"
        vars: [{{name: word, value: '{word}'}}, {{name: new, value: '{new}'}}]
        fileEdits:
          - name: a
            path: /srv/hosts
            line:
              match: '^(127\.0\.0\.1\s.*?)\s+{{{{ vars.word }}}}(\s|$)'
              replace: '$1{{{{ vars.new }}}}$2'"#
    ))
}

#[test]
fn a_word_is_replaced_repaired_and_put_back() {
    let host = Host::debian();
    host.write("/srv/hosts", HOSTS);
    let without_name = HOSTS.replacen(" a.b", "", 1);
    let watch = host.watch(&replacing("a.b", ""));
    watch.ready();
    assert_eq!(host.read("/srv/hosts"), without_name);
    host.write("/srv/hosts", HOSTS);
    watch.repaired(1);
    assert_eq!(host.read("/srv/hosts"), without_name);
    drop(watch);

    host.converge(&replacing("a.b", " $1"));
    assert_eq!(host.read("/srv/hosts"), HOSTS.replacen("a.b", "$1", 1));
    host.converge(&replacing("c", ""));
    assert_eq!(host.read("/srv/hosts"), HOSTS.replace("  c", ""));
    host.converge(&config(""));
    assert_eq!(host.read("/srv/hosts"), HOSTS);

    host.fail(&replacing("c", " c d")).assert_reason("fileEdit:a", "ParseError", &["again"]);
    assert_eq!(host.read("/srv/hosts"), HOSTS);
}

#[test]
fn a_rollback_puts_back_the_earlier_replacement_and_keys() {
    let host = Host::debian();
    let node = Node::new(&host, "5m");
    let before = "server a\nflags quiet\nserver b\n";
    host.write("/srv/conf", before);
    let revision = |new: &str| {
        let merge = json!({"format": "KeyValue", "content": format!("server {new}")});
        json!({"fileEdits": [
            {"name": "a", "path": "/srv/conf", "line": {"match": "quiet", "replace": new}},
            {"name": "b", "path": "/srv/conf", "merge": merge},
        ]})
    };
    assert_eq!(reason(&node.assign(&revision("x"))), "Converged");
    assert_eq!(reason(&node.assign(&failing(revision("z")))), "RolledBack");
    assert_eq!(host.read("/srv/conf"), "server x\nflags x\n");
    node.delete();
    assert_eq!(host.read("/srv/conf"), before);
}

#[test]
fn a_loop_renders_match_and_refuses_an_empty_value() {
    let host = Host::debian();
    let before = "a.b 1\naXb 2\nc 3\n";
    host.write("/srv/list", before);
    let looped = |items: &str, rest: &str| {
        config(&format!(
            r#"
        vars: [{{name: all, value: {items}}}]
        fileEdits:
          - name: 'a{{{{ item }}}}'
            forEach: vars.all
            path: /srv/list
            line: {{match: '^{{{{ item }}}}.* [0-9]', {rest}}}"#
        ))
    };
    host.converge(&looped("[a.b, c]", "state: Absent"));
    assert_eq!(host.read("/srv/list"), "aXb 2\n");
    host.converge(&config(""));
    host.converge(&looped("[a.b]", "value: '{{ item }} 9'"));
    assert_eq!(host.read("/srv/list"), before.replace('1', "9"));
    host.converge(&config(""));
    for rest in ["state: Absent", "replace: ''"] {
        host.fail(&looped("['']", rest));
        assert_eq!(host.read("/srv/list"), before);
    }
}
