//! Serves `/healthz`, `/readyz` and `/metrics` for the controller and the agent. The server runs on the
//! program's only thread, so the probes fail if the main loop is stuck.

use std::{convert::Infallible, fmt, future, time::Duration};

use hyper::{
    Response, StatusCode,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

/// The time limit for a whole connection, so that a slow client can't hold it open.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_HEAD_BYTES: usize = 8192;

#[derive(Clone, Copy)]
struct Health {
    live: bool,
    ready: bool,
}

/// Serves the endpoints for a program that counts as live whenever it answers.
pub async fn serve(
    listener: TcpListener,
    is_ready: impl Fn() -> bool,
    metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + 'static,
) {
    accept(listener, TIME_LIMIT, move || Health { live: true, ready: is_ready() }, metrics).await
}

/// Like [`serve`], but both probes fail while `is_live` is false.
pub async fn serve_with_liveness(
    listener: TcpListener,
    is_live: impl Fn() -> bool + Clone + Send + 'static,
    is_ready: impl Fn() -> bool + Clone + Send + 'static,
    metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + 'static,
) {
    let health = move || Health { live: is_live(), ready: is_ready() };
    accept(listener, TIME_LIMIT, health, metrics).await
}

/// Serves one request on each connection, and calls `health` once for each.
async fn accept(
    listener: TcpListener,
    time_limit: Duration,
    health: impl Fn() -> Health,
    metrics: impl Fn() -> Result<String, fmt::Error> + Clone + Send + 'static,
) {
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The likely cause is running out of file descriptors, so wait before the next try.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (health, metrics) = (health(), metrics.clone());
        let service = service_fn(move |request| {
            future::ready(Ok::<_, Infallible>(respond(request.uri().path(), health, &metrics)))
        });
        tokio::spawn(timeout(time_limit, server.serve_connection(TokioIo::new(stream), service)));
    }
}

fn respond(
    path: &str,
    health: Health,
    metrics: impl Fn() -> Result<String, fmt::Error>,
) -> Response<String> {
    let probe = |passes: bool| passes.then(String::new).ok_or(StatusCode::SERVICE_UNAVAILABLE);
    let body = match path {
        "/healthz" => probe(health.live),
        "/readyz" => probe(health.live && health.ready),
        "/metrics" => metrics().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR),
        _ => Err(StatusCode::NOT_FOUND),
    };
    let mut response = Response::default();
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    match body {
        Ok(body) => *response.body_mut() = body,
        Err(status) => *response.status_mut() = status,
    }
    response
}

#[cfg(test)]
mod tests;
