//! What the running kernel shows of a module.

use std::path::{Path, PathBuf};

use crate::{host::Host, kinds::contract::Difference};

#[derive(Debug, PartialEq)]
pub enum Presence {
    /// The module is loaded. The text names something that uses it, if anything does.
    Loaded(Option<String>),
    BuiltIn,
    Available,
    /// The kernel has no such module. The text suggests similar names.
    Missing(String),
}

/// A declared option of the module, with its live value.
pub struct Parameter {
    pub path: PathBuf,
    pub wanted: String,
    /// `None` if the kernel doesn't show the value.
    live: Option<String>,
    pub is_writable: bool,
}

impl Parameter {
    pub fn read(host: &dyn Host, module: &str, option: &str) -> Self {
        let (key, wanted) = option.split_once('=').unwrap_or((option, "1"));
        let path =
            PathBuf::from(format!("/sys/module/{module}/parameters/{}", key.replace('-', "_")));
        Self {
            live: host.lossy_text(&path).ok().map(|text| text.trim().to_owned()),
            is_writable: host.stat(&path).is_some_and(|found| found.mode & 0o200 != 0),
            wanted: wanted.to_owned(),
            path,
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.live.is_none()
    }

    pub fn differs(&self) -> bool {
        self.live.as_ref().is_some_and(|live| normal_value(live) != normal_value(&self.wanted))
    }

    pub fn explain(&self, difference: &mut Difference) {
        if self.differs()
            && let Some(live) = &self.live
        {
            difference.compare(&name(self.path.clone()), live, &self.wanted);
        }
    }

    /// Returns the name and the live value, unless that value can't be passed as a module option.
    pub fn as_option(&self) -> Option<(String, String)> {
        let value = self.live.clone().unwrap_or_default();
        (!value.contains(|c: char| c.is_whitespace() || c == char::REPLACEMENT_CHARACTER)
            && value != "(null)")
            .then(|| (name(self.path.clone()), value))
    }
}

/// Normalizes values that the kernel treats as equal, such as `Y` and `1`.
pub fn normal_value(value: &str) -> String {
    match value {
        "Y" | "y" | "on" => "1".to_owned(),
        "N" | "n" | "off" => "0".to_owned(),
        other => other
            .strip_prefix("0x")
            .and_then(|hex| u64::from_str_radix(hex, 16).ok())
            .map_or_else(|| other.to_owned(), |number| number.to_string()),
    }
}

pub fn presence(host: &dyn Host, module: &str) -> Presence {
    let live = Path::new("/sys/module").join(module);
    if host.stat(&live.join("initstate")).is_some() {
        return Presence::Loaded(user_of(host, &live));
    }
    let indexes = Path::new("/lib/modules").join(host.facts().host.kernel);
    let listed = |index: &str| {
        let name = |line: &str| {
            let file = line.split(':').next()?.rsplit('/').next()?;
            Some(file.split('.').next()?.replace('-', "_"))
        };
        let text = host.lossy_text(&indexes.join(index)).unwrap_or_default();
        text.lines().filter_map(name).collect::<Vec<_>>()
    };
    if host.stat(&live).is_some() || listed("modules.builtin").iter().any(|it| it == module) {
        return Presence::BuiltIn;
    }
    let available = listed("modules.dep");
    if available.iter().any(|it| it == module) {
        Presence::Available
    } else {
        Presence::Missing(hostconfig_text::did_you_mean(module, available))
    }
}

/// Describes something that uses the module. Bound devices count too, because a network driver's
/// reference count stays 0 while it runs a card.
fn user_of(host: &dyn Host, module: &Path) -> Option<String> {
    let holder = host.list(&module.join("holders")).map(name).min();
    let is_link = |path: &PathBuf| host.is_link(path);
    let bound = host.list(&module.join("drivers")).flat_map(|driver| host.list(&driver));
    let device = bound.filter(is_link).map(name).filter(|name| name != "module").min();
    let is_counted =
        host.lossy_text(&module.join("refcnt")).is_ok_and(|it| !matches!(it.trim(), "" | "0"));
    holder
        .map(|holder| format!("the module {holder}"))
        .or(device.map(|device| format!("the device {device}")))
        .or(is_counted.then(|| "a mount, device or process".to_owned()))
}

fn name(path: PathBuf) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
