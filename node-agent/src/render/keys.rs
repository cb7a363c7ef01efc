//! Makes sure that no two entries or elements come to the same key.

use std::collections::HashMap;

use hostconfig_crds::for_each::MAX_UNROLLED;

use crate::model::{Failure, Renderer};

/// The place of the entry that has each key.
#[derive(Default)]
pub struct Keys(HashMap<String, String>);

impl Keys {
    pub fn add(&mut self, key: String, renderer: &Renderer<'_>) -> Result<(), Failure> {
        if self.0.len() >= MAX_UNROLLED {
            let message = format!("the config comes to over {MAX_UNROLLED} resources; split it");
            return Err(renderer.invalid("forEach", &message));
        }
        if let Some(first) = self.0.get(&key) {
            return Err(Failure::Invalid(format!(
                "two entries come to {key} on this node: {first} and {}; merge them, or tell them apart with `when`",
                renderer.place()
            )));
        }
        self.0.insert(key, renderer.place());
        Ok(())
    }
}
