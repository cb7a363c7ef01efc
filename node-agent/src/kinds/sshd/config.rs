//! Reads sshd's config files in sshd's own order. This tells which files to watch, when to ask sshd
//! again, and which line to name in a message.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use sha2::{Digest, Sha256};

use super::{include, options, words::arguments};
use crate::{host::Host, kinds::contract::Watch};

pub const DIRECTORY: &str = "/etc/ssh";
pub const DROP_INS: &str = "/etc/ssh/sshd_config.d";
/// sshd reads the first of these that exists. The second is openSUSE's.
pub const MAIN_FILES: [&str; 2] = ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"];
/// sshd limits nested `Include` lines to the same depth.
const MAX_INCLUDE_DEPTH: usize = 16;
/// Files that include each other would otherwise be read a vast number of times.
const MAX_FILES: usize = 1000;

/// Old names that sshd still accepts, each with the name that `sshd -T` prints.
const ALIASES: [(&str, &str); 6] = [
    ("challengeresponseauthentication", "kbdinteractiveauthentication"),
    ("dsaauthentication", "pubkeyauthentication"),
    ("hostbasedacceptedkeytypes", "hostbasedacceptedalgorithms"),
    ("keepalive", "tcpkeepalive"),
    ("pubkeyacceptedkeytypes", "pubkeyacceptedalgorithms"),
    ("skeyauthentication", "kbdinteractiveauthentication"),
];

/// Whether sshd could read this file, going only by its name.
pub fn may_be_config(path: &Path) -> bool {
    path.starts_with(DIRECTORY) || path.to_string_lossy().contains("sshd")
}

/// One line that is neither blank nor a comment.
#[derive(Clone, PartialEq)]
pub struct Directive {
    /// The keyword as it is written.
    pub name: String,
    /// The keyword in lower case, with an old name replaced by the current one.
    pub keyword: String,
    pub arguments: Vec<String>,
    pub text: String,
}

pub struct Located {
    pub directive: Directive,
    /// The file's path, without links.
    pub file: Rc<Path>,
    pub line: usize,
    /// The criteria of each `Match` that the line is under. A global line has none.
    pub criteria: Vec<String>,
}

#[derive(Default)]
pub struct Config {
    pub lines: Vec<Located>,
    /// The files that sshd reads, without links.
    pub files: Vec<Rc<Path>>,
    /// The settings on sshd's command line.
    pub options: Vec<String>,
    pub watches: Vec<Watch>,
    /// A digest of the options, and of the names and contents of the files.
    pub digest: Sha256,
}

pub fn current_name(keyword: &str) -> String {
    let keyword = keyword.to_lowercase();
    let alias = ALIASES.iter().find(|(old, _)| *old == keyword);
    alias.map_or(keyword, |(_, new)| (*new).to_owned())
}

/// Returns the keywords that a `Match` sets only for some clients, or for some addresses of the host.
pub fn keywords_set_by_address(host: &dyn Host) -> BTreeSet<String> {
    const ATTRIBUTES: [&str; 5] = ["address", "host", "localaddress", "localport", "rdomain"];
    let is_by_address = |line: &Located| {
        let mut words = line.criteria.iter().flat_map(|criteria| criteria.split([' ', '=']));
        words.any(|word| ATTRIBUTES.contains(&word.to_lowercase().as_str()))
    };
    let lines = Config::read(host).lines.into_iter().filter(is_by_address);
    lines.map(|line| line.directive.keyword).collect()
}

impl Directive {
    pub fn parse(line: &str) -> Option<Self> {
        let text = line.trim();
        if text.is_empty() || text.starts_with('#') {
            return None;
        }
        let (name, rest) = text.split_once([' ', '\t', '=']).unwrap_or((text, ""));
        let rest = rest.trim_start();
        Some(Self {
            name: name.to_owned(),
            keyword: current_name(name),
            arguments: arguments(rest.strip_prefix('=').unwrap_or(rest)),
            text: text.to_owned(),
        })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.keyword == other.keyword && self.arguments == other.arguments
    }
}

impl Located {
    /// Whether the line applies to every connection: it is global, or under `Match all`.
    pub fn is_for_all(&self) -> bool {
        self.criteria.iter().all(|criteria| criteria.eq_ignore_ascii_case("all"))
    }
}

impl Config {
    /// Whether the host's files still say what they said when this was read.
    pub fn is_current(&self, host: &dyn Host) -> bool {
        Self::read(host).digest.finalize() == self.digest.clone().finalize()
    }

    pub fn read(host: &dyn Host) -> Self {
        let mut config = Self::default();
        config.watches.push(Watch::Path(MAIN_FILES[0].into()));
        config.read_options(host);
        if let Some(main) = MAIN_FILES.iter().map(Path::new).find(|path| host.is_file(path)) {
            config.read_file(host, main, &[], 0);
        }
        config
    }

    fn read_options(&mut self, host: &dyn Host) {
        for (path, variable) in options::FILES {
            let Ok(text) = host.lossy_text(path.as_ref()) else { continue };
            self.watch(path.into());
            let Some((line, all)) = options::settings(&text, variable) else { continue };
            for directive in all.iter().filter_map(|it| Directive::parse(it)) {
                self.digest.update(format!("{}\n", directive.text));
                self.options.push(directive.text.clone());
                let file = Path::new(path).into();
                self.lines.push(Located { directive, file, line, criteria: Vec::new() });
            }
        }
    }

    fn read_file(&mut self, host: &dyn Host, path: &Path, outer: &[String], depth: usize) {
        if depth > MAX_INCLUDE_DEPTH || self.files.len() >= MAX_FILES {
            return;
        }
        self.watch(path.to_owned());
        let (Some(file), Ok(text)) = (host.resolve(path), host.lossy_text(path)) else { return };
        self.digest.update(format!("{} {}\n{text}", file.display(), text.len()));
        self.watch(file.clone());
        let file: Rc<Path> = file.into();
        self.files.push(file.clone());
        // A `Match` in an included file ends with that file.
        let mut criteria = outer.to_vec();
        for (line, text) in (1..).zip(text.lines()) {
            let Some(directive) = Directive::parse(text) else { continue };
            match directive.keyword.as_str() {
                "match" => criteria = [outer, &[directive.arguments.join(" ")]].concat(),
                "include" => {
                    for pattern in &directive.arguments {
                        let pattern = Path::new(DIRECTORY).join(pattern);
                        for included in include::expand(host, &pattern, &mut self.watches) {
                            self.read_file(host, &included, &criteria, depth + 1);
                        }
                    }
                }
                _ => {
                    let (file, criteria) = (file.clone(), criteria.clone());
                    self.lines.push(Located { directive, file, line, criteria });
                }
            }
        }
    }

    fn watch(&mut self, path: PathBuf) {
        let watch = Watch::Path(path);
        if !self.watches.contains(&watch) {
            self.watches.push(watch);
        }
    }
}
