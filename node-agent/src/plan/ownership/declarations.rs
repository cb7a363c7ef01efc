//! The list of every declared resource, from which the executor works out who writes each path.

use crate::{
    kinds::paths::{Declarations, Declared},
    model::Records,
    plan::configs::Configs,
};

pub fn declarations(records: &Records, configs: &Configs) -> Declarations {
    let (mut all, mut unloaded) = (Vec::new(), Vec::new());
    for config in configs.iter() {
        let loaded = config.loaded_resources().enumerate();
        all.extend(loaded.filter(|(_, it)| it.is_declared()).map(|(position, it)| Declared {
            config: config.name.clone(),
            resource: it.rendered.clone(),
            is_in_force: position < config.resources().len(),
        }));
        let is_loaded = config.in_force.is_some() || config.candidate().is_some();
        if !is_loaded && records.ledger.census().claims(&config.name) > 0 {
            unloaded.push(config.name.to_string());
        }
    }
    Declarations::new(all, unloaded)
}
