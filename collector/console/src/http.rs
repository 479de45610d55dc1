//! The HTTP server: TLS, and the limits that keep a slow or greedy client from harming the collector.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::api::Refusal;

/// Further clients wait in the kernel's queue, and so take no file descriptor from the targets.
const MOST_CONNECTIONS: usize = 256;
const MOST_HEAD_BYTES: usize = 64 * 1024;
const MOST_BODY_BYTES: usize = 64 * 1024;
/// For a handshake, a request's head, its body, the next request, and a reader that has stopped reading.
/// It is not a usual scrape interval, so that closing an idle connection does not race with the next scrape.
const PATIENCE: Duration = Duration::from_secs(25);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The configuration's `[http]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpOptions {
    /// A PEM certificate chain. With it, only HTTPS is served.
    pub cert_file: Option<PathBuf>,
    /// Its PEM private key.
    pub key_file: Option<PathBuf>,
}

/// A certificate and its key, read and checked.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl HttpOptions {
    /// Reads the files; `None` means plain HTTP.
    pub fn tls(&self, crypto: Arc<CryptoProvider>) -> Result<Option<Tls>, String> {
        let (cert_file, key_file) = match (&self.cert_file, &self.key_file) {
            (None, None) => return Ok(None),
            (Some(cert_file), Some(key_file)) => (cert_file, key_file),
            _ => return Err("cert_file and key_file must be given together".into()),
        };
        let chain = CertificateDer::pem_file_iter(cert_file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain =
            chain.and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) });
        let chain = chain.map_err(|error| unreadable("cert_file", cert_file, "certificate", error))?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| unreadable("key_file", key_file, "private key", error))?;
        let builder = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
        let config =
            builder.map_err(|error| error.to_string())?.with_no_client_auth().with_single_cert(chain, key);
        let config = config.map_err(|error| format!("key_file does not suit cert_file: {error}"))?;
        Ok(Some(Tls(Arc::new(config).into())))
    }
}

/// The parser's own message may quote a line of the file, which may be part of a key.
fn unreadable(key: &str, file: &Path, what: &str, error: pem::Error) -> String {
    match error {
        pem::Error::Io(error) => format!("{key} {}: {error}", file.display()),
        _ => format!("{key} {}: no PEM {what} in it", file.display()),
    }
}

/// Serves `router` until the runtime ends.
pub async fn serve(listener: TcpListener, router: Router, tls: Option<Tls>) {
    accept(listener, router, tls, MOST_CONNECTIONS, PATIENCE).await;
}

async fn accept(listener: TcpListener, router: Router, tls: Option<Tls>, most: usize, patience: Duration) {
    let room = Arc::new(Semaphore::new(most));
    loop {
        let seat = room.clone().acquire_owned().await;
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let _best_effort = tune(&stream, patience);
        let (router, tls) = (router.clone(), tls.clone());
        tokio::spawn(async move {
            let _seat = seat;
            let Some(Tls(acceptor)) = tls else { return converse(stream, router, patience).await };
            if let Ok(Ok(stream)) = timeout(patience, acceptor.accept(stream)).await {
                converse(stream, router, patience).await;
            }
        });
    }
}

fn tune(stream: &TcpStream, patience: Duration) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    // The kernel then drops a peer that takes no data for so long.
    Ok(rustix::net::sockopt::set_tcp_user_timeout(stream, patience.as_millis() as u32)?)
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + 'static, router: Router, patience: Duration) {
    let mut builder = Builder::new(TokioExecutor::new()).http1_only();
    builder.http1().timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MOST_HEAD_BYTES);
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await
    {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}

/// Reads the whole body first, so that no route waits for a slow one or holds a large one.
pub(crate) async fn limit_body(request: Request, next: Next) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let body = timeout(PATIENCE, axum::body::to_bytes(body, MOST_BODY_BYTES)).await;
    let body = body.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "body: it came too slowly".into()))?;
    let too_large = format!("body: it is cut short, or longer than {MOST_BODY_BYTES} bytes");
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_client_that_never_finishes_its_request_is_dropped_and_frees_its_seat() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new().route("/", axum::routing::get("ok"));
        tokio::spawn(accept(listener, router, None, 1, Duration::from_millis(500)));

        let started = std::time::Instant::now();
        let mut slow = TcpStream::connect(address).await.unwrap();
        slow.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let mut next = TcpStream::connect(address).await.unwrap();
        next.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        // Reading to the end also shows that an idle connection is closed.
        let mut answer = String::new();
        timeout(Duration::from_secs(60), next.read_to_string(&mut answer)).await.unwrap().unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        assert!(started.elapsed() >= Duration::from_secs(1), "the second client did not wait its turn");
    }
}
