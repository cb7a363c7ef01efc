//! The controller's own key. The chart does not own the Secret that holds it, so the key survives a reinstall.

use hostconfig_crds::seal::{self, Key};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};

use crate::{request::send, write::our_labels};

pub const SECRET: &str = seal::CONTROLLER_SECRET;
const FIELD: &str = "key";

pub async fn load(client: Client) -> Result<Key, String> {
    let secrets = Api::<Secret>::default_namespaced(client);
    let found = send(secrets.get_opt(SECRET)).await.map_err(|error| error.to_string())?;
    if let Some(secret) = found {
        let bytes = secret.data.and_then(|mut data| data.remove(FIELD));
        let key = bytes.and_then(|bytes| String::from_utf8(bytes.0).ok()?.parse().ok());
        return key
            .ok_or_else(|| "it holds no key; restore it, or delete it to get a new one".into());
    }
    let key = Key::generate();
    let (name, labels) = (Some(SECRET.to_owned()), Some(our_labels()));
    let secret = Secret {
        metadata: ObjectMeta { name, labels, ..ObjectMeta::default() },
        data: Some([(FIELD.to_owned(), ByteString(key.expose().into_bytes()))].into()),
        immutable: Some(true),
        ..Secret::default()
    };
    let created = send(secrets.create(&PostParams::default(), &secret)).await;
    created.map(|_| key).map_err(|error| error.to_string())
}
