//! Whether apt uses a repository as it is declared.

use hostconfig_crds::reason::Reason;

use crate::{
    host::repositories::{Files, Settings, Source},
    model::Problem,
};

pub const SOURCES: [&str; 2] = ["/etc/apt/sources.list", "/etc/apt/sources.list.d"];
const PREFERENCES: [&str; 2] = ["/etc/apt/preferences", "/etc/apt/preferences.d"];
const OPTIONS: [&str; 2] = ["/etc/apt/apt.conf", "/etc/apt/apt.conf.d"];
const LISTS: &str = "/var/lib/apt/lists";

/// apt shows a source's priority only once it has the source's index. So apt is given a tiny index for
/// each source, beside the real Release files, which pins may refer to.
const QUERY: &str = r#"set -- -o Dir::State::lists="$work" -o Dir::State::status=/dev/null \
  -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
apt-get "$@" indextargets --no-release-info --format '@|$(SOURCESENTRY)|$(SITE)|$(RELEASE)|$(DESCRIPTION)' 'Created-By: Packages'
for release in /var/lib/apt/lists/*Release; do [ ! -f "$release" ] || cp "$release" "$work/"; done
apt-get "$@" indextargets --no-release-info --format '$(FILENAME)' 'Created-By: Packages' 2>/dev/null |
  while IFS= read -r index; do
    case $index in "$work"/*) printf 'Package: a\nVersion: 1\nArchitecture: all\n' >"$index";; esac
  done
apt-cache "$@" policy
"#;

pub fn definition(name: &str) -> String {
    format!("/etc/apt/sources.list.d/{name}.sources")
}

/// apt ignores a preferences file with a dot in its name, unless the name ends in `.pref`.
pub fn pin_file(name: &str) -> String {
    format!("/etc/apt/preferences.d/hostconfig-{name}.pref")
}

/// An index that apt fetches.
struct Target<'a> {
    file: &'a str,
    site: &'a str,
    suite: &'a str,
    description: &'a str,
}

impl Target<'_> {
    fn is_of(&self, source: &Source) -> bool {
        let is_suite = |it: &String| it.trim_matches('/') == self.suite.trim_matches('/');
        address(self.site) == address(&source.url)
            && (source.suites.is_empty() || source.suites.iter().any(is_suite))
    }
}

fn targets(output: &str) -> impl Iterator<Item = Target<'_>> {
    output.lines().filter_map(|line| match Vec::from_iter(line.splitn(5, '|'))[..] {
        ["@", entry, site, suite, description] => {
            Some(Target { file: entry.rsplit_once(':')?.0, site, suite, description })
        }
        _ => None,
    })
}

/// Strips a URL of its scheme, its login, and the slashes at its ends.
pub fn address(url: &str) -> Option<&str> {
    url.split_once(":/")?.1.rsplit('@').next().map(|rest| rest.trim_matches('/'))
}

pub fn sources(settings: &mut dyn Settings) -> Files {
    let mut files = settings.read_all(&SOURCES);
    files.retain(|(path, _)| path.ends_with(".list") || path.ends_with(".sources"));
    files
}

/// Returns advice if `output` complains of the source, and one of the `others` defines the same URL.
pub fn explain_conflict(others: &Files, source: &Source, output: &str) -> Option<String> {
    // apt fills in variables, so only the text before the first one is compared.
    let ours = address(&source.url).unwrap_or_default();
    let is_same = |url: &str| ours.split_once("$(").map_or(url == ours, |it| url.starts_with(it.0));
    let has_url = |text: &str| {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(str::split_whitespace).filter_map(address).any(is_same)
    };
    let others = Vec::from_iter(others.iter().filter(|it| has_url(&it.1)).map(|it| &*it.0));
    let ours = ours.split("$(").next().unwrap_or_default();
    let conflicts = output.lines().any(|it| it.contains("Conflicting values") && it.contains(ours));

    (conflicts && !others.is_empty()).then(|| format!(
        "{} defines the same source with another key or other options, and apt can't work with both. Remove that definition, as with a `files` entry that is Absent.",
        others.join(" or ")
    ))
}

/// Returns the output of [`QUERY`], and the host's preferences files.
async fn query(
    settings: &mut dyn Settings,
    name: &str,
    source: &Source,
) -> Result<(String, Files), Problem> {
    let (sources, preferences) = (sources(settings), settings.read_all(&PREFERENCES));
    let mut inputs = [sources.clone(), preferences.clone(), settings.read_all(&OPTIONS)].concat();
    if source.priority.is_some() {
        settings.watch_directory(LISTS);
    }
    inputs.extend(settings.stamps(LISTS, "Release"));

    let finished = settings.query(QUERY, &inputs).await?;
    if finished.succeeded() {
        return Ok((finished.output.clone(), preferences));
    }
    let others = sources.into_iter().filter(|it| it.0 != definition(name)).collect();
    let problem = match explain_conflict(&others, source, &finished.output) {
        Some(advice) => Problem::new(Reason::Overridden, "every apt command fails").advise(advice),
        None => {
            let cause = "apt can't read its settings, so it uses no repository";
            Problem::new(Reason::NotInEffect, cause).advise("Correct what its output names.")
        }
    };
    let mut errors = Vec::from_iter(finished.output.lines().filter(|it| !it.starts_with("@|")));
    errors.dedup();
    Err(problem.with_output(&errors.join("\n")))
}

pub async fn expect_used(
    settings: &mut dyn Settings,
    name: &str,
    source: &Source,
) -> Result<(), Problem> {
    let (output, preferences) = query(settings, name, source).await?;
    let file = definition(name);
    // apt lists a source that two files define under the first, and names the other in a warning.
    if !output.contains(&format!("{file}:")) {
        let message = format!("apt does not read {file}");
        return Err(Problem::new(Reason::NotInEffect, message)
            .advise("Check `Dir::Etc::sourceparts` in `apt-config dump`."));
    }
    let Some(wanted) = source.priority else { return Ok(()) };
    let priority = |target: Target<'_>| {
        let mut rows = output.lines().filter_map(|line| line.trim_start().split_once(' '));
        rows.find(|(_, description)| *description == target.description)?.0.parse::<i32>().ok()
    };
    let ours = targets(&output).filter(|it| it.file == file || it.is_of(source));
    let Some(found) = ours.filter_map(priority).find(|it| *it != wanted) else { return Ok(()) };
    let sets_it = |line: &str| {
        line.split_once(':').is_some_and(|(key, value)| {
            key.eq_ignore_ascii_case("Pin-Priority") && value.trim().parse() == Ok(found)
        })
    };
    let others = preferences.iter().filter(|(path, _)| *path != pin_file(name));
    let culprits = Vec::from_iter(others.filter(|it| it.1.lines().any(sets_it)).map(|it| &*it.0));
    let advice = match culprits.is_empty() {
        true => {
            "Check `APT::Default-Release` and `Dir::Etc::preferencesparts` in `apt-config dump`."
                .to_owned()
        }
        false => format!(
            "apt takes the first pin that matches. Remove the one in {}, or declare the same priority.",
            culprits.join(" or ")
        ),
    };
    let message = format!("apt gives the repository the priority {found}, not {wanted}");
    Err(Problem::new(Reason::Overridden, message).advise(advice))
}

pub async fn expect_unused(
    settings: &mut dyn Settings,
    name: &str,
    source: &Source,
) -> Result<(), Problem> {
    let (output, _) = query(settings, name, source).await?;
    let Some(target) = targets(&output).find(|it| it.is_of(source)) else { return Ok(()) };
    let message = format!("apt still uses {}, because {} defines it too", target.site, target.file);
    Err(Problem::new(Reason::NotInEffect, message).advise("Remove it from that file."))
}
