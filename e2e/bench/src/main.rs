//! Measures hostconfig beside its peers and floors, and checks that each did the work. It prints the
//! rows of the table in docs/performance.md. `make bench` runs it.

mod api;
mod audit;
mod converge;
mod decide;
mod download;
mod fleet;
mod join;
mod measure;
mod node;
mod outage;
mod patching;
mod repair;
mod rollback;
mod simulated;
mod stand_in;
mod standard;
mod table;
mod tools;
mod tree;

use std::{env, fs, path::Path, process::Command};

use hostconfig_e2e::{Cluster, Host, lab, repo_path};

const PARTS: [&str; 11] = [
    "converge", "repair", "download", "tree", "decide", "node", "rollback", "fleet", "join",
    "patching", "audit",
];
/// Where a lab host sees this program.
const ON_HOST: &str = "/opt/hostconfig/hostconfig-bench";

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => PARTS.into_iter().for_each(stage),
        ["on-host", part] => on_host(part),
        ["in-lab", "node"] => api::block_on(node::run()),
        ["in-lab", "rollback"] => api::block_on(rollback::run()),
        ["in-lab", "fleet", nodes, file] => {
            let times = api::block_on(fleet::roll_out(nodes.parse().unwrap()));
            fs::write(file, serde_json::to_vec(&times).unwrap()).unwrap();
        }
        ["in-lab", "join"] => api::block_on(join::run(5000)),
        ["in-lab", "patching"] => api::block_on(fleet::patch_and_restart(5000)),
        ["in-lab", "audit"] => api::block_on(audit::run(5000)),
        ["in-lab", "agents", tokens] => api::block_on(simulated::agents(tokens)),
        ref parts => parts.iter().copied().for_each(stage),
    }
}

/// Sets the lab up for a part, and starts this program again inside it.
fn stage(part: &str) {
    assert!(PARTS.contains(&part), "the parts are {PARTS:?}");
    let this = env::current_exe().unwrap();
    let in_lab = |part: &[&str]| {
        through_lab(&[&["run", "--", this.to_str().unwrap(), "in-lab"], part].concat());
    };
    lab(&["down", "cluster"]);
    match part {
        "decide" => decide::run(),
        "node" | "rollback" => {
            drop(Cluster::get());
            in_lab(&[part]);
        }
        "fleet" => fleet::compare_growth(["500", "5000"].map(|nodes| {
            let times = tempfile::NamedTempFile::new().unwrap();
            simulated::start_control_plane();
            in_lab(&[part, nodes, times.path().to_str().unwrap()]);
            serde_json::from_reader(times).unwrap()
        })),
        "join" | "patching" | "audit" => {
            simulated::start_control_plane();
            in_lab(&[part]);
        }
        _ => {
            let host = if part == "tree" { Host::debian() } else { Host::with_peers() };
            through_lab(&["exec", host.name(), "--", ON_HOST, "on-host", part]);
        }
    }
}

fn on_host(part: &str) {
    assert!(Path::new("/usr/local/bin/lab-package").exists(), "this runs only in a lab host");
    match part {
        "converge" => converge::run(),
        "repair" => repair::run(),
        "tree" => tree::run(),
        _ => download::run(),
    }
}

/// With its output shown as it comes.
fn through_lab(arguments: &[&str]) {
    assert!(Command::new(repo_path("e2e/lab")).args(arguments).status().unwrap().success());
}
