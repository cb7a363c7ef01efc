//! The commands that the README and the manual show.

use std::fs;

use hostconfig_e2e::repo_path;

/// A block with one of these builds or installs something.
const SETTING_UP: [&str; 6] =
    ["make ", "cargo ", "helm ", "tar ", "e2e/lab release", "deploy/install.yaml"];

pub struct Block {
    /// From the repository's root.
    pub page: String,
    pub commands: Vec<Shown>,
}

pub struct Shown {
    pub command: String,
    /// What the page shows below it.
    pub output: String,
}

impl Block {
    /// Reads commands that follow `$ `, each with its output.
    pub fn of_console(page: &str, text: &str) -> Self {
        let text = format!("\n{text}");
        let shown = |part: &str| {
            let (command, output) = part.split_once('\n').unwrap_or((part, ""));
            Shown { command: command.trim().to_owned(), output: output.to_owned() }
        };
        Self { page: page.to_owned(), commands: text.split("\n$ ").skip(1).map(shown).collect() }
    }

    pub fn has(&self, words: &str) -> bool {
        self.commands.iter().any(|it| it.command.contains(words))
    }

    pub fn sets_up(&self) -> bool {
        SETTING_UP.iter().any(|words| self.has(words))
    }
}

/// Each with its text, the README first.
fn pages() -> Vec<(String, String)> {
    let mut pages = vec!["README.md".to_owned()];
    for folder in ["docs", "docs/guides", "docs/reference", "docs/resources", "examples"] {
        let entries = fs::read_dir(repo_path(folder)).expect("the folder exists").flatten();
        let paths = entries.map(|it| format!("{folder}/{}", it.file_name().display()));
        pages.extend(paths.filter(|path| path.ends_with(".md")));
    }
    pages.sort();
    let read = |page: String| {
        let text = fs::read_to_string(repo_path(&page)).expect("it is text");
        (page, text)
    };
    pages.into_iter().map(read).collect()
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
        let console = match language.as_str() {
            "sh" => {
                let lines = body.lines().filter(|line| !line.trim().is_empty());
                lines.map(|line| format!("$ {line}\n")).collect()
            }
            "console" => body,
            "yaml" | "rust" | "mermaid" | "" => return None,
            other => panic!("{page} has a block of {other}, which may be commands"),
        };
        Some(Block::of_console(&page, &console))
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
