//! A repository for apt: a deb822 source, its own keyring, and a pin.

use super::layout::{Layout, MARKER, Source, definition};
use crate::{host::packages::Format, kinds::procedure::text};

/// It is refreshed alone, into an index of its own. Then apt must accept it beside the others, as it
/// doesn't if one of those has the same URL and another key.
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

/// apt passes over a file with a dot in its name, unless the name ends in `.pref`.
pub fn pin_file(name: &str) -> String {
    format!("/etc/apt/preferences.d/hostconfig-{name}.pref")
}

/// The URL's host, without a port.
fn origin(url: &str) -> &str {
    let host = url.split('/').nth(2).unwrap_or_default();
    let bracketed = host.strip_prefix('[').and_then(|it| it.split(']').next());
    bracketed.or(host.split(':').next()).unwrap_or_default()
}

pub fn layout(name: &str, source: Option<&Source>) -> Layout {
    let (list, keyring) =
        (definition(name, Format::Deb), format!("/etc/apt/keyrings/hostconfig-{name}.asc"));
    let pin = pin_file(name);
    let Some(Source { url, suites, components, key, priority }) = source else {
        let all = [list, format!("/etc/apt/sources.list.d/{name}.list"), keyring, pin];
        return Layout {
            texts: all.map(|path| (path, None)).into(),
            alternative: None,
            proof: None,
        };
    };
    let suites = if suites.is_empty() { "/".to_owned() } else { suites.join(" ") };
    let mut stanza = format!("Types: deb\nURIs: {url}\nSuites: {suites}");
    if !components.is_empty() {
        stanza += &format!("\nComponents: {}", components.join(" "));
    }
    let signer = key.as_ref().map(|_| format!("Signed-By: {keyring}\n")).unwrap_or_default();
    let origin = origin(url);
    let pinned = |priority: i32| {
        text(format!("Package: *\nPin: origin \"{origin}\"\nPin-Priority: {priority}\n"))
    };
    let mut texts = vec![
        (keyring, key.as_ref().and_then(text)),
        (pin, priority.and_then(pinned)),
        (list, text(format!("{MARKER}\n{stanza}\n{signer}"))),
    ];
    texts.sort_by_key(|(_, text)| text.is_none());
    let args = vec![name.to_owned(), stanza, key.clone().unwrap_or_default()];
    Layout { texts, alternative: None, proof: Some((PROOF, args)) }
}
