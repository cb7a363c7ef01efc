//! Asks Prometheus whether a gate's query has a result.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hostconfig_crds::host_config::PrometheusQuery;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::spawn_blocking;
use ureq::{config::Config, tls::TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Response {
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Value>,
}

/// Returns `Ok` if the query has no result, or an error that says why the gate is closed.
pub async fn check(asked: &PrometheusQuery, allowed: &[String]) -> Result<(), String> {
    let url = asked.url.trim_end_matches('/');
    if !allowed.iter().any(|it| it.trim_end_matches('/') == url) {
        return Err(format!("{url} may not be asked; add it to the chart's gates.prometheusUrls"));
    }
    let (endpoint, query) = (format!("{url}/api/v1/query"), asked.query.clone());
    let answer =
        spawn_blocking(move || ask(&endpoint, &query)).await.map_err(|it| it.to_string())?;
    let (status, body) = answer.map_err(|error| format!("can't ask {url}: {error}"))?;
    let response = serde_json::from_slice(&body).map_err(|_| {
        format!(
            "{url} has answered with status {status}, and not as Prometheus does; correct the url"
        )
    })?;
    verdict(response, asked.query.trim())
}

/// Redirects are not followed, since they could lead to an address that the chart doesn't list.
fn ask(endpoint: &str, query: &str) -> Result<(u16, Vec<u8>), ureq::Error> {
    #[expect(deprecated, reason = "kube uses ring too, and one binary can't have two defaults")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = Config::builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None);
    let request =
        config.build().new_agent().get(endpoint).query("query", query).query("limit", "10");
    let mut response = request.call()?;
    Ok((
        response.status().as_u16(),
        response.body_mut().with_config().limit(MAX_BYTES).read_to_vec()?,
    ))
}

fn verdict(response: Response, query: &str) -> Result<(), String> {
    let Some(data) = response.data.filter(|_| response.error.is_none()) else {
        return Err(format!("its query fails: {}", response.error.unwrap_or_default()));
    };
    let Some(first) = data.result.first() else {
        // Thanos warns of a partial answer, which may lack the very alert.
        let incomplete = |warning: &String| Err(format!("the answer may be incomplete: {warning}"));
        return response.warnings.first().map_or(Ok(()), incomplete);
    };
    let Ok(mut labels) = BTreeMap::<String, String>::deserialize(&first["metric"]) else {
        return Err(
            "its query always has a result; write one that returns series, such as `up == 0`"
                .to_owned(),
        );
    };
    let name = labels.remove("__name__").unwrap_or_default();
    let labels = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value:?}")));
    Err(format!("{query} returns {name}{{{}}}", labels.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_a_whole_answer_with_no_series_opens_the_gate() {
        let series = json!([{"metric": {"__name__": "ALERTS", "alertname": "Down"}}]);
        for (response, expected) in [
            (json!({"data": {"result": []}}), ""),
            (json!({"data": {"result": series}}), r#"q returns ALERTS{alertname="Down"}"#),
            (json!({"data": {"result": []}, "warnings": ["a store is down"]}), "the answer may be"),
            (json!({"data": {"result": [1, "0"]}}), "its query always has a result"),
            (json!({"error": "parse error"}), "its query fails: parse error"),
            (json!({}), "its query fails"),
        ] {
            let found = super::verdict(serde_json::from_value(response).unwrap(), "q");
            assert_eq!(found.is_ok(), expected.is_empty());
            assert!(found.clone().err().unwrap_or_default().starts_with(expected), "{found:?}");
        }
    }
}
