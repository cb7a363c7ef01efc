//! A node's result for a scan. Most nodes lack the same updates, so each update is kept in memory only once.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use hostconfig_crds::updates::{UpdateReport, check_exact};
use hostconfig_text as text;

/// A package's name, and its new version.
type Release = Arc<(String, String)>;

static KNOWN: LazyLock<Mutex<HashSet<Release>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Debug, Default)]
pub struct Pending {
    pub config: String,
    pub scan: String,
    pub platform: String,
    /// The pending updates, without those that the agent has passed over.
    pub releases: Vec<Release>,
    pub needs_reboot: bool,
    /// The first line of why the list may be incomplete.
    pub problem: Option<Box<str>>,
}

impl From<UpdateReport> for Pending {
    fn from(report: UpdateReport) -> Self {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() + report.packages.len() > known.capacity() {
            known.retain(|release| Arc::strong_count(release) > 1);
        }
        let mut releases = Vec::with_capacity(report.packages.len());
        for update in report.packages.into_iter().filter(|it| it.passed_over.is_none()) {
            let release = (update.name, update.available);
            if let Some(shared) = known.get(&release) {
                releases.push(shared.clone());
            } else if check_exact(&release.0, &release.1).is_ok() {
                known.insert(releases.push_mut(Arc::new(release)).clone());
            }
        }
        Self {
            config: report.config,
            scan: report.id,
            platform: report.platform,
            releases,
            needs_reboot: report.reboot.is_some(),
            problem: report.problem.map(|it| {
                text::head(&text::printable(it.lines().next().unwrap_or_default()), 512).into()
            }),
        }
    }
}
