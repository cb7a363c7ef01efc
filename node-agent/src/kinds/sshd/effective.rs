//! Runs `sshd -T` to get the settings in effect, and caches them until a config file changes.

use std::{collections::HashMap, path::Path, rc::Rc};

use hostconfig_crds::reason::Reason;
use sha2::Digest;

use super::config::{Config, Located, current_name};
use crate::{
    host::{
        Host,
        command::{Command, Finished, quote},
    },
    kinds::contract::{Cx, Watch},
    model::Problem,
};

const PROGRAMS: [&str; 4] =
    ["/usr/sbin/sshd", "/usr/bin/sshd", "/sbin/sshd", "/usr/local/sbin/sshd"];
/// The result of a `Match Group` depends on these files.
const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Debian's sshd needs /run/sshd even for a test, but that directory is missing while sshd is stopped.
/// Observing must not change the host, so this prefix creates it in a private mount namespace.
const WITH_OWN_RUN: &str =
    r#"unshare --mount sh -ec 'mount -n -t tmpfs tmpfs /run; mkdir /run/sshd; exec "$@"' sh "#;

/// The settings that `sshd -T` prints, by keyword.
#[derive(Default)]
pub struct Settings(HashMap<String, Vec<String>>);

impl Settings {
    fn parse(output: &str) -> Self {
        let mut settings = Self::default();
        for (keyword, value) in output.lines().filter_map(|line| line.split_once(' ')) {
            settings.0.entry(current_name(keyword)).or_default().push(value.to_owned());
        }
        settings
    }

    /// Returns the rest of each line that starts with the keyword, which must be in lower case. sshd
    /// prints a line for each pattern of `allowusers`, and one line for all of `authorizedkeysfile`.
    pub fn values(&self, keyword: &str) -> &[String] {
        self.0.get(keyword).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Query<'a> {
    /// The settings outside any `Match` that depends on the connection.
    Global,
    ForUser(&'a str),
    /// The settings that sshd would have if this text were its whole config.
    OfText(&'a str),
}

#[derive(Default)]
struct Cache {
    /// The digest of the program and the config files that the results come from.
    inputs: Vec<u8>,
    /// The result of each query, with the digest of the account files that it depends on.
    results: HashMap<String, (String, Option<Rc<Settings>>)>,
}

/// Returns sshd's settings, for one user if given, and watches the files that they come from.
///
/// Returns `None` if the host has no sshd, or sshd has no host key yet. Fails as `NotInEffect` if
/// sshd rejects its config. A `Match` on the client's address is assumed not to apply.
pub async fn effective(
    cx: &mut Cx<'_>,
    user: Option<&str>,
) -> Result<Option<Rc<Settings>>, Problem> {
    let config = Config::read(cx.host);
    cx.watches.extend(config.watches.iter().cloned());
    // Without a `Match`, every user has the same settings.
    let user = if config.lines.iter().all(Located::is_for_all) { None } else { user };
    if user.is_some() {
        cx.watches.extend(ACCOUNT_FILES.map(|path| Watch::Path(path.into())));
    }
    query_sshd(cx, &config, user.map_or(Query::Global, Query::ForUser)).await
}

pub(super) async fn query_sshd(
    cx: &Cx<'_>,
    config: &Config,
    query: Query<'_>,
) -> Result<Option<Rc<Settings>>, Problem> {
    let installed = PROGRAMS.iter().find_map(|path| Some((*path, cx.host.stat(path.as_ref())?)));
    let Some((program, found)) = installed else { return Ok(None) };
    if config.files.is_empty() {
        return Ok(None);
    }
    let identity = format!("{:?} {}", found.inode, found.size);
    let inputs = config.digest.clone().chain_update(identity).finalize().to_vec();
    let (key, accounts) = match query {
        Query::Global => (String::new(), String::new()),
        Query::ForUser(user) => (format!("user {user}"), accounts_digest(cx)),
        Query::OfText(text) => (format!("text {text}"), String::new()),
    };
    {
        let mut cache = cx.in_progress.get::<Cache>();
        if cache.inputs != inputs {
            *cache = Cache { inputs: inputs.clone(), results: HashMap::new() };
        }
        if let Some((_, settings)) = cache.results.get(&key).filter(|(then, _)| *then == accounts) {
            return Ok(settings.clone());
        }
    }
    let finished = run(cx.host, program, config, query).await?;
    let settings = if finished.output.contains("no hostkeys available") {
        None
    } else {
        let advice = "sshd can't start or reload with its present config. Correct what it reports.";
        let finished = finished.or_problem(Reason::NotInEffect, "`sshd -T`", advice)?;
        Some(Rc::new(Settings::parse(&finished.output)))
    };
    let mut cache = cx.in_progress.get::<Cache>();
    // sshd may have read a file that has changed since we read it.
    if cache.inputs == inputs && config.is_current(cx.host) {
        cache.results.insert(key, (accounts, settings.clone()));
    }
    Ok(settings)
}

fn accounts_digest(cx: &Cx<'_>) -> String {
    let texts = ACCOUNT_FILES.map(|path| cx.host.lossy_text(Path::new(path)).unwrap_or_default());
    cx.records().digest(&texts)
}

async fn run(
    host: &dyn Host,
    program: &str,
    config: &Config,
    query: Query<'_>,
) -> Result<Finished, Problem> {
    let given = String::from_iter(config.options.iter().map(|it| format!("-o {} ", quote(it))));
    let (input, options) = match query {
        Query::Global => (String::new(), given),
        Query::ForUser(user) => (String::new(), format!("{given}-C user={}", quote(user))),
        // The text may hold a secret, so it stays off the command line.
        Query::OfText(text) => {
            (format!("printf %s {} | ", quote(text)), "-f /dev/stdin".to_owned())
        }
    };
    let (mut wrapper, mut connection) = ("", "");
    loop {
        let text = format!("{input}{wrapper}{program} -T {connection} {options}");
        let command = Command { keep: MAX_OUTPUT_BYTES, label: "sshd -T", ..Command::new(&text) };
        let finished = host.run(command).await?;
        let says = |words: &str| !finished.succeeded() && finished.output.contains(words);
        if wrapper.is_empty() && says("Missing privilege separation directory") {
            wrapper = WITH_OWN_RUN;
        } else if connection.is_empty() && says("connection test specification") {
            // Some versions want a value for every attribute that a `Match` tests.
            connection = "-C user=-,host=unknown.invalid,addr=192.0.2.1,laddr=192.0.2.2,lport=22";
        } else {
            return Ok(finished);
        }
    }
}
