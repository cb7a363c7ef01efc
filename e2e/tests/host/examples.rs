//! The files in `examples/`, checked by their effects. Whatever they would reach over a network
//! is on the host's loopback or disk.

use std::fs;

use hostconfig_e2e::{Host, eventually, eventually_eq, repo_path};
use serde_json::json;

use crate::{
    accounts::{login, with_sshd},
    agent::*,
    downloads::certify,
    edits::sshd::offered_logins,
    fixtures::*,
    supplies::{Supplies, WEB},
};

#[track_caller]
fn replaced(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from:?} in {text}");
    text.replace(from, to)
}

fn config_map(name: &str, key: &str, value: &str) -> String {
    source("ConfigMap", name, "data", json!({key: value}))
}

fn debian_with_extras() -> Host {
    let host = Host::debian();
    host.sh("lab-extras");
    host
}

#[test]
fn sshd_stops_offering_passwords() {
    let host = debian_with_extras();
    host.install("openssh-server");
    host.write("/etc/ssh/sshd_config.d/50-cloud-init.conf", "PasswordAuthentication yes\n");
    let offered = || offered_logins(&host);
    eventually_eq("passwords are offered", "denied (publickey,password)", offered);
    let pid = host.unit_property("ssh", "MainPID");
    host.converge(&example("sshd"));
    eventually_eq("only keys are", "denied (publickey)", offered);
    assert_eq!(host.unit_property("ssh", "MainPID"), pid);
}

#[test]
fn the_manuals_sshd_edit_is_ready_only_while_root_is_shut_out() {
    let host = debian_with_extras();
    host.install("openssh-server");
    let page =
        fs::read_to_string(repo_path("docs/resources/file-edits.md")).expect("the page exists");
    let (_, edit) = page.split_once("  - name: no-root-login").expect("the page has the edit");
    let edit = edit.split("```").next().unwrap_or_default();
    let manifest =
        config(&format!("removalPolicy: Revert\nfileEdits:\n  - name: no-root-login{edit}"));
    let before = "Include /etc/ssh/sshd_config.d/*.conf\n\nMatch User backup\n  ForceCommand internal-sftp\n";
    host.write("/etc/ssh/sshd_config", before);

    host.converge(&manifest);
    host.sh("sshd -T -C user=root,host=a,addr=127.0.0.1 | grep -x 'permitrootlogin no'");

    host.converge(&config("removalPolicy: Revert"));
    assert_eq!(host.read("/etc/ssh/sshd_config"), before);

    host.write("/etc/ssh/sshd_config.d/0.conf", "PermitRootLogin yes\n");
    host.fail(&manifest).assert_reason("fileEdit:no-root-login", "Overridden", &["0.conf"]);
    let file = "file:/etc/ssh/sshd_config.d/00-hardening.conf";
    host.fail(&example("sshd")).assert_reason(file, "Overridden", &["0.conf"]);
}

#[test]
fn postgresql_admits_the_pod_network_reloads_its_rules_and_takes_a_new_password() {
    let host = debian_with_extras();
    let with_password = |password: &str| {
        example("postgresql")
            + &source("Secret", "postgresql", "stringData", json!({"password": password}))
    };
    let manifest = with_password("word");
    host.converge(&manifest);
    host.sh("cd /; ip address add 10.244.0.1/32 dev lo; ip address add 10.245.0.1/32 dev lo");
    let log_in = |address: &str, password: &str| {
        let (password, query) =
            (format!("PGPASSWORD={password}"), "select pg_postmaster_start_time()");
        host.try_exec(&["env", &password, "psql", "-h", address, "-Atc", query, "app", "app"], b"")
    };
    let started = |address: &str| log_in(address, "word");
    let before = started("10.244.0.1").expect_success();
    assert!(started("10.245.0.1").expect_failure().contains("no pg_hba.conf entry"));

    host.converge(&replaced(&manifest, "10.244.0.0/16", "10.245.0.0/16"))
        .assert_changes(&["fileEdit:access edit", "service:postgresql reload"]);
    assert_eq!(eventually("the new rule holds", || started("10.245.0.1").result()), before);
    started("10.244.0.1").expect_failure();

    let awkward = "it's `$new` \\ :'one'; --";
    host.converge(&replaced(&with_password(awkward), "10.244.0.0/16", "10.245.0.0/16"))
        .assert_changes(&["script:app-role run"]);
    assert_eq!(log_in("10.245.0.1", awkward).expect_success(), before);
    assert!(started("10.245.0.1").expect_failure().contains("password authentication failed"));
}

#[test]
fn registry_mirror_is_trusted_and_asked() {
    let host = debian_with_extras();
    certify(&host, "mirror.example.com");
    host.sh("echo 127.0.0.1 registry-1.docker.io >>/etc/hosts; systemctl start containerd");
    let pid = host.unit_property("containerd", "MainPID");
    let ca = config_map("private-ca", "ca.crt", &host.read("/srv/tls/ca.crt"));
    host.converge(&(example("registry-mirror") + &ca));
    assert_ne!(host.unit_property("containerd", "MainPID"), pid);

    // The mirror only logs what it is asked, which takes a handshake that the client accepts.
    host.sh(r#"hosts=$(containerd config dump | sed -n 's/^ *config_path = "\(..*\)"/\1/p')
        systemd-run --quiet --working-directory /srv/tls sh -c 'sleep infinity |
          openssl s_server -quiet -accept 127.0.0.1:443 -cert server.crt -key server.key >/run/asked'
        systemd-run --quiet -p Restart=on-failure -p RestartSec=1 -p StartLimitIntervalSec=0 \
          ctr images pull --hosts-dir "$hosts" docker.io/library/app:1"#);
    eventually("the mirror is asked", || {
        host.try_sh("grep -F '/v2/library/app/manifests/1?ns=docker.io' /run/asked").result()
    });
}

#[test]
fn nvidia_runtime_comes_from_a_signed_repository_on_apt_and_dnf() {
    let (debian, rhel) = (Host::debian(), Host::rhel());
    // Only the RHEL-like host has gpg.
    let key = rhel.sh("gpg --batch --passphrase '' --quick-generate-key vendor rsa2048 sign
        gpg --export --armor")
        + "\n";
    let repositories = [
        (&debian, "own", "deb/$(dpkg --print-architecture)", "Release", ".gpg"),
        (&rhel, "rpms", "rpm/$(uname -m)", "repodata/repomd.xml", ".asc"),
    ];
    let vendor = "https://nvidia.github.io/libnvidia-container";
    let manifest = replaced(&example("nvidia-runtime"), vendor, "file:///srv/vendor")
        + &config_map("nvidia", "gpgkey", &key);
    for (host, own, directory, index, suffix) in repositories {
        let runtime = "/usr/bin/nvidia-container-runtime=#!/bin/sh";
        let package =
            ["nvidia-container-toolkit", "1.0-1", "--no-refresh", "--executable", runtime];
        host.sh(&format!("cp -a /srv/lab/{own} /srv/empty; systemctl start containerd"));
        host.package(&package);
        let index = host.sh(&format!(
            "to=/srv/vendor/stable/{directory}; mkdir -p $(dirname $to)
            mv /srv/lab/{own} $to; mv /srv/empty /srv/lab/{own}; echo $to/{index}"
        ));
        let signature =
            rhel.try_exec(&["gpg", "--armor", "--detach-sign"], &host.read_bytes(&index));
        host.write(&format!("{index}{suffix}"), signature.expect_success() + "\n");

        // The agent finds the runtime through kubelet.
        host.sh("cp /bin/sleep /opt/kubelet; systemd-run --unit node -p Type=exec /opt/kubelet infinity");
        host.converge(&manifest);
        assert_eq!(host.version("nvidia-container-toolkit"), "1.0-1");
        let started =
            "journalctl --output=cat _PID=$(systemctl show --value -p MainPID containerd)";
        host.sh(&format!(
            "{started} | grep 'nvidia:.*BinaryName:/usr/bin/nvidia-container-runtime'"
        ));
    }
}

#[test]
fn node_exporter_is_unpacked_started_and_removed() {
    let host = Host::debian();
    let sha256 = host.sh(r#"name=node_exporter-1.9.1.linux-$(dpkg --print-architecture)
        mkdir -p /srv/www/v1.9.1 /srv/metrics /tmp/$name; echo up >/srv/metrics/metrics
        printf '#!/bin/sh\nexec busybox httpd -f -p 127.0.0.1:9100 -h /srv/metrics\n' >/tmp/$name/node_exporter
        chmod +x /tmp/$name/node_exporter
        tar -czf /srv/www/v1.9.1/$name.tar.gz -C /tmp $name
        sha256sum /srv/www/*/* | cut -c-64"#);
    host.serve();
    let releases = "https://github.com/prometheus/node_exporter/releases/download";
    let manifest = replaced(&example("node-exporter"), releases, WEB);
    host.converge(&replaced(&manifest, "{{ vars.sha256 }}", &sha256));
    assert_eq!(host.sh("curl -fsS 127.0.0.1:9100/metrics"), "up");
    let user = host.sh("stat -c %U /proc/$(systemctl show --value -p MainPID node_exporter)");
    assert_eq!(user, "node-exporter");

    host.converge(&named("node-exporter", "removalPolicy: Revert"));
    assert!(!host.is_active("node_exporter") && !host.exists("/opt/node_exporter"));
    host.sh("! id node-exporter");
}

#[test]
fn break_glass_gives_root_to_the_listed_key_alone() {
    let host = Host::debian();
    with_sshd(&host);
    let with_key = |name: &str| {
        example("break-glass") + &config_map("break-glass", "authorized_keys", &host.ssh_key(name))
    };
    host.converge(&with_key("old"));
    let as_root = |key: &str| login(&host, "break-glass", key, "sudo id -un").ok();
    assert_eq!(as_root("old").as_deref(), Some("root"));
    host.converge(&with_key("new"));
    assert_eq!((as_root("old"), as_root("new")), (None, Some("root".to_owned())));
}

#[test]
fn those_that_need_a_kernel_or_a_clock_work_in_a_virtual_machine() {
    let host = Host::vm();
    host.sh("dd if=/dev/zero of=/swap bs=1M count=4; chmod 600 /swap; mkswap /swap; swapon /swap
        printf '# /old none swap sw 0 0\\n/swap none swap sw 0 0\\n' >>/etc/fstab
        echo 127.0.0.2 ntp1.example.com ntp2.example.com ntp3.example.com >>/etc/hosts
        systemd-run --quiet chronyd -d -x 'local stratum 1' 'allow 127' 'bindaddress 127.0.0.2' \
          'cmdport 0' 'bindcmdaddress /' 'pidfile /run/upstream.pid'");

    let audit = host.run(&[], &example("compliance-audit"), 0);
    let findings = [
        "kernelModule:dccp persist",
        "kernelModule:rds persist",
        "fileEdit:password-age edit",
        "sysctl:kernel.dmesg_restrict persist",
        "sysctl:net.ipv4.conf.all.accept_redirects set",
    ];
    assert_eq!(audit.assert_changes(&[]).plan(), findings);

    host.converge(&["longhorn", "sysctl-tuning", "swap-off", "chrony"].map(example).concat());
    let effects = host.sh("systemctl is-active iscsid
        cd /sys/module; cat iscsi_tcp/initstate dm_crypt/initstate
        sysctl -n vm.max_map_count net.ipv4.tcp_congestion_control
        grep -c swap /proc/swaps || :
        grep swap /etc/fstab
        chronyc -c sources | cut -d, -f2,3");
    assert_eq!(
        effects,
        "active\nlive\nlive\n1048576\nbbr\n0\n# /old none swap sw 0 0\n*,127.0.0.2"
    );
}
