use proptest::{prelude::*, test_runner::RngSeed};

use super::{certificates, command_line::*, openpgp, ssh_keys};

const CERTIFICATE: &str = "\
-----BEGIN CERTIFICATE-----
MIIBCzCBvqADAgECAhRDiQgjflXnoVVNUqwA3wORRyj7qjAFBgMrZXAwDDEKMAgG
A1UEAwwBYTAeFw0yNjEyMzAxMDI1MzRaFw0yNjEyMzExMDI1MzRaMAwxCjAIBgNV
BAMMAWEwKjAFBgMrZXADIQCVJV7n/OFunAlOiPDV7f79miRQ81xRIsPAo6NLFtzx
uaMyMDAwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUYWvB2HPkjb3nuEJqu1Ca
twFvdB8wBQYDK2VwA0EA7pVCuubxoU5nQoajzcjunXMoRxWZL8h/J5uQETKuMABk
4io2cldzp0kun3PN1WrKSOjVAp0KwNqiF0KDGClJBw==
-----END CERTIFICATE-----
";
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB";

fn as_saved(text: &str) -> Vec<u8> {
    format!("\u{feff}# Ours\n\n{text}").replace('\n', "\r\n").into()
}

fn changes(present: &str, absent: &str) -> Changes {
    let list = |text: &str| text.split_whitespace().map(str::to_owned).collect();
    Changes { present: list(present), absent: list(absent) }
}

#[test]
fn a_certificate_is_the_same_however_it_was_saved() {
    assert_eq!(certificates::parse(&as_saved(&CERTIFICATE.repeat(2))).unwrap(), [CERTIFICATE]);
    for (bad, cause) in [
        (CERTIFICATE[..100].to_owned(), "cut short"),
        (CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY"), "private key"),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----".to_owned(), "not an X.509"),
        (String::new(), "no BEGIN CERTIFICATE"),
    ] {
        assert!(certificates::parse(bad.as_bytes()).unwrap_err().contains(cause), "{bad}");
    }
}

#[test]
fn an_ssh_key_is_known_under_any_options_and_comment() {
    let line = format!(r#"command="echo \"ssh-rsa AAAA\" b",no-pty {KEY} a comment"#);
    assert_eq!(ssh_keys::parse(&as_saved(&line)).unwrap(), [line.as_str()]);
    assert_eq!(ssh_keys::data(&line), KEY.split(' ').nth(1));
    assert_eq!(ssh_keys::data(&format!("# {KEY}")), None);
    let wrapped = format!("{KEY}\n{}\n{}", &KEY[..40], &KEY[40..]);
    assert!(ssh_keys::parse(wrapped.as_bytes()).unwrap_err().starts_with("line 2 "));
}

#[test]
fn an_openpgp_key_is_the_same_in_either_form_and_only_whole() {
    // A public key's packet in the old format, and a user ID's in the new.
    let packets = [0x98, 2, 4, 0, 0xcd, 1, b'a'];
    let armoured = openpgp::armoured(&packets).unwrap();
    assert_eq!(openpgp::armoured(&as_saved(&armoured)).unwrap(), armoured);
    for bad in [&packets[..6], &packets[4..], b"<html>", b""] {
        assert!(openpgp::armoured(bad).unwrap_err().contains("not a whole"), "{bad:?}");
    }
    assert!(openpgp::armoured(&[0x94, 1, 4]).unwrap_err().contains("private key"));
}

#[test]
fn utf16_with_a_mark_is_read_and_other_encodings_are_refused() {
    let armoured = openpgp::armoured(&[0x98, 2, 4, 0]).unwrap();
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| {
            let text = String::from_utf8(as_saved(text)).unwrap();
            Vec::from_iter(text.encode_utf16().flat_map(order))
        };
        assert_eq!(certificates::parse(&utf16(CERTIFICATE)).unwrap(), [CERTIFICATE]);
        assert_eq!(ssh_keys::parse(&utf16(KEY)).unwrap(), [KEY]);
        assert_eq!(openpgp::armoured(&utf16(&armoured)).unwrap(), armoured);
    }
    let latin1 = |text: &str| [b"# Jos\xe9\n", text.as_bytes()].concat();
    for error in [
        certificates::parse(&latin1(CERTIFICATE)).unwrap_err(),
        ssh_keys::parse(&latin1(KEY)).unwrap_err(),
        openpgp::armoured(&latin1(&armoured)).unwrap_err(),
    ] {
        assert!(error.starts_with("is not UTF-8 text; save it as UTF-8"), "{error}");
    }
    let der = pem::parse(CERTIFICATE).unwrap().into_contents();
    assert!(certificates::parse(&der).unwrap_err().contains("convert DER"));
}

#[test]
fn arguments_replace_their_own_keys_and_nothing_else() {
    for (line, present, absent, expected) in [
        ("a=1 ab=1 a", "a=2", "", "ab=1 a=2"),
        ("a-b=1 c", "a_b=1", "", "a-b=1 c"),
        ("a=1 a=2 b=1", "", "a=1 b", "a=2"),
        ("console=tty0", "console=ttyS0", "", "console=tty0 console=ttyS0"),
        ("hugepagesz=1G hugepages=1", "hugepages=4", "", "hugepages=4"),
        ("x=\"a b\" a -- a", "c", "a b", "x=\"a b\" c -- a"),
    ] {
        assert_eq!(changes(present, absent).apply(line), expected);
    }
    assert!(changes("a=1", "b").agrees_with(&changes("a=1 c", "")));
    assert!(!changes("a=1", "").agrees_with(&changes("", "a")));
}

fn arguments() -> impl Strategy<Value = String> {
    "((a|b|a-b|a_b|console|hugepages|hugepagesz)(=[12])? ){0,5}"
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn applied_arguments_hold_and_keep_the_rest(line in arguments(), present in arguments(), absent in arguments()) {
        let changes = changes(&present, &absent);
        prop_assume!(changes.check().is_ok());
        let applied = changes.apply(&line);
        prop_assert!(changes.holds(&applied), "{applied}");
        let rest = |line| Vec::from_iter(split(line).into_iter().filter(|it| !changes.touches(it)));
        prop_assert_eq!(rest(&applied), rest(&line));
    }
}
