//! A node that boots through GRUB, with cgroup v2, AppArmor and logind. It is emulated, so one
//! machine goes through as much as it can.

use std::time::Duration;

use hostconfig_e2e::{Cluster, Host, condition, eventually_within};
use serde_json::json;

use crate::agent::{example, named};

pub const PATIENCE: Duration = Duration::from_secs(600);

#[test]
fn a_real_machine_converges_is_repaired_validates_under_apparmor_and_reboots_gracefully() {
    let cluster = Cluster::get();
    let node = cluster.add_node("vm", &["--vm"]);
    assert_eq!(node.sh("stat -f -c %T /sys/fs/cgroup"), "cgroup2fs");
    assert!(node.read("/proc/cmdline").starts_with("BOOT_IMAGE="), "GRUB started the kernel");
    haproxy_and_a_script_converge_and_are_repaired(&cluster, &node);
    chrony_is_validated_while_confined(&cluster, &node);
    a_reboot_lets_kubelet_end_its_pods(&cluster, &node);
    a_reboot_that_would_be_forgotten_is_refused(&cluster, &node);
    cluster.remove_node(&node);
}

/// Applies it to the one node, and waits until the config has this reason. Gives the message.
#[track_caller]
pub fn apply_until(cluster: &Cluster, manifest: &str, name: &str, reason: &str) -> String {
    let selector = "nodeSelector: {matchLabels: {kubernetes.io/hostname: vm}}";
    cluster.apply(&manifest.replace("allNodes: true", selector));
    eventually_within(PATIENCE, &format!("{name} is {reason}"), || {
        let state = cluster.try_object("hoststate", "vm")?;
        let mut reports = state["status"]["configs"].as_array().into_iter().flatten();
        let ready = reports.find(|it| it["name"] == name).map(|it| &it["conditions"][0]);
        let message = ready.filter(|it| it["reason"] == reason).map(|it| it["message"].to_string());
        message.ok_or(state["status"].to_string())
    })
}

fn haproxy_and_a_script_converge_and_are_repaired(cluster: &Cluster, node: &Host) {
    apply_until(cluster, &example("haproxy"), "haproxy", "Converged");
    let script = named("script", "scripts: [{name: a, run: echo ran >>/srv/ran}]");
    apply_until(cluster, &script, "script", "Converged");
    assert_eq!(node.sh("curl --silent localhost:8080; cat /srv/ran"), "hello from vm\nran");

    node.sh("sed -i s/hello/drift/ /etc/haproxy/haproxy.cfg; systemctl stop haproxy");
    let repaired =
        "grep -q 'hello from' /etc/haproxy/haproxy.cfg; curl --silent localhost:8080 | grep hello";
    eventually_within(PATIENCE, "both are repaired", || node.try_sh(repaired).result());
    let platform = &cluster.object("hoststate", "vm")["status"]["platform"];
    assert_eq!(
        (&platform["security"], &platform["container"]),
        (&json!("AppArmor"), &json!(false))
    );
}

/// Debian's and Ubuntu's profile lets chronyd read its configuration only under /etc/chrony.
fn chrony_is_validated_while_confined(cluster: &Cluster, node: &Host) {
    node.sh("grep -x '/usr/sbin/chronyd (enforce)' /sys/kernel/security/apparmor/profiles
        echo 127.0.0.2 ntp1.example.com ntp2.example.com ntp3.example.com >>/etc/hosts
        cp /usr/sbin/chronyd /usr/local/bin/upstream
        systemd-run --quiet upstream -d -x 'local stratum 1' 'allow 127' 'bindaddress 127.0.0.2' \
          'cmdport 0' 'bindcmdaddress /' 'pidfile /run/upstream.pid'");
    apply_until(cluster, &example("chrony"), "chrony", "Converged");
    assert_eq!(node.sh("chronyc -c sources | cut -d, -f2,3"), "*,127.0.0.2");
    cluster.kubectl(&["delete", "hc", "chrony"]);

    let file = |name: &str, path: &str, content: &str, validate: &str| {
        named(
            name,
            &format!("files: [{{path: {path}, content: {content}, validate: '{validate}'}}]"),
        )
    };
    let (plain, piped) = (r#"chronyd -p -f "$1""#, r#"cat "$1" | chronyd -p -f /dev/stdin"#);
    let before = node.read("/etc/chrony/chrony.conf");
    let bad = file("bad", "/etc/chrony/chrony.conf", "nonsense", plain);
    let message = apply_until(cluster, &bad, "bad", "ValidationFailed");
    assert!(!message.contains("AppArmor"), "the new content is at fault: {message}");
    assert_eq!(node.read("/etc/chrony/chrony.conf"), before);

    let new = |validate| file("new", "/etc/chrony/conf.d/new.conf", "maxdistance 4", validate);
    let message = apply_until(cluster, &new(plain), "new", "ValidationFailed");
    assert!(message.contains("AppArmor") && message.contains("/dev/stdin"), "{message}");
    apply_until(cluster, &new(piped), "new", "Converged");
    assert_eq!(node.read("/etc/chrony/conf.d/new.conf"), "maxdistance 4");
    cluster.kubectl(&["delete", "hc", "bad", "new"]);
}

/// Kubelet holds a delay inhibitor of logind's (Kubernetes docs, "Node Shutdowns").
fn a_reboot_lets_kubelet_end_its_pods(cluster: &Cluster, node: &Host) {
    // A drain leaves a DaemonSet's pod, and only kubelet runs a preStop hook.
    let labels = json!({"app": "witness"});
    let pod = json!({
        "nodeSelector": {"kubernetes.io/hostname": "vm"},
        "volumes": [{"name": "srv", "hostPath": {"path": "/srv"}}],
        "containers": [{
            "name": "idle",
            "image": "lab.invalid/busybox:1",
            "volumeMounts": [{"name": "srv", "mountPath": "/srv"}],
            "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo stopped >>/srv/witness"]}}},
        }],
    });
    cluster.apply(&json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "witness"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }).to_string());
    cluster.kubectl(&["rollout", "status", "daemonset/witness", "--timeout=5m"]);

    let before = node.boot_id();
    let manifest = named("reboot", "files: [{path: /srv/reboot, content: a, disruption: Reboot}]");
    apply_until(cluster, &manifest, "reboot", "Converged");
    assert_ne!(node.boot_id(), before);
    assert_eq!(node.read("/srv/witness"), "stopped\n");
    node.sh("journalctl --boot=-1 --unit=systemd-logind | grep 'System is rebooting'");
    cluster.wait_ready("reboot");
    assert!(cluster.object("node", "vm")["spec"]["unschedulable"].is_null());
}

/// minikube's virtual machine boots into a tmpfs (its docs, "Persistent Volumes").
fn a_reboot_that_would_be_forgotten_is_refused(cluster: &Cluster, node: &Host) {
    node.sh("cp -a /var/lib/hostconfig /run/state; mount --bind /run/state /var/lib/hostconfig");
    cluster.delete_agent_pod(node);
    let before = node.boot_id();
    let manifest = named("loop", "files: [{path: /srv/loop, content: a, disruption: Reboot}]");
    let message = apply_until(cluster, &manifest, "loop", "RebootFailed");
    assert!(message.contains("/var/lib/hostconfig is in memory"), "{message}");
    assert_eq!(node.boot_id(), before);
    assert_eq!(cluster.object("hoststate", "vm")["status"]["platform"]["stateLasts"], false);
}

#[test]
fn a_change_that_breaks_kubelet_only_after_its_reboot_is_rolled_back() {
    let cluster = Cluster::get();
    let node = cluster.add_node("vm", &["--vm"]);
    let picture = || node.sh("find /etc/default -type f | sort; cat /etc/kubernetes/kubelet.yaml");
    let before = picture();
    let manifest = named(
        "bad",
        r#"
        rollout: {onFailure: RollBack, confirmWithin: 90s}
        fileEdits:
          - {name: pods, path: /etc/kubernetes/kubelet.yaml, disruption: Reboot, merge: {format: YAML, content: "maxPods: lots"}}
        files:
          - {path: /etc/default/grub.d/90-bad.cfg, content: 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX lab.bad=1"'}
        scripts:
          - {name: grub, run: update-grub, runOn: [{file: /etc/default/grub.d/90-bad.cfg}], disruption: Reboot}"#,
    );
    apply_until(&cluster, &manifest, "bad", "Rebooting");
    eventually_within(PATIENCE, "it boots with the change", || {
        node.try_sh("grep lab.bad=1 /proc/cmdline").result()
    });
    let message = apply_until(&cluster, &manifest, "bad", "RolledBack");
    assert!(
        message.contains("the guard on the host") && message.contains("kubelet.service"),
        "{message}"
    );
    eventually_within(PATIENCE, "the Node is Ready and uncordoned", || {
        let object = cluster.try_object("node", "vm")?;
        let is_back = condition(&object, "Ready")["status"] == "True"
            && object["spec"]["unschedulable"].is_null();
        is_back.then_some(()).ok_or(object["spec"].to_string())
    });
    assert_eq!(picture(), before);
    assert!(!node.read("/proc/cmdline").contains("lab.bad"));
    assert_eq!(node.sh("journalctl --quiet --list-boots | wc -l; find /etc /var/lib/hostconfig -name 'hostconfig-guard*'"), "3");
    cluster.remove_node(&node);
}
