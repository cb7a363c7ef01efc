//! A filter over a list never passes over a mistake in silence.

use hostconfig_template::Templates;
use serde_json::{Value, json};

fn context() -> Value {
    let team = json!([
        {"name": "a", "admin": "no", "on": "false", "id": 2, "home": {"dir": "/a"}},
        {"name": "b", "admin": "yes", "on": "true", "id": 1, "home": {"dir": "/b"}, "key": "k"},
    ]);
    json!({"team": team, "holes": [1, [2, null]]})
}

fn render(expression: &str) -> Result<String, String> {
    let source = format!("{{{{ {expression} }}}}");
    Templates::default().render(&source, &context()).map_err(|error| error.describe(true))
}

#[test]
fn a_missing_attribute_is_an_error_that_names_it() {
    for filter in [
        "selectattr('key', 'ne', 'x')",
        "rejectattr('key')",
        "rejectattr('key', 'none')",
        "map(attribute='key')",
        "sort(attribute='name, key')",
        "groupby('key')",
        "groupby(attribute='key')",
        "unique(attribute='key')",
        "sum(attribute='key')",
        "min(attribute='key')",
        "max(attribute='key')",
        "join(',', attribute='key')",
        "join(',', 'key')",
    ] {
        let error = render(&format!("team | {filter}")).unwrap_err();
        assert!(error.contains("no attribute \"key\" in element 1"), "{filter}: {error}");
    }
}

#[test]
fn what_is_there_or_is_allowed_to_be_missing_is_read() {
    for (expression, expected) in [
        ("team | selectattr('key', 'defined') | map(attribute='key') | join", "k"),
        ("team | selectattr('key', 'undefined') | join(attribute='name')", "a"),
        ("team | map(attribute='key', default='-') | join", "-k"),
        ("team | groupby('key', default='-') | map(attribute=0) | join", "-k"),
        ("team | sort(attribute='id, name') | map(attribute='home.dir') | join", "/b/a"),
        ("team | sum(attribute='id') ~ (team | min(attribute='id')).name", "3b"),
        ("team | selectattr('on') | join(attribute='name')", "b"),
        ("team | rejectattr('on') | join(attribute='name')", "a"),
        ("team | selectattr('admin', 'eq', true) | join(attribute='name')", "b"),
        ("['', 'false', 'x'] | select | join ~ ['false', 'x'] | reject | join", "xfalse"),
        ("team[1].admin == true and team[0].admin == false and team[0].admin != true", "True"),
        ("holes | flatten ~ [1, [2, null]] | flatten", "[1, 2][1, 2]"),
    ] {
        assert_eq!(render(expression).as_deref(), Ok(expected), "{expression}");
    }
}

#[test]
fn an_unclear_or_undefined_element_is_an_error() {
    for (expression, advice) in [
        ("team | selectattr('admin')", "spells false"),
        ("team | rejectattr('admin')", "spells false"),
        ("['no'] | select", "spells false"),
        ("['no'] | reject", "spells false"),
        ("'no' | ternary(1, 2)", "spells false"),
        ("[typo] | select", "undefined"),
        ("[typo] | select('ne', 1)", "undefined"),
        ("[1, [typo]] | flatten", "undefined"),
    ] {
        let error = render(expression).unwrap_err();
        assert!(error.contains(advice), "{expression}: {error}");
    }
}

#[test]
fn a_printed_list_or_map_is_found() {
    let prints = |source| Templates::default().prints_collection(source, &context());
    for source in ["/{{ team }}", "{{ team[0] }}", "{{ '/' ~ team[0] }}", "{{ team | join }}"] {
        assert!(prints(source), "{source}");
    }
    for source in
        ["[{{ team[0].name }}]", "{{ team | join(attribute='id') }}", "{{ team | to_json }}"]
    {
        assert!(!prints(source), "{source}");
    }
}
