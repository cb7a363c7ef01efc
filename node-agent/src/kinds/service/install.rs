//! The links that a unit's `[Install]` section asks for. systemd calls a unit enabled as soon as it
//! has any link, so its answer does not show whether the links are the right ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::{
    host::{Host, units::Unit},
    kinds::systemd_files::{read_settings, words},
    model::places::{UNIT_DIRECTORIES, template_of},
};

/// The dependency keys of the `[Install]` section, each with the suffix of the directory for its links.
pub const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", "wants"), ("RequiredBy", "requires"), ("UpheldBy", "upholds")];

#[derive(Default)]
pub struct Install {
    /// The units that should start this unit.
    pub starters: BTreeSet<String>,
    /// The links that enabling creates, for the starting units and for the aliases.
    pub links: BTreeSet<PathBuf>,
    /// The links that the unit file asks for, but a drop-in has cleared.
    pub dropped: BTreeSet<PathBuf>,
    /// The other names that enabling gives the unit.
    pub aliases: Vec<String>,
    /// The units that are enabled and disabled together with this one.
    pub also: Vec<String>,
}

impl Install {
    pub fn of(host: &dyn Host, unit: &Unit) -> Self {
        let id = unit.id.as_str();
        // `systemctl enable` does not read the drop-ins that apply to a whole type or prefix.
        let folders = [Some(id.to_owned()), template_of(id)].map(|it| it.map(|name| name + ".d"));
        let is_own = |path: &&Path| {
            folders.iter().flatten().any(|name| path.parent().is_some_and(|it| it.ends_with(name)))
        };
        let files = [Path::new(&unit.fragment_path)].into_iter();
        let files = files.chain(unit.drop_in_paths.iter().map(Path::new).filter(is_own));
        let all = files.flat_map(|path| read_settings(host, path));

        let (mut named, mut install) = (BTreeMap::<String, Vec<String>>::new(), Self::default());
        for setting in all.filter(|it| it.section == "Install") {
            let names = named.entry(setting.key.clone()).or_default();
            if setting.value.is_empty() {
                install
                    .dropped
                    .extend(names.drain(..).filter_map(|it| link(&setting.key, &it, id)));
            }
            names.extend(words(&setting.value).iter().filter_map(|word| expand(word, id)));
        }
        for (key, names) in named {
            install.links.extend(names.iter().filter_map(|name| link(&key, name, id)));
            if DEPENDENCIES.iter().any(|(known, _)| *known == key) {
                install.starters.extend(names);
            } else if key == "Alias" {
                install.aliases = names;
            } else if key == "Also" {
                install.also = names;
            }
        }
        install
    }
}

/// Returns every unit that `Also=` leads to from `unit`, directly or through other units.
pub async fn also_units(host: &dyn Host, unit: &Unit) -> Vec<Unit> {
    let (mut all, mut waiting) = (Vec::<Unit>::new(), Install::of(host, unit).also);
    while let Some(name) = waiting.pop() {
        let Ok(next) = host.unit(&name).await else { continue };
        if next.id != unit.id && all.iter().all(|it| it.id != next.id) {
            waiting.extend(Install::of(host, &next).also);
            all.push(next);
        }
    }
    all
}

/// Returns the file of `unit` that pulls in another unit by exactly this name, if there is one.
pub fn pulls_in<'a>(host: &dyn Host, unit: &'a Unit, name: &str) -> Option<&'a String> {
    [&unit.fragment_path].into_iter().chain(&unit.drop_in_paths).find(|path| {
        let all = read_settings(host, path);
        let mut pulling =
            all.iter().filter(|it| ["Wants", "Requires", "BindsTo"].contains(&&*it.key));
        pulling.any(|it| it.value.split_whitespace().any(|word| word == name))
    })
}

fn link(key: &str, name: &str, id: &str) -> Option<PathBuf> {
    let configured = Path::new(UNIT_DIRECTORIES[0]);
    if key == "Alias" {
        let is_same_type = Path::new(name).extension() == Path::new(id).extension();
        return (is_same_type && name != id && !id.contains('@')).then(|| configured.join(name));
    }
    let (_, suffix) = DEPENDENCIES.iter().find(|(known, _)| *known == key)?;
    Some(configured.join(format!("{name}.{suffix}")).join(id))
}

/// Expands the specifiers that come from the unit's name. Returns `None` for a word that has any
/// other specifier, or is not the name of a single unit.
fn expand(word: &str, id: &str) -> Option<String> {
    let (stem, _) = id.rsplit_once('.')?;
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let known = [("%n", id), ("%N", stem), ("%p", prefix), ("%i", instance)];
    let name = known.iter().fold(word.to_owned(), |name, (from, to)| name.replace(from, to));
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || ":-_.\\@".contains(it));
    (is_plain && name.contains('.') && !name.contains("@.")).then_some(name)
}
