//! Seals the output of `kubectl hostconfig run` to its caller, since every node can read a status.

use std::collections::HashMap;

use hostconfig_crds::{one_off, reason::Reason};

use crate::model::protocol::Report;

const NO_KEY: &str = "The output is withheld, as the caller gave no key to seal it to. \
    Upgrade the kubectl plugin.";

/// The caller of each one-off config, by the config's name.
#[derive(Default)]
pub struct Callers(HashMap<String, Caller>);

struct Caller {
    public_key: Option<String>,
    /// The sealed form of each output. Sealing it again would give different bytes, and so cause a status write.
    sealed: HashMap<String, String>,
}

impl Callers {
    pub fn expect(&mut self, config: &str, public_key: Option<String>) {
        if self.0.get(config).is_none_or(|known| known.public_key != public_key) {
            self.0.insert(config.to_owned(), Caller { public_key, sealed: HashMap::new() });
        }
    }

    /// The output of a command whose caller is unknown is withheld.
    pub fn seal_outputs(&mut self, report: &mut Report) {
        if report.problem.is_none() {
            self.0.retain(|name, _| report.configs.iter().any(|config| config.name == *name));
        }
        for config in &mut report.configs {
            let mut caller = self.0.get_mut(&config.name);
            for resource in &mut config.resources {
                let Some(output) = &mut resource.output else { continue };
                match &mut caller {
                    Some(caller) => *output = caller.seal(output),
                    None if resource.reason == Reason::Ran.as_str() => NO_KEY.clone_into(output),
                    None => {}
                }
            }
        }
    }
}

impl Caller {
    fn seal(&mut self, output: &str) -> String {
        let seal = || {
            let sealed = self.public_key.as_ref().and_then(|key| one_off::seal(key, output).ok());
            sealed.unwrap_or_else(|| NO_KEY.to_owned())
        };
        self.sealed.entry(output.to_owned()).or_insert_with(seal).clone()
    }
}
