//! Many edits leave nothing behind.

use hostconfig_e2e::{Cluster, eventually_eq};

use crate::{
    config::{Config, IN_NAMESPACE},
    held::engine_pid,
};

#[test]
fn five_hundred_edits_leave_descriptors_watches_revisions_and_state_flat() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let config = Config::on(&cluster, "churn", &node);
    // The file moves on each time, and so must its watch.
    let spec =
        |edit: usize| format!("\n  files: [{{path: /srv/@/{edit}/file, content: \"{edit}\"}}]");
    let footprint = || {
        let engine = engine_pid(&node);
        let on_host = node.sh(&format!(
            "ls /proc/{engine}/fd | wc -l; cat /proc/{engine}/fdinfo/* | grep -c ^inotify; ls /var/lib/hostconfig/revisions | wc -l"
        ));
        let revisions =
            cluster.kubectl(&["get", "controllerrevisions", IN_NAMESPACE, "--output=name"]);
        (on_host, revisions.matches(&config.name).count())
    };
    config.converge(&spec(0));
    // The history has filled up by the end.
    let before = (footprint().0, 10);

    for batch in (1..=500).collect::<Vec<_>>().chunks(10) {
        cluster.apply(&batch.iter().map(|edit| config.manifest(&spec(*edit))).collect::<String>());
        let last = batch[batch.len() - 1];
        let path = config.path(&format!("{last}/file"));
        eventually_eq("the last edit of the batch", Ok(last.to_string()), || node.try_read(&path));
    }
    config.wait_ready();
    eventually_eq("the footprint of the first edit, and ten revisions", before, footprint);
}
