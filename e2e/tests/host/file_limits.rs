//! `maxMode` and `ifExists`.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::agent::*;

#[test]
fn max_mode_only_clears_bits_and_revert_sets_them_again() {
    let host = Host::debian();
    host.sh("cd /srv; touch strict loose mixed; mkdir folder tree; chmod 400 strict; chmod 4777 loose; chmod 606 mixed");
    let modes = || {
        host.sh("cd /srv; echo $(stat -c %a strict loose mixed folder tree; stat -c %a new 2>/dev/null)")
    };
    let before = modes();
    let manifest = config(
        "
        removalPolicy: Revert
        files:
          - {path: /srv/strict, maxMode: '0640'}
          - {path: /srv/loose, maxMode: '0640'}
          - {path: /srv/mixed, maxMode: '0640'}
          - {path: /srv/folder, type: Directory, maxMode: '0750'}
          - {path: /srv/tree, type: Directory, maxMode: '0700', contentFrom: {configMapRef: {name: map}}}
          - {path: /srv/new, content: a, maxMode: '0660'}",
    ) + &source("ConfigMap", "map", "data", json!({"a": "a"}));
    assert_eq!(
        host.run(&["--audit"], &manifest, 2).differences()[0],
        "file:/srv/loose: mode 4777 -> mode 0640 or stricter"
    );
    host.converge(&manifest);
    assert_eq!(modes(), "400 640 600 750 700 640");
    host.converge(&config("removalPolicy: Revert"));
    assert_eq!(modes(), before);

    let both = |mode: &str| {
        named("limit", "files: [{path: /srv/strict, maxMode: '0640'}]")
            + &named("exact", &format!("files: [{{path: /srv/strict, mode: '{mode}'}}]"))
    };
    host.converge(&both("0600"));
    host.fail(&both("0644")).assert_config("limit", "Conflict", &["mode"]);
}

#[test]
fn if_exists_creates_nothing_and_applies_once_something_is_there() {
    let host = Host::debian();
    let sha256 = "0".repeat(64);
    let manifest = config(&format!(
        "
        files:
          - {{path: /srv/in/plain, ifExists: true, maxMode: '0600'}}
          - {{path: /srv/filled, ifExists: true, content: ours}}
          - {{path: /srv/unowned, ifExists: true, owner: nobody-here}}
          - {{path: /srv/folder, ifExists: true, type: Directory}}
          - {{path: /srv/link, ifExists: true, type: Symlink, linkTarget: a}}
          - {{path: /srv/fetched, ifExists: true, contentFrom: {{url: 'http://127.0.0.1:1/a', sha256: '{sha256}'}}}}
          - {{path: /srv/tree, ifExists: true, type: Directory, contentFrom: {{url: 'http://127.0.0.1:1/a', sha256: '{sha256}'}}}}"
    ));
    let before = host.sh("ls /srv");
    host.unchanged(&manifest);
    host.run(&["--audit"], &manifest, 0);
    assert_eq!(host.sh("ls /srv"), before);

    let watch = host.watch(&manifest);
    watch.ready();
    host.sh("cd /var/tmp; mkdir in; touch in/plain; echo theirs >filled; mv in filled /srv");
    watch.repaired(2);
    assert_eq!(
        (host.stat("/srv/in/plain", "%a"), host.read("/srv/filled")),
        ("600".into(), "ours".into())
    );
    host.sh("rm /srv/filled; chmod 644 /srv/in/plain");
    watch.repaired(3);
    assert!(!host.exists("/srv/filled"));
}
