//! The host's trust store.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::{agent::*, supplies::Supplies};

fn trusting(content: &str) -> String {
    from_json("test", &json!({"caCertificates": [{"name": "corp", "content": content}]}))
}

#[test]
fn a_bundle_is_trusted_however_it_was_saved_and_a_renewed_or_removed_one_is_not() {
    let host = Host::debian();
    let [a, b, c] = ["a", "b", "c"].map(|name| host.authority(name));
    host.fail(&trusting(&a)).assert_reason("caCertificate:corp", "NotFound", &["ca-certificates"]);
    host.trust_store();
    // Some programs read the bundle, and some OpenSSL's directory of links.
    let trusted = || {
        let verified = |how: &str, name: &str| {
            host.try_sh(&format!("openssl verify -no-CAstore {how} /var/tmp/{name}.crt")).success()
        };
        ["a", "b", "c"].map(|name| {
            let in_bundle = verified("-no-CApath -CAfile /etc/ssl/certs/ca-certificates.crt", name);
            assert_eq!(verified("-no-CAfile -CApath /etc/ssl/certs", name), in_bundle, "{name}");
            in_bundle
        })
    };
    host.converge(&trusting(
        &format!("\u{feff}subject=CN = a\n{a}\n{}", b.trim_end()).replace('\n', "\r\n"),
    ));
    assert_eq!(trusted(), [true, true, false]);
    host.unchanged(&trusting(&(a.clone() + &b)));
    host.converge(&trusting(&c));
    assert_eq!(trusted(), [false, false, true]);
    host.converge(&config("caCertificates: [{name: corp, state: Absent}]"));
    assert_eq!(trusted(), [false, false, false]);
    assert_eq!(host.sh("find /etc/ssl/certs -xtype l"), "");

    let key = host.read("/var/tmp/a.key");
    let cut = format!("{}{}", &a[..a.len() / 2], b);
    for (content, cause) in [
        (a.clone() + &key, "private key"),
        (cut, "PEM block"),
        ("text".to_owned(), "no BEGIN CERTIFICATE"),
    ] {
        let output = host.refuse(&trusting(&content), &["spec.caCertificates[0].content", cause]);
        assert!(!output.stderr.contains(key.lines().nth(1).unwrap()), "{output}");
    }
}
