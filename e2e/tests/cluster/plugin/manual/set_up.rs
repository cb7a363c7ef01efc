//! The manual's commands that build or install something.

use std::fs;

use hostconfig_e2e::{Cluster, lab, objects, repo_path};
use serde_json::Value;

use super::{
    pages::{self, Block},
    reader::Reader,
};
use crate::{
    config::{IN_NAMESPACE, assert_mentions, find, text},
    traces::Traces,
};

const REGISTRY: &str = "registry.example.com";
/// The blocks with these words have tests of their own.
const DEMO: &str = "make demo";
const PUBLISH: &str = "make publish";
const RELEASE: &str = "make release-files";
const ARCHIVE: &str = "SHA256SUMS";

fn block(words: &str) -> Block {
    pages::blocks().into_iter().find(|it| it.has(words)).expect("the manual has the command")
}

fn uninstall(cluster: &Cluster) {
    lab(&["helm", "uninstall", "hostconfig", IN_NAMESPACE, "--ignore-not-found", "--no-hooks"]);
    // This deletes the namespace too.
    cluster.kubectl(&["delete", "--filename=deploy/install.yaml", "--ignore-not-found"]);
}

#[test]
fn the_demo_runs_and_so_do_the_things_that_it_suggests() {
    let (cluster, reader) = (Cluster::get(), Reader::without_plugin());
    let printed = reader.follow(&block(DEMO));
    assert_mentions(&printed, &["hello from node-1", "hello from node-3"]);
    let (_, suggestions) = printed.split_once("The lab is up").unwrap();
    let commands = suggestions.lines().filter_map(|line| line.strip_prefix("  $ "));
    let in_shell =
        |command| reader.shell(&format!("unset CARGO_TARGET_DIR; lab shell -c '{command}'")).1;
    let tried = String::from_iter(commands.map(in_shell));
    assert_mentions(&tried, &["exited 0", "RolledBack", "deleted"]);
    for node in cluster.nodes() {
        assert!(!node.read("/etc/kubernetes/kubelet.yaml").contains("many"));
        node.sh("systemctl is-active kubelet haproxy");
    }
}

#[test]
fn the_readme_installs_from_a_registry_and_runs_the_main_job() {
    let (cluster, mut reader) = (Cluster::get(), Reader::without_plugin());
    uninstall(&cluster);
    cluster.nodes().iter().for_each(Traces::purge_haproxy);
    let registry = lab(&["registry"]);
    let image = format!("{registry}/hostconfig:{}", env!("CARGO_PKG_VERSION"));
    for node in cluster.nodes() {
        node.sh(&format!("ctr --namespace k8s.io images remove {image}"));
    }
    reader.places.push((REGISTRY, registry));
    reader.follow(&block(PUBLISH));
    reader.follow(&block("kubectl apply -f examples/haproxy.yaml"));
    for node in cluster.nodes() {
        assert_mentions(node.sh("ctr --namespace k8s.io images list --quiet"), &[&image]);
        assert_mentions(node.sh("curl --silent --fail localhost:8080"), &["hello from"]);
    }
    assert_mentions(cluster.kubectl(&["events", IN_NAMESPACE]), &["Successfully pulled image"]);
    cluster.kubectl(&["delete", "hostconfigs", "--all"]);
    uninstall(&cluster);
}

#[test]
fn a_releases_archive_gives_a_working_plugin_and_its_other_files_describe_it() {
    let (_cluster, reader) = (Cluster::get(), Reader::without_plugin());
    reader.follow(&block(RELEASE));
    for entry in fs::read_dir(repo_path("dist/release")).unwrap().flatten() {
        fs::copy(entry.path(), reader.folder().join(entry.file_name())).unwrap();
    }
    assert_mentions(reader.follow(&block(ARCHIVE)), &["All is well"]);

    let read = |name: &str| fs::read_to_string(reader.folder().join(name)).unwrap();
    let platform = objects(&read("krew.yaml")).remove(0)["spec"]["platforms"][0].take();
    let uri = text(&platform["uri"]);
    let (_, archive) = uri.rsplit_once('/').unwrap();
    assert_mentions(read(ARCHIVE), &[&format!("{}  {archive}", text(&platform["sha256"]))]);
    assert_mentions(reader.shell(&format!("tar -tf {archive}")).1, &[&text(&platform["bin"])]);
    assert_mentions(read("install.yaml"), &[&format!("image: \"{REGISTRY}/hostconfig:")]);

    let sbom: Value = serde_json::from_str(&read("hostconfig.cdx.json")).unwrap();
    let kube = find(&sbom["components"], "name", "kube");
    assert_eq!(kube["licenses"][0]["expression"], "Apache-2.0");
    let locked = format!("name = \"kube\"\nversion = {}", kube["version"]);
    assert_mentions(fs::read_to_string(repo_path("Cargo.lock")).unwrap(), &[&locked]);
    assert!(!sbom.to_string().contains("proptest"), "only the tests use it");
}

#[test]
fn every_other_command_that_builds_or_installs_works() {
    let mut blocks = pages::blocks();
    blocks.retain(|it| {
        it.sets_up() && ![DEMO, PUBLISH, RELEASE, ARCHIVE].iter().any(|words| it.has(words))
    });
    assert!(blocks.len() > 5);
    for block in &blocks {
        let (cluster, mut reader) = (Cluster::get(), Reader::without_plugin());
        let installs = block.has("install.yaml");
        if installs {
            uninstall(&cluster);
        }
        reader.places.push(("oci://registry.example.com/charts", "./charts".into()));
        reader.follow(block);
        if installs {
            uninstall(&cluster);
        }
    }
}
