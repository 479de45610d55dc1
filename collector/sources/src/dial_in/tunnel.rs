//! The server's end of gRPC tunnels. A device registers under a name, and a gNMI session then runs through it.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use fabricscope_model::printable;
use fabricscope_proto::tunnel::offer::Change;
use fabricscope_proto::tunnel::registration::Subject;
use fabricscope_proto::tunnel::tunnel_server::{Tunnel, TunnelServer};
use fabricscope_proto::tunnel::{Chunk, Offer, Registration, Session};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::ReaderStream;
use tokio_util::sync::DropGuard;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::server::serve;
use crate::options::listener::Listener;
use crate::{Failure, FailureKind};

/// The types under which devices offer gNMI.
const GNMI_TYPES: [&str; 2] = ["GNMI_GNOI", "GNMI"];
/// What may wait unread in each direction of a session.
const BUFFER_BYTES: usize = 64 << 10;
const MAX_CHUNK_BYTES: usize = 4 << 20;
/// How many messages may wait for a device that is slow to read them.
const QUEUE: usize = 64;
/// How long a call may take to say which session it carries.
const TAG_TIMEOUT: Duration = Duration::from_secs(10);

type Line = mpsc::Sender<Result<Registration, Status>>;
type Awaited = oneshot::Sender<Result<DuplexStream, String>>;

#[derive(Clone)]
struct Registered {
    line: Line,
    peer: Option<SocketAddr>,
    target_type: String,
}

#[derive(Default)]
struct Registry {
    /// The names of the targets. No other may register.
    admitted: Mutex<HashSet<String>>,
    devices: Mutex<HashMap<String, Registered>>,
    registered: Notify,
    /// The sessions that were asked for, by the connection that is to bring them and their tag.
    awaited: Mutex<HashMap<(Option<SocketAddr>, i32), Awaited>>,
    last_tag: AtomicI32,
}

impl Registry {
    fn take_offer(&self, offer: &Offer, line: &Line, peer: Option<SocketAddr>) -> Result<(), String> {
        if !self.admitted.lock().contains(&offer.target) {
            return Err("no target of the collector has this name".into());
        }
        // A device may offer other services too, and gives up all if one is refused.
        if !GNMI_TYPES.contains(&offer.target_type.as_str()) {
            return Ok(());
        }
        let new = Registered { line: line.clone(), peer, target_type: offer.target_type.clone() };
        let ip = |device: &Registered| device.peer.map(|peer| peer.ip());
        match (self.devices.lock().entry(offer.target.clone()), offer.change()) {
            // After a reboot, the device's old connection may not have been found dead yet.
            (Entry::Occupied(old), _) if !old.get().line.is_closed() && ip(old.get()) != ip(&new) => {
                return Err("a device at another address is registered under this name".into());
            }
            (Entry::Occupied(old), Change::Remove) => drop(old.remove()),
            (place, Change::Add) => drop(place.insert_entry(new)),
            _ => {}
        }
        self.registered.notify_waiters();
        Ok(())
    }

    async fn follow(&self, mut messages: Streaming<Registration>, line: Line, peer: Option<SocketAddr>) {
        while let Ok(Some(Registration { subject })) = messages.message().await {
            let answer = match subject {
                Some(Subject::Offer(offer)) => {
                    let error = self.take_offer(&offer, &line, peer).err().unwrap_or_default();
                    let accept = error.is_empty();
                    if !accept {
                        let from = peer.map(|peer| peer.ip().to_string()).unwrap_or_default();
                        tracing::warn!(
                            "the tunnel of {:?} from {from} is refused: {error}",
                            printable(&offer.target)
                        );
                    }
                    Offer { change: Change::None.into(), accept, error, ..offer }
                }
                Some(Subject::Session(Session { tag, error, .. })) if !error.is_empty() => {
                    self.awaited.lock().remove(&(peer, tag)).map(|session| session.send(Err(error)));
                    continue;
                }
                _ => continue,
            };
            let is_refusal = !answer.accept;
            if line.send(Ok(Registration { subject: Some(Subject::Offer(answer)) })).await.is_err()
                || is_refusal
            {
                break;
            }
        }
        self.devices.lock().retain(|_, device| !device.line.same_channel(&line));
    }

    async fn device(&self, name: &str) -> Registered {
        loop {
            let registered = self.registered.notified();
            if let Some(device) = self.devices.lock().get(name) {
                return device.clone();
            }
            registered.await;
        }
    }
}

struct Service(Arc<Registry>);

#[tonic::async_trait]
impl Tunnel for Service {
    type RegisterStream = ReceiverStream<Result<Registration, Status>>;
    type TunnelStream = BoxStream<'static, Result<Chunk, Status>>;

    async fn register(
        &self,
        call: Request<Streaming<Registration>>,
    ) -> Result<Response<Self::RegisterStream>, Status> {
        let (registry, peer, (line, answers)) = (self.0.clone(), call.remote_addr(), mpsc::channel(QUEUE));
        tokio::spawn(async move { registry.follow(call.into_inner(), line, peer).await });
        Ok(Response::new(ReceiverStream::new(answers)))
    }

    async fn tunnel(&self, call: Request<Streaming<Chunk>>) -> Result<Response<Self::TunnelStream>, Status> {
        let (peer, mut chunks) = (call.remote_addr(), call.into_inner());
        let first =
            timeout(TAG_TIMEOUT, chunks.message()).await.map_err(|_| Status::cancelled("no tag came"))??;
        let tag = first.unwrap_or_default().tag;
        let session = self.0.awaited.lock().remove(&(peer, tag));
        let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
        session
            .and_then(|session| session.send(Ok(ours)).ok())
            .ok_or(Status::not_found("no session has this tag"))?;
        let (outgoing, mut incoming) = tokio::io::split(theirs);
        tokio::spawn(async move {
            while let Ok(Some(Chunk { data, close, .. })) = chunks.message().await {
                if incoming.write_all(&data).await.is_err() || close {
                    break;
                }
            }
            incoming.shutdown().await
        });
        let chunk =
            move |bytes: std::io::Result<bytes::Bytes>| Ok(Chunk { tag, data: bytes?.into(), close: false });
        let last = futures_util::stream::iter([Ok(Chunk { tag, data: Vec::new(), close: true })]);
        Ok(Response::new(ReaderStream::new(outgoing).map(chunk).chain(last).boxed()))
    }
}

/// The devices that have dialled in.
#[derive(Default)]
pub struct Tunnels {
    registry: Arc<Registry>,
    serving: Mutex<Option<DropGuard>>,
}

impl Tunnels {
    /// Starts to accept tunnels, for as long as this lives. Returns the address that it listens on.
    pub async fn listen(&self, options: &Listener) -> Result<SocketAddr, Failure> {
        let service =
            TunnelServer::new(Service(self.registry.clone())).max_decoding_message_size(MAX_CHUNK_BYTES);
        let (address, serving) = serve(options, Routes::new(service)).await?;
        *self.serving.lock() = Some(serving);
        Ok(address)
    }

    /// Sets the names that may register.
    pub(crate) fn admit(&self, names: HashSet<String>) {
        self.registry.devices.lock().retain(|name, _| names.contains(name));
        *self.registry.admitted.lock() = names;
    }

    /// A connection to the gNMI server of the device that has registered as `name`.
    pub(crate) async fn connect(&self, name: &str, patience: Duration) -> Result<DuplexStream, Failure> {
        if self.serving.lock().is_none() {
            return Err(Failure::new(FailureKind::Setup, "the configuration has no [tunnel] table"));
        }
        let unreachable = |detail: &str| Failure::new(FailureKind::Unreachable, detail);
        let device = timeout(patience, self.registry.device(name)).await;
        let Registered { line, peer, target_type } =
            device.map_err(|_| unreachable("no device has dialled the tunnel under this name"))?;
        // The server's tags are above zero.
        let tag = (self.registry.last_tag.fetch_add(1, Ordering::Relaxed) & i32::MAX >> 1) + 1;
        let (sender, session) = oneshot::channel();
        {
            let mut awaited = self.registry.awaited.lock();
            awaited.retain(|_, sender| !sender.is_closed());
            awaited.insert((peer, tag), sender);
        }
        let request = Session { tag, accept: true, target: name.into(), target_type, error: String::new() };
        let request = Ok(Registration { subject: Some(Subject::Session(request)) });
        line.try_send(request).map_err(|_| unreachable("the device's tunnel has closed"))?;
        match timeout(patience, session).await {
            Ok(Ok(Ok(stream))) => Ok(stream),
            Ok(Ok(Err(why))) => Err(Failure::new(
                FailureKind::Protocol,
                format!("the device refuses a session: {}", printable(&why)),
            )),
            _ => Err(Failure::new(
                FailureKind::Timeout,
                format!("no session through the tunnel within {patience:?}"),
            )),
        }
    }
}
