//! Runs every command that the README and the manual show. `stand-ins.sh` says where each goes.

mod pages;

use std::{env, fs, os::unix::fs::symlink, process::Command};

use hostconfig_e2e::{Cluster, Host, lab, repo_path};
use serde_json::json;
use tempfile::TempDir;

use self::pages::{Block, Shown};
use super::{building_into, built, save, target_directory, utf8};
use crate::{config::IN_NAMESPACE, traces::Traces};

/// A reader's shell, in a folder with the checkout's files and those that the pages have them write.
struct Reader {
    folder: TempDir,
    host: Host,
}

impl Reader {
    fn new() -> Self {
        let (folder, host) =
            (tempfile::tempdir().expect("there is a temporary folder"), Host::debian());
        let at = |name: &str| folder.path().join(name);
        for name in ["charts", "deploy", "dist", "e2e", "examples"] {
            symlink(repo_path(name), at(name)).expect("the folder is writable");
        }
        for name in [".cargo/bin", "configs"] {
            fs::create_dir_all(at(name)).expect("the folder is writable");
        }
        let haproxy =
            fs::read_to_string(repo_path("examples/haproxy.yaml")).expect("the example exists");
        host.write("/srv/haproxy.yaml", &haproxy);
        let files = [
            ("haproxy.yaml", haproxy.clone()),
            ("configs/web.yaml", haproxy.replace("validate:", "mode: 0644\n      validate:")),
            ("kubelet.yaml", config("kubelet", json!({}))),
        ];
        for (name, text) in
            files.map(|(name, text)| (name.to_owned(), text)).into_iter().chain(pages::files())
        {
            save(folder.path(), &name, &text);
        }
        Self { folder, host }
    }

    fn shell(&self, script: &str) -> (Option<i32>, String) {
        let places = [
            ("NODE", "node-1"),
            ("REGISTRY", "lab.invalid"),
            ("URL", &format!("file://{}", utf8(&repo_path(".")))),
        ];
        let words = script.split_inclusive(|c: char| !c.is_ascii_alphabetic()).map(|word| {
            let place = places.iter().find(|(name, _)| {
                word.trim_end_matches(|c: char| !c.is_ascii_alphabetic()) == *name
            });
            place.map_or(word.to_owned(), |(name, value)| word.replace(name, value))
        });
        let script = format!("{}\n{}", include_str!("stand-ins.sh"), String::from_iter(words));
        let mut shell: Command = building_into(&target_directory().join("tmp/installed"), "bash");
        let home = env::home_dir().expect("HOME is set");
        // These stay where they are, though HOME moves.
        for (name, usual) in
            [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("XDG_CACHE_HOME", ".cache")]
        {
            shell.env(name, env::var_os(name).unwrap_or(home.join(usual).into()));
        }
        let output = shell
            .args(["-eo", "pipefail", "-c", &script])
            .current_dir(self.folder.path())
            .env("PATH", format!("{}:{}", utf8(&built()), env::var("PATH").expect("PATH is set")))
            .env("HOME", self.folder.path())
            .env("CHECKOUT", repo_path("."))
            .env("HOST", self.host.name())
            .output()
            .expect("there is a bash");
        (
            output.status.code(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    }

    #[track_caller]
    fn follow(&self, Block { page, commands }: &Block) {
        let mut variables = String::new();
        for Shown { command, fails } in commands {
            let (code, output) = self.shell(&format!("{variables}{command}"));
            println!("{page}$ {command}\n{output}");
            let may_find =
                [" plan ", "hostconfig audit", " --audit "].iter().any(|it| command.contains(it));
            let is_as_shown = code == Some(0)
                || (may_find && code == Some(2))
                || (*fails && output.contains('✗'));
            assert!(is_as_shown, "{page}: `{command}` exited {code:?}");
            if command.split(' ').next().is_some_and(|word| word.contains("=$(")) {
                variables += &format!("{command}\n");
            }
        }
    }
}

fn config(name: &str, mut spec: serde_json::Value) -> String {
    spec["allNodes"] = json!(true);
    json!({"apiVersion": "hostconfig.dev/v1alpha1", "kind": "HostConfig", "metadata": {"name": name}, "spec": spec}).to_string()
}

#[test]
fn every_command_for_a_running_cluster_works() {
    let (cluster, reader) = (Cluster::get(), Reader::new());
    cluster.nodes().iter().for_each(Traces::purge_haproxy);
    // Other tests leave updates behind that only some of the nodes can get.
    cluster.apply(&config("patching", json!({"updates": {"exclude": ["*"]}})));
    let blocks = Vec::from_iter(pages::blocks().into_iter().filter(|block| !block.sets_up()));
    assert!(blocks.len() > 10);
    blocks.iter().for_each(|block| reader.follow(block));
    // Many are only a command's name, so its words and flags are all that can be tried.
    for mention in pages::mentions() {
        let lacks_value = [" -f", " --node"].iter().any(|flag| mention.ends_with(flag));
        let value = if lacks_value { "value" } else { "" };
        let command = format!("{} {value} --help", mention.replace("CONFIG", "haproxy"));
        let (code, output) = reader.shell(&command);
        assert_eq!(code, Some(0), "{mention}: {output}");
    }
    cluster.kubectl(&["delete", "hostconfigs", "--all", "--timeout=90s"]);
    cluster.nodes().iter().for_each(Traces::purge_haproxy);
}

#[test]
fn every_command_that_builds_or_installs_works() {
    let blocks = Vec::from_iter(pages::blocks().into_iter().filter(Block::sets_up));
    assert!(blocks.len() > 5);
    for block in &blocks {
        let installs = block
            .commands
            .iter()
            .any(|it| it.command.contains("helm install") || it.command.contains("install.yaml"));
        let (cluster, reader) = (Cluster::get(), Reader::new());
        let uninstall = || {
            lab(&[
                "helm",
                "uninstall",
                "hostconfig",
                IN_NAMESPACE,
                "--ignore-not-found",
                "--no-hooks",
            ]);
            cluster.kubectl(&["delete", "--filename=deploy/install.yaml", "--ignore-not-found"]);
        };
        if installs {
            uninstall();
        }
        reader.follow(block);
        if installs {
            uninstall();
        }
    }
}
