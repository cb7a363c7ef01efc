//! Checks that kubelet would start again with swap on. By default it refuses to, and the node would
//! be lost at kubelet's next restart.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;

use crate::{host::Host, model::Problem};

pub fn expect_tolerant(host: &dyn Host) -> Result<(), Problem> {
    let is_kubelet =
        |it: &PathBuf| host.lossy_text(&it.join("comm")).is_ok_and(|name| name == "kubelet\n");
    let Some(process) = host.list("/proc".as_ref()).find(is_kubelet) else { return Ok(()) };
    let line = host.lossy_text(&process.join("cmdline")).unwrap_or_default();
    let words = Vec::from_iter(line.split(['\0', '=']));
    let flag = |name: &str| words.windows(2).rfind(|pair| pair[0] == name).map(|pair| pair[1]);
    let mut files =
        Vec::from_iter(flag("--config-dir").into_iter().flat_map(|it| host.list(it.as_ref())));
    files.retain(|it| it.extension().is_some_and(|it| it == "conf"));
    files.sort();
    files.splice(..0, flag("--config").map(PathBuf::from));
    let configured = files.iter().rev().find_map(|file| fails_on_swap(host, file));
    if flag("--fail-swap-on").map(|it| it != "false").or(configured) == Some(false) {
        return Ok(());
    }
    let place = flag("--config").unwrap_or("its configuration");
    let cause = "kubelet wouldn't start again with swap on, so it stays off";
    let advice = format!("First set `failSwapOn: false` in {place}, as with a fileEdit.");
    Err(Problem::new(Reason::KubeletRefusesSwap, cause).advise(advice))
}

/// Returns the `failSwapOn` setting of a YAML or JSON file, if the file has it.
fn fails_on_swap(host: &dyn Host, file: &Path) -> Option<bool> {
    let setting = regex::Regex::new(r#"(?m)^[^#\n]*\bfailSwapOn["']?\s*:\s*(\w+)"#).ok()?;
    Some(!setting.captures(&host.lossy_text(file).ok()?)?[1].eq_ignore_ascii_case("false"))
}
