//! Tests the paths between this node and the API server, in both directions.

use std::time::Duration;

use futures::future::OptionFuture;
use http::{StatusCode, header::CONTENT_TYPE};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::time::timeout;

use super::api::connect;
use crate::{
    clock,
    model::protocol::{Contact, KubeletLease},
};

const KUBELET_LEASES: &str = "kube-node-lease";
/// Kubelet renews its Lease this many times in each Lease duration. That can't be configured.
const RENEWALS_PER_LEASE: u32 = 4;
const DEFAULT_PERIOD: Duration = Duration::from_secs(10);
/// The timeouts are short, because a node that is cut off is judged by its latest try.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const PORT_TIMEOUT: Duration = Duration::from_secs(2);

/// The agent's pod, which is on the host's network, and so has the node's address.
pub struct OwnPod {
    pub namespace: String,
    pub name: String,
}

/// Uses a new client, because an open connection can survive a change that blocks every new one.
pub async fn make(
    config: &kube::Config,
    node: &str,
    pod: Option<&OwnPod>,
    port: Option<u16>,
) -> Contact {
    let opened_at = clock::moment();
    let read = async {
        let client = connect(config.clone())?;
        match read_lease(client.clone(), node).await {
            // A refusal shows that the connection works, though it says nothing of kubelet.
            Err(kube::Error::Api(status)) if status.code < 500 => {
                Ok((client, KubeletLease { renewed: Default::default(), period: DEFAULT_PERIOD }))
            }
            other => other.map(|lease| (client, lease)),
        }
    };
    match within(CONNECTION_TIMEOUT, read).await {
        Ok((client, lease)) => {
            let port = OptionFuture::from(port.map(|port| probe_port(client, pod, port))).await;
            Contact { opened_at, lease: Ok(lease), port }
        }
        Err(error) => Contact { opened_at, lease: Err(error), port: None },
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, String> {
    let answer =
        timeout(limit, call).await.map_err(|_| format!("no answer in {} s", limit.as_secs()))?;
    answer.map_err(|error| error.to_string())
}

/// Has the API server connect to kubelet's port, by way of this pod's proxy. The node's proxy would need a right
/// that lets its holder run commands on every node. The request is in plain HTTP, so kubelet answers 400 and
/// hangs up, and the API server can't keep the connection for the next probe.
async fn probe_port(client: Client, pod: Option<&OwnPod>, port: u16) -> Result<(), String> {
    let OwnPod { namespace, name } = pod.ok_or("the agent doesn't know its pod's name")?;
    let request =
        http::Request::get(format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy/"));
    let request = request.body(Vec::new().into()).map_err(|error| error.to_string())?;
    let response = within(PORT_TIMEOUT, client.send(request)).await?;
    // Kubelet's answer is no Status object, which tells it from a 400 of the API server's own.
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json");
    match response.status() {
        StatusCode::BAD_REQUEST if !is_json => Ok(()),
        StatusCode::SERVICE_UNAVAILABLE => Err("the connection fails".to_owned()),
        status => Err(format!("the answer is {status}, which is not kubelet's")),
    }
}

pub async fn read_lease(client: Client, node: &str) -> kube::Result<KubeletLease> {
    let lease = Api::<Lease>::namespaced(client, KUBELET_LEASES).get(node).await?;
    let spec = lease.spec.unwrap_or_default();
    let lasts = spec.lease_duration_seconds.unwrap_or_default().unsigned_abs();
    Ok(KubeletLease {
        renewed: spec.renew_time.map(|it| it.0).unwrap_or_default(),
        period: Duration::from_secs(lasts.into()) / RENEWALS_PER_LEASE,
    })
}
