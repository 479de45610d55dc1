//! gRPC connections to a device, and what their errors mean.

use std::error::Error;
use std::sync::Arc;

use base64::Engine;
use bytes::{Buf, Bytes};
use fabricscope_proto::gnmi::g_nmi_client::GNmiClient;
use fabricscope_proto::gnmi::{
    CapabilityRequest, CapabilityResponse, Poll, SubscribeRequest, SubscriptionList, subscribe_request,
};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use prost::Message;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::either::Either;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::uri::{PathAndQuery, Uri};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use crate::dial_in::Tunnels;
use crate::{Credentials, Endpoint, Failure, FailureKind, Secret, Target};

/// SONiC sends all queues of a switch as one message: about 6 MiB for 512 ports.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Bounds what waits unread for each call. h2 keeps the space that a burst of small frames once took.
const CALL_WINDOW_BYTES: u32 = 128 << 10;
/// h2 ends a connection whose unread small frames, at up to 256 bytes of overhead each, pass half of this window.
/// One value a notification would pass the default.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
/// Each call keeps two buffers for life, which grow as its messages need.
const BUFFER_BYTES: usize = 512;
const MAX_REASON_CHARS: usize = 160;

/// How a device's server is reached.
#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    /// Through a tunnel, its host is the name that the device has registered.
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) tls: bool,
    pub(crate) tunnels: Option<&'a Tunnels>,
}

/// One session's connections to a device. It sends no HTTP/2 pings, which servers punish: the samples show life.
pub(super) struct Client<'a> {
    way: Way<'a>,
    target: &'a Target,
    /// The connection that all calls use, unless each has its own.
    shared: Option<Channel>,
    metadata: MetadataMap,
    /// What a server that echoes its request must not get into the log.
    secrets: Vec<Secret>,
}

/// The encoded responses of one Subscribe call. Dropping it cancels the call.
pub(super) struct Responses {
    pub(super) messages: BoxStream<'static, Result<Bytes, Status>>,
    /// Many servers end a call whose request stream closes, so that stream lasts as long as this.
    polls: mpsc::UnboundedSender<Poll>,
    _connection: Channel,
}

impl Responses {
    /// Asks a call in POLL mode for another round. If the call has ended, its messages say so.
    pub(super) fn poll(&self) {
        let _ended = self.polls.send(Poll {});
    }
}

/// The device's own reason for ending a call.
#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub(super) code: Code,
    pub(super) reason: String,
}

impl Refusal {
    pub(super) fn mentions(&self, word: &str) -> bool {
        self.reason.to_lowercase().contains(word)
    }

    /// Whether the device cannot take another call now, whatever that asks for.
    pub(super) fn is_busy(&self) -> bool {
        let full = matches!(self.code, Code::ResourceExhausted | Code::OutOfRange | Code::Unavailable);
        self.is_overlap() || (full && !self.mentions("interval") && !self.is_too_large())
    }

    /// Whether the device is still setting up or ending another call, as Cumulus does one at a time.
    pub(super) fn is_overlap(&self) -> bool {
        self.code == Code::Cancelled && self.mentions("busy")
    }

    /// Whether an answer is more than the device's gRPC server may send.
    pub(super) fn is_too_large(&self) -> bool {
        self.mentions("larger than max")
    }

    pub(super) fn into_failure(self, what: &str) -> Failure {
        let kind = match self.code {
            Code::PermissionDenied => FailureKind::Credentials,
            _ => FailureKind::Protocol,
        };
        Failure::new(kind, format!("{what} ({})", self.reason))
    }
}

impl<'a> Client<'a> {
    /// Connects and asks for the capabilities, which are empty if the device will not say.
    pub(super) async fn dial(
        way: Way<'a>,
        target: &'a Target,
    ) -> Result<(Self, CapabilityResponse), Failure> {
        let (metadata, secrets) = metadata(&target.credentials)?;
        let mut client = Self { way, target, shared: None, metadata, secrets };
        let channel = client.connection().await?;
        client.shared = Some(channel.clone());
        let mut stub = GNmiClient::new(channel);
        let answer = timeout(target.timeout, stub.capabilities(client.request(CapabilityRequest {})));
        let offer = match answer.await.map_err(|_| late("no answer to Capabilities", target))? {
            Ok(offer) => offer.into_inner(),
            Err(status) if status.source().is_some() => return Err(first_answer_failure(&status, way.tls)),
            Err(status) => client.explain(&status).map(|_| CapabilityResponse::default())?,
        };
        Ok((client, offer))
    }

    /// From now on, each call dials a connection of its own.
    pub(super) fn stop_sharing(&mut self) {
        self.shared = None;
    }

    async fn connection(&self) -> Result<Channel, Failure> {
        let &Self { way: Way { endpoint, tls, tunnels }, target, .. } = self;
        if let Some(shared) = &self.shared {
            return Ok(shared.clone());
        }
        let config = tls.then(|| target.tls.client_config()).transpose()?;
        let socket = match tunnels {
            Some(tunnels) => Either::Left(tunnels.connect(&endpoint.host, target.timeout).await?),
            None => Either::Right(connect(endpoint, target).await?),
        };
        let Some(mut config) = config else { return channel(endpoint, "http", socket).await };
        config.alpn_protocols = vec![b"h2".to_vec()];
        let name = target.tls.server_name.clone().unwrap_or_else(|| endpoint.host.clone());
        let name = ServerName::try_from(name).map_err(setup)?;
        let handshake = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, socket);
        let stream =
            timeout(target.timeout, handshake).await.map_err(|_| late("no TLS handshake", target))?;
        channel(endpoint, "https", stream.map_err(|error| handshake_failure(&error))?).await
    }

    pub(super) async fn subscribe(&self, list: SubscriptionList) -> Result<Responses, Failure> {
        // Boxed, since a TLS handshake takes several kilobytes that every call would otherwise keep.
        let connection = Box::pin(self.connection()).await?;
        let (polls, later) = mpsc::unbounded_channel();
        let later = UnboundedReceiverStream::new(later).map(subscribe_request::Request::Poll);
        let requests = stream::iter([subscribe_request::Request::Subscribe(list)]).chain(later);
        let request = self.request(requests.map(|request| SubscribeRequest { request: Some(request) }));
        let mut grpc =
            tonic::client::Grpc::new(connection.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let opening = async move {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = PathAndQuery::from_static("/gnmi.gNMI/Subscribe");
            grpc.streaming(request, path, Undecoded).await.map(tonic::Response::into_inner)
        };
        Ok(Responses {
            messages: stream::once(opening).try_flatten().boxed(),
            polls,
            _connection: connection,
        })
    }

    /// Tells the end of one call from the end of the session.
    pub(super) fn explain(&self, status: &Status) -> Result<Refusal, Failure> {
        if let Some(cause) = status.source() {
            return Err(Failure::from_transport(cause));
        }
        let mut message = status.message().replace(char::is_control, " ");
        for secret in self.secrets.iter().filter(|secret| !secret.expose().is_empty()) {
            message = message.replace(secret.expose(), "<secret>");
        }
        let message: String = message.chars().take(MAX_REASON_CHARS).collect();
        let (code, reason) = (status.code(), format!("{:?}: {message}", status.code()));
        match code {
            Code::Unauthenticated if self.metadata.is_empty() => Err(Failure::new(
                FailureKind::Credentials,
                format!("none were given; set FABRICSCOPE_USERNAME and FABRICSCOPE_PASSWORD ({reason})"),
            )),
            Code::Unauthenticated => Err(Failure::new(
                FailureKind::Credentials,
                format!("check the user name and password ({reason})"),
            )),
            Code::OutOfRange if message.contains("decoded message length too large") => Err(Failure::new(
                FailureKind::Limit,
                format!("the device sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20),
            )),
            _ => Ok(Refusal { code, reason }),
        }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.metadata.clone(), tonic::Extensions::default(), message)
    }
}

fn late(what: &str, target: &Target) -> Failure {
    Failure::new(FailureKind::Timeout, format!("{what} within {:?}", target.timeout))
}

fn setup(error: impl ToString) -> Failure {
    Failure::new(FailureKind::Setup, error.to_string())
}

/// The credentials in both forms: Cumulus 5.13 reads only `authorization`, and most others only the pair.
fn metadata(credentials: &Credentials) -> Result<(MetadataMap, Vec<Secret>), Failure> {
    let mut metadata = MetadataMap::new();
    let Some(username) = &credentials.username else { return Ok((metadata, Vec::new())) };
    let password = credentials.password.as_ref().map_or("", Secret::expose);
    let basic = base64::engine::general_purpose::STANDARD.encode(format!("{username}:{password}"));
    let authorization = format!("Basic {basic}");
    for (key, text) in [("username", &**username), ("password", password), ("authorization", &authorization)]
    {
        let mut value = AsciiMetadataValue::try_from(text.as_bytes())
            .map_err(|_| setup(format!("the {key} holds a control character")))?;
        value.set_sensitive(true);
        metadata.insert(key, value);
    }
    Ok((metadata, vec![Secret::new(basic), Secret::new(password)]))
}

async fn connect(endpoint: &Endpoint, target: &Target) -> Result<TcpStream, Failure> {
    let mut failure = late("no connection", target);
    for address in endpoint.resolve().await? {
        match timeout(target.timeout, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => {
                // A window update that waits for an acknowledgement would hold up the stream.
                socket.set_nodelay(true).map_err(|error| Failure::from_transport(&error))?;
                return Ok(socket);
            }
            Ok(Err(error)) => failure = Failure::from_transport(&error),
            Err(_) => {}
        }
    }
    Err(failure)
}

async fn channel<S>(endpoint: &Endpoint, scheme: &str, stream: S) -> Result<Channel, Failure>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut stream = Some(TokioIo::new(stream));
    let connector = tower::service_fn(move |_: Uri| {
        std::future::ready(
            stream.take().ok_or_else(|| std::io::Error::other("the device closed the connection")),
        )
    });
    // The scheme dialled stays `http`, or tonic would add TLS of its own.
    tonic::transport::Endpoint::from_shared(format!("http://{endpoint}"))
        .map_err(setup)?
        .origin(format!("{scheme}://{endpoint}").parse().map_err(setup)?)
        .initial_stream_window_size(CALL_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .connect_with_connector(connector)
        .await
        .map_err(|error| first_answer_failure(&error, scheme == "https"))
}

fn handshake_failure(error: &std::io::Error) -> Failure {
    match Failure::from_transport(error) {
        failure if failure.kind == FailureKind::Tls => failure,
        failure => Failure::new(
            FailureKind::Tls,
            format!("{}; the port may not speak TLS, so try gnmi+plain://", failure.detail),
        ),
    }
}

/// Under TLS 1.3 a server turns a client away only after the handshake, often by just hanging up.
fn first_answer_failure(error: &(dyn Error + 'static), tls: bool) -> Failure {
    let (kind, advice) = match tls {
        true => (FailureKind::Tls, "it may want a client certificate: set tls.cert_file and tls.key_file"),
        false => (FailureKind::Protocol, "the port may expect TLS (gnmi://), or not speak gNMI"),
    };
    let cause = Failure::from_transport(error).detail;
    Failure::new(kind, format!("the device hung up before its first answer ({cause}); {advice}"))
}

/// Leaves responses encoded, for the borrowed view.
struct Undecoded;

impl Codec for Undecoded {
    type Encode = SubscribeRequest;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = SubscribeRequest;
    type Error = Status;

    fn encode(&mut self, request: SubscribeRequest, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        request.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(BUFFER_BYTES, BUFFER_BYTES)
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(BUFFER_BYTES, BUFFER_BYTES)
    }
}
