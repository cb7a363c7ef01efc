//! Files from an image, which the node's containerd pulls.

use hostconfig_e2e::{Cluster, eventually_eq, lab};
use serde_json::json;

use crate::config::*;

/// Pushes the image to a new registry. Returns the registry's address and the digest of the image's index.
fn publish() -> (String, String) {
    let registry = lab(&["registry"]);
    let script = format!(
        r#"script=$PWD/e2e/tests/host/trees/image.sh work=$(mktemp -d)
        trap 'rm -rf "$work"' EXIT
        mkdir "$work/layout"; cd "$work/layout"; sh "$script" >&2
        manifest() {{ buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs manifest "$@" >&2; }}
        manifest create app
        manifest add --all app "oci:$PWD"
        manifest push --all --digestfile "$work/digest" app docker://{registry}/app:1
        cat "$work/digest""#
    );
    let digest = lab(&["run", "--", "sh", "-ec", &script]);
    (registry, digest)
}

#[test]
fn a_file_and_a_tree_come_from_an_image_through_a_mirror_with_a_private_ca() {
    let cluster = Cluster::get();
    let (registry, digest) = publish();
    let node = cluster.add_node("puller", &[]);
    let hosts = "/etc/containerd/certs.d/made-up.invalid/hosts.toml";
    node.sh(&format!(
        r#"mkdir -p $(dirname {hosts}); mv /etc/ssl/certs/lab.pem /etc/containerd/private.crt
        printf '%s\n' 'server = "https://{registry}"' '[host."https://{registry}"]' >{hosts}
        printf '%s\n' '[plugins."io.containerd.grpc.v1.cri".registry]' 'config_path = "/etc/containerd/certs.d"' \
          '[plugins."io.containerd.grpc.v1.cri".containerd]' 'discard_unpacked_layers = true' \
          >>/etc/containerd/config.toml
        systemctl restart containerd"#
    ));
    let app = Config::on(&cluster, "image", &node);
    let roll_out = |digest: &str, directory: &str| {
        let from = |path: &str| json!({"image": "made-up.invalid/app:1@{{ vars.digest }}", "imagePath": path});
        app.roll_out(json!({
            "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node.name()}},
            "vars": [{"name": "digest", "value": digest}, {"name": "top", "value": directory}],
            "files": [
                {"path": "/opt/app", "type": "Directory", "contentFrom": from("{{ vars.top }}")},
                {"path": "/opt/tool", "contentFrom": from("{{ vars.top }}/bin/tool")},
            ],
        }));
    };
    let assert_both_fail = |reason: &str, words: &[&str]| {
        for resource in ["file:/opt/app", "file:/opt/tool"] {
            assert_mentions(app.wait_resource(&node, resource, reason), words);
        }
    };
    let contents = || node.sh("cd /opt; grep -r '' app tool | sort | xargs");
    let expected =
        "app/bin/tool:tool app/kept:kept app/outside:image app/replaced/new:new tool:tool";

    roll_out(&digest, "/app");
    assert_both_fail("DownloadFailed", &["made-up.invalid/app", "certificate"]);
    node.sh(&format!("echo 'ca = \"/etc/containerd/private.crt\"' >>{hosts}"));
    roll_out(&digest, "/current");
    app.wait_ready();
    assert_eq!(contents(), expected);

    // kubelet's garbage collection removes unused images in the same way.
    let ctr = "ctr --namespace k8s.io";
    node.sh(&format!(
        "{ctr} images remove --sync $({ctr} images list | grep {digest} | cut -d' ' -f1)
        echo drift >/opt/app/kept"
    ));
    eventually_eq("the image is pulled again for a repair", expected, contents);

    roll_out(&digest, "/missing");
    assert_both_fail("MemberNotFound", &["/missing", "made-up.invalid/app"]);
    let wrong = format!("sha256:{}", "0".repeat(64));
    roll_out(&wrong, "/app");
    assert_both_fail("DownloadFailed", &[&wrong]);
    assert_eq!(contents(), expected);
    assert!(!node.sh(&format!("{ctr} snapshots list")).contains("hostconfig"));
    app.delete();
    cluster.remove_node(&node);
}
