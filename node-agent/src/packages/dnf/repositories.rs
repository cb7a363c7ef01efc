//! A repository for dnf. Some repositories sign their packages, and others sign only their index.

use std::collections::BTreeSet;

use hostconfig_crds::{reason::Reason, revision::Blob};

use super::{
    dialect::SKIPPED,
    in_effect::{self, MAIN_FILE, definition},
    sections,
};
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

/// The proof checks whether the key has signed the smallest package. If not, the key must have signed the
/// index, and the proof exits 75. If no package can be fetched alone, the first install checks the key.
const PROOF: &str = r#"name=$1 section=$2 key=$3
printf %s "$key" >"$work/key"
printf '%s\n' "$section" "gpgkey=file://$work/key" >"$work/$name.repo"
apart() {
  dnf -y --setopt=reposdir="$work" --setopt=cachedir="$work/cache" --setopt=system_cachedir="$work/cache" \
    --setopt="$name.skip_if_unavailable=0" --repo="$name" "$@"
}
apart --setopt="$name.repo_gpgcheck=0" makecache
[ -n "$key" ] || exit 0
sample=$(apart -q repoquery --qf '%{downloadsize} %{name}-%{evr}.%{arch}\n' | grep '^[0-9]' | sort -n | sed -n '1s/.* //p')
fetched=
if [ -n "$sample" ] && (mkdir "$work/sample" && cd "$work/sample" && apart -q download "$sample" >/dev/null 2>&1); then
  fetched=yes
  rpmkeys --dbpath "$work/keys" --import "$work/key"
  if rpmkeys --dbpath "$work/keys" --checksig "$work"/sample/*.rpm | grep -q 'signatures OK'; then exit 0; fi
  echo "The key has not signed the package $sample, so it must have signed the index."
fi
rm -rf "$work/cache"
if apart --setopt="$name.repo_gpgcheck=1" makecache; then exit 75; fi
[ -z "$fetched" ]
"#;

pub struct DnfRepositories;

impl Repositories for DnfRepositories {
    fn source_lists(&self) -> &'static [&'static str] {
        &[MAIN_FILE, "/etc/yum.repos.d", "/etc/distro.repos.d"]
    }

    fn sources(&self, settings: &mut dyn Settings) -> Files {
        in_effect::sources(settings)
    }

    fn definition(&self, name: &str) -> String {
        definition(name)
    }

    fn is_definition(&self, path: &str) -> bool {
        !path.ends_with(".asc")
    }

    fn is_shared(&self, path: &str) -> bool {
        path.ends_with(".repo")
    }

    fn starts_definition(&self, line: &str, name: &str) -> bool {
        line.trim() == format!("[{name}]")
    }

    fn failed_in(&self, refresh: &Finished) -> Vec<String> {
        let named = |line: &str| {
            let skipped = line.strip_prefix(SKIPPED);
            let fatal =
                || line.split_once("Failed to download metadata for repo '")?.1.split('\'').next();
            Some(skipped.or_else(fatal)?.split(", ").map(str::to_owned).collect::<Vec<_>>())
        };
        let ids: BTreeSet<String> = refresh.output.lines().filter_map(named).flatten().collect();
        ids.into_iter().collect()
    }

    fn defines(&self, source_list: &str, failed: &str) -> bool {
        source_list.contains(&format!("[{failed}]"))
    }

    fn layout(&self, name: &str, source: Option<&Source>) -> Layout {
        let (file, keyring) = (definition(name), format!("/etc/pki/rpm-gpg/hostconfig-{name}.asc"));
        let Some(Source { url, key, priority, .. }) = source else {
            return Layout { files: vec![(file, None), (keyring, None)], ..Layout::default() };
        };
        let priority = priority.map(|it| format!("\npriority={it}")).unwrap_or_default();
        let section = format!("[{name}]\nname={name}\nbaseurl={url}\nenabled=1{priority}");
        let signer = key.as_ref().map(|_| format!("gpgkey=file://{keyring}\n")).unwrap_or_default();
        let checking = |checks: &str| {
            let content = format!("{MARKER}\n{section}\n{signer}{checks}");
            vec![(keyring.clone(), key.as_ref().and_then(blob)), (file.clone(), blob(content))]
        };
        let args = vec![name.to_owned(), section.clone(), key.clone().unwrap_or_default()];
        Layout {
            files: checking("gpgcheck=1\n"),
            alternative: key.as_ref().map(|_| checking("repo_gpgcheck=1\ngpgcheck=0\n")),
            proof: Some((PROOF, args)),
        }
    }

    fn fit(
        &self,
        settings: &mut dyn Settings,
        name: &str,
        files: Wanted,
    ) -> Result<Wanted, Problem> {
        if name == "main" {
            let cause = "dnf keeps the name `main` for its own settings";
            let advice = "Give the repository another name.";
            return Err(Problem::new(Reason::Unsupported, cause).advise(advice));
        }
        let (own, sources, mut wanted) = (definition(name), self.sources(settings), Vec::new());
        for (path, content) in files {
            if path != own {
                wanted.push((path, content));
                continue;
            }
            // dnf knows a repository by its id. Our file is written first, so the id is defined at every moment.
            let defining =
                sources.iter().filter(|it| it.0 != own && !sections::get(&it.1, name).is_empty());
            let others = defining.map(|(path, _)| (path.clone(), String::new()));
            let mut section = lossy_text(&content);
            if content.is_some() {
                let mut earlier = sources.iter().map(|(_, text)| sections::get(text, name));
                section +=
                    &sections::filters(&earlier.find(|it| !it.is_empty()).unwrap_or_default());
            }
            for (path, section) in [(path, section)].into_iter().chain(others) {
                let now = settings.read_exactly(&path)?;
                wanted.push((path.clone(), with_section(&path, now.as_deref(), name, &section)));
            }
        }
        Ok(wanted)
    }

    fn undo(
        &self,
        name: &str,
        path: &str,
        now: Option<&str>,
        before: &Option<Blob>,
    ) -> Option<Option<Blob>> {
        let (earlier, present) = (lossy_text(before), now.unwrap_or_default());
        let section = sections::get(present, name);
        if !section.is_empty() && !section.starts_with(MARKER) {
            return None;
        }
        let rest = |text: &str| lossy_text(&with_section(path, Some(text), name, ""));
        Some(if rest(present).trim_ascii() == rest(&earlier).trim_ascii() {
            before.clone()
        } else {
            with_section(path, now, name, &sections::get(&earlier, name))
        })
    }

    /// dnf accepts several repositories with one URL.
    fn explain_conflict(&self, _: &Files, _: &Source, _: &str) -> Option<String> {
        None
    }

    fn expect_in_effect<'a>(
        &'a self,
        settings: &'a mut dyn Settings,
        name: &'a str,
        source: Option<&'a Source>,
        _: Option<&'a Source>,
    ) -> LaterResult<'a, ()> {
        Box::pin(in_effect::expect(settings, name, source.is_some()))
    }
}

/// Returns the file with `section` in place of the section `id`. A file that loses its last section is removed.
fn with_section(path: &str, now: Option<&str>, id: &str, section: &str) -> Option<Blob> {
    let old = now.unwrap_or_default();
    let new = sections::set(old, id, section);
    if new == old {
        return now.and_then(blob);
    }
    if sections::all(&new).is_empty() && path != MAIN_FILE { None } else { blob(new) }
}
