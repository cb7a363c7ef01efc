//! Secrets travel encrypted inside a revision. The revision's key is sealed to each assigned node.

use std::{collections::BTreeMap, str::FromStr};

use age::{pq, secrecy::ExposeSecret};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::{blob::Blob, host_state::SealedKey};

/// The Secret that holds the controller's own key. No config may use it.
pub const CONTROLLER_SECRET: &str = "hostconfig-controller-key";

/// No variant includes its cause, because the cause could quote a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("not an age key")]
    ParseKey,
    #[error("encryption failed")]
    Encrypt,
    #[error("it was sealed to another key, or is damaged")]
    Decrypt,
}

/// A private key: the controller's, a node's or a revision's.
#[derive(Clone)]
pub struct Key(pq::Identity);

impl Key {
    pub fn generate() -> Self {
        Self(pq::Identity::generate())
    }

    pub fn public(&self) -> String {
        self.0.to_public().to_string()
    }

    /// Returns the private key as text, for storing it.
    pub fn expose(&self) -> String {
        self.0.to_string().expose_secret().to_owned()
    }

    /// Returns a digest that only this key's holder can compute, so that nobody can use it to guess `data`.
    pub fn fingerprint(&self, data: &[u8]) -> String {
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(self.expose().as_bytes())
            .expect("HMAC takes any key");
        mac.update(data);
        hex::encode(mac.finalize().into_bytes())
    }

    /// Decrypts the result of [`encrypt`].
    pub fn decrypt(&self, text: &str) -> Result<Vec<u8>, Error> {
        let ciphertext = BASE64_STANDARD.decode(text).map_err(|_| Error::Decrypt)?;
        age::decrypt(&self.0, &ciphertext).map_err(|_| Error::Decrypt)
    }

    fn seal_to(&self, recipient: &str) -> Result<SealedKey, Error> {
        let parsed: pq::Recipient = recipient.parse().map_err(|_| Error::ParseKey)?;
        let ciphertext =
            age::encrypt(&parsed, self.expose().as_bytes()).map_err(|_| Error::Encrypt)?;
        Ok(SealedKey { recipient: recipient_id(recipient), ciphertext: ByteString(ciphertext) })
    }

    fn unseal(&self, sealed: &SealedKey) -> Result<Self, Error> {
        let text = age::decrypt(&self.0, &sealed.ciphertext.0).map_err(|_| Error::Decrypt)?;
        String::from_utf8(text).map_err(|_| Error::Decrypt)?.parse()
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().map(Self).map_err(|_| Error::ParseKey)
    }
}

/// Encrypts `plain` to a public key, and returns the result in base64.
pub fn encrypt(recipient: &str, plain: &[u8]) -> Result<String, Error> {
    let parsed: pq::Recipient = recipient.parse().map_err(|_| Error::ParseKey)?;
    Ok(BASE64_STANDARD.encode(age::encrypt(&parsed, plain).map_err(|_| Error::Encrypt)?))
}

/// Returns a short name for a public key, which is about 2 KB long.
pub fn recipient_id(public_key: &str) -> String {
    hex::encode(&sha2::Sha256::digest(public_key)[..8])
}

/// The values of Secrets, by `name/key`.
pub type Secrets = BTreeMap<String, Blob>;

/// A revision's encrypted secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sealed {
    ciphertext: ByteString,
    /// The revision's key, sealed to the controller, which seals it again for each assigned node.
    pub controller_key: SealedKey,
}

impl Sealed {
    pub fn new(secrets: &Secrets, controller: &Key) -> Result<Self, Error> {
        let key = Key::generate();
        let plain = serde_json::to_vec(secrets).map_err(|_| Error::Encrypt)?;
        let ciphertext = age::encrypt(&key.0.to_public(), &plain).map_err(|_| Error::Encrypt)?;
        Ok(Self {
            ciphertext: ByteString(ciphertext),
            controller_key: key.seal_to(&controller.public())?,
        })
    }

    pub fn key_for(&self, recipient: &str, controller: &Key) -> Result<SealedKey, Error> {
        controller.unseal(&self.controller_key)?.seal_to(recipient)
    }

    pub fn open(&self, sealed_key: &SealedKey, node: &Key) -> Result<Secrets, Error> {
        let plain = age::decrypt(&node.unseal(sealed_key)?.0, &self.ciphertext.0)
            .map_err(|_| Error::Decrypt)?;
        serde_json::from_slice(&plain).map_err(|_| Error::Decrypt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_node_that_a_key_is_sealed_to_can_open_the_secrets() {
        let (controller, node, stranger) = (Key::generate(), Key::generate(), Key::generate());
        let secrets = Secrets::from([("db/password".to_owned(), Blob::from(vec![0xff, 0, 1]))]);
        let sealed = Sealed::new(&secrets, &controller).unwrap();
        let key = sealed.key_for(&node.public(), &controller).unwrap();
        assert_eq!(sealed.open(&key, &node), Ok(secrets));
        assert_eq!(sealed.open(&key, &stranger), Err(Error::Decrypt));
        assert_eq!(sealed.open(&sealed.controller_key, &node), Err(Error::Decrypt));
    }
}
