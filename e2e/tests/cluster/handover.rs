//! A config that takes another's place, and has other things under the same names.

use hostconfig_e2e::Cluster;

use crate::{config::*, traces::*};

#[test]
fn what_the_new_config_does_not_want_under_a_name_is_reverted() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let [old, new] = ["old", "new"].map(|prefix| Config::on(&cluster, prefix, &node));
    node.run_service(&old);
    node.write(&old.path("conf"), "original\n");
    old.converge(
        "
        removalPolicy: Revert
        files: [{path: /srv/@/file, content: ours}]
        fileEdits: [{name: @, path: /srv/@/conf, line: {value: old}}]
        scripts: [{name: @, run: touch /srv/@/ran, revert: rm /srv/@/ran}]
        services: [{name: @, restartOn: [{fileEdit: @}]}]",
    );

    // The new one has no slot until the old one is gone, so the node can't know what it wants.
    let spec = "
        removalPolicy: Revert
        files: [{path: /srv/@/file, content: ours, when: 1 == 2}]
        fileEdits: [{name: @, path: /srv/@/conf, line: {value: new}}]
        scripts: [{name: @, run: 'true', when: 1 == 2}]"
        .replace('@', &old.name);
    new.apply(&format!("{spec}\n        suspend: true"));
    old.delete();
    assert_eq!(node.read(&old.path("conf")), "original\nold\n");
    new.converge(&spec);

    assert_eq!(node.sh(&format!("cd /srv/{old}; ls; cat conf")), "conf\noriginal\nnew");
    assert_eq!(node.starts(&old), 3);
    let retained = cluster.object("hs", node.name())["status"]["retained"].to_string();
    assert!(!retained.contains(&format!("/srv/{old}")), "{retained}");
    new.delete();
    assert_eq!(node.read(&old.path("conf")), "original\n");
}
