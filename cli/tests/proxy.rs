//! Proxies, chosen as kubectl chooses them: `proxy-url` first, then Go's `http.ProxyFromEnvironment`.

#![cfg(test)]

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Command,
    sync::mpsc,
    thread,
};

/// Runs `status`, and gives the head of what a proxy on loopback was asked, with the plugin's error.
/// `PROXY` in the kubeconfig's cluster, or in a variable, is that proxy's address.
fn attempt(cluster: &str, variables: &[(&str, &str)]) -> (Option<String>, String) {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap().to_string();
    let (asked, requests) = mpsc::channel();
    thread::spawn(move || {
        for connection in proxy.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let _ = asked.send(Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n"));
        }
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a}}}}]
clusters: [{{name: a, cluster: {{insecure-skip-tls-verify: true, {cluster}}}}}]"
    );
    fs::write(&kubeconfig, text.replace("PROXY", &address)).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-hostconfig"))
        .arg("status")
        .env_clear()
        // kubectl skips a listed file that doesn't exist.
        .env("KUBECONFIG", format!("{0}.missing:{0}", kubeconfig.path().display()))
        .envs(variables.iter().map(|(name, value)| (name, value.replace("PROXY", &address))))
        .output()
        .unwrap();
    (requests.try_recv().ok(), String::from_utf8(output.stderr).unwrap())
}

const REMOTE: &str = "server: 'https://api.invalid:6443'";

#[test]
fn a_remote_cluster_is_reached_through_the_proxy() {
    let own = format!("{REMOTE}, proxy-url: 'http://PROXY'");
    for (cluster, variable) in [
        (REMOTE, ("HTTPS_PROXY", "http://PROXY")),
        (REMOTE, ("https_proxy", "PROXY")),
        (&own, ("NO_PROXY", "api.invalid")),
    ] {
        let (asked, error) = attempt(cluster, &[variable]);
        assert!(asked.is_some_and(|it| it.starts_with("CONNECT api.invalid:6443 ")), "{error}");
        assert!(error.contains("through the proxy 127.0.0.1"), "{error}");
    }
}

#[test]
fn a_password_goes_to_the_proxy_and_into_no_message() {
    let (asked, error) = attempt(REMOTE, &[("HTTPS_PROXY", "http://ann:secret@PROXY")]);
    assert!(asked.unwrap().contains("Basic YW5uOnNlY3JldA=="));
    assert!(!error.contains("secret"), "{error}");
}

#[test]
fn loopback_and_what_no_proxy_names_are_reached_directly() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for (host, no_proxy) in [("127.0.0.1", ""), ("localhost", ""), ("api.invalid", ".invalid")] {
        let cluster = format!("server: 'https://{host}:{closed}'");
        let (asked, error) =
            attempt(&cluster, &[("HTTPS_PROXY", "http://PROXY"), ("NO_PROXY", no_proxy)]);
        assert!(
            asked.is_none() && error.contains("can't reach") && !error.contains("proxy"),
            "{error}"
        );
    }
}
