//! Where dnf 4 and dnf 5 differ.

use hostconfig_crds::updates::PackageSet;

use super::table::split_architecture;
use crate::{
    host::{
        command::quote,
        packages::{PackageStep, next_recommends},
    },
    packages::tools::quoted,
};

pub const DNF: &str = "LC_ALL=C dnf --setopt=clean_requirements_on_remove=False";
/// dnf 4 understands the value `all`, and dnf 5 understands `*`.
pub const NO_EXCLUDES: &str = "'--setopt=disable_excludes=all,*'";
pub const NO_REPOSITORIES: &str = "--cacheonly '--disablerepo=*'";
/// How dnf 4 names the repositories that it has skipped.
pub const SKIPPED: &str = "Ignoring repositories: ";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Four,
    Five,
}

impl Dialect {
    /// The flag with which a query shows versions that are locked out.
    pub fn query_unlocked(self) -> &'static str {
        if self == Self::Four { "--disableplugin=versionlock" } else { "" }
    }

    /// The flag with which a transaction ignores version locks.
    pub fn transaction_unlocked(self) -> &'static str {
        if self == Self::Four { self.query_unlocked() } else { NO_EXCLUDES }
    }

    /// The commands that mark a package as installed by the user, and as a dependency.
    pub fn mark_commands(self) -> [String; 2] {
        let words = if self == Self::Four { ["install", "remove"] } else { ["user", "dependency"] };
        words.map(|word| format!("{DNF} -y {NO_REPOSITORIES} {NO_EXCLUDES} mark {word}"))
    }

    /// Returns a command that prints an upgrade's table, ignoring locks. A security upgrade stops at each
    /// advisory's version.
    pub fn upgrade_simulation(self, security_only: bool) -> String {
        let unlocked = self.transaction_unlocked();
        let verb = match (security_only, self) {
            (false, _) => "upgrade",
            (true, Self::Four) => "upgrade-minimal --security",
            (true, Self::Five) => "upgrade --minimal --security",
        };
        format!("{DNF} --cacheonly --assumeno --setopt=best=False {unlocked} {verb}")
    }

    pub fn refresh_script(self) -> String {
        let refresh = format!("{DNF} -y --refresh");
        match self {
            Self::Four => format!("{refresh} makecache\n"),
            // dnf 5 doesn't name the repositories that it skips, so each one is refreshed alone.
            Self::Five => format!(
                r#"repositories=$({DNF} -q repo list --json)
for id in $(printf '%s\n' "$repositories" | sed -n 's/^ *"id": *"\(.*\)",$/\1/p'); do
  {refresh} --repo="$id" --setopt="$id.skip_if_unavailable=0" makecache || echo "{SKIPPED}$id"
done
"#
            ),
        }
    }

    /// Returns the commands that download a transaction's packages to the working directory. Their signatures are
    /// checked now, because dnf checks none when it installs a file.
    pub fn download_here(
        self,
        steps: &[PackageStep],
        versions: &PackageSet,
        flags: &str,
    ) -> String {
        if self == Self::Four {
            let command = self.transaction(steps, &format!("-y {flags}"), false);
            return command
                .map_or(String::new(), |it| it + " --downloadonly --downloaddir=\"$PWD\"\n");
        }
        let specs = Vec::from_iter(versions.iter().map(|(name, version)| exactly(name, version)));
        format!(
            r#"{DNF} -y {flags} download --arch="$(rpm --eval %_arch)" --arch=noarch --arch=i686 {}
settings=$({DNF} --dump-repo-config='*')
if printf '%s\n' "$settings" | grep -qE '^(pkg_)?gpgcheck = (1|true)'; then
  for file in *.rpm; do LC_ALL=C rpm --checksig "$file" | grep -q 'signatures OK$' || rm -- "$file"; done
fi
"#,
            quoted(&specs)
        )
    }

    /// Returns the command for one transaction, or `None` if the steps install and remove nothing. With
    /// `erasing`, a conflict shows as the removal that would resolve it.
    pub fn transaction(self, steps: &[PackageStep], flags: &str, erasing: bool) -> Option<String> {
        let removals = Vec::from_iter(steps.iter().filter(|it| it.remove).map(spec));
        let installs = Vec::from_iter(steps.iter().filter(|it| it.install).map(spec));
        let (remove, install) = (quoted(&removals), quoted(&installs));
        let weak = next_recommends(steps).map(|it| format!(" --setopt=install_weak_deps={it}"));
        let unsigned = if steps.iter().any(|it| it.is_repacked) {
            " --setopt=localpkg_gpgcheck=0"
        } else {
            ""
        };
        let (dnf, erasing) = (
            format!("{DNF} {flags}{unsigned}{}", weak.unwrap_or_default()),
            if erasing { "--allowerasing" } else { "" },
        );
        Some(match (&removals[..], &installs[..], self) {
            ([], [], _) => return None,
            (_, [], _) => format!("{dnf} remove {remove}"),
            ([], _, _) => format!("{dnf} install {erasing} {install}"),
            (_, _, Self::Four) => {
                // dnf's shell accepts a package file only as the first request of a transaction.
                let lines = quote(&format!("install {install}\nremove {remove}\nrun"));
                format!("printf '%s\\n' {lines} | {dnf} shell /dev/stdin")
            }
            (_, _, Self::Five) => {
                format!("{dnf} do {erasing} --action=remove {remove} --action=install {install}")
            }
        })
    }
}

fn spec(step: &PackageStep) -> String {
    let pinned = step.version.as_ref().map(|version| exactly(&step.name, version));
    step.file.clone().or(pinned).unwrap_or_else(|| step.name.clone())
}

fn exactly(name: &str, version: &str) -> String {
    let (name, architecture) = split_architecture(name);
    format!("{name}-{version}{architecture}")
}
