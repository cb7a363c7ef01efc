//! The facts that templates see, and the values that each can have.

use hostconfig_template::{Literal, Read};

pub const FACTS: [&str; 17] = [
    "node.name",
    "os.id",
    "os.family",
    "os.version",
    "os.major",
    "os.codename",
    "host.arch",
    "host.kernel",
    "host.cpus",
    "host.memoryBytes",
    "host.vendor",
    "host.virtualization",
    "host.interfaces",
    "runtime.name",
    "runtime.version",
    "kubernetes.distribution",
    "kubernetes.version",
];
const NUMBERS: [&str; 3] = ["os.major", "host.cpus", "host.memoryBytes"];
/// Each row has a fact, the lowercase names that other tools use for a value, and the name that we use.
const OTHER_NAMES: [(&str, &[&str], &str); 6] = [
    ("runtime.name", &["crio"], "cri-o"),
    ("os.family", &["ubuntu", "raspbian"], "debian"),
    (
        "os.family",
        &["redhat", "red hat", "fedora", "centos", "rocky", "almalinux", "amzn", "ol"],
        "rhel",
    ),
    ("os.id", &["redhat", "red hat"], "rhel"),
    ("host.arch", &["x86_64", "x86-64", "x64"], "amd64"),
    ("host.arch", &["aarch64"], "arm64"),
];
const LOWERCASE: [&str; 7] = [
    "os.id",
    "os.family",
    "os.codename",
    "host.arch",
    "host.virtualization",
    "runtime.name",
    "kubernetes.distribution",
];
/// The one known id that breaks os-release's rule that ids are lowercase.
const MIXED_CASE_ID: &str = "openEuler";

/// Returns a message if a fact is compared with a value that it can never have.
pub fn never_equal(read: &Read) -> Option<String> {
    let name = read.name.as_str();
    read.compared_with.iter().find_map(|literal| match literal {
        Literal::Text(text) if NUMBERS.contains(&name) => text
            .parse::<f64>()
            .is_err()
            .then(|| format!("{name} is a number, so it is never {text:?}; write a plain number")),
        Literal::Text(text) => {
            Some(format!("{name} is never {text:?}; write {:?}", intended_value(name, text)?))
        }
        Literal::Bare(value) => LOWERCASE
            .contains(&name)
            .then(|| format!("{name} is a name, so it is never {value}; write a name in quotes")),
    })
}

fn intended_value(name: &str, text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    let other =
        OTHER_NAMES.iter().find(|(fact, others, _)| *fact == name && others.contains(&&*lower));
    let is_miscased = LOWERCASE.contains(&name) && lower != text && text != MIXED_CASE_ID;
    other.map(|(.., ours)| (*ours).to_owned()).or(is_miscased.then_some(lower))
}
