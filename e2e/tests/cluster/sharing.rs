//! Configs that name the same resource.

use hostconfig_e2e::{Cluster, consistently};

use crate::{config::*, traces::*};

#[test]
fn of_two_configs_that_disagree_on_a_file_only_the_later_stalls_and_it_never_flaps() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let [owner, rival] = ["owner", "intruder"].map(|prefix| Config::on(&cluster, prefix, &node));
    let path = owner.path("a");
    let spec =
        |word: &str| format!("\n  interval: 1s\n  files: [{{path: {path}, content: {word}}}]");
    owner.converge(&spec("first"));
    let before = node.fingerprint(&owner);

    rival.apply(&spec("second"));
    assert_mentions(rival.wait_reason("Stalled", "Conflict"), &[&path, &owner.name, &rival.name]);
    consistently(QUIET, "the file is untouched", || node.fingerprint(&owner) == before);

    owner.converge(&spec("third"));
    assert_eq!(node.read(&path), "third");

    owner.delete();
    rival.wait_ready();
    assert_eq!(node.read(&path), "second");
}

#[test]
fn three_configs_that_each_restart_one_service_coexist() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let configs = ["one", "two", "three"].map(|prefix| Config::on(&cluster, prefix, &node));
    let service = &configs[0];
    node.run_service(service);
    let spec = |word: &str| {
        format!(
            "
            files: [{{path: /srv/@/a, content: {word}}}]
            services: [{{name: {service}, state: Running, restartOn: [{{file: /srv/@/a}}]}}]"
        )
    };
    for config in &configs {
        node.write(&config.path("a"), "old");
        config.converge(&spec("old"));
    }
    assert_eq!(node.starts(service), 1);
    for (edits, config) in (1..).zip(&configs) {
        config.converge(&spec("new"));
        assert_eq!(node.starts(service), 1 + edits);
    }
    configs.iter().for_each(Config::wait_ready);
    assert_eq!(node.starts(service), 4);
}
