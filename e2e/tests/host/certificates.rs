//! The host's trust store.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::{agent::*, supplies::Supplies};

fn trusting(content: &str) -> String {
    from_json("test", &json!({"caCertificates": [{"name": "corp", "content": content}]}))
}

#[test]
fn absent_is_ready_only_if_the_store_has_stopped_trusting_the_certificate() {
    let host = Host::debian();
    host.trust_store();
    let absent = |name: &str| json!({"name": name, "state": "Absent"});
    let certificates = |all: Value| from_json("test", &json!({"caCertificates": all}));
    let ours = host.authority("ours");
    host.authority("vendor");
    host.sh("cp /var/tmp/vendor.crt /usr/share/ca-certificates/mozilla/Vendor_Root.crt
        echo mozilla/Vendor_Root.crt >>/etc/ca-certificates.conf; update-ca-certificates");
    for name in ["Vendor_Root", "vendor-root"] {
        host.fail(&certificates(json!([absent(name)]))).assert_reason(
            &format!("caCertificate:{name}"),
            "NotInEffect",
            &["mozilla/Vendor_Root.crt", "/etc/ca-certificates.conf"],
        );
    }
    host.sh("sed -i '/Vendor_Root/s/^/!/' /etc/ca-certificates.conf; update-ca-certificates");
    host.converge(&certificates(json!([absent("Vendor_Root")])));

    // OpenSSL's directory of links is part of the store.
    host.converge(&trusting(&ours));
    host.sh("find /etc/ssl/certs -lname corp.pem -delete");
    host.converge(&trusting(&ours));
    host.sh("openssl verify -no-CAstore -no-CAfile -CApath /etc/ssl/certs /var/tmp/ours.crt");

    let copy = "/usr/local/share/ca-certificates/copy.crt";
    host.write(copy, &ours);
    for _ in 0..2 {
        let report = host.fail(&certificates(json!([absent("corp")])));
        report.assert_reason("caCertificate:corp", "NotInEffect", &[copy]);
    }
    host.converge(&certificates(json!([absent("corp"), {"name": "copy", "content": ours}])));

    host.sh(&format!("rm {copy}"));
    host.converge(&certificates(json!([absent("copy")])));
    assert!(!host.read("/etc/ssl/certs/ca-certificates.crt").contains(&ours));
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
