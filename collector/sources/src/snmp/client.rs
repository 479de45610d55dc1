//! The agent at the other end of the shared socket, through `async-snmp`.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use async_snmp::message::V3Message;
use async_snmp::v3::ReportStatus;
use async_snmp::{
    Auth, AuthProtocol, DecodeConfig, Error, ErrorStatus, Oid, PrivProtocol, Retry, UDP_RECEIVE_LIMITS,
    UdpClient, UdpTransport, UsmConfig, Value,
};
use bytes::Bytes;
use tokio::net::UdpSocket;
use tokio::sync::OnceCell;

use super::agent::{Agent, Datum, Unanswered};
use crate::options::snmp::{Authentication, Privacy, Version};
use crate::{Failure, FailureKind, Secret, Target};

/// A request is sent this many times within the target's timeout. A late reply to any of them counts.
const TRANSMISSIONS: u32 = 3;
/// Room for the replies of a thousand switches that answer at once. The kernel may grant less.
const RECEIVE_BUFFER_BYTES: usize = 8 << 20;
/// How long the first request may go unanswered before the reason is looked for.
const DIAGNOSE_AFTER: Duration = Duration::from_millis(250);
/// RFC 3414 allows no shorter password.
const SHORTEST_PASSWORD: usize = 8;

/// One socket for each address family, opened on first use.
#[derive(Default)]
pub(super) struct Sockets([OnceCell<UdpTransport>; 2]);

/// A session's client. SNMPv3 engine state lives here and is never shared: cloned switches share engine ids,
/// and an engine whose boot count went backwards answers only a client that discovers it anew.
pub(super) struct Client {
    client: UdpClient,
    timeout: Duration,
    /// The settings that an agent may be ignoring requests for.
    credentials: &'static str,
}

fn any_address(peer: SocketAddr) -> &'static str {
    if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }
}

impl Client {
    pub(super) async fn new(peer: SocketAddr, target: &Target, sockets: &Sockets) -> Result<Self, Failure> {
        let (auth, credentials) = authenticate(target)?;
        let open = UdpTransport::builder().bind(any_address(peer)).recv_buffer_size(RECEIVE_BUFFER_BYTES);
        let socket = sockets.0[usize::from(peer.is_ipv6())].get_or_try_init(|| open.build()).await;
        let client = UdpClient::builder(peer, auth)
            .strict_source(true)
            .request_timeout(target.timeout / TRANSMISSIONS)
            .retry(Retry::fixed(TRANSMISSIONS - 1, Duration::ZERO).map_err(setup)?)
            .build_with(socket.map_err(setup)?);
        Ok(Self { client: client.await.map_err(setup)?, timeout: target.timeout, credentials })
    }

    /// The first GET of a session, whose failure says as much as can be known.
    pub(super) async fn greet(&self, oids: &[&[u32]]) -> Result<Vec<Datum>, Failure> {
        let mut request = std::pin::pin!(self.get(oids));
        let diagnosis = async {
            tokio::time::sleep(DIAGNOSE_AFTER.min(self.timeout / TRANSMISSIONS)).await;
            discover(self.client.peer_addr()).await
        };
        let (reply, discovery) = tokio::select! {
            reply = &mut request => (reply, None),
            discovery = diagnosis => match discovery {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    return Err(Failure::from_transport(&error));
                }
                discovery => (request.await, discovery.ok()),
            },
        };
        let Self { credentials, timeout, .. } = self;
        let (kind, detail) = match (reply, discovery) {
            (Ok(values), _) => return Ok(values),
            (Err(Unanswered::Fatal(failure)), _) => return Err(failure),
            (Err(Unanswered::Timeout), Some(Discovery::Agent)) => (
                FailureKind::Credentials,
                format!(
                    "an agent is there but ignores these requests; check {credentials}, and its access list"
                ),
            ),
            (Err(Unanswered::Timeout), Some(Discovery::Garbage)) => {
                (FailureKind::Protocol, "what answers on that port is not SNMP".to_owned())
            }
            (Err(Unanswered::Timeout), None) => (
                FailureKind::Timeout,
                format!(
                    "no reply in {timeout:?}; agents also ignore wrong credentials, so check {credentials}"
                ),
            ),
            (Err(Unanswered::TooBig), _) => (FailureKind::Protocol, "the agent answered tooBig".to_owned()),
            (Err(Unanswered::Error { status, .. }), _) => {
                (FailureKind::Protocol, format!("the agent answered {status} for the system group"))
            }
        };
        Err(Failure::new(kind, detail))
    }

    fn explain(&self, error: &Error) -> Unanswered {
        let refused = |why: &str| {
            let detail = format!("{why}; check {}", self.credentials);
            Unanswered::Fatal(Failure::new(FailureKind::Credentials, detail))
        };
        match error {
            Error::SharedOperation { source } => self.explain(source),
            Error::Exchange { source, .. } => self.explain(source),
            Error::Timeout { .. } => Unanswered::Timeout,
            Error::Snmp { status: ErrorStatus::TooBig, .. } | Error::OutboundMessageTooLarge { .. } => {
                Unanswered::TooBig
            }
            Error::Snmp { status: ErrorStatus::AuthorizationError, .. } => {
                refused("the agent denies access at this security level")
            }
            Error::Snmp { status, index, .. } => {
                Unanswered::Error { status: status.to_string(), position: (*index as usize).checked_sub(1) }
            }
            Error::Report { status, .. } => match **status {
                ReportStatus::UnknownUserName { .. } => refused("the agent does not know the user"),
                ReportStatus::UnsupportedSecurityLevel { .. } => {
                    refused("the user has another security level")
                }
                ReportStatus::WrongDigest { .. } | ReportStatus::DecryptionError { .. } => {
                    refused("the agent cannot verify or decrypt the request")
                }
                _ => Unanswered::Fatal(Failure::new(
                    FailureKind::Protocol,
                    "the agent's SNMPv3 engine changed",
                )),
            },
            Error::Auth { .. } | Error::Privacy(_) => refused("the agent's reply cannot be verified"),
            Error::Network { source, .. } => Unanswered::Fatal(Failure::from_transport(source)),
            other => Unanswered::Error { status: other.kind().to_string(), position: None },
        }
    }
}

impl Agent for Client {
    async fn get(&self, oids: &[&[u32]]) -> Result<Vec<Datum>, Unanswered> {
        let oids: Vec<_> = oids.iter().map(|arcs| Oid::from_slice(arcs)).collect();
        let reply = self.client.get_many(&oids).await.map_err(|error| self.explain(&error))?;
        let value = |oid| reply.varbinds.iter().find(|binding| binding.oid == oid);
        Ok(oids.into_iter().map(|oid| value(oid).map_or(Datum::Absent, |b| datum(b.value.clone()))).collect())
    }

    async fn get_bulk(
        &self,
        after: &[Vec<u32>],
        repetitions: usize,
        mut each: impl FnMut(&[u32], Datum) + Send,
    ) -> Result<(), Unanswered> {
        let oids: Vec<_> = after.iter().map(|arcs| Oid::from_slice(arcs)).collect();
        let reply = self.client.get_bulk(&oids, 0, repetitions as u32).await;
        for binding in reply.map_err(|error| self.explain(&error))? {
            each(binding.oid.arcs(), datum(binding.value));
        }
        Ok(())
    }
}

fn datum(value: Value) -> Datum {
    match value {
        Value::Integer(number) => Datum::Integer(number.into()),
        Value::Gauge32(number) | Value::UInteger32(number) | Value::TimeTicks(number) => {
            Datum::Integer(number.into())
        }
        Value::Counter32(count) => Datum::Counter32(count),
        Value::Counter64(count) => Datum::Counter64(count),
        Value::OctetString(bytes) => Datum::Octets(bytes),
        Value::ObjectIdentifier(oid) => Datum::Oid(oid.arcs().to_vec()),
        Value::NoSuchObject | Value::NoSuchInstance => Datum::Absent,
        Value::EndOfMibView => Datum::End,
        _ => Datum::Other,
    }
}

enum Discovery {
    Agent,
    Garbage,
}

/// Sends an SNMPv3 discovery, which most agents answer without credentials. It has a socket of its own, since
/// only a connected one learns that the port is closed.
async fn discover(peer: SocketAddr) -> std::io::Result<Discovery> {
    let request = V3Message::discovery_request(1, UDP_RECEIVE_LIMITS.advertised()).and_then(|m| m.encode());
    let socket = UdpSocket::bind(any_address(peer)).await?;
    socket.connect(peer).await?;
    socket.send(&request.map_err(std::io::Error::other)?).await?;
    let mut reply = vec![0; 1500];
    let length = socket.recv(&mut reply).await?;
    reply.truncate(length);
    let decoded = async_snmp::message::Message::decode(Bytes::from(reply), DecodeConfig::DEFAULT);
    Ok(if decoded.is_ok() { Discovery::Agent } else { Discovery::Garbage })
}

fn setup(error: impl ToString) -> Failure {
    Failure::new(FailureKind::Setup, error.to_string())
}

/// The target's credentials, and the words for them.
fn authenticate(target: &Target) -> Result<(Auth, &'static str), Failure> {
    let (options, given) = (&target.snmp, &target.credentials);
    let implied =
        if given.username.is_some() && given.community.is_none() { Version::V3 } else { Version::V2c };
    if options.version.unwrap_or(implied) == Version::V2c {
        return Ok(match &given.community {
            Some(community) => (Auth::v2c(community.expose()), "the community"),
            None => (Auth::v2c("public"), "the community (none was given: set FABRICSCOPE_COMMUNITY)"),
        });
    }
    let username = given.username.clone().ok_or_else(|| setup("SNMPv3 needs a username"))?;
    let user = UsmConfig::new(username).context_name(options.context.clone());
    let authentication = match options.authentication {
        Authentication::None => return Ok((user.into(), "the user name")),
        Authentication::Md5 => AuthProtocol::Md5,
        Authentication::Sha1 => AuthProtocol::Sha1,
        Authentication::Sha224 => AuthProtocol::Sha224,
        Authentication::Sha256 => AuthProtocol::Sha256,
        Authentication::Sha384 => AuthProtocol::Sha384,
        Authentication::Sha512 => AuthProtocol::Sha512,
    };
    let privacy = match options.privacy {
        Privacy::None => None,
        Privacy::Aes128 => Some(PrivProtocol::Aes128),
        Privacy::Aes192 => Some(PrivProtocol::Aes192Blumenthal),
        Privacy::Aes256 => Some(PrivProtocol::Aes256Blumenthal),
        Privacy::Aes192Cisco => Some(PrivProtocol::Aes192Reeder),
        Privacy::Aes256Cisco => Some(PrivProtocol::Aes256Reeder),
    };
    let password = usable(given.password.as_ref())?;
    let user = match privacy {
        Some(privacy) => {
            let privacy_password = usable(given.privacy_password.as_ref().or(given.password.as_ref()))?;
            user.auth_priv(authentication, password, privacy, privacy_password)
        }
        None => user.auth(authentication, password),
    };
    Ok((user.map_err(setup)?.into(), "the user, the passwords, snmp.authentication and snmp.privacy"))
}

fn usable(password: Option<&Secret>) -> Result<&str, Failure> {
    password.map(Secret::expose).filter(|password| password.len() >= SHORTEST_PASSWORD).ok_or_else(|| {
        let detail = format!("SNMPv3 needs passwords of at least {SHORTEST_PASSWORD} characters");
        Failure::new(FailureKind::Credentials, detail)
    })
}
