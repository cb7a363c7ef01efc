//! The files in `examples/`, as the API server takes them.

use std::fs;

use hostconfig_e2e::{Cluster, repo_path};

#[test]
fn every_example_passes_server_side_validation_and_is_listed() {
    let cluster = Cluster::get();
    cluster.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: rook-ceph}\n");
    let dry_run = ["apply", "--server-side", "--dry-run=server", "--validate=strict"];
    let accepted =
        cluster.kubectl(&[&dry_run[..], &["--filename=examples", "--output=name"]].concat());
    let readme = fs::read_to_string(repo_path("examples/README.md")).expect("there is a README");
    let listed = readme.lines().filter_map(|row| row.strip_prefix("| [")?.split_once(".yaml]"));
    let mut listed: Vec<_> = listed.map(|(name, _)| name).collect();
    listed.sort_unstable();
    let accepted: Vec<_> = accepted
        .lines()
        .filter_map(|name| name.strip_prefix("hostconfig.hostconfig.dev/"))
        .collect();
    assert_eq!(accepted, listed);
}
