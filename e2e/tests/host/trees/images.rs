//! Content from an image that the host's containerd already has. The cluster's tests pull one.

use hostconfig_e2e::{Host, eventually};

use super::files;
use crate::agent::*;

const CTR: &str = "ctr --namespace k8s.io";

fn entry(path: &str, kind: &str, image: &str, image_path: &str) -> String {
    format!(
        "{{path: {path}, type: {kind}, contentFrom: {{image: '{image}', imagePath: {image_path}}}}}"
    )
}

#[test]
fn an_image_gives_what_a_container_would_see_and_is_needed_only_for_a_repair() {
    let host = Host::debian();
    host.write("/tmp/image.sh", include_str!("image.sh"));
    let digest = host.sh("mkdir /tmp/layout; cd /tmp/layout; sh ../image.sh");
    let image = format!("image.invalid/app@{digest}");
    let manifest = files(&[
        entry("/opt/app", "Directory", &image, "/current"),
        entry("/opt/tool", "File", &image, "/current/absolute"),
    ]);
    host.refuse(
        &manifest.replace(&format!("@{digest}"), ":1"),
        &["contentFrom.image", "no digest"],
    );
    assert_eq!(host.run(&["--audit"], &manifest, 2).plan().len(), 2);
    host.fail(&manifest).assert_reason("file:/opt/app", "Unsupported", &["no container runtime"]);

    host.sh("mkdir -p /var/lib/containerd; mount -t tmpfs tmpfs /var/lib/containerd; systemctl start containerd");
    host.sh(&format!(
        "tar -cf - -C /tmp/layout . | {CTR} images import --digests --base-name image.invalid/app -"
    ));
    // The CRI gives an image a second name, its ID, once it has noticed the image.
    eventually("the CRI has the image", || {
        host.try_sh(&format!("{CTR} images list -q | grep ^sha256:")).result()
    });
    // This is what `discard_unpacked_layers` does.
    host.sh(&format!(
        "cd /tmp/layout/blobs/sha256; for blob in *; do
          if gzip -t <$blob; then {CTR} content remove sha256:$blob; fi
        done"
    ));
    let traces =
        || host.sh(&format!("{CTR} snapshots list; {CTR} leases list; cat /proc/1/mounts"));
    let before = traces();
    host.converge(&manifest);
    let contents = || {
        host.sh(
            "cd /opt; { grep -r '' app tool; find app -type l -printf '%p>%l\\n'; } | sort | xargs",
        )
    };
    let expected = "app/absolute>bin/tool app/bin/tool:tool app/kept:kept app/outside:image \
        app/replaced/new:new tool:tool";
    assert_eq!(contents(), expected);
    assert_eq!(host.sh("cd /opt/app; stat -c %a bin/tool; find . -empty"), "755");

    host.sh("echo drift | tee /opt/tool /opt/app/kept");
    host.converge(&manifest);
    assert_eq!(contents(), expected);
    assert_eq!(traces(), before);

    host.sh("systemctl stop containerd");
    host.unchanged(&manifest);
    host.run(&["--audit"], &manifest, 0);
    host.converge(&files(&[]));
    assert!(!host.exists("/opt/app") && !host.exists("/opt/tool"));
}
