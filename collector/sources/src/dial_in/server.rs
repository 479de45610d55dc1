//! A gRPC server that admits only known devices, and only so many.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::service::Routes;
use tonic::transport::server::{Connected, TcpConnectInfo};
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use crate::options::listener::Listener;
use crate::{Failure, FailureKind};

const MOST_CONNECTIONS: usize = 8192;
/// A SONiC switch takes one tunnel for each call.
const MOST_CALLS_A_CONNECTION: u32 = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection whose device has died is found by a ping after this long.
const PING_EVERY: Duration = Duration::from_secs(60);
/// The wait after a connection could not be accepted, as when there are no more file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Strangers are logged no more often than this.
const LOG_REFUSAL_EVERY: Duration = Duration::from_secs(60);

fn setup(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Setup, detail)
}

fn builder(options: &Listener) -> Result<Server, Failure> {
    if options.allow.is_empty() && options.client_ca_file.is_none() {
        return Err(setup("say which devices to admit: give allow, client_ca_file or both"));
    }
    let server = Server::builder()
        .max_concurrent_streams(MOST_CALLS_A_CONNECTION)
        .http2_keepalive_interval(Some(PING_EVERY));
    let read = |path: &PathBuf| {
        fabricscope_model::read_exact_text(path)
            .map_err(|error| setup(format!("{}: {error}", path.display())))
    };
    match (&options.cert_file, &options.key_file, &options.client_ca_file, options.plain) {
        (None, None, None, true) => Ok(server),
        (Some(cert), Some(key), authority, false) => {
            crate::crypto();
            let mut tls = ServerTlsConfig::new().identity(Identity::from_pem(read(cert)?, read(key)?));
            if let Some(authority) = authority {
                tls = tls.client_ca_root(Certificate::from_pem(read(authority)?));
            }
            let unusable =
                |error| setup(format!("its certificates: {}", Failure::from_transport(&error).detail));
            server.tls_config(tls.timeout(HANDSHAKE_TIMEOUT)).map_err(unusable)
        }
        _ => {
            Err(setup("give cert_file and key_file; or, to do without TLS, plain = true and no certificate"))
        }
    }
}

/// Checks the settings and reads their files, without listening.
pub fn check(options: &Listener) -> Result<(), Failure> {
    builder(options).map(drop)
}

/// Serves until the guard is dropped. Also gives the address that it listens on.
pub(super) async fn serve(options: &Listener, routes: Routes) -> Result<(SocketAddr, DropGuard), Failure> {
    let unbound = |error: io::Error| setup(format!("cannot listen on {}: {error}", options.listen));
    let (router, stop) = (builder(options)?.add_routes(routes), CancellationToken::new());
    let socket = TcpListener::bind(options.listen).await.map_err(unbound)?;
    let address = socket.local_addr().map_err(unbound)?;
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let door = Door { socket, options: options.clone(), room, logged_at: None };
    let admitted =
        stream::unfold(door, |mut door| async { Some((io::Result::Ok(door.admit().await), door)) });
    tokio::spawn(router.serve_with_incoming_shutdown(admitted, stop.clone().cancelled_owned()));
    Ok((address, stop.drop_guard()))
}

struct Door {
    socket: TcpListener,
    options: Listener,
    room: Arc<Semaphore>,
    logged_at: Option<tokio::time::Instant>,
}

impl Door {
    async fn admit(&mut self) -> Admitted {
        loop {
            let Ok((stream, peer)) = self.socket.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (allow, ip) = (&self.options.allow, peer.ip().to_canonical());
            let is_allowed = allow.is_empty() || allow.iter().any(|network| network.0.contains(&ip));
            let why = match self.room.clone().try_acquire_owned() {
                Ok(_place) if is_allowed && stream.set_nodelay(true).is_ok() => {
                    return Admitted { stream, _place };
                }
                Ok(_) => "it is not in `allow`".to_owned(),
                Err(_) => format!("{MOST_CONNECTIONS} connections are open"),
            };
            if self.logged_at.is_none_or(|at| at.elapsed() >= LOG_REFUSAL_EVERY) {
                tracing::warn!("{ip} dialled {} and was turned away: {why}", self.options.listen);
                self.logged_at = Some(tokio::time::Instant::now());
            }
        }
    }
}

/// A connection, which holds its place for as long as it lasts.
struct Admitted {
    stream: TcpStream,
    _place: OwnedSemaphorePermit,
}

impl Connected for Admitted {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.stream.connect_info()
    }
}

impl AsyncRead for Admitted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, into)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
