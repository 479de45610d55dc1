//! Why a target could not be read, in terms that tell the operator where to look.

use std::error::Error;
use std::io;

use rustls::{AlertDescription, CertificateError};

fabricscope_model::words! {
    /// The stage at which a session failed.
    pub enum FailureKind as "failure" {
        Dns = "DNS failure", "The name does not resolve.";
        Refused = "connection refused", "Nothing listens on that port.";
        Unreachable = "unreachable", "There is no route, or the connection broke.";
        Tls = "TLS failure", "The handshake or the certificate is wrong.";
        Credentials = "credentials refused", "The device rejected the credentials, or none were given.";
        Timeout = "timeout", "The device did not answer in time.";
        Protocol = "bad reply", "The device answered something unusable.";
        Limit = "limit exceeded", "The device sent more than a stated limit allows.";
        Renamed = "renamed", "Another device reports the same name. The session starts again under a new one.";
        Setup = "cannot start", "Something is missing on this machine or in the target's settings.";
    }
}

/// The end of a session.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{kind}: {detail}")]
pub struct Failure {
    /// The stage.
    pub kind: FailureKind,
    /// What happened and what to do about it. Never holds a secret.
    pub detail: String,
}

impl Failure {
    /// A failure at stage `kind`.
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }

    /// Explains a transport error by the TLS or socket error among its causes.
    pub fn from_transport(error: &(dyn Error + 'static)) -> Self {
        let (mut kind, mut cause) = (FailureKind::Unreachable, error);
        loop {
            if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
                return Self::new(FailureKind::Tls, explain_tls(tls));
            }
            let socket = cause.downcast_ref::<io::Error>();
            match socket.map(io::Error::kind) {
                Some(io::ErrorKind::ConnectionRefused) => {
                    return Self::new(
                        FailureKind::Refused,
                        "check the port, and that the service is enabled",
                    );
                }
                Some(io::ErrorKind::TimedOut) => kind = FailureKind::Timeout,
                _ => {}
            }
            // `io::Error::source` skips the error that it wraps.
            let wrapped = socket.and_then(io::Error::get_ref).map(|inner| inner as &(dyn Error + 'static));
            match wrapped.or_else(|| cause.source()) {
                Some(next) => cause = next,
                None => return Self::new(kind, cause.to_string()),
            }
        }
    }
}

/// A handshake error with the setting that cures it.
fn explain_tls(error: &rustls::Error) -> String {
    let advice = match error {
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => "set tls.server_name or fix the certificate",
        rustls::Error::InvalidCertificate(
            CertificateError::Expired | CertificateError::ExpiredContext { .. },
        ) => "renew the certificate",
        rustls::Error::InvalidCertificate(_) => {
            "set tls.ca_file to its authority, or to the certificate itself"
        }
        rustls::Error::AlertReceived(
            AlertDescription::CertificateRequired
            | AlertDescription::BadCertificate
            | AlertDescription::UnknownCA,
        ) => "the device wants a client certificate that it trusts; set tls.cert_file and tls.key_file",
        rustls::Error::InvalidMessage(_) => "the port may not speak TLS; try gnmi+plain:// or http://",
        _ => return error.to_string(),
    };
    format!("{error}; {advice}")
}
