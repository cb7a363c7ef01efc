//! JSON that only the kind which wrote it can parse, so that the records need not know the kinds' types.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, Value, to_raw_value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Raw(Box<RawValue>);

impl Raw {
    pub fn of(value: &impl Serialize) -> Self {
        Self(to_raw_value(value).expect("stored values have only string keys"))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }

    /// Wraps the value as `{"File": value}`, which is how the ledger keeps an original.
    pub fn tagged(tag: &str, value: &impl Serialize) -> Self {
        Self::of(&BTreeMap::from([(tag, value)]))
    }

    pub fn parse_tagged<T: DeserializeOwned>(&self) -> Option<T> {
        let tagged: BTreeMap<&str, T> = serde_json::from_str(self.0.get()).ok()?;
        tagged.into_values().next()
    }
}

impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        // A migration may have put the keys of a stored value in another order.
        self.0.get() == other.0.get() || self.parse::<Value>() == other.parse()
    }
}
