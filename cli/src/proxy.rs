//! Chooses the proxy. kube reads HTTPS_PROXY and NO_PROXY, and this module adds kubectl's other rules.

use std::net::IpAddr;

use http::Uri;
use kube::Config;

/// The kubeconfig's `proxy-url` always applies. The environment's proxy is not used for a local API server,
/// such as kind's. A proxy without a scheme gets `http://`.
pub fn choose(own: Option<String>, config: &Config) -> Result<Option<Uri>, String> {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let applies = !is_local && config.cluster_url.scheme_str() == Some("https");
    let inherited = || if applies { config.proxy_url.as_ref().map(Uri::to_string) } else { None };
    let Some(url) = own.filter(|url| !url.is_empty()).or_else(inherited) else { return Ok(None) };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    url.parse()
        .map(Some)
        .map_err(|error| format!("its proxy-url, or HTTPS_PROXY, is no URL: {error}"))
}

/// Names the proxy for a message. Only the host is shown, because the URL may hold a password.
pub fn mention(config: &Config) -> String {
    let host = config.proxy_url.as_ref().and_then(Uri::host);
    host.map(|host| format!(" through the proxy {host}")).unwrap_or_default()
}
