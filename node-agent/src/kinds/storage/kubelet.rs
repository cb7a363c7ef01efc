//! Keeps swap from stopping kubelet. By default kubelet refuses to start with swap on, and the node is then lost.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;
use sha2::{Digest, Sha256};

use super::boot_units::unit_name;
use crate::{
    host::discovery::SwapSetting,
    model::{
        CriticalUnits, Problem,
        places::{UNIT_DIRECTORIES, plain_name},
    },
};

/// Matches the setting as a key in YAML or JSON, and as a flag.
const TOLERANT_LINE: &str = "^[^#]*fail.?swap.?on[^[:alnum:]]+false";

/// `setting` is `None` if no kubelet is running.
pub fn expect_tolerant(
    setting: Option<&SwapSetting>,
    critical: &CriticalUnits,
) -> Result<(), Problem> {
    let (cause, advice) = match (setting, &critical.kubelet) {
        (Some(SwapSetting { is_tolerated: true, .. }), _) | (None, None) => return Ok(()),
        (Some(SwapSetting { file, .. }), _) => {
            let file = file.as_ref().map_or("its configuration".into(), |it| it.to_string_lossy());
            let advice = format!(
                "First set `failSwapOn: false` in {file}. If the platform writes that file at each boot, as EKS does, use the platform's own setting."
            );
            ("kubelet wouldn't start again with swap on, so swap stays off", advice)
        }
        (None, Some(kubelet)) => (
            "kubelet is down, so the agent can't tell whether kubelet would start with swap on",
            format!("Start {} first.", kubelet.unit),
        ),
    };
    Err(Problem::new(Reason::KubeletRefusesSwap, cause).advise(advice))
}

/// The path of the drop-in that guards kubelet against the swap entry with this `path`.
pub fn drop_in_path(critical: &CriticalUnits, path: &str) -> Option<String> {
    let (unit, digest) = (&critical.kubelet.as_ref()?.unit, Sha256::digest(path));
    let name = format!("hostconfig-swap-{}-{}", plain_name(path), hex::encode(&digest[..4]));
    Some(format!("{}/{unit}.d/{name}.conf", UNIT_DIRECTORIES[0]))
}

/// A drop-in that turns the swap `area` off just before kubelet starts, if `file` has lost the setting.
/// EKS rewrites that file at each boot, before any agent can repair it.
pub fn drop_in(file: &Path, area: &str) -> String {
    let arguments = [TOLERANT_LINE, &file.to_string_lossy(), area].map(quoted).join(" ");
    format!(
        "# Managed by hostconfig.
[Unit]
After={}

[Service]
ExecStartPre=-/bin/sh -c 'grep -Eiqs \"$$1\" \"$$2\" || /sbin/swapoff -- \"$$3\"' - {arguments}
",
        unit_name(area.as_ref(), "swap")
    )
}

/// The remark on swap that was turned on without the drop-in, by an earlier release.
pub fn unguarded(file: PathBuf) -> Problem {
    let cause = format!(
        "kubelet would not start if {} lost `failSwapOn: false`, as happens at each boot on EKS",
        file.display()
    );
    let advice =
        "Change this entry, or drop it and add it again. The agent then guards kubelet's start.";
    Problem::new(Reason::KubeletRefusesSwap, cause).advise(advice)
}

fn quoted(word: &str) -> String {
    let escaped = word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("\"{}\"", escaped.replace('%', "%%").replace('$', "$$"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn the_drop_in_finds_the_setting_in_each_spelling() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, is_tolerant) in [
            ("a: 1\nfailSwapOn: false\n", true),
            (r#"{"a":1,"failSwapOn":false}"#, true),
            ("ARGS='--fail-swap-on=false'", true),
            ("# failSwapOn: false", false),
            (r#"{"failSwapOn": true, "b": false}"#, false),
            ("{}", false),
        ] {
            std::fs::write(&file, text).unwrap();
            let grep = Command::new("grep")
                .args(["-Eiqs", super::TOLERANT_LINE])
                .arg(file.path())
                .status();
            assert_eq!(grep.unwrap().success(), is_tolerant, "{text}");
        }
    }
}
