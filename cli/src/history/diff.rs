//! How a revision differs from the one before. Its secrets are sealed, and are left out.

use hostconfig_crds::config_status::{HostConfigStatus, PastRevision};
use serde::Serialize;
use serde_json::{Map, Value};

use super::revisions::numbered;
use crate::{
    cluster::{Cluster, Error},
    page::{Page, Tone},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    config: String,
    revision: PastRevision,
    /// The previous revision. It is `None` for the oldest revision, which is then shown in full.
    before: Option<PastRevision>,
    /// The difference as a unified diff.
    diff: String,
    /// Whether either revision uses Secrets, whose values may differ without showing in `diff`.
    uses_secrets: bool,
}

#[derive(Default)]
struct Content {
    text: String,
    has_secrets: bool,
}

impl Diff {
    pub async fn read(
        cluster: &Cluster,
        config: &str,
        status: &HostConfigStatus,
        number: u64,
    ) -> Result<Self, Error> {
        let at = numbered(config, status, number)?;
        let (revision, before) = (&status.history[at], status.history[..at].last());
        let new = Content::read(cluster, revision).await?;
        let old = match before {
            Some(before) => Content::read(cluster, before).await?,
            None => Content::default(),
        };
        Ok(Self {
            config: config.to_owned(),
            revision: revision.clone(),
            before: before.cloned(),
            diff: similar::TextDiff::from_lines(&old.text, &new.text).unified_diff().to_string(),
            uses_secrets: old.has_secrets || new.has_secrets,
        })
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let title = |past: &PastRevision| format!("revision {} ({})", past.number, past.revision);
        let before = self.before.as_ref().map_or("no earlier revision is kept".to_owned(), title);
        page.text(Tone::Strong, &format!("--- {before}\n+++ {}", title(&self.revision)));
        for line in self.diff.lines() {
            let tone = match line.as_bytes().first() {
                Some(b'+') => Tone::Good,
                Some(b'-') => Tone::Bad,
                Some(b'@') => Tone::Faint,
                _ => Tone::Plain,
            };
            page.line([tone.of(line)]);
        }
        if self.uses_secrets && self.diff.is_empty() {
            page.text(Tone::Faint, "Only a Secret's value differs, which is not shown.");
        } else if self.uses_secrets {
            page.text(Tone::Faint, "Secrets' values are not shown, and may differ too.");
        }
        page
    }
}

impl Content {
    async fn read(cluster: &Cluster, past: &PastRevision) -> Result<Self, Error> {
        let name = &past.revision;
        let fields = cluster.revision(name).await?;
        Self::of(fields).map_err(|error| Error::Other(format!("can't show {name}: {error}")))
    }

    /// Turns the revision into YAML, without the fields that a user did not write.
    fn of(mut fields: Map<String, Value>) -> Result<Self, serde_yaml::Error> {
        fields.remove("format");
        let has_secrets = fields.remove("secrets").is_some();
        Ok(Self { text: serde_yaml::to_string(&fields)?, has_secrets })
    }
}
