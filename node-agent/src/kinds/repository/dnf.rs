//! A repository for dnf. Some sign their packages, and some only the index that has each package's digest.

use super::layout::{Layout, MARKER, Source, definition};
use crate::{host::packages::Format, kinds::procedure::text};

/// The smallest package shows whether the key signs those. If not, it must sign the index: exit 75.
/// Where no package can be fetched alone, the first install checks the key.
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

pub fn layout(name: &str, source: Option<&Source>) -> Layout {
    let (file, keyring) =
        (definition(name, Format::Rpm), format!("/etc/pki/rpm-gpg/hostconfig-{name}.asc"));
    let Some(Source { url, key, priority, .. }) = source else {
        return Layout {
            texts: vec![(file, None), (keyring, None)],
            alternative: None,
            proof: None,
        };
    };
    let priority = priority.map(|it| format!("\npriority={it}")).unwrap_or_default();
    let section = format!("[{name}]\nname={name}\nbaseurl={url}\nenabled=1{priority}");
    let signer = key.as_ref().map(|_| format!("gpgkey=file://{keyring}\n")).unwrap_or_default();
    let checking = |checks: &str| {
        let content = format!("{MARKER}\n{section}\n{signer}{checks}");
        vec![(keyring.clone(), key.as_ref().and_then(text)), (file.clone(), text(content))]
    };
    Layout {
        texts: checking("gpgcheck=1\n"),
        alternative: key.as_ref().map(|_| checking("repo_gpgcheck=1\ngpgcheck=0\n")),
        proof: Some((
            PROOF,
            vec![name.to_owned(), section.clone(), key.clone().unwrap_or_default()],
        )),
    }
}
