//! The certificate that HTTPS is served with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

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
pub struct Tls(pub(super) TlsAcceptor);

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
