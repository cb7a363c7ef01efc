//! Packages that come from a URL.

use hostconfig_e2e::Host;

use crate::{
    agent::*,
    fixtures::*,
    supplies::{Supplies, WEB},
};

on_apt_and_dnf!(a_file_is_installed_with_its_dependencies_and_only_as_what_it_is);

fn a_file_is_installed_with_its_dependencies_and_only_as_what_it_is(host: &Host) {
    host.serve();
    host.package(&["lib", "1.0-1", "--no-refresh"]);
    host.loose_package("app", &["app", "1:2.0-1", "--depends", "lib"]);
    host.sh("echo '<html>' >/srv/www/page");
    let declared = |name: &str, file: &str, more: &str| {
        let source = format!("{{url: '{WEB}/{file}', sha256: '{}'}}", host.served_sha256(file));
        config(&format!("packages: [{{name: {name}, source: {source}, {more}}}]"))
    };
    host.fail(&declared("other", "app/package", "")).assert_reason(
        "package:other",
        "WrongPackage",
        &["is the package app"],
    );
    host.fail(&declared("app", "page", "")).assert_reason(
        "package:app",
        "WrongPackage",
        &["os.family"],
    );
    host.fail(&declared("app", "app/package", "version: '3*'")).assert_reason(
        "package:app",
        "WrongPackage",
        &["1:2.0-1"],
    );
    assert_eq!(host.version("app"), "");

    let manifest = declared("app", "app/package", "");
    host.converge(&manifest);
    assert_eq!([host.version("app"), host.version("lib")], ["1:2.0-1", "1.0-1"]);
    host.sh("rm -r /srv/www/app; test -z \"$(ls /var/lib/hostconfig/downloads)\"");
    host.unchanged(&manifest);
}
