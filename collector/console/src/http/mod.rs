//! The HTTP server, and the limits that keep a slow or greedy client from harming the collector.

mod seats;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use hyper::server::conn::http1::Builder;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use self::seats::{Seat, Seats};
pub use self::tls::{HttpOptions, Tls};
use crate::api::Refusal;

/// Further clients wait in the kernel's queue, and so take no file descriptor from the targets.
const MOST_CONNECTIONS: usize = 256;
const MOST_HEAD_BYTES: usize = 64 * 1024;
const MOST_BODY_BYTES: usize = 64 * 1024;
/// These routes take lists of hosts, which a script may spell out name by name.
const TAKE_HOST_LISTS: [&str; 4] = ["/api/v1/why", "/api/v1/drain-list", "/api/v1/audit", "/api/v1/silences"];
const MOST_HOST_LIST_BYTES: usize = 1024 * 1024;
/// How long the rest of a refused request is read.
const LINGER: Duration = Duration::from_secs(5);
/// For a handshake, a request's head, its body, the next request, and a reader that has stopped reading.
/// It is not a usual scrape interval, so that closing an idle connection does not race with the next scrape.
const PATIENCE: Duration = Duration::from_secs(25);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Serves `router` until the runtime ends.
pub async fn serve(listener: TcpListener, router: Router, tls: Option<Tls>) {
    accept(listener, router, tls, MOST_CONNECTIONS, PATIENCE).await;
}

async fn accept(listener: TcpListener, router: Router, tls: Option<Tls>, most: usize, patience: Duration) {
    let seats = Seats::new(most);
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let _best_effort = tune(&stream, patience);
        let (seat, router, tls) = (seats.take().await, router.clone(), tls.clone());
        tokio::spawn(async move {
            let visit = async {
                let Some(Tls(acceptor)) = tls else { return converse(stream, &seat, router, patience).await };
                if let Ok(Ok(stream)) = timeout(patience, acceptor.accept(stream)).await {
                    converse(stream, &seat, router, patience).await;
                }
            };
            tokio::select! {
                biased;
                () = visit => {}
                () = seat.wanted_back() => {}
            }
        });
    }
}

fn tune(stream: &TcpStream, patience: Duration) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    // The kernel then drops a peer that takes no data for so long.
    Ok(rustix::net::sockopt::set_tcp_user_timeout(stream, patience.as_millis() as u32)?)
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    seat: &Arc<Seat>,
    router: Router,
    patience: Duration,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: Request<_>| {
        let admitted = seat.admit(request.uri().path());
        let answer = router.call(request);
        async move {
            match admitted {
                Some(turn) => answer.await.map(|response| turn.lasting_for(response)),
                None => Ok(seats::no_room()),
            }
        }
    });
    let mut builder = Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience);
    builder.max_buf_size(MOST_HEAD_BYTES).max_header_size(MOST_HEAD_BYTES);
    if let Err(error) = builder.serve_connection(TokioIo::new(&mut stream), service).await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
    // Closing on unread bytes resets the connection, and a client that is still sending would never see why.
    let read_the_rest = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _closed_either_way = timeout(LINGER, read_the_rest).await;
}

/// Reads the whole body first, so that no route waits for a slow one or holds a large one.
pub(crate) async fn limit_body(request: Request, next: Next) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let most =
        if TAKE_HOST_LISTS.contains(&head.uri.path()) { MOST_HOST_LIST_BYTES } else { MOST_BODY_BYTES };
    let body = timeout(PATIENCE, axum::body::to_bytes(body, most)).await;
    let body = body.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "body: it came too slowly".into()))?;
    let too_large = format!("body: it is cut short, or longer than {most} bytes");
    let body = body.map_err(|_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, too_large))?;
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

/// Should a device's text ever slip through as markup, the browser still runs and loads nothing for it.
pub(crate) async fn confine_browser(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
