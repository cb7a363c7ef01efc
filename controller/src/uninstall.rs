//! Removes our finalizers after the chart is uninstalled. Without a controller they would block every deletion.

use kube::{Client, ResourceExt, api::ListParams};
use tracing::info;

use crate::{
    error::Error,
    fleet::{Config, FINALIZER},
    request::{configs, send},
    write::set_finalizer,
};

const ROUNDS: usize = 5;

pub async fn release_finalizers(client: Client) -> Result<(), Error> {
    let api = configs(client);
    let mut last_error = String::new();
    for _ in 0..ROUNDS {
        let mut held = match send(api.list(&ListParams::default())).await {
            Ok(list) => list.items,
            Err(error) if error.has_code(404) => Vec::new(),
            Err(error) => return Err(Error::Release(error.to_string())),
        };
        held.retain(|config| config.finalizers().iter().any(|finalizer| finalizer == FINALIZER));
        if held.is_empty() {
            return Ok(());
        }
        for object in held {
            let name = object.name_any();
            match set_finalizer(&api, &name, &Config::from(object), false).await {
                Ok(_) => info!(config = name, "released"),
                Err(error) => last_error = format!("{name}: {error}"),
            }
        }
    }
    last_error.push_str(" (is a controller still running?)");
    Err(Error::Release(last_error))
}
