//! The file of the secrets that the agent masks. The file is encrypted to the node's key.

use hostconfig_crds::seal;
use serde::{Serialize, de::DeserializeOwned};

use super::{envelope, layout::SECRETS, saving::Store};
use crate::model::{Doing, Problem};

impl Store {
    /// The current secrets arrive again with their revisions, so a damaged file counts as missing.
    pub fn load_secrets<T: DeserializeOwned>(&self) -> Option<T> {
        let sealed: String = envelope::read(&*self.disk, SECRETS).ok()??.data;
        serde_json::from_slice(&self.key.decrypt(&sealed).ok()?).ok()
    }

    pub fn save_secrets(&self, secrets: &impl Serialize) -> Result<(), Problem> {
        let plain = serde_json::to_vec(secrets).doing("encode", SECRETS)?;
        let sealed = seal::encrypt(&self.key.public(), &plain).map_err(std::io::Error::other);
        envelope::write(&*self.disk, SECRETS, &sealed.doing("encrypt", SECRETS)?)
    }
}
