//! Someone who types the manual's commands into a shell.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use hostconfig_e2e::{Host, repo_path};
use tempfile::TempDir;

use super::pages::{self, Block, Shown};
use crate::plugin::{building_into, built, save, target_directory, utf8};

/// A shell in a folder with the checkout's files, and with those that the pages have the reader write.
pub struct Reader {
    folder: TempDir,
    host: Host,
    /// The directory of a plugin that the reader has already.
    plugin: Option<PathBuf>,
    /// The pages' placeholders, and what the reader puts in their place.
    pub places: Vec<(&'static str, String)>,
}

impl Reader {
    pub fn with_plugin() -> Self {
        Self { plugin: Some(built()), ..Self::without_plugin() }
    }

    pub fn without_plugin() -> Self {
        let (folder, host) =
            (tempfile::tempdir().expect("there is a temporary folder"), Host::debian());
        let at = |name: &str| folder.path().join(name);
        for name in ["charts", "deploy", "dist", "e2e", "examples"] {
            symlink(repo_path(name), at(name)).expect("the folder is writable");
        }
        for name in [".cargo/bin", ".local/bin", "configs"] {
            fs::create_dir_all(at(name)).expect("the folder is writable");
        }
        let haproxy =
            fs::read_to_string(repo_path("examples/haproxy.yaml")).expect("the example exists");
        host.write("/srv/haproxy.yaml", &haproxy);
        let with_mode = haproxy.replace("validate:", "mode: 0644\n      validate:");
        let files = [("haproxy.yaml".to_owned(), haproxy), ("configs/web.yaml".into(), with_mode)];
        for (name, text) in files.into_iter().chain(pages::files()) {
            // The lab's kubelet has its config elsewhere than kubeadm's.
            let text = text.replace("/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet.yaml");
            save(folder.path(), &name, &text);
        }
        let checkout = format!("file://{}", utf8(&repo_path(".")));
        let places = vec![("NODE", "node-1".into()), ("GIT_URL", checkout)];
        Self { folder, host, plugin: None, places }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn shell(&self, command: &str) -> (Option<i32>, String) {
        let fill = |text: String, (name, value): &(&str, String)| text.replace(name, value);
        let command = self.places.iter().fold(command.to_owned(), fill);
        let script = format!("exec 2>&1\n{}\n{command}", include_str!("stand-ins.sh"));
        let mut shell = building_into(&target_directory().join("tmp/installed"), "bash");
        let home = env::home_dir().expect("HOME is set");
        // The toolchain and the caches stay where they are, though HOME moves.
        for (name, usual) in
            [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("XDG_CACHE_HOME", ".cache")]
        {
            shell.env(name, env::var_os(name).unwrap_or(home.join(usual).into()));
        }
        let own = [".local/bin", ".cargo/bin"].map(|name| self.folder().join(name));
        let path = env::var_os("PATH").expect("PATH is set");
        let path = self.plugin.iter().cloned().chain(own).chain(env::split_paths(&path));
        let output = shell
            .args(["-eo", "pipefail", "-c", &script])
            .current_dir(self.folder())
            .env("PATH", env::join_paths(path).expect("no directory has a colon"))
            .env("HOME", self.folder())
            .env("CHECKOUT", repo_path("."))
            .env("HOST", self.host.name())
            .output()
            .expect("there is a bash");
        (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs each command, and returns all that they print. Outside the reference, whose samples come from
    /// many clusters, a command must also print each line that the page shows.
    #[track_caller]
    pub fn follow(&self, Block { page, commands }: &Block) -> String {
        let (mut variables, mut printed) = (String::new(), String::new());
        for Shown { command, output: shown } in commands {
            let (code, output) = self.shell(&format!("{variables}{command}"));
            println!("{page}$ {command}\n{output}");
            let may_find =
                [" plan ", "hostconfig audit", " --audit "].iter().any(|it| command.contains(it));
            let is_as_shown = code == Some(0)
                || (may_find && code == Some(2))
                || (shown.contains('✗') && output.contains('✗'));
            assert!(is_as_shown, "{page}: `{command}` exited {code:?}");
            let lines = Vec::from_iter(output.lines().map(without_particulars));
            for line in shown.lines().filter(|_| !page.starts_with("docs/reference")) {
                let is_printed = line.trim() == "..." || lines.contains(&without_particulars(line));
                assert!(is_printed, "{page}: `{command}` did not print: {line}");
            }
            if command.split(' ').next().is_some_and(|word| word.contains("=$(")) {
                variables += &format!("{command}\n");
            }
            printed += &output;
        }
        printed
    }
}

/// The line's words, less the times, hashes and nodes' numbers that differ from run to run.
fn without_particulars(line: &str) -> String {
    let line = line.replace("just now", "0s ago");
    let varies = |word: &str| {
        let is_count = word.chars().all(|c| c.is_ascii_digit() || c == '/') && word.len() <= 3;
        word.contains(|c: char| c.is_ascii_digit()) && !is_count
    };
    Vec::from_iter(line.split_whitespace().map(|word| if varies(word) { "#" } else { word }))
        .join(" ")
}
