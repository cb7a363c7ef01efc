//! A case for each kind, and for each of a kind's ways that works differently. Each readies its host.

use hostconfig_e2e::{Host, unit_text};
use serde_json::{Value, json};

use super::terms::Case;
use crate::{
    fixtures::Fixtures,
    kernel_arguments::boot_from_entries,
    supplies::{Supplies, WEB},
};

fn case(list: &str, [first, second]: [Value; 2], picture: &str, holds: &str, drift: &str) -> Case {
    let (picture, holds, drift) = (picture.to_owned(), holds.to_owned(), drift.to_owned());
    let (first, second) = (json!({list: [first]}), json!({list: [second]}));
    Case {
        first,
        second,
        sources: json!({}),
        picture,
        holds,
        drift,
        is_polled: false,
        reboots: false,
    }
}

/// Every entry below these paths, and every file's content.
fn contents(paths: &str) -> String {
    format!(
        "find -H {paths} -printf '%p %y %m %u %l\\n' 2>/dev/null | sort
        find -H {paths} -type f -exec sha256sum {{}} + 2>/dev/null | sort\n"
    )
}

pub fn ca_certificate(host: &Host) -> Case {
    host.trust_store();
    let (one, other) = (host.authority("one"), host.authority("other"));
    let bundle = if host.is_rhel() {
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    } else {
        "/etc/ssl/certs/ca-certificates.crt"
    };
    case(
        "caCertificates",
        [json!({"name": "ours", "content": one}), json!({"name": "ours", "content": other + &one})],
        &contents("/etc/ssl/certs /usr/local/share/ca-certificates /etc/pki/ca-trust"),
        &format!("openssl verify -no-CApath -no-CAstore -CAfile {bundle} /var/tmp/one.crt"),
        &format!(": >{bundle}"),
    )
}

pub fn repository(host: &Host) -> Case {
    let key = host.signing_key("vendor");
    host.signed_repository("repo", &["app", "1.0-1"], "vendor", true);
    host.serve();
    host.sh("mkdir -p /etc/pki/rpm-gpg");
    let holds = match host.is_rhel() {
        true => "dnf -q repoquery --repo vendor | grep ^app",
        false => {
            "apt-get update -qq -o APT::Update::Error-Mode=any; apt-cache policy app | grep 127.0.0.1"
        }
    };
    let first = json!({"name": "vendor", "url": format!("{WEB}/repo"), "key": key});
    let mut second = first.clone();
    second["priority"] = json!(600);
    let picture = contents("/etc/apt /etc/yum.repos.d /etc/pki/rpm-gpg");
    case(
        "repositories",
        [first, second],
        &picture,
        holds,
        "find /etc -name hostconfig-vendor.asc -delete",
    )
}

fn of_package(host: &Host, versions: [Value; 2]) -> Case {
    let remove = if host.is_rhel() { "rpm -e app" } else { "dpkg -r app" };
    let mark = if host.is_rhel() { "" } else { "test ! -e /opt/app || apt-mark showauto app" };
    case(
        "packages",
        versions,
        &format!("cat /opt/app || true; {mark}"),
        "grep -x 1.0-1 /opt/app",
        remove,
    )
}

pub fn package(host: &Host) -> Case {
    let version = |version: &str| {
        host.package(&["app", version, "--file", &format!("/opt/app={version}")]);
        json!({"name": "app", "version": version})
    };
    of_package(host, ["1.0-1", "2.0-1"].map(version))
}

pub fn package_file(host: &Host) -> Case {
    host.serve();
    let version = |version: &str| {
        host.loose_package(version, &["app", version, "--file", &format!("/opt/app={version}")]);
        let name = format!("{version}/package");
        json!({"name": "app", "source": {"url": format!("{WEB}/{name}"), "sha256": host.served_sha256(&name)}})
    };
    of_package(host, ["1.0-1", "2.0-1"].map(version))
}

pub fn kernel_module(_: &Host) -> Case {
    let nbd = |count: u32| json!({"name": "nbd", "options": format!("nbds_max={count}")});
    let picture = contents("/etc/modprobe.d /etc/modules-load.d") + "ls /sys/block";
    case(
        "kernelModules",
        [1, 2].map(nbd),
        &picture,
        "test -e /sys/block/nbd0",
        "rm /etc/modprobe.d/hostconfig-nbd.conf",
    )
}

pub fn mount(host: &Host) -> Case {
    host.write("/etc/fstab", "# theirs\n/dev/other /other ext4 noauto 0 0");
    let sized = |options: &[&str]| json!({"path": "/srv/new/a b", "source": "tmpfs", "type": "tmpfs", "options": options});
    case(
        "mounts",
        [sized(&["size=1m", "nosuid"]), sized(&["size=2m", "noexec"])],
        "cat /etc/fstab; ls -R /srv/new || true; findmnt -no FSTYPE,OPTIONS '/srv/new/a b' || true",
        "findmnt '/srv/new/a b' | grep size=1024k; findmnt --fstab '/srv/new/a b' | grep nofail",
        "umount '/srv/new/a b'",
    )
}

pub fn mount_of_a_blank_disk(_: &Host) -> Case {
    let disk = |option: &str| json!({"path": "/data", "source": "/dev/nvme0n3", "type": "ext4", "format": true, "options": [option]});
    case(
        "mounts",
        ["nodev", "ro"].map(disk),
        "cat /etc/fstab; findmnt -no SOURCE,FSTYPE,OPTIONS /data || true",
        "test -d /data/lost+found",
        "mount -o remount,dev /data",
    )
}

pub fn group(_: &Host) -> Case {
    let numbered = |gid: u32| json!({"name": "ops", "gid": gid});
    case(
        "groups",
        [2000, 2001].map(numbered),
        "cat /etc/group /etc/gshadow",
        "getent group 2000 | grep ^ops:",
        "groupdel ops",
    )
}

pub fn user(host: &Host) -> Case {
    let (one, other) = (host.ssh_key("one"), host.ssh_key("other"));
    case(
        "users",
        [
            json!({"name": "ann", "shell": "/bin/sh", "groups": ["adm"], "locked": false, "sshKeys": [one]}),
            json!({"name": "ann", "shell": "/bin/bash", "groups": ["adm"], "locked": true, "sshKeys": [other]}),
        ],
        "cat /etc/passwd /etc/group; cut -d: -f1,2,8 /etc/shadow; cat /home/ann/.ssh/* || true",
        "id -Gn ann | grep -x 'ann adm'; runuser -u ann grep one /home/ann/.ssh/authorized_keys",
        "echo -n >/home/ann/.ssh/authorized_keys; gpasswd -d ann adm",
    )
}

pub fn file(host: &Host) -> Case {
    host.write("/srv/app/conf", "theirs");
    let saying = |text: &str| json!({"path": "/srv/app/conf", "content": text, "mode": "0640"});
    case(
        "files",
        ["1", "2"].map(saying),
        &contents("/srv/app"),
        "grep -x 1 /srv/app/conf",
        "echo x >/srv/app/conf",
    )
}

/// From one version to the next, each type of entry becomes another.
pub fn glob(host: &Host) -> Case {
    host.sh("mkdir -p /srv/app/deep; cd /srv/app; touch a deep/b; chmod 666 a; ln -s a link");
    let with =
        |mode: &str| json!({"path": "/srv/a*", "glob": true, "recursive": true, "mode": mode});
    case(
        "files",
        ["0640", "0600"].map(with),
        &contents("/srv/app"),
        "cd /srv/app; test \"$(stat -c %a a deep deep/b | xargs)\" = '640 755 640'",
        "chmod 666 /srv/app/deep/b",
    )
}

pub fn glob_that_removes(host: &Host) -> Case {
    host.sh("mkdir -p /srv/app; cd /srv/app; echo 1 >a.old; echo 2 >b.bak; chown daemon a.old; ln -s b.bak c.old");
    let without = |path: &str| json!({"path": path, "glob": true, "state": "Absent"});
    case(
        "files",
        ["/srv/app/*.old", "/srv/app/*.bak"].map(without),
        &contents("/srv/app"),
        "test \"$(ls /srv/app)\" = b.bak",
        "echo again >/srv/app/a.old",
    )
}

pub fn tree(host: &Host) -> Case {
    host.serve();
    host.sh("mkdir -p /srv/app/bin /tmp/1/top/bin /tmp/1/top/a/b /tmp/2/top/bin /tmp/2/top/link
        cd /srv/app; echo theirs >bin/tool; echo theirs >bin/foreign; chmod 750 bin
        cd /tmp/1/top; echo 1 >bin/tool; chmod 755 bin/tool; echo 1 >a/b/c; ln -s a link; echo 1 >old
        cd /tmp/2/top; echo 2 >bin/tool; echo 2 >a; echo 2 >link/b; ln -s a old
        for version in 1 2; do tar -czf /srv/www/$version.tgz -C /tmp/$version top; done");
    let version = |name: &str| {
        let from = json!({"url": format!("{WEB}/{name}"), "sha256": host.served_sha256(name), "stripComponents": 1});
        json!({"path": "/srv/app", "type": "Directory", "contentFrom": from})
    };
    let holds = "cd /srv/app; test -x bin/tool; grep 1 link/b/c; grep theirs bin/foreign; test $(stat -c %a bin) = 750";
    case(
        "files",
        ["1.tgz", "2.tgz"].map(version),
        &contents("/srv/app"),
        holds,
        "echo x >/srv/app/a/b/c",
    )
}

pub fn tree_of_a_config_map(host: &Host) -> Case {
    host.sh("mkdir -p /srv/app/deep; echo theirs >/srv/app/deep/foreign; ln -s /etc /srv/app/link");
    let owned = |owner: &str| json!({"path": "/srv/app", "type": "Directory", "contentFrom": {"configMapRef": {"name": "map"}}, "purge": true, "owner": owner});
    let holds =
        "test \"$(cd /srv/app; grep -r . | sort | xargs)\" = 'a:1 b.conf:2'; test -e /etc/passwd";
    let case = case(
        "files",
        ["root", "daemon"].map(owned),
        &contents("/srv/app"),
        holds,
        "touch /srv/app/stray",
    );
    Case { sources: json!({"map/a": "1", "map/b.conf": "2"}), ..case }
}

fn of_edit(host: &Host, before: &str, [first, second]: [Value; 2], holds: &str) -> Case {
    host.write("/srv/app/conf", before);
    host.write("/srv/before", before);
    let edit = |merge: Value| json!({"name": "e", "path": "/srv/app/conf", "merge": merge});
    let holds = format!("grep -F -- '{holds}' /srv/app/conf");
    case(
        "fileEdits",
        [edit(first), edit(second)],
        "cat -A /srv/app/conf",
        &holds,
        "cp /srv/before /srv/app/conf",
    )
}

pub fn file_edit(host: &Host) -> Case {
    let merge = |content: &str| json!({"format": "TOML", "content": content});
    of_edit(host, "# theirs\na = 0\n", ["a = 1", "a = 2\nb = 3"].map(merge), "a = 1")
}

pub fn file_edit_of_settings(host: &Host) -> Case {
    let merge = |content: &str| json!({"format": "INI", "content": content});
    let versions =
        ["[Journal]\nStorage=persistent", "[Journal]\nStorage=none\n[New]\na=b\nc=d"].map(merge);
    of_edit(host, "\u{feff}[Journal]\r\n#Storage=auto\r\nSeal = no", versions, "Storage=persistent")
}

pub fn file_edit_of_a_list(host: &Host) -> Case {
    let merge = |flags: &str| json!({"format": "YAML", "listKeys": ["name"], "content": format!("containers: [{{name: a, args: [{flags}]}}]")});
    of_edit(
        host,
        "containers:\n- args:\n  - --u=0\n  - --v=0\n  name: a\n",
        ["--v=1", "--v=2, --w"].map(merge),
        "--v=1",
    )
}

pub fn sysctl(_: &Host) -> Case {
    let set = |value: &str| json!({"name": "net.ipv4.tcp_fin_timeout", "value": value});
    let live = "/proc/sys/net/ipv4/tcp_fin_timeout";
    let picture = contents("/etc/sysctl.d") + "cat " + live;
    case(
        "sysctls",
        ["41", "42"].map(set),
        &picture,
        &format!("grep -x 41 {live}"),
        "rm /etc/sysctl.d/*hostconfig*",
    )
}

fn swap_picture() -> String {
    "cat /etc/fstab; swapon --show=NAME,SIZE --noheadings | sort; stat -c '%n %a %s' /swap* || true
    find /etc/systemd -name '*swap*' | sort"
        .to_owned()
}

pub fn swap(_: &Host) -> Case {
    let sized = |size: &str| json!({"path": "/swap", "size": size});
    case(
        "swap",
        ["4Mi", "8Mi"].map(sized),
        &swap_picture(),
        "grep /swap /proc/swaps",
        "swapoff /swap",
    )
}

pub fn swap_off(host: &Host) -> Case {
    host.sh("for file in /swap1 /swap2; do fallocate -l 4M $file; chmod 600 $file; mkswap $file; swapon $file; done
        printf '/swap1\\tnone  swap sw 0 0 # theirs\\n#/old none swap sw 0 0\\n' >>/etc/fstab");
    let case = case(
        "swap",
        [json!(0), json!(0)],
        &swap_picture(),
        "! grep /swap /proc/swaps",
        "swapon /swap2",
    );
    let all = json!({"path": "*", "state": "Absent"});
    Case {
        first: json!({"swap": [all]}),
        second: json!({"swap": [all, {"path": "/swap3", "size": "4Mi"}]}),
        ..case
    }
}

pub fn kernel_argument(host: &Host) -> Case {
    boot_from_entries(host);
    let pages =
        |present: &[&str]| json!({"name": "pages", "present": present, "absent": ["quiet"]});
    // An argument that comes back may come in another place, and a trial's own stay until the next boot.
    let picture = "cat /proc/cmdline /etc/kernel/cmdline /etc/default/grub /boot/loader/entries/* | tr -d '\"' | xargs -n1 |
          grep -v -e ^panic= -e ^rd\\\\. | sort
        ls /boot/grub2; grep next_entry /boot/grub2/grubenv || true";
    let case = case(
        "kernelArguments",
        [
            pages(&["hugepagesz=2M", "hugepages=8"]),
            pages(&["hugepagesz=1G", "hugepages=1", "extra"]),
        ],
        picture,
        "grep ' hugepagesz=2M hugepages=8' /proc/cmdline /boot/loader/entries/new.conf | test $(wc -l) = 2",
        "sed -i 's/ hugepages=8//' /boot/loader/entries/new.conf",
    );
    Case { reboots: true, ..case }
}

pub fn script(_: &Host) -> Case {
    let making = |text: &str| json!({"name": "s", "check": format!("grep -x {text} /srv/made"), "run": format!("echo {text} >/srv/made"), "revert": "rm -f /srv/made"});
    let case = case(
        "scripts",
        ["1", "2"].map(making),
        "cat /srv/made || true",
        "grep -x 1 /srv/made",
        "rm /srv/made",
    );
    Case { is_polled: true, ..case }
}

const UNIT_STATE: &str = "systemctl show --property=ActiveState,UnitFileState,Environment app";

pub fn service(host: &Host) -> Case {
    host.unit_file("app.service", &unit_text(""));
    let app =
        |state: &str, enabled: bool| json!({"name": "app", "state": state, "enabled": enabled});
    case(
        "services",
        [app("Running", true), app("Stopped", false)],
        UNIT_STATE,
        "systemctl is-active app",
        "systemctl stop app",
    )
}

pub fn service_with_its_unit(_: &Host) -> Case {
    let app = |name: &str| {
        let drop_ins =
            json!([{"name": name, "content": format!("[Service]\nEnvironment=DROP_IN={name}")}]);
        json!({"name": "app", "state": "Running", "enabled": true, "unit": unit_text(""), "dropIns": drop_ins})
    };
    let running =
        "tr '\\0' '\\n' </proc/$(systemctl show --value -p MainPID app)/environ | grep DROP_IN";
    let picture = format!("{}{UNIT_STATE}; {running} || true", contents("/etc/systemd/system"));
    let drift = "rm /etc/systemd/system/app.service.d/one.conf";
    case("services", ["one", "two"].map(app), &picture, &format!("{running}=one"), drift)
}
