//! One request, and what its failure means for a retry. No error here holds the address, which may be a secret.

use std::io::Read;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::RETRY_AFTER;
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;

use super::receiver::{Channel, Receiver};
use crate::http::{self, is_loopback, root_cause};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A message that was not accepted.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) why: String,
    /// The least wait before another try; `None` if the same message can never succeed.
    pub(super) retry_after: Option<Duration>,
}

pub(super) struct Poster {
    client: Client,
    token: Option<String>,
}

impl Poster {
    pub(super) fn new(receiver: &Receiver) -> Result<Self, String> {
        // The environment's proxy is for the way out of the data centre.
        let direct = match &receiver.channel {
            Channel::Alertmanager { .. } => true,
            Channel::PagerDuty { url, .. } | Channel::Slack(url) | Channel::Webhook(url) => is_loopback(url),
        };
        let client = http::client(receiver.tls.clone(), direct).timeout(TIMEOUT);
        Ok(Self { client: client.build().map_err(root_cause)?, token: receiver.token.clone() })
    }

    pub(super) fn post(&self, url: &Url, body: &serde_json::Value) -> Result<(), Refusal> {
        self.send(self.client.post(url.clone()).json(body)).map(drop)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, String> {
        self.send(self.client.get(url)).map_err(|refusal| refusal.why)?.json().map_err(root_cause)
    }

    fn send(&self, mut request: RequestBuilder) -> Result<Response, Refusal> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let reply = request
            .send()
            .map_err(|error| Refusal { why: root_cause(error), retry_after: Some(Duration::ZERO) })?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let asked =
            reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let passing = status.is_server_error()
            || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
        // Slack answers with one word. Longer answers may quote the request, key and all.
        let answer = std::io::read_to_string(reply.take(200)).unwrap_or_default();
        let word = Some(answer.trim())
            .filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
        Err(Refusal {
            why: format!("it answered {status} {}", word.unwrap_or_default()).trim_end().to_owned(),
            retry_after: passing.then(|| Duration::from_secs(asked.unwrap_or(0)).min(LONGEST_WAIT)),
        })
    }
}
