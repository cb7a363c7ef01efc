//! `/healthz`, `/readyz` and `/metrics`, for both programs. They share the program's one thread, so a
//! stuck loop fails them.

use std::{fmt, io, time::Duration};

use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

pub async fn serve(
    listener: TcpListener,
    is_ready: impl Fn() -> bool,
    metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + 'static,
) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let answer = answer(stream, is_ready(), metrics.clone());
                tokio::spawn(timeout(Duration::from_secs(5), answer));
            }
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(
    mut stream: TcpStream,
    ready: bool,
    metrics: impl Fn() -> Result<String, fmt::Error>,
) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(8192)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection.
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = match request.split(' ').nth(1) {
        Some("/readyz") if !ready => ("503 Service Unavailable", String::new()),
        Some("/readyz" | "/healthz") => ("200 OK", String::new()),
        Some("/metrics") => ("200 OK", metrics().map_err(io::Error::other)?),
        _ => ("404 Not Found", String::new()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {CONTENT_TYPE}\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(response.as_bytes()).await
}
