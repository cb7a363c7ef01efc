//! The HTTP client. It uses the host's name resolution and certificate authorities, and the chart's proxy.

use std::{
    io::{self, Read},
    net::{IpAddr, SocketAddr},
    process::{Command, Stdio},
    time::Duration,
};

use ureq::{
    Agent, Error, Proxy,
    config::Config,
    http::Uri,
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};

use super::settings::Settings;

const CA_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

pub fn get(url: &str, settings: &Settings) -> Result<impl Read + use<>, Error> {
    #[expect(deprecated, reason = "kube uses ring too, and one binary can't have two defaults")]
    let provider = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let config = Config::builder()
        .user_agent(concat!("hostconfig/", env!("CARGO_PKG_VERSION")))
        .proxy(proxy(settings)?)
        .tls_config(tls.root_certs(roots(settings)).build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_global(Some(settings.timeout.0))
        .build();
    let agent = Agent::with_parts(config, DefaultConnector::default(), HostResolver);
    Ok(agent.get(url).call()?.into_body().into_reader())
}

fn proxy(settings: &Settings) -> Result<Option<Proxy>, Error> {
    let Some(url) = &settings.proxy else { return Ok(Proxy::try_from_env()) };
    let parsed = Proxy::new(url)?;
    let mut proxy = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
    if let Some(name) = parsed.username() {
        proxy = proxy.username(name);
    }
    if let Some(password) = parsed.password() {
        proxy = proxy.password(password);
    }
    for host in settings.no_proxy.split(',').map(str::trim).filter(|host| !host.is_empty()) {
        proxy = proxy.no_proxy(host);
    }
    proxy.build().map(Some)
}

/// Mozilla's list of authorities is used only if the host has none and the chart adds none.
fn roots(settings: &Settings) -> RootCerts {
    let host = CA_BUNDLES.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default();
    let items = parse_pem(&host).chain(parse_pem(settings.extra_ca.as_bytes())).flatten();
    let certificates = Vec::from_iter(items.filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    }));
    if certificates.is_empty() {
        RootCerts::WebPki
    } else {
        RootCerts::new_with_certs(&certificates)
    }
}

/// Asks the host's `getent`: a static binary would crash loading the host's NSS modules.
#[derive(Debug)]
struct HostResolver;

impl Resolver for HostResolver {
    fn resolve(&self, uri: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let host = uri.host().ok_or(Error::HostNotFound)?.trim_matches(['[', ']']);
        let port =
            uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let mut addresses =
            host.parse().map_or_else(|_| look_up(host), |address: IpAddr| Ok(vec![address]))?;
        addresses.dedup();
        let mut resolved = self.empty();
        addresses.iter().take(8).for_each(|address| resolved.push(SocketAddr::new(*address, port)));
        if resolved.is_empty() { Err(Error::HostNotFound) } else { Ok(resolved) }
    }
}

fn look_up(host: &str) -> io::Result<Vec<IpAddr>> {
    let ask = |database: &str| -> io::Result<Vec<IpAddr>> {
        let output = Command::new("/usr/bin/getent")
            .args([database, "--", host])
            .env_clear()
            .stdin(Stdio::null())
            .output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect())
    };
    // `ahosts` leaves out address families that the host has only on loopback.
    ask("ahosts").and_then(|found| if found.is_empty() { ask("hosts") } else { Ok(found) })
}
