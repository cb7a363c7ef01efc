//! Input that is all length or all depth is refused at a stated limit. What is just within a limit
//! works, on the 2 MiB stack of a test's thread.

use hostconfig_crds::{
    host_config::HostConfigSpec,
    resources::MergeFormat::{self, Json, Toml, Yaml},
    validate,
};
use hostconfig_edit::{Line, apply, merge_parts};
use hostconfig_template::Templates;
use serde_json::{Value, json};

fn around(open: &str, middle: &str, close: &str, times: usize) -> String {
    format!("{}{middle}{}", open.repeat(times), close.repeat(times))
}

fn issues(mut spec: Value) -> String {
    spec["allNodes"] = json!(true);
    let spec: HostConfigSpec = serde_json::from_value(spec).expect("a spec");
    validate::spec(&spec).iter().map(|issue| format!("{issue}\n")).collect()
}

/// As `[before, middle, after]`, where the first and the last repeat.
const CHAINS: [[&str; 3]; 17] = [
    ["1 + ", "1", ""],
    ["", "a", " ~ a"],
    ["", "a", " * a"],
    ["", "a", " ** a"],
    ["a and ", "a", ""],
    ["os.id == 'x' or ", "a", ""],
    ["not ", "a", ""],
    ["- ", "a", ""],
    ["a if a else ", "a", ""],
    ["", "a", " if a"],
    ["", "a", " | string"],
    ["", "a", " is defined"],
    ["", "a", ".a"],
    ["", "a", ".or"],
    ["", "a", " + or"],
    ["", "a", "[0]"],
    ["", "a", "()"],
];
const BRACKETS: [[&str; 3]; 6] = [
    ["(", "a", ")"],
    ["[", "a", "]"],
    ["{'a': ", "a", " }"],
    ["a[", "0", "]"],
    ["dict(a=", "a", ")"],
    ["a | default(", "a", ")"],
];
const BLOCKS: [[&str; 3]; 6] = [
    ["{% if a %}", "", "{% endif %}"],
    ["{% for b in [1] %}", "", "{% endfor %}"],
    ["{% set b %}", "", "{% endset %}"],
    ["{% with b = 1 %}", "", "{% endwith %}"],
    ["{% filter upper %}", "", "{% endfilter %}"],
    ["{% macro m() %}", "", "{% endmacro %}"],
];

fn elifs(count: usize, last: &str) -> String {
    format!("{{% if not a %}}{}{{% else %}}{last}{{% endif %}}", "{% elif false %}".repeat(count))
}

/// Compiles and runs it, and says whether a limit stopped that.
fn is_over_a_limit(template: &str) -> bool {
    let templates = Templates::default();
    let inspected = templates.inspect(template).err().map(|error| error.describe(true));
    let rendered = templates.render(template, &json!({"a": 1, "or": 1, "os": {"id": "y"}}));
    if let Some(error) = &inspected {
        assert!(error.contains("the limit of"), "{error}");
        assert_eq!(&rendered.expect_err("it is refused").describe(true), error);
    }
    inspected.is_some()
}

#[test]
fn chains_and_nesting_in_templates_work_up_to_their_limits() {
    let printed = |expression: String| format!("{{{{ {expression} }}}}");
    for [before, middle, after] in CHAINS {
        let chain = |length| printed(around(before, middle, after, length));
        let longest = if after.ends_with("or") { 250 } else { 498 };
        assert!(!is_over_a_limit(&chain(longest)), "{before}{after}");
        assert!(
            is_over_a_limit(&chain(501)) && is_over_a_limit(&chain(100_000)),
            "{before}{after}"
        );
        for [open, _, close] in BRACKETS {
            let both = around(open, &around(before, middle, after, longest - 70), close, 31);
            assert!(!is_over_a_limit(&printed(both)), "{open}{before}{after}");
        }
    }
    for [open, middle, close] in BRACKETS {
        let nest = |depth| printed(around(open, middle, close, depth));
        assert!(!is_over_a_limit(&nest(32)) && is_over_a_limit(&nest(33)), "{open}");
    }
    for [open, _, close] in BLOCKS {
        assert!(!is_over_a_limit(&around(open, &elifs(498, ""), close, 31)), "{open}");
        assert!(is_over_a_limit(&around(open, "", close, 33)), "{open}");
    }
    for sum in [
        elifs(100_000, ""),
        elifs(300, &elifs(300, "")),
        printed(around("(", "a", &format!("{})", " + a".repeat(300)), 2)),
        printed(format!("{} or ", "a if a else ".repeat(300) + "a").repeat(2) + "a"),
        format!("{{% for {} in a %}}{{% endfor %}}", around("(", "b", ")", 100_000)),
    ] {
        assert!(is_over_a_limit(&sum), "{}", &sum[..40]);
    }
}

#[test]
fn length_alone_is_no_limit_for_a_template() {
    assert!(!is_over_a_limit(
        &"{% if a %}{{ a + 1 }}{% elif a %}{% endif %}{% set b = 1 %}".repeat(2000)
    ));
    assert!(!is_over_a_limit(&format!("{{{{ a in [{}] }}}}", "a + 1, ".repeat(5000))));
    assert!(!is_over_a_limit(&format!("{{{{ '{0}' }}}}{0}{{# {0} #}}", "(a + ".repeat(5000))));
}

#[test]
fn validation_works_out_no_constant() {
    let huge = format!("{{{{ {}'' }}}}", "'x' * 99999999 ~ ".repeat(200));
    assert_eq!(issues(json!({"files": [{"path": "/a", "template": true, "content": huge}]})), "");
}

#[test]
fn every_field_with_an_expression_is_measured() {
    let long = "1 + ".repeat(20_000) + "1 > 0";
    let printed = format!("{{{{ {long} }}}}");
    let found = issues(json!({
        "vars": [{"name": "a", "cases": [{"when": long, "value": printed}]}],
        "files": [{"path": "/a", "when": long, "template": true, "content": printed, "owner": printed}],
        "fileEdits": [{"name": "a", "path": "/b", "line": {"value": printed}}],
    }));
    assert_eq!(found.matches("the limit of 500").count(), 6, "{found}");
    let found = issues(json!({"files": [{"path": "/a", "content": "", "when": "a }} b"}]}));
    assert!(found.starts_with("spec.files[0].when: "), "{found}");
}

#[test]
fn long_names_get_no_suggestion() {
    let name = "a".repeat(300_000);
    let file = json!({"path": format!("/{name}"), "content": "", "requires": [{"file": format!("/{name}b")}]});
    assert!(issues(json!({"files": [file]})).contains("is not declared"));
}

#[test]
fn a_pattern_has_limits() {
    assert!(Line::regex(&around("(", "a", ")", 64)).is_ok());
    for pattern in [around("(", "a", ")", 2000), r"\w".repeat(100_000), "(a{999}){999}".to_owned()]
    {
        let error = Line::regex(&pattern).unwrap_err().to_string();
        assert!(error.contains("the limit of"), "{error}");
    }
}

/// What is said of the text as a file to edit, which must also be what is said of it as content.
fn refusal(format: MergeFormat, text: &str) -> Option<String> {
    let content = if format == Toml { "added = 1" } else { r#"{"added": 1}"# };
    let parts = merge_parts(format, content).expect("valid content");
    let error = apply(&parts, text).err();
    assert_eq!(error, merge_parts(format, text).err());
    error.map(|error| error.to_string())
}

#[test]
fn a_document_may_have_64_levels() {
    type Nest = fn(usize) -> String;
    let nests: [(MergeFormat, Nest); 10] = [
        (Yaml, |n| format!("a: {}", around("[", "", "]", n))),
        (Yaml, |n| format!("a: {}", around("{a: ", "1", "}", n))),
        (Yaml, |n| format!("a:\n{}1", "- ".repeat(n))),
        (Yaml, |n| {
            let links = (1..=n).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
            format!("a0: &a0 1\n{}", String::from_iter(links))
        }),
        (Json, |n| format!("{{\"a\": {}}}", around("[", "", "]", n))),
        (Json, |n| around("{\"a\": ", "1", "}", n + 1)),
        (Toml, |n| format!("a = {}", around("[", "", "]", n))),
        (Toml, |n| format!("a = {}", around("{a = ", "1", "}", n))),
        (Toml, |n| format!("{}a = 1", "a.".repeat(n))),
        (Toml, |n| format!("[{}a]", "a.".repeat(n - 1))),
    ];
    let too_deep = Some("is nested deeper than the limit of 64 levels".to_owned());
    for (format, nest) in nests {
        assert_eq!(refusal(format, &nest(63)), None, "{}", nest(2));
        assert_eq!(refusal(format, &nest(64)), too_deep, "{}", nest(2));
        assert_eq!(refusal(format, &nest(100_000)), too_deep, "{}", nest(2));
    }
    let both = around(&format!("{{{}a = ", "a.".repeat(60)), "1", "}", 60);
    assert_eq!(refusal(Toml, &format!("a = {both}")), too_deep);
}

#[test]
fn aliases_are_measured_before_they_are_expanded() {
    let repeated = |times| format!("a: &a {}\nb:\n{}", "x".repeat(100_000), "- *a\n".repeat(times));
    let doubled = |form: fn(usize) -> String| {
        format!("a0: &a0 {{x: 1}}\n{}", String::from_iter((1..30).map(form)))
    };
    assert_eq!(refusal(Yaml, &repeated(10)), None);
    for (text, words) in [
        (repeated(50_000), "16 MiB"),
        (doubled(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)), "100000 keys and values"),
        (
            doubled(|n| format!("a{n}: &a{n} {{<<: [*a{0}, *a{0}]}}\n", n - 1)),
            "100000 keys and values",
        ),
        ("a: &a [*a]".to_owned(), "inside its own anchor"),
        (around("? ", "\"\\\"\"", "", 60), "a key inside a key"),
    ] {
        let error = refusal(Yaml, &text).unwrap_or_default();
        assert!(error.contains(words), "{words}: {error}");
    }
}

#[test]
fn a_merge_may_have_2000_keys() {
    let keys = |count| String::from_iter((0..count).map(|n| format!("k{n}: 1\n")));
    assert_eq!(merge_parts(Yaml, &keys(2000)).map(|parts| parts.len()), Ok(2000));
    let long_paths = format!("[{}]\n{}", "a".repeat(100_000), keys(20).replace(':', " ="));
    for error in [merge_parts(Yaml, &keys(2001)), merge_parts(Toml, &long_paths)] {
        assert!(error.unwrap_err().to_string().contains("the limit of 2000 keys"));
    }
}
