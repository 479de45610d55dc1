//! What every HTTP request of an output has in common.

use std::error::Error;

use reqwest::Url;
use reqwest::blocking::{Client, ClientBuilder};

/// A client that follows no redirect. Unless it is `direct`, it uses the environment's proxy.
pub(crate) fn client(tls: rustls::ClientConfig, direct: bool) -> ClientBuilder {
    let client = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("fabricscope/", env!("CARGO_PKG_VERSION")));
    if direct { client.no_proxy() } else { client }
}

/// TLS that trusts the system's CAs.
#[cfg(any(feature = "kafka", test))]
pub(crate) fn system_tls() -> Result<rustls::ClientConfig, String> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "the whole program uses ring")]
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// The cause without the address, which may be a secret.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
