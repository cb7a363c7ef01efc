//! Asks `sshd -T` for the settings in effect, and keeps the answer until a config file changes.

use std::{collections::HashMap, path::Path, rc::Rc};

use hostconfig_crds::reason::Reason;
use sha2::Digest;

use super::config::{Config, present_name};
use crate::{
    host::{
        Host,
        command::{Command, Finished, quote},
    },
    kinds::contract::{Cx, Watch},
    model::problem::Problem,
};

const PROGRAMS: [&str; 4] =
    ["/usr/sbin/sshd", "/usr/bin/sshd", "/sbin/sshd", "/usr/local/sbin/sshd"];
/// `Match Group` depends on these.
const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Debian's sshd wants /run/sshd even for a test, and has none while it is stopped. Looking must not
/// change the host, so the directory is made in a mount namespace that only this command sees.
const WITH_OWN_RUN: &str =
    r#"unshare --mount sh -ec 'mount -n -t tmpfs tmpfs /run; mkdir /run/sshd; exec "$@"' sh "#;

/// What `sshd -T` prints.
#[derive(Default)]
pub struct Settings(HashMap<String, Vec<String>>);

impl Settings {
    fn parse(output: &str) -> Self {
        let mut settings = Self::default();
        for (keyword, value) in output.lines().filter_map(|line| line.split_once(' ')) {
            settings.0.entry(present_name(keyword)).or_default().push(value.to_owned());
        }
        settings
    }

    /// Gives the rest of each line that starts with the keyword, which must be in lower case. sshd
    /// prints a line for each pattern of `allowusers`, and one line for all of `authorizedkeysfile`.
    pub fn values(&self, keyword: &str) -> &[String] {
        self.0.get(keyword).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Question<'a> {
    /// The settings outside any `Match` that depends on the connection.
    Global,
    ForUser(&'a str),
    /// The settings that sshd would have if this text were its whole config.
    OfText(&'a str),
}

#[derive(Default)]
struct Cache {
    /// The digest of the program and the config files that the answers are from.
    inputs: Vec<u8>,
    /// Each answer is kept under its question, with the digest of the accounts that it depends on.
    answers: HashMap<String, (String, Option<Rc<Settings>>)>,
}

/// Gives sshd's settings, for one user if there is one, and watches the files that they come from.
///
/// Gives nothing where the host has no sshd, or none that has a host key yet. Fails as `NotInEffect`
/// where sshd rejects its config. A `Match` on the client's address is taken not to apply.
pub async fn effective(
    cx: &mut Cx<'_>,
    user: Option<&str>,
) -> Result<Option<Rc<Settings>>, Problem> {
    let config = Config::read(cx.host);
    cx.watches.extend(config.watches.iter().cloned());
    // Without a `Match`, one answer serves for every user.
    let user = user.filter(|_| config.lines.iter().any(|line| !line.is_for_all()));
    if user.is_some() {
        cx.watches.extend(ACCOUNT_FILES.map(|path| Watch::Path(path.into())));
    }
    ask(cx, &config, user.map_or(Question::Global, Question::ForUser)).await
}

pub(super) async fn ask(
    cx: &Cx<'_>,
    config: &Config,
    question: Question<'_>,
) -> Result<Option<Rc<Settings>>, Problem> {
    let installed = PROGRAMS.iter().find_map(|path| Some((*path, cx.host.stat(path.as_ref())?)));
    let Some((program, found)) = installed.filter(|_| !config.files.is_empty()) else {
        return Ok(None);
    };
    let identity = format!("{:?} {}", found.inode, found.size);
    let inputs = config.digest.clone().chain_update(identity).finalize().to_vec();
    let (key, accounts) = match question {
        Question::Global => (String::new(), String::new()),
        Question::ForUser(user) => (format!("user {user}"), accounts_digest(cx)),
        Question::OfText(text) => (format!("text {text}"), String::new()),
    };
    {
        let mut cache = cx.in_progress.get::<Cache>();
        if cache.inputs != inputs {
            *cache = Cache { inputs: inputs.clone(), answers: HashMap::new() };
        }
        if let Some((_, answer)) = cache.answers.get(&key).filter(|(then, _)| *then == accounts) {
            return Ok(answer.clone());
        }
    }
    let finished = run(cx.host, program, config, question).await?;
    let answer = if finished.output.contains("no hostkeys available") {
        None
    } else {
        let advice = "sshd can't start or reload with its present config. Correct what it reports.";
        let finished = finished.or_problem(Reason::NotInEffect, "`sshd -T`", advice)?;
        Some(Rc::new(Settings::parse(&finished.output)))
    };
    let mut cache = cx.in_progress.get::<Cache>();
    if cache.inputs == inputs {
        cache.answers.insert(key, (accounts, answer.clone()));
    }
    Ok(answer)
}

fn accounts_digest(cx: &Cx<'_>) -> String {
    let texts = ACCOUNT_FILES.map(|path| cx.host.text(Path::new(path)).unwrap_or_default());
    cx.records().digest(&texts)
}

async fn run(
    host: &dyn Host,
    program: &str,
    config: &Config,
    question: Question<'_>,
) -> Result<Finished, Problem> {
    let given = String::from_iter(config.options.iter().map(|it| format!("-o {} ", quote(it))));
    let (input, options) = match question {
        Question::Global => (String::new(), given),
        Question::ForUser(user) => (String::new(), format!("{given}-C user={}", quote(user))),
        // The text may hold a secret, so it stays off the command line.
        Question::OfText(text) => {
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
