//! TLS towards devices and agents.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use serde::Deserialize;

use crate::{Failure, FailureKind};

/// The `tls` table of a target.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsOptions {
    /// PEM certificates to trust instead of the system's: an authority, or the device's own certificate.
    pub ca_file: Option<PathBuf>,
    /// Our PEM certificate chain, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// Its PEM private key.
    pub key_file: Option<PathBuf>,
    /// The name to expect in the device's certificate, where that is not the address dialled.
    pub server_name: Option<String>,
    /// Accept any certificate. The connection is then encrypted but not authenticated.
    pub skip_verify: bool,
}

impl TlsOptions {
    /// Reads the files and builds a client configuration. Call it for each dial, so renewed files take effect.
    pub fn client_config(&self) -> Result<ClientConfig, Failure> {
        let builder = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .map_err(setup)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier()?));
        let mut config = match (&self.cert_file, &self.key_file) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key)) => {
                let secret = PrivateKeyDer::from_pem_file(key)
                    .map_err(|error| setup(format!("tls.key_file {}: {error}", key.display())))?;
                builder
                    .with_client_auth_cert(certificates("tls.cert_file", cert)?, secret)
                    .map_err(|error| setup(format!("tls.key_file does not suit tls.cert_file: {error}")))
            }
            _ => Err(setup("tls.cert_file and tls.key_file must be given together")),
        }?;
        // It serves one connection, and a cache of sessions would take 15 kB for each target.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }

    fn verifier(&self) -> Result<Verifier, Failure> {
        static SYSTEM: LazyLock<Arc<RootCertStore>> =
            LazyLock::new(|| root_store(rustls_native_certs::load_native_certs().certs));
        let pinned = self.ca_file.as_deref().map(|file| certificates("tls.ca_file", file)).transpose()?;
        let roots = match &pinned {
            _ if self.skip_verify => None,
            Some(certificates) => Some(root_store(certificates.clone())),
            None => Some(SYSTEM.clone()),
        };
        let name = self.server_name.clone().map(ServerName::try_from).transpose();
        Ok(Verifier {
            roots,
            pinned: pinned.unwrap_or_default(),
            name: name.map_err(|error| setup(format!("tls.server_name: {error}")))?,
            algorithms: crypto().signature_verification_algorithms,
        })
    }
}

/// The process's cryptography, installed on first use so that HTTP clients find it too.
pub fn crypto() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but cc")]
    let provider =
        CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()));
    let _already_installed = CryptoProvider::install_default((*provider).clone());
    provider
}

fn setup(detail: impl ToString) -> Failure {
    Failure::new(FailureKind::Setup, detail.to_string())
}

fn certificates(key: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => {
            Err(setup(format!("{key} {}: no PEM certificate in it", file.display())))
        }
        Ok(found) => Ok(found),
        Err(error) => Err(setup(format!("{key} {}: {error}", file.display()))),
    }
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<Arc<RootCertStore>>,
    /// Switches often sign their own certificate, as an authority and with no alternative name, which no chain
    /// check accepts. One that is byte for byte in `ca_file` is trusted as it stands.
    pinned: Vec<CertificateDer<'static>>,
    name: Option<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = self.roots.as_ref().filter(|_| !self.pinned.contains(certificate)) {
            let parsed = rustls::server::ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
            rustls::client::verify_server_name(&parsed, self.name.as_ref().unwrap_or(dialled))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
