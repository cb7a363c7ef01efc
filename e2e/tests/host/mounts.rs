//! Mounts. Block devices need a kernel of their own.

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
    assert_eq!(host.read("/data/file"), "kept\n");
}
