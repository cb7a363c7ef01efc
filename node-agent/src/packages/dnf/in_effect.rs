//! Where dnf's repositories are defined, and whether dnf uses one as it is declared.

use hostconfig_crds::reason::Reason;
use wildmatch::WildMatch;

use super::sections;
use crate::{
    host::repositories::{Files, Settings},
    model::Problem,
};

pub const MAIN_FILE: &str = "/etc/dnf/dnf.conf";
const DIRECTORIES: [&str; 4] =
    ["/etc/yum.repos.d", "/etc/yum/repos.d", "/etc/distro.repos.d", "/usr/share/dnf5/repos.d"];
/// dnf 5 applies the files in these directories on top of a definition.
const OVERRIDES: [&str; 2] = ["/usr/share/dnf5/repos.override.d", "/etc/dnf/repos.override.d"];

/// With every repository disabled, `repoinfo` reads no index. Plugins are left out, because some of them
/// call a server.
const QUERY: &str = r#"set -- -q --cacheonly --noplugins
dnf "$@" repolist --enabled >"$work/enabled"
sed 's/^/enabled /' "$work/enabled"
dnf "$@" '--disablerepo=*' repoinfo --all
"#;

pub fn definition(name: &str) -> String {
    format!("/etc/yum.repos.d/{name}.repo")
}

pub fn sources(settings: &mut dyn Settings) -> Files {
    let main = settings.read_all(&[MAIN_FILE]);
    let section = String::from_iter(main.iter().map(|(_, text)| sections::get(text, "main")));
    let directories = match sections::values(&section, "reposdir").next_back() {
        Some(list) => list.split([',', ' ']).filter(|it| it.starts_with('/')).collect(),
        None => DIRECTORIES.to_vec(),
    };
    let mut files = settings.read_all(&directories);
    files.retain(|(path, _)| path.ends_with(".repo"));
    [main, files].concat()
}

/// `is_present` says whether dnf is to use our definition of `id`, or to have none.
pub async fn expect(
    settings: &mut dyn Settings,
    id: &str,
    is_present: bool,
) -> Result<(), Problem> {
    let (sources, overrides) = (sources(settings), settings.read_all(&OVERRIDES));
    let inputs =
        [sources.clone(), overrides.clone(), settings.read_all(&["/etc/dnf/vars"])].concat();
    let finished = settings.query(QUERY, &inputs).await?;
    if !finished.succeeded() {
        let advice = "dnf can't read its settings. Correct what its output names.";
        return Err(finished.problem(Reason::NotInEffect, "`dnf repolist`", advice));
    }
    let (ours, used) = (definition(id), defining_file(&finished.output, id));
    let is_enabled =
        finished.output.lines().any(|it| it.split_whitespace().take(2).eq(["enabled", id]));
    if let Some(file) = used
        && (!is_present || file != ours)
    {
        let cause = format!("dnf takes the repository {id} from {file}");
        return Err(Problem::new(Reason::Overridden, cause).advise("Remove it from that file."));
    }
    if is_present && let Some((file, key)) = overriding(&overrides, &sources, id) {
        let cause = format!("{file} overrides `{key}` of the repository {id}");
        let advice = "Remove the setting from that file.";
        return Err(Problem::new(Reason::Overridden, cause).advise(advice));
    }
    if is_present && !is_enabled {
        let cause = format!("dnf does not use the repository in {ours}");
        return Err(Problem::new(Reason::NotInEffect, cause).advise(format!(
            "Check that file's other sections with `dnf repolist`, and `reposdir` in {MAIN_FILE}."
        )));
    }
    Ok(())
}

/// Reads `repoinfo`, where dnf 4 and dnf 5 name the fields differently.
fn defining_file<'a>(output: &'a str, id: &str) -> Option<&'a str> {
    let pairs = output.lines().filter_map(|line| line.split_once(':'));
    let mut fields = pairs.map(|(key, value)| (key.trim(), value.trim()));
    let is_id = |key: &str| matches!(key, "Repo-id" | "Repo ID");
    fields.find(|(key, value)| is_id(key) && *value == id)?;
    let mut own = fields.take_while(|(key, _)| !is_id(key));
    Some(own.find(|(key, _)| matches!(*key, "Repo-filename" | "Config file"))?.1)
}

/// Returns a file that changes one of our settings, and the setting.
fn overriding<'a>(
    overrides: &'a Files,
    sources: &Files,
    id: &str,
) -> Option<(&'a str, &'static str)> {
    let ours = String::from_iter(sources.iter().map(|(_, text)| sections::get(text, id)));
    let plain = |value: &str| match &*value.to_lowercase() {
        "true" | "yes" | "on" => "1".to_owned(),
        "false" | "no" | "off" => "0".to_owned(),
        _ => value.to_owned(),
    };
    let keys = ["baseurl", "enabled", "gpgcheck", "repo_gpgcheck", "gpgkey", "priority"];
    keys.into_iter().find_map(|key| {
        let (wanted, mut last) = (plain(sections::values(&ours, key).next_back()?), None);
        for (path, text) in overrides.iter().filter(|(path, _)| path.ends_with(".repo")) {
            let all = sections::all(text).into_iter();
            for (_, span) in all.filter(|it| WildMatch::new(it.0).matches(id)) {
                let value = sections::values(&text[span], key).next_back();
                last = value.map(|it| (path, plain(it))).or(last);
            }
        }
        last.filter(|(_, value)| *value != wanted).map(|(path, _)| (path.as_str(), key))
    })
}
