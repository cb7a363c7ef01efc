//! The label and annotations of the temporary Audit copy of a config that `kubectl hostconfig plan` makes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    host_config::{HostConfigSpec, Mode},
    values::Duration,
};

const LABEL: &str = "hostconfig.dev/plan";
const OF: &str = "hostconfig.dev/plan-of";
const DIFF: &str = "hostconfig.dev/plan-diff";
const VALIDATE: &str = "hostconfig.dev/plan-validate";
const EXPIRY: &str = "hostconfig.dev/plan-expires-after";

#[derive(Clone, Debug, PartialEq)]
pub struct PlanCopy {
    /// The name of the config that the copy would replace.
    pub of: String,
    pub diff: bool,
    pub validate: bool,
    /// How long the copy lives after its creation. Unlike a deadline, this doesn't depend on the user's clock.
    pub lifetime: Duration,
}

impl PlanCopy {
    /// Returns `None` unless the config is in Audit and has every mark, because the controller deletes copies.
    pub fn read(metadata: &ObjectMeta, spec: &HostConfigSpec) -> Option<Self> {
        let (labels, annotations) = (metadata.labels.as_ref()?, metadata.annotations.as_ref()?);
        let copy = Self {
            of: annotations.get(OF)?.clone(),
            diff: annotations.get(DIFF).is_some_and(|diff| diff == "true"),
            validate: annotations.get(VALIDATE).is_some_and(|validate| validate == "true"),
            lifetime: annotations.get(EXPIRY)?.parse().ok()?,
        };
        (labels.get(LABEL)? == "true" && spec.mode == Mode::Audit).then_some(copy)
    }

    pub fn write(&self, metadata: &mut ObjectMeta) {
        metadata.labels.get_or_insert_default().insert(LABEL.to_owned(), "true".to_owned());
        metadata.annotations.get_or_insert_default().extend([
            (OF.to_owned(), self.of.clone()),
            (DIFF.to_owned(), self.diff.to_string()),
            (VALIDATE.to_owned(), self.validate.to_string()),
            (EXPIRY.to_owned(), self.lifetime.to_string()),
        ]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_labelled_audit_config_is_a_copy() {
        let copy = PlanCopy {
            of: "web".into(),
            diff: true,
            validate: true,
            lifetime: Duration::from_secs(70),
        };
        let mut marked = ObjectMeta::default();
        copy.write(&mut marked);
        let audit = HostConfigSpec { mode: Mode::Audit, ..Default::default() };
        assert_eq!(PlanCopy::read(&marked, &audit), Some(copy));
        assert_eq!(PlanCopy::read(&marked, &HostConfigSpec::default()), None);
        let unlabelled = ObjectMeta { labels: Some(Default::default()), ..marked };
        assert_eq!(PlanCopy::read(&unlabelled, &audit), None);
    }
}
