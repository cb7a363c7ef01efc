//! Config reports that don't fit in a status are stored as compressed JSON. Deserializing a status puts them
//! back in `configs`, so that no reader can overlook them.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::status::{ConfigReport, HostStateStatus};

/// Limits the memory that a reader needs, whatever a node writes in its own status.
const MAX_UNPACKED_BYTES: usize = 2 << 20;

/// Compresses the reports, or returns `None` if they are over the size limit.
pub fn pack(reports: &[ConfigReport]) -> Option<String> {
    let json = serde_json::to_vec(reports).ok().filter(|it| it.len() <= MAX_UNPACKED_BYTES)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&json).ok()?;
    Some(BASE64_STANDARD.encode(encoder.finish().ok()?))
}

fn unpack(text: &str) -> Option<Vec<ConfigReport>> {
    let (compressed, mut json) = (BASE64_STANDARD.decode(text).ok()?, Vec::new());
    GzDecoder::new(&compressed[..]).take(MAX_UNPACKED_BYTES as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

impl Serialize for HostStateStatus {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

impl<'de> Deserialize<'de> for HostStateStatus {
    /// If `moreConfigs` is damaged, its configs count as not reported yet.
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut status = Self::deserialize(from)?;
        let more = status.more_configs.take().and_then(|text| unpack(&text));
        status.configs.extend(more.into_iter().flatten());
        Ok(status)
    }
}
