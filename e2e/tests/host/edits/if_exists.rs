//! An edit with `ifExists` waits for its file.

use hostconfig_e2e::Host;

use crate::agent::*;

const PATH: &str = "/srv/later/config";

#[test]
fn a_file_that_appears_is_edited_and_reverted() {
    let host = Host::debian();
    let merge = "merge: {format: Env, content: SELINUX=permissive}";
    let edit = format!("fileEdits: [{{name: a, path: {PATH}, ifExists: true, {merge}}}]");
    let manifest = reverting("test", &edit);
    host.run(&["--audit"], &manifest, 0);
    let watch = host.watch(&manifest);
    watch.ready();
    assert!(!host.exists("/srv/later"));
    host.write(PATH, "SELINUX=enforcing\n");
    watch.repaired(1);
    assert_eq!(host.read(PATH), "SELINUX=permissive\n");
    drop(watch);
    host.converge(&reverting("test", ""));
    assert_eq!(host.read(PATH), "SELINUX=enforcing\n");

    host.converge(&manifest);
    host.sh(&format!("rm {PATH}"));
    host.converge(&reverting("test", ""));
    assert!(!host.exists(PATH));
}
