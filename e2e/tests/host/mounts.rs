//! Mounts. Block devices need a kernel of their own.

mod options_only;

use hostconfig_e2e::Host;

use crate::agent::*;

fn mounts(entries: &str) -> String {
    config(&format!("removalPolicy: Revert\nmounts: [{entries}]"))
}

fn tmpfs(path: &str, more: &str) -> String {
    format!("{{path: {path}, source: tmpfs, type: tmpfs, {more}}}")
}

#[test]
fn an_entry_takes_the_place_of_the_old_one_and_every_other_byte_of_fstab_stays() {
    let host = Host::debian();
    let before = "# caf\u{e9}\r\ntmpfs\t/srv/a/  tmpfs size=1m 0 0 # why\r\n#tmpfs /srv/a tmpfs defaults\r\ntmpfs /srv/b/inner tmpfs noauto\r\ntmpfs /srv/ab tmpfs noauto";
    host.write("/etc/fstab", before);
    host.sh("mkdir /srv/a; mount -t tmpfs -o size=1m tmpfs /srv/a; touch /srv/a/kept");
    let manifest =
        mounts(&[tmpfs("/srv/a", "options: [size=2m, noexec]"), tmpfs("/srv/b", "")].join(","));
    host.converge(&manifest)
        .assert_changes(&["mount:/srv/a remount, edit fstab", "mount:/srv/b mount, edit fstab"]);
    let boot = "nofail,x-systemd.before=local-fs.target 0 0";
    let after = before
        .replace(
            "tmpfs\t/srv/a/  tmpfs size=1m 0 0 # why",
            &format!("tmpfs /srv/a tmpfs size=2m,noexec,{boot}"),
        )
        .replace("tmpfs /srv/b/inner", &format!("tmpfs /srv/b tmpfs {boot}\r\ntmpfs /srv/b/inner"));
    assert_eq!(host.read("/etc/fstab"), after);
    host.sh("test -e /srv/a/kept; findmnt /srv/a | grep noexec | grep size=2048k");

    host.converge(&mounts(""));
    assert_eq!(host.read("/etc/fstab"), before);
    host.sh(
        "test -e /srv/a/kept; test ! -e /srv/b; findmnt /srv/a | grep -v noexec | grep size=1024k",
    );
}

#[test]
fn a_bind_mount_comes_between_its_source_and_its_files_and_back_after_a_boot() {
    let host = Host::debian();
    let manifest = config(
        "
        files:
          - {path: /srv/view/file, content: x}
          - {path: /srv/real, type: Directory}
        mounts:
          - {path: /srv/view, source: /srv/real, type: none, options: [bind]}
          - {path: /srv/locked, source: /srv/real, type: none, options: [bind, ro]}",
    );
    host.converge(&manifest);
    host.reboot();
    host.sh("grep x /srv/real/file /srv/view/file /srv/locked/file; ! touch /srv/locked/other");
    host.unchanged(&manifest);
}

#[test]
fn nothing_is_hidden_or_torn_away() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir full foreign busy; touch full/data; ln -s full link; : >/etc/fstab
        mount -t ramfs ramfs foreign; mount -t tmpfs tmpfs busy
        systemd-run --quiet --service-type exec --unit holder --working-directory /srv/busy sleep infinity");
    let entries = [
        tmpfs("/srv/full", ""),
        tmpfs("/srv/foreign", ""),
        tmpfs("/srv/link", ""),
        tmpfs("/srv/typo", "options: [sise=1m]"),
        "{path: /srv/disk, source: UUID=0a1b, type: ext4}".to_owned(),
        "{path: /srv/busy, state: Absent}".to_owned(),
    ];
    let holder = format!("sleep (pid {})", host.unit_property("holder", "MainPID"));
    host.fail(&mounts(&entries.join(",")))
        .assert_reason("mount:/srv/full", "DirectoryNotEmpty", &["overExisting"])
        .assert_reason("mount:/srv/foreign", "MountFailed", &["ramfs"])
        .assert_reason("mount:/srv/link", "WrongType", &["symbolic link"])
        .assert_reason("mount:/srv/typo", "MountFailed", &["options"])
        .assert_reason("mount:/srv/disk", "NotFound", &["UUID=0a1b"])
        .assert_reason("mount:/srv/busy", "InUse", &[&holder]);
    assert_eq!(host.read("/etc/fstab"), "", "what doesn't mount is not listed");

    host.sh("systemctl stop holder");
    let allowed = [
        tmpfs("/srv/full", "overExisting: true"),
        tmpfs("/srv/foreign", "overExisting: true"),
        entries[5].clone(),
    ];
    host.converge(&mounts(&allowed.join(",")));
    host.sh("test ! -e /srv/full/data; ! mountpoint /srv/busy");
    host.converge(&mounts(""));
    host.sh("test -e /srv/full/data; mountpoint /srv/busy; test $(findmnt -no FSTYPE /srv/foreign) = ramfs");

    host.refuse(&mounts(&tmpfs("/var/lib", "")), &["can't do without /var/lib"]);
}

#[test]
fn a_mount_point_has_one_line_in_fstab_however_its_path_is_spelled() {
    let host = Host::debian();
    let before = "tmpfs /srv/real/gone tmpfs size=1m\ntmpfs /srv/link/twice tmpfs size=1m\n\
        tmpfs //srv/real/./twice/ tmpfs size=3m\n";
    host.write("/etc/fstab", before);
    host.sh("cd /srv; mkdir -p real/gone real/twice; ln -s real link; mount real/gone; mount link/twice");
    let twice = tmpfs("/srv/link/twice", "options: [size=2m]");
    host.converge(&mounts(&format!("{{path: /srv/link/gone, state: Absent}}, {twice}")));
    assert_eq!(host.sh("cut -d , -f 1 /etc/fstab"), "tmpfs /srv/real/twice tmpfs size=2m");
    host.reboot();
    host.sh("findmnt /srv/real/twice | grep size=2048k; ! mountpoint /srv/real/gone");
    host.converge(&mounts(""));
    assert_eq!(host.sh("sort /etc/fstab"), host.sh(&format!("printf '{before}' | sort")));
}

#[test]
fn a_mount_stays_until_the_one_that_replaces_it_has_worked() {
    let host = Host::debian();
    host.sh("mkdir /srv/one /srv/two; touch /srv/one/file /srv/two/other");
    let both = |file_system: &str, source: &str, option: &str| {
        mounts(&format!(
            "{{path: /srv/cache, source: tmpfs, type: {file_system}}},
            {{path: /srv/view, source: {source}, type: none, options: [{option}]}}"
        ))
    };
    host.converge(&both("tmpfs", "/srv/one", "bind"));
    host.sh("chmod 710 /srv/cache");
    let fstab = host.read("/etc/fstab");
    host.fail(&both("tmpsf", "/srv/one", "bnid"))
        .assert_reason("mount:/srv/cache", "MountFailed", &["old mount stays"])
        .assert_reason("mount:/srv/view", "MountFailed", &["old mount stays"]);
    host.sh("test $(stat -c %a /srv/cache) = 710; test -e /srv/view/file");
    assert_eq!(host.read("/etc/fstab"), fstab);
    host.converge(&both("tmpfs", "/srv/two", "bind"));
    host.sh("test -e /srv/view/other; test $(findmnt -n /srv/view | wc -l) = 1");
}

#[test]
fn a_mount_point_takes_no_writes_while_its_mount_is_missing() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir disk adopted absent itself; echo tmpfs /srv/adopted tmpfs defaults >/etc/fstab
        mount adopted");
    let entries = [
        "{path: /srv/data, source: /srv/disk, type: none, options: [bind]}",
        "{path: /srv/itself, source: /srv/itself, type: none, options: [bind, nodev]}",
        &tmpfs("/srv/adopted", ""),
    ];
    assert_eq!(host.run(&["--audit"], &mounts(entries[2]), 0).plan(), [""; 0], "it complies");
    host.converge(&mounts(&entries.join(",")));
    host.sh("cd /srv; touch data/a itself/a adopted/a; umount adopted; mv disk unplugged; touch disk; ! touch adopted/a");
    host.reboot();
    host.sh("! mountpoint /srv/data && ! mkdir /srv/data/inner");

    host.fail(&mounts(&format!(
        "{}, {{path: /srv/absent, source: UUID=0a1b, type: ext4}}",
        entries[2]
    )))
    .assert_reason("mount:/srv/absent", "NotFound", &["UUID=0a1b"]);
    host.sh("test ! -e /srv/data; ! touch /srv/absent/a");
    host.converge(&mounts("{path: /srv/adopted, state: Absent}"));
    host.sh("touch /srv/absent/a /srv/adopted/a");
}

#[test]
fn a_mount_is_not_ready_where_a_boot_would_give_another() {
    let host = Host::debian();
    let unit = |name: &str, options: &str| {
        let text = format!(
            "[Mount]\nWhat=tmpfs\nWhere=/srv/{name}\nType=tmpfs\nOptions={options}\n[Install]\nWantedBy=local-fs.target\n"
        );
        host.write(&format!("/etc/systemd/system/srv-{name}.mount"), text);
    };
    for (name, options) in [("unit", "size=9m"), ("same", "size=1m"), ("back", "")] {
        unit(name, options);
    }
    host.write("/etc/systemd/system/srv-drop\\x2din.mount.d/a.conf", "[Mount]\nOptions=ro\n");
    host.sh("systemctl mask srv-masked.mount; systemctl enable srv-back.mount");
    let sized = |name: &str| tmpfs(&format!("/srv/{name}"), "options: [size=1m]");
    let all = ["unit", "same", "drop-in", "masked"].map(sized).join(",");
    let manifest = mounts(&format!("{all}, {{path: /srv/back, state: Absent}}"));
    let report = host.fail(&manifest);
    report
        .assert_reason("mount:/srv/unit", "Overridden", &["srv-unit.mount", "Options="])
        .assert_reason("mount:/srv/drop-in", "Overridden", &["a.conf"])
        .assert_reason("mount:/srv/masked", "NotInEffect", &["unmask"])
        .assert_reason("mount:/srv/back", "Overridden", &["srv-back.mount"]);
    host.converge(&mounts(&sized("same")));

    host.sh("mkdir /etc/systemd/system-generators; ln -s /dev/null /etc/systemd/system-generators/systemd-fstab-generator");
    host.fail(&mounts(&sized("same"))).assert_reason("mount:/srv/same", "NotInEffect", &["masks"]);
    host.sh("cd /etc/systemd/system-generators; rm *; ln -s /bin/true systemd-fstab-generator");
    host.fail(&mounts(&sized("same"))).assert_reason(
        "mount:/srv/same",
        "NotInEffect",
        &["fstab=no"],
    );
}

#[test]
fn an_option_that_the_running_mount_lacks_is_set_or_reported() {
    let host = Host::debian();
    let with = |options: &str| mounts(&tmpfs("/srv/a", &format!("options: [{options}]")));
    host.converge(&with("size=1m, mode=755"));
    host.sh("mount -o remount,size=5m /srv/a");
    host.converge(&with("size=1m, mode=755")).assert_changes(&["mount:/srv/a remount"]);

    // A remount of tmpfs takes a new mode without an error, and ignores it.
    let private = with("size=1m, mode=700");
    host.fail(&private).assert_reason("mount:/srv/a", "NotInEffect", &["mode", "reboot"]);
    host.sh("umount /srv/a");
    host.converge(&private);
    assert_eq!(host.stat("/srv/a", "%a"), "700");

    host.fail(&mounts("{path: /srv/b, source: /opt, type: none, options: [bind, noexce]}"))
        .assert_reason("mount:/srv/b", "NotInEffect", &["noexce"]);
}

#[test]
fn a_mount_that_another_has_covered_is_made_again() {
    let host = Host::debian();
    let inner = tmpfs("/srv/outer/inner", "");
    host.converge(&mounts(&inner));
    host.converge(&mounts(&format!("{inner}, {}", tmpfs("/srv/outer", "overExisting: true"))));
    host.sh("mountpoint /srv/outer/inner");
}

#[test]
fn network_mounts_converge_and_put_no_cycle_into_the_boot() {
    let host = Host::debian();
    // Like mount.efs, this helper mounts another source and type than it is given.
    host.write("/sbin/mount.efs", "#!/bin/sh\nexec mount -i -t tmpfs \"proxy-for-$1\" \"$2\"\n");
    host.write("/etc/fstab", "127.0.0.1:/export /srv/nfs nfs nofail\n");
    host.sh(
        "chmod +x /sbin/mount.efs; cp /sbin/mount.efs /sbin/mount.gfs2; mkdir -p /srv/nfs/part",
    );
    let all = |share: &str| {
        let entries = [
            &format!("{{path: /srv/efs, source: '{share}:/', type: efs}}"),
            "{path: /srv/cluster, source: 'a:b', type: gfs2}",
            "{path: /srv/part, source: /srv/nfs/part, type: none, options: [bind]}",
            &tmpfs("/srv/nfs/inner", ""),
            &tmpfs("/srv/late", "options: [x-systemd.after=systemd-user-sessions.service]"),
        ];
        mounts(&entries.join(","))
    };
    host.write(
        "/etc/systemd/system/uplink.service",
        "[Unit]\nBefore=network-online.target\n[Service]\nExecStart=/bin/true\n",
    );
    host.sh("systemctl add-wants network-online.target uplink.service; systemctl add-wants multi-user.target remote-fs.target");
    host.converge(&all("fs-1"));
    let found =
        host.sh("systemd-analyze verify --generators=yes --man=no multi-user.target 2>&1 || true");
    assert!(!found.contains("cycle"), "{found}");
    host.converge(&all("fs-2")).assert_changes(&["mount:/srv/efs unmount, mount, edit fstab"]);
    assert_eq!(host.sh("findmnt -no SOURCE /srv/efs"), "proxy-for-fs-2:/");
}

#[test]
fn revert_leaves_a_mount_that_someone_else_has_made_since() {
    let host = Host::debian();
    host.write("/etc/fstab", "tmpfs /srv/gone tmpfs size=1m\n");
    host.sh("mkdir /srv/gone; mount /srv/gone");
    let ours =
        ["named", "sized", "listed"].map(|it| tmpfs(&format!("/srv/{it}"), "options: [size=1m]"));
    host.converge(&mounts(&format!("{}, {{path: /srv/gone, state: Absent}}", ours.join(","))));
    host.sh("cd /srv; umount named sized; mount -t ramfs theirs gone
        mount -t tmpfs -o size=1m theirs named; mount -t tmpfs -o size=7m tmpfs sized
        sed -i 's|^tmpfs /srv/listed .*|tmpfs /srv/listed tmpfs size=1m|' /etc/fstab
        touch named/data sized/data listed/data gone/data");
    host.converge(&mounts(""));
    host.sh("cd /srv; ls named/data sized/data listed/data gone/data; grep /srv/listed /etc/fstab");
}

/// Each makes a device that looks blank to some tool. The last has lost its first GPT header.
const SIGNED: [(&str, &str); 6] = [
    ("ext2", "mkfs.ext2 -q DISK"),
    ("swap", "mkswap DISK"),
    ("dos", "echo 'label: dos' | sfdisk -q DISK"),
    (
        "crypto_LUKS",
        "echo a | cryptsetup -q luksFormat --type luks1 --pbkdf-force-iterations 1000 DISK",
    ),
    ("gpt", "printf 'label: gpt\\n,\\n' | sfdisk -q DISK"),
    (
        "PMBR",
        "echo 'label: gpt' | sfdisk -q DISK; dd if=/dev/zero of=DISK bs=512 seek=1 count=1 conv=notrunc",
    ),
];

#[test]
fn a_disk_with_any_signature_is_left_byte_for_byte_in_a_virtual_machine() {
    let host = Host::vm();
    host.sh("modprobe loop");
    let mut entries = Vec::new();
    for (number, (_, make)) in SIGNED.iter().enumerate() {
        let disk = format!("/run/disk{number}");
        host.sh(&format!(
            "truncate -s 8M {disk}; {}; losetup /dev/loop{number} {disk}",
            make.replace("DISK", &disk)
        ));
        entries.push(format!(
            "{{path: /mnt/{number}, source: /dev/loop{number}, type: ext4, format: true}}"
        ));
    }
    entries.push("{path: /mnt/blank, source: /dev/nvme0n3, type: ext4}".to_owned());
    let digests = || host.sh("sync; cksum /run/disk*; head -c 4M /dev/nvme0n3 | cksum");
    let before = digests();
    let report = host.fail(&mounts(&entries.join(",")));
    for (number, (signature, _)) in SIGNED.iter().enumerate() {
        report.assert_reason(&format!("mount:/mnt/{number}"), "DeviceNotBlank", &[signature]);
    }
    report.assert_reason("mount:/mnt/blank", "MountFailed", &["format: true"]);
    assert_eq!(digests(), before);

    // One of the very type is mounted with its data, by whatever name.
    host.sh("mkdir /run/data; echo kept >/run/data/file; mkfs.ext4 -q -L data -d /run/data /dev/nvme0n3");
    host.converge(&mounts("{path: /data, source: /dev/nvme0n3, type: ext4, format: true}"));
    host.converge(&mounts("{path: /data, source: LABEL=data, type: ext4}"))
        .assert_changes(&["mount:/data edit fstab"]);
    host.fail(&mounts("{path: /data, source: nvme0n3, type: ext4}")).assert_reason(
        "mount:/data",
        "MountFailed",
        &["old mount stays"],
    );
    assert_eq!(host.read("/data/file"), "kept\n");
}

#[test]
fn a_read_only_rbind_with_a_writable_mount_inside_is_not_in_effect() {
    let host = Host::debian();
    host.sh("mkdir -p /srv/data/inner; mount -t tmpfs inner /srv/data/inner");
    let mount = "mounts: [{path: /mnt/view, source: /srv/data, type: none, options: [rbind, ro]}]";
    host.fail(&config(mount)).assert_reason("mount:/mnt/view", "NotInEffect", &["/mnt/view/inner"]);
}
