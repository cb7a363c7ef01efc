//! The file of the secrets that the agent masks. It is encrypted to the node's key.

use hostconfig_crds::seal;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::to_raw_value;

use super::{envelope, saving::Store};
use crate::model::problem::{Doing, Problem};

const FILE: &str = "ext/secrets.json";

impl Store {
    /// The current secrets come with their revisions again, so a damaged file is merely missing.
    pub fn load_secrets<T: DeserializeOwned>(&self) -> Option<T> {
        let (sealed, _) = envelope::read::<String>(&*self.disk, FILE).ok()??;
        serde_json::from_slice(&self.key.decrypt(&sealed).ok()?).ok()
    }

    pub fn save_secrets(&self, secrets: &impl Serialize) -> Result<(), Problem> {
        let plain = serde_json::to_vec(secrets).doing("encode", FILE)?;
        let sealed = seal::encrypt(&self.key.public(), &plain).map_err(std::io::Error::other);
        let data = to_raw_value(&sealed.doing("encrypt", FILE)?).doing("encode", FILE)?;
        envelope::write(&*self.disk, FILE, &data, &envelope::sha256(&data))
    }
}
