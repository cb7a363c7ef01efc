//! The links that a unit's `[Install]` section asks for. systemd calls a unit enabled as soon as it
//! has any link, so its answer does not show whether the links are the right ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::{
    host::{Host, units::Unit},
    kinds::systemd_files::{settings, words},
    model::places::{UNIT_DIRECTORIES, template_of},
};

/// Each key of the section, with the suffix of the directory that its links go in.
pub const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", "wants"), ("RequiredBy", "requires"), ("UpheldBy", "upholds")];

#[derive(Default)]
pub struct Install {
    /// The units that are to start this one.
    pub starters: BTreeSet<String>,
    /// The links for those units, and for the aliases.
    pub links: BTreeSet<PathBuf>,
    /// The links that the unit's file names, and that a drop-in has taken out again.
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
        let all = files.flat_map(|path| settings(&host.text(path).unwrap_or_default()));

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

/// Gives the units that `Also=` leads to from `unit`, however many steps that takes.
pub async fn companions(host: &dyn Host, unit: &Unit) -> Vec<Unit> {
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

/// Gives the file of `unit` that pulls in another unit by this very name, if there is one.
pub fn pulls_in<'a>(host: &dyn Host, unit: &'a Unit, name: &str) -> Option<&'a String> {
    [&unit.fragment_path].into_iter().chain(&unit.drop_in_paths).find(|path| {
        let all = settings(&host.text(path.as_ref()).unwrap_or_default());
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

/// Fills in the specifiers that come from the unit's name. A word with any other specifier, or one
/// that is not the name of a single unit, is left to systemd.
fn expand(word: &str, id: &str) -> Option<String> {
    let (stem, _) = id.rsplit_once('.')?;
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let known = [("%n", id), ("%N", stem), ("%p", prefix), ("%i", instance)];
    let name = known.iter().fold(word.to_owned(), |name, (from, to)| name.replace(from, to));
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || ":-_.\\@".contains(it));
    (is_plain && name.contains('.') && !name.contains("@.")).then_some(name)
}
