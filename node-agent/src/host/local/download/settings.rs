//! The chart's `downloads` values.

use hostconfig_crds::{reason::Reason, values::Duration};

use crate::model::{Problem, protocol::DOWNLOAD_SETTINGS};

/// The settings come only from the environment, because a command line would expose a proxy's password.
pub struct Settings {
    pub proxy: Option<String>,
    pub no_proxy: String,
    pub extra_ca: String,
    pub max_bytes: u64,
    pub timeout: Duration,
}

impl Settings {
    pub fn from_environment() -> Result<Self, Problem> {
        let text = |name: &str| {
            std::env::var(format!("{DOWNLOAD_SETTINGS}{name}")).ok().filter(|it| !it.is_empty())
        };
        let bad = |name: &str, expected: &str| {
            let cause = format!("{DOWNLOAD_SETTINGS}{name} must be {expected}");
            Problem::new(Reason::DownloadFailed, cause).advise("Correct the agent's settings.")
        };
        let max_bytes = text("MAX_BYTES").map_or(Ok(2 << 30), |text| text.parse());
        let timeout = text("TIMEOUT").map_or(Ok(Duration::from_secs(1800)), |text| text.parse());
        Ok(Self {
            proxy: text("PROXY"),
            no_proxy: text("NO_PROXY").unwrap_or_default(),
            extra_ca: text("CA").unwrap_or_default(),
            max_bytes: max_bytes.map_err(|_| bad("MAX_BYTES", "a number of bytes"))?,
            timeout: timeout.map_err(|_| bad("TIMEOUT", "a duration such as 30m"))?,
        })
    }
}
