//! The commands that the README and the manual show.

use std::{fs, path::PathBuf};

use hostconfig_e2e::repo_path;

/// A block with one of these builds or installs something.
const SETTING_UP: [&str; 6] =
    ["make ", "cargo ", "helm ", "kind ", "e2e/lab release", "deploy/install.yaml"];

pub struct Block {
    /// From the repository's root.
    pub page: String,
    pub commands: Vec<Shown>,
}

pub struct Shown {
    pub command: String,
    /// Its output on the page has a ✗.
    pub fails: bool,
}

impl Block {
    pub fn sets_up(&self) -> bool {
        self.commands.iter().any(|it| SETTING_UP.iter().any(|word| it.command.contains(word)))
    }
}

/// Each with its text, the README first.
fn pages() -> Vec<(String, String)> {
    let within = |folder: &'static str| {
        let names = fs::read_dir(repo_path(folder))
            .expect("the folder exists")
            .flatten()
            .map(|it| PathBuf::from(it.file_name()));
        names
            .filter(|name| name.extension().is_some_and(|it| it == "md"))
            .map(move |name| format!("{folder}/{}", name.display()))
    };
    let mut pages =
        Vec::from_iter(["docs", "docs/resources", "examples"].into_iter().flat_map(within));
    pages.push("README.md".to_owned());
    pages.sort();
    pages
        .into_iter()
        .map(|page| (fs::read_to_string(repo_path(&page)).expect("it is text"), page))
        .map(|(text, page)| (page, text))
        .collect()
}

/// Each with its page and language.
fn fenced() -> Vec<(String, String, String)> {
    let mut all = Vec::new();
    for (page, text) in pages() {
        for block in text.split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').expect("a block has lines");
            all.push((page.clone(), language.to_owned(), body.to_owned()));
        }
    }
    all
}

pub fn blocks() -> Vec<Block> {
    let block = |(page, language, body): (String, String, String)| {
        let body = body.replace("\\\n", "");
        let shown = |command: &str, output: &str| Shown {
            command: command.trim().to_owned(),
            fails: output.contains('✗'),
        };
        let commands = match language.as_str() {
            "sh" => Vec::from_iter(
                body.lines().filter(|line| !line.trim().is_empty()).map(|line| shown(line, "")),
            ),
            "console" => body
                .split("$ ")
                .skip(1)
                .filter_map(|it| it.split_once('\n'))
                .map(|(line, output)| shown(line, output))
                .collect(),
            "yaml" | "rust" | "mermaid" | "" => return None,
            other => panic!("{page} has a block of {other}, which may be commands"),
        };
        Some(Block { page, commands })
    };
    fenced().into_iter().filter_map(block).collect()
}

/// The manifests that begin with their file's name, in a comment.
pub fn files() -> Vec<(String, String)> {
    let file = |(_, _, body): (String, String, String)| {
        let name = body.lines().next()?.strip_prefix("# ").filter(|it| it.ends_with(".yaml"))?;
        Some((name.to_owned(), body.clone()))
    };
    fenced().into_iter().filter_map(file).collect()
}

/// Those of kubectl and Helm that stand in a sentence or a table.
pub fn mentions() -> Vec<String> {
    let mut all = Vec::new();
    for (_, text) in pages() {
        let spans =
            text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        all.extend(
            spans
                .filter(|it| it.starts_with("kubectl ") || it.starts_with("helm "))
                .map(|it| it.replace('\n', " ")),
        );
    }
    all.retain(|it| !it.ends_with(" ARGS"));
    all.sort();
    all.dedup();
    all
}
