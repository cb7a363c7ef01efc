//! Edits settings in INI and Env files. Only values are replaced, and every other byte is kept.

mod env;
mod ini;
mod place;
mod rows;
mod shell;
mod undo;

pub use self::place::{Setting, SettingUndo};
use super::{
    bytes::{ended_like, with_final_line_end},
    error::Error,
    format::MergeFormat,
    merge::MAX_KEYS,
};

pub(super) fn settings(format: MergeFormat, content: &str) -> Result<Vec<Setting>, Error> {
    let read = if format == MergeFormat::Env { env::settings } else { ini::settings };
    match read(content.replace("\r\n", "\n").as_bytes())? {
        all if all.is_empty() => Err(Error::Refused("has no key to merge".into())),
        all if all.len() > MAX_KEYS => {
            Err(Error::Refused(format!("is over the limit of {MAX_KEYS} keys; split the edit")))
        }
        all => Ok(all),
    }
}

/// The settings must have one format, and be in the order of the edit's content.
pub(super) fn apply(
    all: &[&Setting],
    text: &mut Vec<u8>,
) -> Result<Vec<Option<SettingUndo>>, Error> {
    let is_env = all.first().is_some_and(|it| it.format() == MergeFormat::Env);
    let apply = if is_env { env::apply } else { ini::apply };
    let (new, undos) = apply(all, &with_final_line_end(text))?;
    if undos.iter().any(Option::is_some) {
        *text = ended_like(new, text);
    }
    Ok(undos)
}

impl Setting {
    pub(super) fn has_in_value(&self, text: &str) -> bool {
        String::from_utf8_lossy(&env::as_read(&self.values)).contains(text)
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.place == other.place
            && match self.format() {
                MergeFormat::Env => !env::agree(&self.values, &other.values),
                _ => self.values != other.values,
            }
    }
}
