//! The list of what configs have left on the host.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

#[test]
fn what_is_gone_from_the_host_leaves_the_list() {
    let host = Host::debian();
    host.package(&["app", "1.0-1"]);
    host.unit_file("app.service", &unit_text(""));
    host.write("/srv/edited file", "");
    host.converge(&config(
        "
        packages: [{name: app}]
        groups: [{name: team}]
        users: [{name: ann}]
        mounts: [{path: /srv/mounted, source: tmpfs, type: tmpfs}]
        files:
          - {path: /srv/stays, content: a}
          - {path: /srv/goes, content: a}
          - {path: /srv/changed, content: a, removalPolicy: Revert}
        fileEdits: [{name: a, path: /srv/edited file, line: {value: a}}]
        services: [{name: app, state: Stopped}]",
    ));
    host.write("/srv/changed", "theirs");
    let report = host.converge(&config("removalPolicy: Retain"));
    assert_eq!(report.retained().len(), 9, "{report}");

    host.sh("dpkg --purge app; userdel ann; groupdel team; umount /srv/mounted; sed -i /mounted/d /etc/fstab
        rm /srv/goes /srv/changed /srv/edited* /etc/systemd/system/app.service; systemctl daemon-reload");
    assert_eq!(host.unchanged(&config("")).retained(), ["file:/srv/stays"]);

    host.write("/srv/goes", "a");
    let watch = host.watch(&config(""));
    assert_eq!(watch.ready().retained().len(), 2);
    host.sh("rm /srv/goes /srv/stays");
    watch.until("the list is empty", |report| report.retained().is_empty());
}
