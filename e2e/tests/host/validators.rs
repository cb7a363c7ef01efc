//! What `validate` is given, and what it may do with it.

use hostconfig_e2e::Host;

use crate::agent::*;

#[test]
fn a_validator_finds_relative_includes_and_nobody_else_finds_its_copy() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir -p app/conf.d; ln -s app/conf.d linked; echo old >app/conf.d/main
        echo beside >app/conf.d/types; echo above >app/common");
    let check =
        r#"'cd "$(dirname "$1")"; cat * ../common >/run/seen; cat /srv/app/conf.d/* >/run/others'"#;
    for (entry, seen) in [
        ("files: [{path: /srv/app/conf.d/main, content: \"new\\n\"", "new beside above"),
        (
            "fileEdits: [{name: a, path: /srv/linked/main, line: {value: more}",
            "new more beside above",
        ),
        (
            "files: [{path: /srv/app/conf.d/added, content: \"added\\n\"",
            "added new more beside above",
        ),
    ] {
        let others = host.sh("cat /srv/app/conf.d/*");
        host.converge(&config(&format!("removalPolicy: Retain\n{entry}, validate: {check}}}]")));
        assert_eq!([host.sh("xargs </run/seen"), host.sh("cat /run/others")], [seen, &others]);
    }
    assert_eq!(
        host.sh("cd /srv/app; echo * conf.d/*; ls -A /var/lib/hostconfig/staging"),
        "common conf.d conf.d/added conf.d/main conf.d/types"
    );

    let report = host.fail(&config(
        r#"files: [{path: /srv/app/x, content: a, validate: 'echo "$1:3"; false'}]"#,
    ));
    assert_eq!(report.resource("file:/srv/app/x")["output"], "/srv/app/x:3");
}

#[test]
fn nothing_that_a_validator_does_to_its_copy_is_installed() {
    let host = Host::debian();
    let manifest = |validate: &str| {
        config(&format!("files: [{{path: /srv/a, content: declared, validate: '{validate}'}}]"))
    };
    for rewrite in ["printf other >$1", "sed -i s/d/D/ $1", "rm $1", "ln -sf /etc/passwd $1"] {
        host.fail(&manifest(rewrite)).assert_reason(
            "file:/srv/a",
            "ValidationFailed",
            &["changed the file"],
        );
        assert!(!host.exists("/srv/a"), "{rewrite}");
    }
    host.converge(&manifest("chmod 4777 $1; chown nobody $1"));
    assert_eq!([host.read("/srv/a"), host.stat("/srv/a", "%a %U")], ["declared", "644 root"]);
}
