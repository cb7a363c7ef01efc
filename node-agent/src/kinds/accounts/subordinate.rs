//! The ranges in /etc/subuid and /etc/subgid.

use hostconfig_crds::reason::Reason;

use super::{
    account::{Field, Fields, value},
    database::Database,
};
use crate::{kinds::procedure::Run, model::Problem};

/// The IDs that a user's rootless containers run with.
#[derive(Clone, Copy)]
pub struct Subordinate {
    pub field: Field,
    pub file: &'static str,
    /// The prefix of the related settings in login.defs.
    pub setting: &'static str,
}

impl Subordinate {
    pub const BOTH: [Self; 2] = [
        Self { field: Field::SubUids, file: "subuid", setting: "SUB_UID" },
        Self { field: Field::SubGids, file: "subgid", setting: "SUB_GID" },
    ];

    pub fn ranges(self, fields: &Fields) -> Vec<(u32, u32)> {
        let parse = |(first, last): (&str, &str)| first.parse().ok().zip(last.parse().ok());
        value(fields, self.field).split(',').filter_map(|it| parse(it.split_once('-')?)).collect()
    }

    /// Returns a user other than `user` who has part of the range.
    pub fn rival<'a>(
        self,
        user: &str,
        range: (u32, u32),
        database: &'a Database,
    ) -> Option<&'a str> {
        let mut others = database.subordinate(self.file).ranges().filter(|(name, _)| *name != user);
        others.find(|(_, (first, last))| *first <= range.1 && range.0 <= *last).map(|it| it.0)
    }

    /// Returns the command that changes the user's ranges from `found` to `new`.
    pub fn command(
        self,
        user: &str,
        found: &Fields,
        new: &Fields,
        database: &Database,
    ) -> Result<Option<Run>, Problem> {
        let (file, found, new) = (self.file, self.ranges(found), self.ranges(new));
        if let Some(rival) = new.iter().find_map(|range| self.rival(user, *range, database)) {
            let cause = format!(
                "{rival} has been given {user}'s range in /etc/{file}, so the range is not restored"
            );
            let advice = format!("Give {user} another with `usermod --add-{file}s`.");
            return Err(Problem::new(Reason::IdTaken, cause).advise(advice));
        }
        let changes = found.iter().map(|it| ("del", it)).chain(new.iter().map(|it| ("add", it)));
        let options = Vec::from_iter(
            changes.map(|(verb, (first, last))| format!("--{verb}-{file}s={first}-{last}")),
        );
        // usermod runs once for each range, to keep their order. That order decides how a container's
        // IDs are mapped.
        let script = r#"user=$1; shift; for option; do usermod "$option" "$user"; done"#;
        let words = Vec::from_iter([user].into_iter().chain(options.iter().map(String::as_str)));
        Ok((!options.is_empty()).then(|| Run::script("usermod", script, &words)))
    }
}
