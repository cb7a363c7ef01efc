//! Filters, tests and methods give what they give in Ansible.

use hostconfig_template::Templates;
use serde_json::{Value, json};

fn render_with(source: &str, vars: Value) -> Result<String, String> {
    let context = json!({"vars": vars, "item": {"key": "k", "value": false}});
    Templates::default().render(source, &context).map_err(|error| error.describe(true))
}

fn render(source: &str) -> Result<String, String> {
    let map = json!({"a": 1, "b": {"c": [1, "no"], "d": [{"e": "é<", "f": true}]}});
    render_with(source, json!({"map": map, "on": true, "flags": {"a": true}, "list": [true, 1]}))
}

#[test]
fn each_gives_what_ansible_gives() {
    for (expression, expected) in [
        ("'é' | b64encode ~ 'w6k=\n' | b64decode", "w6k=é"),
        ("'test1' | hash", "b444ac06613fc8d63795be9ad0beaf55011936ac"),
        ("'test1' | hash('md5')", "5a105e8b9d40e1329780d62ea2265d8a"),
        ("('' | hash('sha256'))[:8]", "e3b0c442"),
        (r"'ansible' | regex_replace('^a.*i(.*)$', 'a\\1')", "able"),
        (r"'a-12' | regex_replace('(\w)-(\d+)\b', '\2$1\1')", "12$1a"),
        (r"'h:80' | regex_replace('^(?P<host>.+):(?P<port>\\d+)$', '\\g<port> \g<1>')", "80 h"),
        ("'aAa' | regex_replace('a', ignorecase=true, count=2)", "a"),
        ("'a\nb' | regex_replace('^', '#', multiline=True)", "#a\n#b"),
        (r"'db42' | regex_search('(?<=db)\d+')", "42"),
        (r"'s1/db42' | regex_search('s(\d+)/db(\d+)', '\\2', '\1') | join(' ')", "42 1"),
        (r"'a $12\n' | regex_search('[$]\d+$')", "$12"),
        ("'a' | regex_search('b')", ""),
        ("'a' | regex_search('b') is none", "True"),
        (r"'a1 b2' | regex_findall('\w(\d)') | join", "12"),
        (
            "['ab' is match('b'), 'ab' is match('a'), 'ab' is search('B', ignorecase=true)] | join",
            "FalseTrueTrue",
        ),
        ("['ab', 'ba'] | select('match', 'b') | join", "ba"),
        (
            "vars.map | to_json",
            r#"{"a": 1, "b": {"c": [1, "no"], "d": [{"e": "\u00e9<", "f": true}]}}"#,
        ),
        ("[1] | to_nice_json", "[\n    1\n]"),
        ("vars.map | to_yaml", "a: 1\nb:\n  c: [1, 'no']\n  d:\n  - {e: 'é<', f: true}\n"),
        ("vars.map.b | to_nice_yaml(indent=2)", "c:\n- 1\n- 'no'\nd:\n- e: 'é<'\n  f: true\n"),
        ("('a: [b]' | from_yaml).a[0] ~ ('{\"a\": 1}' | from_json).a", "b1"),
        ("vars.flags | dict2items | to_json", r#"[{"key": "a", "value": true}]"#),
        ("vars.map | dict2items | items2dict == vars.map", "True"),
        ("(vars.map | combine({'b': {'g': 1}})).b | join", "g"),
        ("(vars.map | combine({'b': {'g': 1}}, recursive=true)).b | join", "cdg"),
        ("[{'a': 1}, {'b': 2}] | combine | join", "ab"),
        ("[1, [2, none, [3]]] | flatten ~ [1, [[2]]] | flatten(levels=1)", "[1, 2, 3][1, [2]]"),
        ("vars.on | ternary('a', 'b') ~ 'false' | ternary('a', 'b')", "ab"),
        ("[1, 2] | union([2, 3]) | difference([1]) | intersect([3, 2]) | join", "23"),
        ("'/a/b' | basename ~ '/a/b' | dirname ~ '/a' | dirname", "b/a/"),
        ("'a.b.c'.rsplit('.', 1)[0].upper() ~ '7'.zfill(3) ~ 'v1'.removeprefix('v')", "A.B0071"),
        ("'-'.join(' a b '.strip().split(' ')) ~ 'a=b=c'.partition('=')[2]", "a-bb=c"),
    ] {
        assert_eq!(
            render(&format!("{{{{ {expression} }}}}")).as_deref(),
            Ok(expected),
            "{expression}"
        );
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    for (expression, cause) in [
        ("vars.map | b64encode", "`b64encode` takes text, but got a map"),
        ("'!' | b64decode", "not base64"),
        ("'a' | hash('crc')", "use md5"),
        ("'a' | regex_replace('(')", "regular expression"),
        (r"'a' | regex_replace('a', '\1')", "no group 1"),
        ("'{' | from_json", "not JSON"),
        ("vars.map | combine(1)", "takes a map"),
        ("vars.typo | to_json", "undefined"),
        ("vars.typo | ternary(1, 2)", "undefined"),
        ("vars.typo", "undefined value in `vars.typo`"),
    ] {
        let error = render(&format!("{{{{ {expression} }}}}")).unwrap_err();
        assert!(error.contains(cause), "{expression}: {error}");
    }
}

#[test]
fn only_a_boolean_that_comes_straight_from_data_prints_in_lowercase() {
    for (source, expected) in [
        (
            "{{ vars.on }} {{ item.value }} {{ vars['on'] }} {{ vars.list[0] }}",
            "true false true true",
        ),
        (
            "{{ 'a=' ~ vars.on }} {{ vars.on | quote }} {{ vars.list | join(',') }}",
            "a=true 'true' true,1",
        ),
        ("{{ vars.on | default(false) }} {{ item.other | default(false) }}", "true false"),
        ("{% for k, v in vars.flags.items() %}{{ v }} {{ loop.first }}{% endfor %}", "true True"),
        ("{% set a = vars.on %}{{ a }} {{ item.value if a else 1 }}", "true false"),
        (
            "{{ 1 < 2 }} {{ true }} {{ vars.on | bool }} {{ vars.other | default(false) }}",
            "True True True False",
        ),
        ("{% set a = 1 < 2 %}{{ a }}{% for b in [a] %}{{ b }}{% endfor %}", "TrueTrue"),
        ("{% set a = vars.on | bool %}{{ a }}{{ vars.on is defined }}", "TrueTrue"),
    ] {
        assert_eq!(render(source).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn yaml_and_json_read_back_as_the_same_value() {
    let words = [
        "a", "no", "1", "0x", "1.30", "1:30", ".", " ", ": ", "#", "'", "\"", "\\", "\n", "\u{85}",
        "é", "-", "[", ",", "~", "Mi", "",
    ];
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut text = || {
            String::from_iter((0..random.usize(..4)).map(|_| words[random.usize(..words.len())]))
        };
        let value = json!({text(): [[text()], {text(): text()}, [], {"a": {"b": [text(), null]}}]});
        for pair in ["to_yaml | from_yaml", "to_nice_yaml | from_yaml", "to_json | from_json"] {
            let source = format!("{{{{ vars.a | {pair} == vars.a }}}}");
            assert_eq!(
                render_with(&source, json!({"a": value})).as_deref(),
                Ok("True"),
                "{value} {pair}"
            );
        }
    }
}
