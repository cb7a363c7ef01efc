//! For each case: which program owns the setting, and how others may have used the host.

use hostconfig_e2e::{Host, objects, unit_text};
use serde_json::json;

use super::used_host::{LaterChange, Namesake, Used};
use crate::{
    fixtures::Fixtures,
    supplies::{Supplies, WEB},
};

const PYTHON: &str = "python3.11-minimal libpython3.11-minimal libpython3.11-stdlib";
/// Prints the units that systemd makes of fstab at the next boot.
const FSTAB_UNITS: &str = "generated() { rm -rf /run/units; mkdir /run/units
    /usr/lib/systemd/system-generators/systemd-fstab-generator /run/units /run/units /run/units
    cat \"/run/units/$(systemd-escape --path --suffix=$1 \"$(realpath \"$2\")\")\"; }\n";

fn owned_by(question: &str) -> Used {
    let question = question.to_owned();
    let ask_owner = Box::new(move |host: &Host| {
        host.sh(&question);
    });
    Used { ask_owner, parent: None, namesakes: Vec::new(), changes: Vec::new() }
}

impl Used {
    fn below(self, parent: &'static str) -> Self {
        Self { parent: Some(parent), ..self }
    }

    fn beside(mut self, make: &str, remove: &str) -> Self {
        self.namesakes.push(Namesake { make: make.into(), remove: remove.into(), refusal: None });
        self
    }

    fn refused_beside(mut self, reason: &'static str, make: &str, remove: &str) -> Self {
        let refusal = Some(reason);
        self.namesakes.push(Namesake { make: make.into(), remove: remove.into(), refusal });
        self
    }

    fn changed_by(mut self, make: &str, is_kept: &str) -> Self {
        self.changes.push(LaterChange { make: make.into(), is_kept: is_kept.into() });
        self
    }
}

pub fn ca_certificate(host: &Host) -> Used {
    let (anchors, update, store) = match host.is_rhel() {
        true => (
            "/etc/pki/ca-trust/source/anchors",
            "update-ca-trust",
            "-CAfile /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        ),
        false => ("/usr/local/share/ca-certificates", "update-ca-certificates --fresh", ""),
    };
    owned_by(&format!("openssl verify {store} /var/tmp/one.crt"))
        .below(anchors)
        .beside(
            &format!("cp /var/tmp/one.crt {anchors}/theirs.crt; {update}"),
            &format!("rm {anchors}/theirs.crt; {update}"),
        )
        .changed_by(
            &format!("cp /var/tmp/other.crt {anchors}/ours.crt; {update}"),
            &format!("openssl verify {store} /var/tmp/other.crt"),
        )
}

pub fn repository(host: &Host) -> Used {
    if host.is_rhel() {
        let theirs = "[vendor]\\nbaseurl=file:///srv/old\\n[extra]\\nbaseurl=file:///srv/extra\\nenabled=0\\n";
        return owned_by(&format!("dnf -q repoinfo vendor | grep -F {WEB}/repo"))
            .below("/etc/yum.repos.d")
            .beside(&format!("printf '{theirs}' >/etc/yum.repos.d/a.repo"), "rm /etc/yum.repos.d/a.repo")
            .changed_by(
                "printf '[extra]\\nbaseurl=file:///srv/extra\\nenabled=0\\n' >>/etc/yum.repos.d/vendor.repo",
                "dnf -q repolist --all | grep ^extra",
            );
    }
    owned_by(&format!("apt-get indextargets --no-release-info | grep -F {WEB}/repo"))
        .below("/etc/apt/sources.list.d")
        .refused_beside(
            "RefreshFailed",
            &format!("echo 'deb [signed-by=/srv/old.asc] {WEB}/repo /' >/etc/apt/sources.list.d/a.list"),
            "rm /etc/apt/sources.list.d/a.list",
        )
        .changed_by(
            "echo 'Architectures: arm64' >>/etc/apt/sources.list.d/vendor.sources",
            "grep arm64 /etc/apt/sources.list.d/vendor.sources; test -e /etc/apt/keyrings/hostconfig-vendor.asc",
        )
}

/// `wanted` names the first version of the package to the package manager.
fn of_package(host: &Host, wanted: &str) -> Used {
    host.package(&["tool", "1.0-1", "--depends", "app", "--file", "/opt/tool=1"]);
    let is_kept = "test -e /opt/app; test -e /opt/tool";
    if host.is_rhel() {
        return owned_by("rpm --verify app-1.0-1")
            .below("$(rpm --eval %_dbpath)")
            .beside(&format!("dnf install -y {wanted}; dnf mark remove app"), "rpm -e app")
            .changed_by("dnf install -y tool", is_kept);
    }
    owned_by("dpkg-query -Wf '${db:Status-Abbrev}${Version}' app | grep -x 'ii 1.0-1'; apt-mark showmanual app | grep app")
        .below("/var/lib/dpkg")
        .beside(&format!("apt-get install -y {wanted}; apt-mark auto app"), "dpkg -r app")
        .changed_by("apt-get update -qq; apt-get install -y tool", is_kept)
}

pub fn package(host: &Host) -> Used {
    of_package(host, if host.is_rhel() { "app-1.0-1" } else { "app=1.0-1" })
}

pub fn package_file(host: &Host) -> Used {
    let file = if host.is_rhel() { "/var/tmp/app.rpm" } else { "/var/tmp/app.deb" };
    host.sh(&format!("cp /srv/www/1.0-1/package {file}"));
    of_package(host, file)
}

pub fn kernel_module(_: &Host) -> Used {
    owned_by("modprobe --show-depends nbd | grep nbds_max=1; grep -x 1 /sys/module/nbd/parameters/nbds_max")
        .below("/etc/modprobe.d")
        .beside(
            "echo nbd >/etc/modules-load.d/theirs.conf; modprobe nbd nbds_max=1",
            "rm /etc/modules-load.d/theirs.conf; modprobe -r nbd",
        )
        .changed_by("echo nbd >/etc/modules-load.d/theirs.conf", "grep nbd /etc/modules-load.d/theirs.conf")
}

pub fn mount(_: &Host) -> Used {
    let point = "'/srv/new/a b'";
    owned_by(&format!("{FSTAB_UNITS}generated mount {point} | grep size=1m; findmnt {point} | grep size=1024k"))
        .below("/srv")
        .beside(
            &format!("mkdir -p {point}; ln -s srv /alias; printf '\\n%s\\n' 'old /alias/new/a\\040b tmpfs size=5m,noauto 0 0' >>/etc/fstab"),
            "rm -r /alias /srv/new; sed -i /alias/d /etc/fstab",
        )
        .changed_by(
            &format!("umount {point}; mount -t tmpfs theirs {point}; touch {point}/data"),
            &format!("test -e {point}/data"),
        )
}

pub fn mount_of_a_blank_disk(_: &Host) -> Used {
    owned_by(&format!(
        "{FSTAB_UNITS}generated mount /data | grep nodev; findmnt /data | grep nodev"
    ))
    .beside(
        "echo UUID=$(blkid -o value -s UUID /dev/nvme0n3) /data/ ext4 noauto 0 0 >>/etc/fstab",
        "sed -i '\\| /data/ |d' /etc/fstab",
    )
    .changed_by("mount -t tmpfs theirs /data; touch /data/theirs", "test -e /data/theirs")
}

pub fn group(_: &Host) -> Used {
    owned_by("getent group ops | grep :2000:; grpck --read-only")
        .beside("groupadd --gid 2500 --users daemon ops", "groupdel ops")
        .refused_beside("IdTaken", "groupadd --gid 2000 theirs", "groupdel theirs")
        .changed_by("groupdel ops; groupadd --gid 2600 ops", "getent group ops | grep :2600:")
}

pub fn user(host: &Host) -> Used {
    host.borrow_programs("openssh-server libwrap0 libnsl2");
    host.sh("useradd --system sshd; ssh-keygen -A; cp /usr/share/openssh/sshd_config /etc/ssh");
    let login = "mkdir -p /run/sshd; ssh -i /var/tmp/one -o ProxyCommand='/usr/sbin/sshd -i' -o BatchMode=yes \
        -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null ann@self id -Gn | grep -w adm";
    let anew =
        "rm -rf /home/ann; useradd --create-home --uid 3000 --shell /bin/bash --password '*' ann";
    owned_by(login)
        .below("/home")
        .beside(
            &format!("{anew}; runuser -u ann -- install -Dm 600 /var/tmp/other.pub ~ann/.ssh/authorized_keys"),
            "userdel --remove ann",
        )
        .changed_by(&format!("userdel ann; {anew}"), "id -u ann | grep -x 3000")
}

pub fn file(_: &Host) -> Used {
    owned_by("grep -x 1 /srv/app/conf; ! runuser -u daemon cat /srv/app/conf")
        .below("/srv/app")
        .beside("ln /srv/app/conf /srv/app/other-name", "rm /srv/app/other-name")
        .changed_by(
            "chmod 600 /srv/app/conf; chgrp adm /srv/app/conf",
            "grep theirs /srv/app/conf; stat -c '%a %G' /srv/app/conf | grep -x '600 adm'",
        )
        .changed_by("echo later >/srv/app/conf", "grep later /srv/app/conf")
}

pub fn glob(_: &Host) -> Used {
    owned_by("test -z \"$(find /srv/app/ -type f ! -perm 640)\"")
        .below("/srv")
        .beside("ln /srv/app/a /srv/app/deep/same", "rm /srv/app/deep/same")
        .changed_by(
            "chmod 604 /srv/app/a",
            "test \"$(stat -c %a /srv/app/a /srv/app/deep/b | xargs)\" = '604 644'",
        )
}

pub fn glob_that_removes(_: &Host) -> Used {
    owned_by("test -z \"$(find /srv/app/ -name '*.old')\"").below("/srv").changed_by(
        "echo later >/srv/app/a.old",
        "grep later /srv/app/a.old; test -L /srv/app/c.old",
    )
}

pub fn tree(_: &Host) -> Used {
    owned_by("tar --diff -f /srv/www/1.tgz -C /srv/app --strip-components=1 top/bin/tool top/a/b/c 2>&1 | grep -v 'Mod time' | { ! grep .; }")
        .below("/srv")
        .beside("mkdir -p /srv/app/a/b; ln /srv/app/bin/foreign /srv/app/a/b/c", "rm -r /srv/app/a")
        .changed_by(
            "echo later >/srv/app/old; echo later >/srv/app/a/b/added",
            "cd /srv/app; grep later old; grep later a/b/added; grep theirs bin/tool; test ! -e a/b/c",
        )
}

pub fn tree_of_a_config_map(_: &Host) -> Used {
    owned_by("test \"$(cd /srv/app; grep -r . | sort | xargs)\" = 'a:1 b.conf:2'")
        .below("/srv")
        .beside("ln -s deep/foreign /srv/app/a", "rm /srv/app/a")
        .changed_by(
            "echo later >/srv/app/a",
            "grep later /srv/app/a; grep theirs /srv/app/deep/foreign",
        )
}

fn of_edit(owner: Used, spelling: &str, addition: &str, [ours, theirs]: [&str; 2]) -> Used {
    let (file, reset) = ("/srv/app/conf", "cp /srv/before /srv/app/conf");
    owner
        .below("/srv/app")
        .beside(&format!("sed -i '{spelling}' {file}; ! cmp {file} /srv/before"), reset)
        .changed_by(
            &format!("printf '{addition}' >>{file}"),
            &format!("grep later {file}; ! grep -F -- '{ours}' {file}"),
        )
        .changed_by(
            &format!("sed -i 's/{ours}/{theirs}/' {file}"),
            &format!("grep -F -- '{theirs}' {file}"),
        )
}

fn read_by_python(host: &Host, program: &str) -> Used {
    host.borrow_programs(PYTHON);
    owned_by(&format!("python3.11 -c \"{program}\""))
}

pub fn file_edit(host: &Host) -> Used {
    let program = "import tomllib; assert tomllib.load(open('/srv/app/conf', 'rb'))['a'] == 1";
    of_edit(read_by_python(host, program), "s/^a =/\"a\" =/", "later = 1\\n", ["a = 1", "a = 7"])
}

pub fn file_edit_of_settings(host: &Host) -> Used {
    let program = "import configparser; ini = configparser.ConfigParser(); \
        ini.read('/srv/app/conf', 'utf-8-sig'); assert ini['Journal']['Storage'] == 'persistent'";
    let values = ["Storage=persistent", "Storage=later"];
    of_edit(read_by_python(host, program), "s/#Storage=/Storage = /", "\\r\\nlater=1\\r\\n", values)
}

pub fn file_edit_of_a_list(_: &Host) -> Used {
    let ask_owner = Box::new(|host: &Host| {
        let object = format!("apiVersion: v1\nkind: Object\n{}", host.read("/srv/app/conf"));
        assert_eq!(objects(&object)[0]["containers"][0]["args"], json!(["--u=0", "--v=1"]));
    });
    of_edit(
        Used { ask_owner, ..owned_by("") },
        "s/--v=0/\"--v=0\"/",
        "later: 1\\n",
        ["--v=1", "--v=7"],
    )
}

pub fn sysctl(_: &Host) -> Used {
    let live = "/proc/sys/net/ipv4/tcp_fin_timeout";
    let at_boot =
        "/usr/lib/systemd/systemd-sysctl --cat-config | grep '^[^#]*tcp_fin_timeout' | tail -n 1";
    owned_by(&format!("grep -x 41 {live}; {at_boot} | grep -w 41"))
        .below("/etc/sysctl.d")
        .beside(
            "echo net/ipv4/tcp_fin_timeout=50 >/etc/sysctl.d/99-theirs.conf",
            "rm /etc/sysctl.d/99-theirs.conf",
        )
        .changed_by(&format!("echo 55 >{live}"), &format!("grep -x 55 {live}"))
}

pub fn swap(_: &Host) -> Used {
    owned_by(&format!("{FSTAB_UNITS}generated swap /swap; swapon --show | grep ^/swap"))
        .beside("echo //swap none swap noauto 0 0 >>/etc/fstab", "sed -i /swap/d /etc/fstab")
        .changed_by("echo /theirs none swap noauto 0 0 >>/etc/fstab", "grep /theirs /etc/fstab")
}

pub fn swap_off(_: &Host) -> Used {
    owned_by(&format!("{FSTAB_UNITS}test -z \"$(generated swap /swap1)$(swapon --show)\""))
        .beside(
            "ln -s swap2 /alias; echo /alias none swap sw 0 0 >>/etc/fstab",
            "rm /alias; sed -i /alias/d /etc/fstab",
        )
        .changed_by("echo /theirs none swap noauto 0 0 >>/etc/fstab", "grep ^/theirs /etc/fstab")
}

pub fn kernel_argument(_: &Host) -> Used {
    let entry = "/boot/loader/entries/new.conf";
    let at_boot = "test -z \"$(grub2-editenv /boot/grub2/grubenv list | grep next_entry=.)\"";
    owned_by(&format!(
        "grep -w hugepages=8 /proc/cmdline; {at_boot}; ! grep -w quiet /proc/cmdline {entry}"
    ))
    .below("/boot/loader/entries")
    .beside(
        "cp /etc/default/grub /srv; sed -i 's/ quiet//; $a GRUB_CMDLINE_LINUX_DEFAULT=\"splash quiet\"' /etc/default/grub",
        "cp /srv/grub /etc/default",
    )
    .changed_by(
        &format!("sed -i '/^options/s/$/ theirs=1/' {entry}"),
        &format!("grep theirs=1 {entry}; ! grep hugepages=8 {entry}"),
    )
}

pub fn script(_: &Host) -> Used {
    // A script's own `check` and `revert` decide what belongs to it.
    owned_by("grep -x 1 /srv/made")
        .below("/srv")
        .beside("echo 1 >/srv/made", "rm /srv/made")
        .changed_by("mv /srv/made /srv/theirs", "grep -x 1 /srv/theirs")
}

fn of_service(question: &str) -> Used {
    owned_by(&format!(
        "systemctl is-active app; systemctl is-enabled app
        systemctl show --value --property=NeedDaemonReload app | grep -x no
        test -e /etc/systemd/system/multi-user.target.wants/app.service; {question}"
    ))
    .below("/etc/systemd/system")
}

pub fn service(_: &Host) -> Used {
    let alias = "/etc/systemd/system/alias.service";
    of_service("")
        .beside(
            &format!("ln -s app.service {alias}; systemctl daemon-reload; systemctl start alias"),
            &format!("systemctl stop app; rm {alias}; systemctl daemon-reload"),
        )
        .changed_by(
            "systemctl add-wants graphical.target app",
            "test -L /etc/systemd/system/graphical.target.wants/app.service",
        )
}

pub fn service_with_its_unit(host: &Host) -> Used {
    host.write("/srv/vendor.service", unit_text("Environment=VENDOR=1"));
    let (vendor, drop_ins) =
        ("/usr/lib/systemd/system/app.service", "/etc/systemd/system/app.service.d");
    of_service("systemctl show --property=Environment app | grep -x Environment=DROP_IN=one")
        .beside(
            &format!(
                "cp /srv/vendor.service {vendor}; systemctl daemon-reload; systemctl start app"
            ),
            &format!("systemctl stop app; rm {vendor}; systemctl daemon-reload"),
        )
        .changed_by(
            &format!("echo Nice=1 >>{drop_ins}/one.conf; touch {drop_ins}/theirs.conf"),
            &format!("grep Nice {drop_ins}/one.conf; test -e {drop_ins}/theirs.conf"),
        )
}
