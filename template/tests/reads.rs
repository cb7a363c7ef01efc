//! What `reads` says of a template is what rendering it shows.

use hostconfig_template::{Need, Templates};
use serde_json::json;

const EXPRESSIONS: [&str; 30] = [
    "X",
    "X == 'a'",
    "'a' != X",
    "X ~ 'a'",
    "X + 1",
    "-X",
    "not X",
    "X in ['a']",
    "'a' in X",
    "X.y",
    "X[0]",
    "X < 1",
    "X | upper",
    "X | int",
    "X | length",
    "X | string",
    "X | tojson",
    "X | list",
    "X | trim",
    "X | default('a')",
    "(X) | d('a')",
    "X is defined",
    "X is not defined",
    "X is string",
    "true or X",
    "false and X",
    "X or true",
    "X if false else 1",
    "[X] | length",
    "1 if X else 2",
];
const PLACES: [&str; 8] = [
    "{{ E }}",
    "{% if E %}{% endif %}",
    "{% if false %}{{ E }}{% endif %}",
    "{% if true %}{% elif E %}{% endif %}",
    "{% for a in [] %}{{ E }}{% endfor %}{% set b %}{% endset %}",
    "{% macro m() %}{{ E }}{% endmacro %}",
    "{% if false %}{% endif %}\n{{ E }}",
    "{% set a = E %}",
];

#[test]
fn a_read_that_is_always_needed_fails_and_one_that_never_is_does_not() {
    let (templates, mut counts) = (Templates::default(), [0; 3]);
    for name in ["vars.x", "vars['x']", "x"] {
        for (place, expression) in
            PLACES.iter().flat_map(|it| EXPRESSIONS.map(|expression| (it, expression)))
        {
            let source = place.replace('E', &expression.replace('X', name));
            let (reads, fails) = (
                templates.reads(&source, false),
                templates.render(&source, &json!({"vars": {}})).is_err(),
            );
            if templates.inspect(&source).is_err() {
                assert_eq!(reads, [], "{source}");
                continue;
            }
            assert_eq!(reads.len(), 1, "{source}");
            match reads[0].need {
                Need::Always => assert!(fails, "{source}"),
                Need::Never => assert!(!fails, "{source}"),
                Need::Perhaps => {}
            }
            counts[reads[0].need as usize] += 1;
        }
    }
    assert!(counts.iter().all(|count| *count > 50), "{counts:?}");
}

#[test]
fn names_that_a_template_makes_for_itself_are_no_reads() {
    let source = "{% set a = 1 %}{% for b in range(a) %}{{ loop.index }}{{ dict(c=b).c }}{% endfor %}{% raw %}{{ d }}{% endraw %}";
    assert_eq!(Templates::default().reads(source, false), []);
}
