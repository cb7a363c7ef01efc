//! One file, unit or package under two names.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

/// `/srv/linked` and `/srv/bound` are both `/srv/real`.
fn host_with_aliases() -> Host {
    let host = Host::debian();
    host.sh("cd /srv; mkdir real bound; ln -s real linked; mount --bind real bound");
    host.unit_file("app.service", &unit_text(""));
    host.sh("ln -s app.service /etc/systemd/system/nickname.service; systemctl daemon-reload");
    host
}

#[test]
fn respelling_undoes_nothing_and_revert_still_restores_the_originals() {
    let host = host_with_aliases();
    host.package(&["tool", "1.0-1"]);
    host.sh("cd /srv/real; echo original | tee replaced edited");
    let spelt = |folder: &str, unit: &str, package: &str| {
        reverting(
            "test",
            &format!(
                "files: [{{path: /srv/{folder}/new, content: ours}}, {{path: /srv/{folder}/replaced, content: ours}}]\n\
             fileEdits: [{{name: a, path: /srv/{folder}/edited, line: {{match: ^o, value: ours}}}}]\n\
             services: [{{name: {unit}, state: Running}}]\npackages: [{{name: '{package}'}}]"
            ),
        )
    };
    host.converge(&spelt("linked", "nickname", "tool:all"));
    for folder in ["real", "bound"] {
        assert_eq!(host.unchanged(&spelt(folder, "app", "tool")).retained(), [""; 0]);
    }
    assert_eq!(
        (host.sh("cd /srv/real; cat *").as_str(), host.starts("app")),
        ("ours\noursours", 1)
    );

    host.converge(&reverting("test", ""));
    assert_eq!(host.sh("cd /srv/real; grep . *"), "edited:original\nreplaced:original");
    assert_eq!((host.is_active("app"), host.version("tool").as_str()), (false, ""));
}

#[test]
fn configs_share_a_file_under_two_names_with_its_triggers_and_its_original() {
    let host = host_with_aliases();
    host.sh("echo original >/srv/real/a; systemctl start app");
    let file = |folder: &str| format!("files: [{{path: /srv/{folder}/a, content: ours}}]");
    let restarting = file("real") + "\nservices: [{name: app, restartOn: [{file: /srv/real/a}]}]";
    host.converge(&(reverting("one", &file("linked")) + &reverting("two", &restarting)));
    assert_eq!(host.starts("app"), 2);

    // It stays while either wants it, and moves between them as under one name.
    host.unchanged(&(reverting("one", "") + &reverting("two", &file("real"))));
    host.unchanged(&(reverting("one", &file("bound")) + &reverting("two", "")));
    host.unchanged(&(reverting("one", "") + &reverting("two", &file("linked"))));
    host.converge(&(reverting("one", "") + &reverting("two", "")));
    assert_eq!(host.read("/srv/real/a"), "original\n");
}

#[test]
fn two_names_conflict_as_one_would() {
    let host = host_with_aliases();
    let file =
        |folder: &str, content: &str| format!("{{path: /srv/{folder}/a, content: {content}}}");
    let owned =
        format!("files: [{}]\nservices: [{{name: app, state: Running}}]", file("real", "one"));
    host.converge(&named("owner", &owned));
    for rival in [
        format!("files: [{}]", file("linked", "two")),
        format!("files: [{}]", file("bound", "two")),
        "fileEdits: [{name: a, path: /srv/linked/a, line: {value: two}}]".to_owned(),
        "services: [{name: nickname, state: Stopped}]".to_owned(),
        // The second name comes to be only on the way.
        format!(
            "files: [{{path: /srv/late, type: Symlink, linkTarget: real}}, {}]",
            file("late", "two")
        ),
    ] {
        host.fail(&(named("owner", &owned) + &named("rival", &rival)))
            .assert_config("owner", "Converged", &[])
            .assert_config("rival", "Conflict", &["owner", "are the same"]);
        assert_eq!((host.read("/srv/real/a").as_str(), host.starts("app")), ("one", 1), "{rival}");
    }
    host.fail(&named(
        "owner",
        &format!("files: [{}, {}]", file("real", "one"), file("linked", "two")),
    ))
    .assert_config("owner", "Conflict", &["/srv/real/a and /srv/linked/a", "one name"]);
    assert_eq!(host.read("/srv/real/a"), "one");
}
