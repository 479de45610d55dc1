//! Calls the API of a running collector.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fabricscope_sources::{Failure, TlsOptions};
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::token;
use crate::outcome::{BadInput, Error};

/// A verdict may wait its turn, and then read the recording.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long to leave a collector that has no room for another request.
const PAUSE: Duration = Duration::from_secs(1);
/// A longer question goes in a body, since proxies commonly stop at 8 KiB for a request's first line.
const LONGEST_QUESTION_IN_ADDRESS: usize = 2048;
/// HTTP libraries take no longer address.
const LONGEST_PATH: usize = 60_000;

/// Which collector to ask.
#[derive(Debug, clap::Args)]
pub struct Client {
    /// The collector's address.
    #[arg(long, global = true, env = "FABRICSCOPE_URL", default_value = "http://127.0.0.1:9780")]
    pub url: reqwest::Url,
    /// A file with its token, in place of FABRICSCOPE_TOKEN.
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these PEM certificates for an https:// address.
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl Client {
    /// Asks for `path` with those of the parameters that have a value.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, Option<String>)]) -> Result<T, Error> {
        let mut url = self.url.clone();
        let pairs = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        url.query_pairs_mut().clear().extend_pairs(pairs);
        self.call(Method::GET, &format!("{path}?{}", url.query().unwrap_or_default()), None)
    }

    /// Puts a question, which is a flat JSON object, to a route that takes it in the address or in a body.
    pub fn ask<T: DeserializeOwned>(&self, path: &str, question: &Value) -> Result<T, Error> {
        if question.to_string().len() > LONGEST_QUESTION_IN_ADDRESS {
            return self.call(Method::POST, path, Some(question));
        }
        let text = |value: &Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let members = question.as_object().into_iter().flatten();
        self.get(path, &members.map(|(name, value)| (name.as_str(), text(value))).collect::<Vec<_>>())
    }

    /// The files that the flags name.
    pub fn files(&self) -> [Option<&Path>; 2] {
        [self.token_file.as_deref(), self.tls_ca.as_deref()]
    }

    /// Sends a request to `path`, which follows `/api/v1/`, and reads the JSON answer.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        if path.len() > LONGEST_PATH {
            let length = path.len();
            return Err(anyhow!(
                "the request is too long: its address has {length} bytes, and {LONGEST_PATH} fit"
            ))
            .bad_input();
        }
        let base = self.url.as_str().trim_end_matches('/');
        let tls = TlsOptions { ca_file: self.tls_ca.clone(), ..TlsOptions::default() }
            .client_config()
            .bad_input()?;
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .timeout(PATIENCE)
            .tls_backend_preconfigured(tls)
            .build()?;
        let mut request = client.request(method, format!("{base}/api/v1/{path}"));
        let token =
            token(self.token_file.as_deref(), "FABRICSCOPE_TOKEN").map_err(anyhow::Error::msg).bad_input()?;
        if let Some(token) = token {
            if !token.expose().is_ascii() {
                return Err(anyhow!("the token holds a character that HTTP does not allow")).bad_input();
            }
            request = request.bearer_auth(token.expose());
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let place = self.url.origin().ascii_serialization();
        let reply = send_when_there_is_room(request).map_err(|error| {
            anyhow!(
                "no collector at {place} ({}); give its address with --url",
                Failure::from_transport(&error).kind
            )
        })?;
        match reply.status() {
            status if status.is_success() => Ok(reply.json()?),
            StatusCode::UNAUTHORIZED => Err(anyhow!("{place} wants its token; set FABRICSCOPE_TOKEN").into()),
            status => {
                let why =
                    reply.json::<Value>().ok().and_then(|body| body["error"].as_str().map(str::to_owned));
                let error = anyhow!("{place}: {}", why.unwrap_or_else(|| status.to_string()));
                Err(if status.is_client_error() { Error::BadInput(error) } else { Error::Failed(error) })
            }
        }
    }
}

/// A busy collector refuses a request before it looks at it, so even a change may be sent again.
fn send_when_there_is_room(request: RequestBuilder) -> reqwest::Result<Response> {
    let last_try = Instant::now() + PATIENCE;
    while let Some(copy) = request.try_clone().filter(|_| Instant::now() < last_try) {
        let reply = copy.send()?;
        if reply.status() != StatusCode::SERVICE_UNAVAILABLE || !reply.headers().contains_key(RETRY_AFTER) {
            return Ok(reply);
        }
        drop(reply);
        std::thread::sleep(PAUSE);
    }
    request.send()
}
