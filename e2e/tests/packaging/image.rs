//! Builds for workstations. `uname` and `docker` are stand-ins, so this needs no Mac or Docker.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use hostconfig_e2e::repo_path;

const UNAME: &str = r#"case $1 in -s) echo Darwin ;; -m) echo arm64 ;; esac"#;
/// A run gives the binaries as a tar archive, and a build needs them where the Dockerfile looks.
const DOCKER: &str = r#"
for last; do :; done
case $1 in
  run) mkdir -p made; echo "$last" >made/hostconfig-agent; tar -cf - -C made . ;;
  buildx) echo "$4" $(cat dist/linux-*/hostconfig-agent) >"${9#type=oci,dest=}" ;;
  build) echo "$3" $(cat "dist/linux-${5#TARGETARCH=}/hostconfig-agent") >built ;;
  save) cp built "$3" ;;
esac"#;

#[test]
fn on_a_mac_every_architecture_is_compiled_in_a_container() {
    for (arches, image) in [
        ("amd64 arm64", "linux/amd64,linux/arm64 x86_64-linux-gnu aarch64-linux-gnu\n"),
        ("native", "linux/arm64 aarch64-linux-gnu\n"),
    ] {
        let checkout = tempfile::tempdir().unwrap();
        let path = |name: &str| checkout.path().join(name);
        for (name, text) in [("uname", UNAME), ("docker", DOCKER), ("cargo", "exit 1")] {
            fs::write(path(name), format!("#!/bin/sh -e\n{text}")).unwrap();
            fs::set_permissions(path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for name in ["Makefile", "Cargo.toml", "tools"] {
            std::os::unix::fs::symlink(repo_path(name), path(name)).unwrap();
        }
        let made = Command::new("make")
            .args(["image", "BUILDER=docker", &format!("ARCHES={arches}")])
            .current_dir(&checkout)
            .env("PATH", format!("{}:{}", checkout.path().display(), env::var("PATH").unwrap()))
            .output()
            .unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        assert_eq!(fs::read_to_string(path("dist/hostconfig.tar")).unwrap(), image);
    }
}

/// getaddrinfo loads the machine's own NSS modules, which a static glibc may not match. The linker
/// warns of just that.
#[test]
fn only_the_images_programs_are_linked_statically() {
    assert!(!crate::read("tools/release").contains("crt-static"));
    let plugin =
        Command::new("make").args(["--dry-run", "plugin"]).current_dir(repo_path(".")).output();
    let commands = String::from_utf8(plugin.unwrap().stdout).unwrap();
    assert!(
        commands.contains("kubectl-hostconfig") && !commands.contains("crt-static"),
        "{commands}"
    );
    let is_made_static = |name: &str| {
        let mut wrapper = Command::new(repo_path("tools/static-rustc"));
        !wrapper
            .arg("echo")
            .env("CARGO_BIN_NAME", name)
            .output()
            .unwrap()
            .stdout
            .trim_ascii()
            .is_empty()
    };
    assert_eq!(["hostconfig-agent", "kubectl-hostconfig"].map(is_made_static), [true, false]);
}
