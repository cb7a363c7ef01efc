//! Vars and facts are text. A template gives what its author means by that text, or it fails.

use hostconfig_template::{Templates, UnknownCall};
use minijinja::{Environment, value::Serde};
use serde_json::{Value, json};

fn context(version: &str) -> Value {
    json!({
        "os": {"id": "rocky", "version": version, "codename": "bullseye"},
        "host": {"kernel": "5.14.0-427.el9.x86_64", "cpus": 4},
        "vars": {
            "off": "false", "on": "true", "no": "no", "rendered": "False", "line": "false\n",
            "empty": "", "word": "enabled", "four": "4", "ten": "10", "half": "0.5",
            "minor": "1.30", "kubelet": "v1.30.2", "size": "2Gi", "nodes": "node-10,node-11",
        },
    })
}

fn holds(source: &str, version: &str) -> Result<bool, String> {
    Templates::default().holds(source, &context(version)).map_err(|error| error.describe(true))
}

fn render(source: &str) -> Result<String, String> {
    Templates::default().render(source, &context("12")).map_err(|error| error.describe(true))
}

#[test]
fn a_release_is_compared_as_a_version_on_the_parts_that_are_written() {
    for (version, condition) in [
        ("12", "os.version >= '9' and os.version > 9 and '9' < os.version < '13'"),
        ("12", "os.version == 12 and os.version in [11, 12] and os.version not in ('1', '2')"),
        ("9.4", "os.version == '9' and os.version <= '9' and not os.version > '9'"),
        ("9.4", "os.version < '9.10' and os.version < 9.10 and os.version in ['8', '9']"),
        ("9.10", "os.version > '9.4' and os.version != 9.1 and os.version in [9.10]"),
        ("22.04", "os.version >= 20.10 and os.version == 22.04 and os.version < '22.10'"),
        ("", "os.version != '12' and os.version == ''"),
        ("12", "host.kernel >= '5.4' and host.kernel < '5.15' and host.kernel > '5.14.0-70'"),
        ("12", "'el9' in host.kernel and os.codename == 'bullseye'"),
    ] {
        assert_eq!(holds(condition, version), Ok(true), "{condition} on {version}");
    }
    assert!(holds("os.version >= '12'", "").unwrap_err().contains("not both versions"));
}

#[test]
fn text_counts_as_the_flag_number_or_version_that_it_spells() {
    for condition in [
        "not vars.off | bool and not vars.no | bool and not vars.line | bool and vars.on | bool",
        "not vars.empty | bool and not vars.rendered | bool and 1 | bool",
        "not vars.off and not (vars.off or vars.empty) and (vars.off or vars.on) and true",
        "vars.off == false and vars.on != false and vars.rendered == 'false' and vars.on is true",
        "vars.ten > vars.four and vars.four < 10 and vars.four == host.cpus and '12' >= '9'",
        "host.cpus in ['2', '4'] and host.cpus < '16' and vars.half > '-1' and vars.half < 0.7",
        "vars.line == 'false' and vars.line in ['false'] and vars.line != 'fals'",
        "vars.ten is gt '9' and vars.four is even and vars.ten is divisibleby 5",
        "vars.kubelet >= '1.9' and vars.kubelet > '1.30.2-rc.1' and vars.minor > '1.28'",
        "vars.minor is version('1.9', '>=') and vars.size < '10Gi' and 'node-9' < 'node-10'",
        "[vars.four, vars.ten] | max == '10' and [vars.ten, 16] | min == '10'",
        "['1.10.0', '1.9.0'] | sort | last == '1.10.0' and vars.minor | split('.') > [1, 9]",
        "'node-10' in vars.nodes and 'node-1' not in (vars.nodes | split(','))",
    ] {
        assert_eq!(holds(condition, "12"), Ok(true), "{condition}");
    }
    for (source, expected) in [
        ("{% if vars.off %}a{% elif vars.word %}b{% endif %}", "b"),
        ("{{ 'a' if vars.off else 'b' }} {{ vars.off or 'true' }}", "b false"),
        ("{% for a in [vars.off, vars.on] if a %}{{ a }}{% endfor %}", "true"),
        ("{{ vars.four | int * 2 }} {{ '0' * 3 }} {{ vars.four + '.' + vars.ten }}", "8 000 4.10"),
        ("{{ vars.four == '5' and 'a' or 'b' }} {{ vars.empty or 'c' }}", "b c"),
        ("{{ vars.word + vars.ten }} {{ ['10', '9'] | sort | join(',') }}", "enabled10 9,10"),
    ] {
        assert_eq!(render(source).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_an_error_that_says_what_to_write() {
    for (tag, advice) in [
        ("{{ vars.word | bool }}", "use true, false"),
        ("{% if vars.no %}{% endif %}", "x | bool"),
        ("{% set a = vars.off or vars.on %}", "x | bool"),
        ("{% if os.id == 'debian' or 'ubuntu' %}{% endif %}", "x in ["),
        ("{{ os.id == ('debian' or 'rocky') }}", "x in ["),
        ("{{ vars.four * 2 }}", "x | int"),
        ("{{ host.cpus * vars.four }}", "x | int"),
        ("{{ vars.four + vars.ten }}", "x | int"),
        ("{{ vars.word + host.cpus }}", "unsupported types"),
        ("{{ vars.minor > '1.9' }}", "is version("),
        ("{{ vars.half > '0.25' }}", "x | float"),
        ("{{ vars.kubelet > 1.30 }}", "in quotes"),
        ("{{ vars.size > '512Mi' }}", "same unit"),
        ("{{ vars.empty > 3 }}", "no order"),
        ("{{ os.codename >= 'bookworm' }}", "no order"),
        ("{{ 'node-1' in vars.nodes }}", "split"),
        ("{% for a in vars.nodes %}{% endfor %}", "split"),
        ("{{ vars.nodes | join(' ') }}", "split"),
        ("{{ 1 < 2 and vars.typo == 'x' }}", "undefined value in `vars.typo"),
        ("{% if 1 < 2 and vars.typo %}{% endif %}", "vars.typo"),
    ] {
        let error = render(&format!("{{{{ 1 not\nin [2] }}}}\n{tag}")).unwrap_err();
        let is_clear = error.starts_with("line 3") && !error.contains("__");
        assert!(is_clear && error.contains(advice), "{tag}: {error}");
    }
}

/// An expression of whole numbers and booleans, for which Jinja's own operators are right.
fn expression(random: &mut fastrand::Rng, depth: u32) -> String {
    let leaves = ["1", "2", "0", "n", "m.if", "m['in']", "list[1]", "true", "-n", "list | length"];
    let forms = [
        "@ + @",
        "@ - @",
        "@*@",
        "@ // 2",
        "@ % 3",
        "n ** 2 * @",
        "@<@",
        "@ <= @",
        "@ == @",
        "@ != @",
        "@ > @ >= @",
        "@ and @",
        "@ or @",
        "(not @)",
        "(not not @)",
        "(@)",
        "(@) | int",
        "(@ if @ else @)",
        "((@) in [@, @])",
        "((@) not in list)",
        "(@) is not in(list)",
        "((@) is eq 2)",
        "((@) is defined and @)",
        "(n is divisibleby -3)",
        "{'a': @}.a",
        "dict(a=@).a",
        "[@, @][n > 1:] | first",
        "range(*[1 + n + n]) | last",
    ];
    if depth == 0 {
        return leaves[random.usize(..leaves.len())].to_owned();
    }
    let mut pieces = forms[random.usize(..forms.len())].split('@');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let depth = random.u32(..depth);
        text + &expression(random, depth) + piece
    })
}

#[test]
fn numbers_and_booleans_give_what_jinja_gives() {
    let places = [
        "{{ @ }}",
        "é {{- @ -}} é",
        "{% if(@)%}a{% elif @ %}b{% endif %}",
        "{% for a, b in [(1, @), (2, 0)] if b recursive %}{{ a }}{% endfor %}",
        "{% set a = @ %}{% with b = a > 1, c = @ %}{{ b }}{{ c }}{% endwith %}",
        "{% macro f(a=@) %}{{ a + a }}{% endmacro %}{{ f() }}{% raw %}{{ a < b }}{% endraw %}",
        "{% filter replace('1', (@) ~ '<') %}1{% endfilter %}",
    ];
    let context = json!({"n": 3, "m": {"if": 1, "in": 0}, "list": [1, 2]});
    let (templates, jinja, mut compared) = (Templates::default(), Environment::new(), 0);
    for seed in 0..3000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let source = places[random.usize(..places.len())].replace('@', &expression(random, 4));
        let Ok(expected) = jinja.render_str(&source, Serde(&context)) else { continue };
        assert_eq!(templates.render(&source, &context), Ok(expected), "{source}");
        compared += 1;
    }
    assert!(compared > 2000, "{compared}");
}

#[test]
fn a_call_is_unknown_exactly_where_rendering_it_fails() {
    use UnknownCall::*;
    let templates = Templates::default();
    for (source, unknown) in [
        ("{{ vars.on | ipaddr }}", Filter("ipaddr".into())),
        ("{% filter shout %}a{% endfilter %}", Filter("shout".into())),
        ("{{ ['a'] | map('realpath') | list }}", Filter("realpath".into())),
        ("{{ vars.on is not subset('a') }}", Test("subset".into())),
        ("{{ [os] | selectattr('id', 'like', 'a') | list }}", Test("like".into())),
        ("{{ [lookup('env', 'A')] }}", Function("lookup".into())),
        ("{{ debug() }}", Function("debug".into())),
        ("{{ vars.on.beginswith('t') }}", Method("beginswith".into())),
    ] {
        assert_eq!(templates.unknown_calls(source, false), [unknown], "{source}");
        assert!(render(source).is_err(), "{source}");
    }
    for source in [
        "{% for a in range(2) %}{{ loop.cycle('a', 'b') | upper }}{% endfor %}",
        "{% macro m() %}{{ caller() }}{% endmacro %}{% call m() %}a{% endcall %}",
        "{{ [os] | map(attribute='id') | select('in', ['a']) | join }} {{ 'a | b' }} | c",
        "{% if 'shout' is filter %}{{ 'a' | shout }}{% endif %}{{ not (1 in (1, 2)) }}",
        "{{ os.id.startswith('r') }} {{ os.items() | list }} {{ os.id.zfill(9) }}",
        "{% for a in [[]] recursive %}{{ loop(a) }}{% endfor %}",
    ] {
        assert_eq!(templates.unknown_calls(source, false), [], "{source}");
        assert!(render(source).is_ok(), "{source}");
    }
}
