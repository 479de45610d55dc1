//! Fetches one page, and says at which stage that failed.

use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Response, StatusCode, redirect};
use url::{Host, Url};

use crate::{Endpoint, Failure, FailureKind, Target};

/// The largest page unless the target allows more, after decompression: about 300,000 series.
pub(super) const MAX_PAGE_MIB: u16 = 32;

/// A connection to one agent, kept open between scrapes.
pub(super) struct Client<'a> {
    http: reqwest::Client,
    url: &'a Url,
    target: &'a Target,
}

impl<'a> Client<'a> {
    /// Resolves the agent's name. A failed session makes a new client, and so follows a change of address.
    pub(super) async fn new(url: &'a Url, target: &'a Target) -> Result<Self, Failure> {
        // A proxy or a redirect would take the token somewhere that the operator did not name.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(target.timeout)
            .user_agent(concat!("fabricscope/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(target.tls.client_config()?);
        if let (Some(Host::Domain(host)), Some(port)) = (url.host(), url.port_or_known_default()) {
            let addresses = Endpoint { host: host.to_owned(), port }.resolve().await?;
            builder = builder.resolve_to_addrs(host, &addresses);
        }
        let http = builder.build().map_err(|error| Failure::new(FailureKind::Setup, error.to_string()))?;
        Ok(Self { http, url, target })
    }

    /// The page's text. Bytes that are not UTF-8 spoil only their own line.
    pub(super) async fn fetch(&self) -> Result<String, Failure> {
        let mut request = self.http.get(self.url.clone()).header(ACCEPT, "text/plain;version=0.0.4");
        if let Some(token) = &self.target.credentials.token {
            request = request.bearer_auth(token.expose());
        }
        let mut response = request.send().await.map_err(|error| self.explain(error))?;
        self.check(&response)?;
        let (mut page, most) = (Vec::new(), self.target.import.page_mib.unwrap_or(MAX_PAGE_MIB));
        while let Some(chunk) = response.chunk().await.map_err(|error| self.explain(error))? {
            if page.len() + chunk.len() > usize::from(most) << 20 {
                let detail = format!("the page is larger than {most} MiB; raise import.page_mib");
                return Err(Failure::new(FailureKind::Limit, detail));
            }
            page.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8(page).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()))
    }

    fn check(&self, response: &Response) -> Result<(), Failure> {
        let status = response.status();
        let (kind, advice) = match status {
            StatusCode::OK => return Ok(()),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => match self.target.credentials.token {
                Some(_) => (FailureKind::Credentials, "; the token is not the agent's"),
                None => (FailureKind::Credentials, "; give its token in token_file or FABRICSCOPE_TOKEN"),
            },
            StatusCode::NOT_FOUND => (FailureKind::Protocol, "; check the path, which is usually /metrics"),
            _ if response.headers().contains_key(LOCATION) => {
                (FailureKind::Protocol, "; redirects are not followed, so give the final address")
            }
            _ => (FailureKind::Protocol, ""),
        };
        Err(Failure::new(kind, format!("HTTP {status}{advice}")))
    }

    fn explain(&self, error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            return Failure::new(FailureKind::Timeout, format!("no whole page in {:?}", self.target.timeout));
        }
        if error.is_builder() {
            return Failure::new(FailureKind::Setup, "the token holds a character that HTTP does not allow");
        }
        let connected = !error.is_connect();
        // The address's query may hold a key.
        match Failure::from_transport(&error.without_url()) {
            Failure { kind: FailureKind::Unreachable, detail } if connected => {
                Failure::new(FailureKind::Protocol, detail)
            }
            failure => failure,
        }
    }
}
