//! sshd's settings are Ready only where sshd itself follows them.

use hostconfig_e2e::{Host, eventually_eq};

use crate::{agent::*, fixtures::*};

const CLOUD: &str = "/etc/ssh/sshd_config.d/50-cloud.conf";

#[test]
fn a_keyword_that_another_file_sets_first_is_overridden() {
    let host = Host::debian();
    host.sh("lab-extras");
    host.install("openssh-server");
    let edit = config(
        "fileEdits: [{name: a, path: /etc/ssh/sshd_config, \
           line: {match: '^#?PermitRootLogin ', value: PermitRootLogin no}}]",
    );
    let watch = host.watch(&edit);
    watch.ready();
    host.write(CLOUD, "# Theirs.\nPermitRootLogin yes\nLoginGraceTime 120\n");
    let report = watch.reason("fileEdit:a", "Overridden");
    report.assert_reason("fileEdit:a", "Overridden", &[CLOUD, "line 2", "PermitRootLogin"]);
    drop(watch);

    let drop_in = |name: &str, content: &str| {
        let path = format!("/etc/ssh/sshd_config.d/{name}");
        let spec = format!("files: [{{path: {path}, content: {content:?}}}]");
        (format!("file:{path}"), reverting("test", &spec))
    };
    let (file, late) = drop_in("90-ours.conf", "PermitRootLogin no\n");
    host.fail(&late).assert_reason(&file, "Overridden", &[CLOUD]);
    let (file, unread) = drop_in("10-ours", "PermitRootLogin no\n");
    host.fail(&unread).assert_reason(&file, "NotInEffect", &["doesn't read"]);
    let (file, mistyped) = drop_in("10-ours.conf", "PermitRootLogn no\n");
    host.fail(&mistyped).assert_reason(&file, "NotInEffect", &["PermitRootLogn"]);
    host.converge(&drop_in("10-ours.conf", "PermitRootLogin no\n").1);

    host.write("/etc/default/ssh", "SSHD_OPTS=\"-4 -o PermitRootLogin=yes\"\n");
    let (file, first) = drop_in("10-ours.conf", "PermitRootLogin no\n");
    host.fail(&first).assert_reason(&file, "Overridden", &["/etc/default/ssh, line 1"]);
    host.write("/etc/default/ssh", "SSHD_OPTS=\n");
    let merge = "merge: {format: INI, content: LoginGraceTime=5}";
    host.fail(&config(&format!("fileEdits: [{{name: a, path: /etc/ssh/sshd_config, {merge}}}]")))
        .assert_reason("fileEdit:a", "Overridden", &[CLOUD]);

    host.sh("echo PermitRootLogin no >>/etc/ssh/sshd_config");
    // The first two find the line as they want it, and the last has to change it.
    for replace in [
        "match: '^PermitRootLogin yes', replace: PermitRootLogin no",
        "match: '^(PermitRootLogin) .*', replace: '$1 no'",
        "match: '^(PermitRootLogin) no', replace: '$1 prohibit-password'",
    ] {
        let edit =
            format!("fileEdits: [{{name: a, path: /etc/ssh/sshd_config, line: {{{replace}}}}}]");
        host.fail(&config(&edit)).assert_reason("fileEdit:a", "Overridden", &[CLOUD]);
    }

    // Another spelling of the same value is no override, also while sshd is stopped.
    host.sh("systemctl stop ssh");
    host.converge(&drop_in("90-ours.conf", "LoginGraceTime 2m\nMatch User a\n  Banner /a\n").1);

    // The config removes the rival itself, after it has written its own file.
    let removal = format!(
        "  fileEdits: [{{name: b, path: {CLOUD}, line: {{match: ^PermitRoot, state: Absent}}}}]\n"
    );
    host.converge(&(late + &removal));
}

pub fn offered_logins(host: &Host) -> String {
    let login = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no nobody@127.0.0.1";
    host.try_sh(&format!("{login} 2>&1 | grep -o 'denied (.*)'")).stdout.trim().to_owned()
}

#[test]
fn the_running_sshd_follows_a_change_and_its_revert() {
    let host = Host::debian();
    host.sh("lab-extras");
    host.install("openssh-server");
    let (open, closed) = ("denied (publickey,password)", "denied (publickey)");
    eventually_eq("passwords are offered", open, || offered_logins(&host));
    let path = "/etc/ssh/sshd_config.d/10-ours.conf";
    let file = |content: &str| {
        reverting("test", &format!("files: [{{path: {path}, content: {content:?}}}]"))
    };
    let edit = "fileEdits: [{name: a, path: /etc/ssh/sshd_config, line: {value: PasswordAuthentication no}}]";
    let pid = host.unit_property("ssh", "MainPID");
    for manifest in [file("PasswordAuthentication no\n"), reverting("test", edit)] {
        host.converge(&manifest);
        assert_eq!(offered_logins(&host), closed);
        host.converge(&config("removalPolicy: Revert"));
        assert_eq!(offered_logins(&host), open);
    }
    assert_eq!(host.unit_property("ssh", "MainPID"), pid);

    // sshd accepts this config, and then can't listen.
    for _ in 0..2 {
        let report = host.fail(&file("ListenAddress 192.0.2.1\n"));
        report.assert_reason(&format!("file:{path}"), "NotInEffect", &["ssh.service"]);
    }
    host.converge(&file("PasswordAuthentication no\n"));
    assert_eq!(offered_logins(&host), closed);

    host.sh("systemctl stop ssh");
    host.converge(&file("MaxAuthTries 4\n"));
    assert_eq!(host.unit_property("ssh", "ActiveState"), "inactive");

    host.sh("systemctl start ssh.socket");
    assert_eq!(offered_logins(&host), open);
    host.converge(&file("PasswordAuthentication no\n"));
    assert_eq!(offered_logins(&host), closed);
}
