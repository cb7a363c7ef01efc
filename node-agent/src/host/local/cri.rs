//! Asks a container runtime for its status as kubelet does, with the CRI's `Status` call over gRPC.

use std::time::Duration;

use prost::{Message, bytes::Bytes};
use tokio::net::UnixStream;

use crate::host::RuntimeCondition;

const TIMEOUT: Duration = Duration::from_secs(2);
/// A gRPC message starts with one byte of flags and four of length. Our request is an empty message.
const FRAME_HEADER: [u8; 5] = [0; 5];

type Error = Box<dyn std::error::Error>;

#[derive(Message)]
struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    status: Option<RuntimeStatus>,
}

#[derive(Message)]
struct RuntimeStatus {
    #[prost(message, repeated, tag = "1")]
    conditions: Vec<RuntimeCondition>,
}

pub async fn status(socket: &str) -> Result<Vec<RuntimeCondition>, String> {
    let answer = tokio::time::timeout(TIMEOUT, call(socket)).await;
    let answer = answer.map_err(|_| format!("no answer in {} s", TIMEOUT.as_secs()))?;
    answer.map_err(|error| error.to_string())
}

async fn call(socket: &str) -> Result<Vec<RuntimeCondition>, Error> {
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket).await?).await?;
    // Dropping the task set closes the connection, even if the runtime never answers.
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(connection);
    let request = http::Request::post("http://localhost/runtime.v1.RuntimeService/Status")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    let (response, mut sender) = client.ready().await?.send_request(request, false)?;
    // A server that refuses the call may have closed the stream already. Its response says why.
    let _ = sender.send_data(Bytes::from_static(&FRAME_HEADER), true);

    let (head, mut body) = response.await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await {
        bytes.extend(chunk?);
    }
    let Some(message) = bytes.get(FRAME_HEADER.len()..) else {
        let refusal = head.headers.get("grpc-message").and_then(|text| text.to_str().ok());
        return Err(refusal.unwrap_or("its answer is empty").into());
    };
    Ok(StatusResponse::decode(message)?.status.map(|it| it.conditions).unwrap_or_default())
}
