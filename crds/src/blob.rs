use std::sync::Arc;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

/// The value of a key in a ConfigMap or Secret. UTF-8 is stored as text, and other bytes in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Blob {
    Text(Arc<str>),
    Binary { base64: ByteString },
}

impl Blob {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary { base64 } => &base64.0,
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(
            |error| Self::Binary { base64: ByteString(error.into_bytes()) },
            |text| Self::Text(text.into()),
        )
    }
}
