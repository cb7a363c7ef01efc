//! Makes one gRPC call over a Unix socket.

use std::time::Duration;

use prost::Message;
use tokio::net::UnixStream;

/// A gRPC message starts with one byte of flags and four of length.
const HEADER_BYTES: usize = 5;
/// containerd keeps the images of the CRI in this namespace. The CRI itself ignores the header.
const CONTAINERD_NAMESPACE: &str = "k8s.io";

/// `method` includes the service, as in `runtime.v1.RuntimeService/Status`.
pub async fn call<T: Message + Default>(
    socket: &str,
    method: &str,
    request: impl Message,
    limit: Duration,
) -> Result<T, String> {
    let answer = tokio::time::timeout(limit, exchange(socket, method, request)).await;
    let answer = answer.map_err(|_| format!("no answer in {} s", limit.as_secs()))?;
    answer.map_err(|error| error.to_string())
}

async fn exchange<T: Message + Default>(
    socket: &str,
    method: &str,
    request: impl Message,
) -> Result<T, Box<dyn std::error::Error>> {
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket).await?).await?;
    // Dropping the task set closes the connection, even if the runtime never answers.
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(connection);
    let head = http::Request::post(format!("http://localhost/{method}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("containerd-namespace", CONTAINERD_NAMESPACE)
        .body(())?;
    let length = u32::try_from(request.encoded_len())?.to_be_bytes();
    let frame = [&[0][..], &length, &request.encode_to_vec()].concat();
    let (response, mut sender) = client.ready().await?.send_request(head, false)?;
    // A server that refuses the call may have closed the stream already. Its response says why.
    let _ = sender.send_data(frame.into(), true);
    let (head, mut body) = response.await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        bytes.extend(chunk);
    }
    let Some(message) = bytes.get(HEADER_BYTES..) else {
        let refusal = head.headers.get("grpc-message").and_then(|text| text.to_str().ok());
        return Err(refusal.unwrap_or("its answer is empty").into());
    };
    Ok(T::decode(message)?)
}
