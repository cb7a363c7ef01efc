//! A repository for apt is a deb822 source, its own keyring, and a pin.

use std::collections::BTreeSet;

use hostconfig_crds::revision::Blob;

use super::in_effect::{self, SOURCES, address, definition, pin_file};
use crate::{
    host::{
        LaterResult,
        command::Finished,
        repositories::{
            Files, Layout, MARKER, Repositories, Settings, Source, Wanted, blob, lossy_text,
        },
    },
    model::Problem,
};

/// The proof refreshes the repository alone, into an index of its own. Then apt must accept it beside the
/// other sources, which fails if one of those has the same URL and another key.
const PROOF: &str = r#"name=$1 source=$2 key=$3
mkdir -p "$work/alone" "$work/all" "$work/lists/partial"
printf %s "$key" >"$work/key.asc"
printf '%s\n' "$source" ${key:+"Signed-By: $work/key.asc"} >"$work/alone/$name.sources"
apart() { "$@" -o Dir::State::lists="$work/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=; }
echo '#clear APT::Update::Pre-Invoke; #clear APT::Update::Post-Invoke; #clear APT::Update::Post-Invoke-Success;' |
  sed 's/; /;\n/g' >"$work/no-hooks"
apart apt-get -q -c "$work/no-hooks" update -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts="$work/alone" \
  -o APT::Update::Error-Mode=any -o Acquire::Languages=none -o Acquire::AllowInsecureRepositories=false
if [ -z "$(apart apt-get indextargets --format '$(FILENAME)' -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts="$work/alone")" ]; then
  echo "It has no index for these suites and components, and this architecture."
  exit 1
fi
for other in /etc/apt/sources.list.d/*; do [ ! -f "$other" ] || ln -s "$other" "$work/all/"; done
ln -sf "$work/alone/$name.sources" "$work/all/"
apart apt-get indextargets --no-release-info -o Dir::Etc::sourceparts="$work/all" >/dev/null
"#;

pub struct AptRepositories;

impl Repositories for AptRepositories {
    fn source_lists(&self) -> &'static [&'static str] {
        &SOURCES
    }

    fn sources(&self, settings: &mut dyn Settings) -> Files {
        in_effect::sources(settings)
    }

    fn definition(&self, name: &str) -> String {
        definition(name)
    }

    fn is_definition(&self, path: &str) -> bool {
        !path.ends_with(".asc") && !path.ends_with(".pref")
    }

    fn is_shared(&self, _: &str) -> bool {
        false
    }

    /// A source of apt's has no name but that of its file.
    fn starts_definition(&self, _: &str, _: &str) -> bool {
        false
    }

    fn failed_in(&self, refresh: &Finished) -> Vec<String> {
        // An older apt only warns of a failure. An `Err:` line alone may be a miss that apt recovered from.
        let failed = !refresh.succeeded() || refresh.output.contains("Failed to fetch");
        let lines = refresh.output.lines().filter(|line| failed && line.starts_with("Err:"));
        let uris: BTreeSet<&str> = lines.filter_map(|line| line.split(' ').nth(1)).collect();
        uris.into_iter().map(str::to_owned).collect()
    }

    fn defines(&self, source_list: &str, failed: &str) -> bool {
        let lines = source_list.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(str::split_whitespace).any(|word| address(word) == address(failed))
    }

    fn layout(&self, name: &str, source: Option<&Source>) -> Layout {
        let (list, keyring) =
            (definition(name), format!("/etc/apt/keyrings/hostconfig-{name}.asc"));
        let pin = pin_file(name);
        let Some(Source { url, suites, components, key, priority }) = source else {
            let all = [list, format!("/etc/apt/sources.list.d/{name}.list"), keyring, pin];
            return Layout { files: all.map(|path| (path, None)).into(), ..Layout::default() };
        };
        let suites = if suites.is_empty() { "/".to_owned() } else { suites.join(" ") };
        let mut stanza = format!("Types: deb\nURIs: {url}\nSuites: {suites}");
        if !components.is_empty() {
            stanza += &format!("\nComponents: {}", components.join(" "));
        }
        let signer = key.as_ref().map(|_| format!("Signed-By: {keyring}\n")).unwrap_or_default();
        let origin = host_without_port(url);
        let pinned = |priority: i32| {
            blob(format!("Package: *\nPin: origin \"{origin}\"\nPin-Priority: {priority}\n"))
        };
        let mut files = vec![
            (keyring, key.as_ref().and_then(blob)),
            (pin, priority.and_then(pinned)),
            (list, blob(format!("{MARKER}\n{stanza}\n{signer}"))),
        ];
        files.sort_by_key(|(_, content)| content.is_none());
        let args = vec![name.to_owned(), stanza, key.clone().unwrap_or_default()];
        Layout { files, alternative: None, proof: Some((PROOF, args)) }
    }

    fn fit(&self, _: &mut dyn Settings, _: &str, files: Wanted) -> Result<Wanted, Problem> {
        Ok(files)
    }

    fn undo(
        &self,
        _: &str,
        _: &str,
        now: Option<&str>,
        before: &Option<Blob>,
    ) -> Option<Option<Blob>> {
        let Some(now) = now else { return Some(before.clone()) };
        let is_ours = |stanza: &str| stanza.lines().any(|line| line == MARKER);
        if !now.split("\n\n").any(is_ours) {
            return None;
        }
        let earlier = lossy_text(before);
        let is_added = |stanza: &&str| !is_ours(stanza) && !earlier.contains(stanza.trim());
        let added = Vec::from_iter(now.split("\n\n").filter(is_added));
        let all = format!("{}\n\n{}", earlier.trim_end(), added.join("\n\n").trim());
        Some(if added.is_empty() { before.clone() } else { blob(format!("{}\n", all.trim())) })
    }

    fn explain_conflict(&self, others: &Files, source: &Source, output: &str) -> Option<String> {
        in_effect::explain_conflict(others, source, output)
    }

    fn expect_in_effect<'a>(
        &'a self,
        settings: &'a mut dyn Settings,
        name: &'a str,
        source: Option<&'a Source>,
        unwanted: Option<&'a Source>,
    ) -> LaterResult<'a, ()> {
        Box::pin(async move {
            match (source, unwanted) {
                (Some(source), _) => in_effect::expect_used(settings, name, source).await,
                (None, Some(source)) => in_effect::expect_unused(settings, name, source).await,
                (None, None) => Ok(()),
            }
        })
    }
}

fn host_without_port(url: &str) -> &str {
    let host = url.split('/').nth(2).unwrap_or_default();
    let bracketed = host.strip_prefix('[').and_then(|it| it.split(']').next());
    bracketed.or(host.split(':').next()).unwrap_or_default()
}
