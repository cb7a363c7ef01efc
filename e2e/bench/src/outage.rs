//! A restart of the API server under simulated nodes.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use hostconfig_e2e::lab;
use kube::Client;
use tokio::time::sleep;

use crate::{
    api,
    simulated::{QUIET, Simulation},
    table::row,
};

pub async fn run(simulation: &mut Simulation, nodes: usize) {
    simulation.controller = None;
    let busiest = thread::spawn(most_connections_in_a_second);
    lab(&["stop", "api"]);
    lab(&["start", "api"]);
    let (client, start) = (Client::try_default().await.unwrap(), Instant::now());
    // A controller that has lost its Lease exits, and kubelet starts another.
    simulation.start_controller();
    let is_agent = |series: &str| {
        ["\"hoststates\"", "scope=\"resource\"", "\"WATCH\""].iter().all(|it| series.contains(it))
    };
    while api::metric(&client, "apiserver_longrunning_requests", is_agent).await < nodes {
        assert!(start.elapsed() < Duration::from_secs(600), "the agents did not come back");
        sleep(Duration::from_secs(1)).await;
    }
    let back = start.elapsed().as_secs();
    sleep(QUIET).await;
    let lists =
        |series: &str| series.contains("\"hoststates\"") && series.contains("scope=\"cluster\"");
    assert!(api::metric(&client, "apiserver_request_total", lists).await > 0, "no controller led");
    assert!(simulation.peak_memory() > 0.0);
    let outcome = format!(
        "at most {} connections in a second; all back {back} s after it is ready; {} writes",
        busiest.join().unwrap(),
        api::writes(&client).await
    );
    row(&format!("Restart the API server under {nodes} simulated nodes"), &outcome);
}

/// Over the next minute, refused ones too, by the kernel's count for the lab's network.
fn most_connections_in_a_second() -> u64 {
    let opened = || {
        let counters = fs::read_to_string("/proc/self/net/snmp").unwrap();
        let mut tcp = counters.lines().filter(|line| line.starts_with("Tcp:"));
        let mut fields = tcp.next().unwrap().split(' ').zip(tcp.next().unwrap().split(' '));
        fields.find(|(name, _)| *name == "ActiveOpens").unwrap().1.parse::<u64>().unwrap()
    };
    let next_second = |_| {
        let before = opened();
        thread::sleep(Duration::from_secs(1));
        opened() - before
    };
    (0..60).map(next_second).max().unwrap()
}
