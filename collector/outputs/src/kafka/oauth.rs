//! Tokens for SASL OAUTHBEARER. librdkafka is built without an HTTP client, so it asks us for each one.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fabricscope_model::Time;
use rdkafka::client::OAuthToken;
use reqwest::Url;
use serde::Deserialize;

use super::KafkaError;
use super::options::read_password;
use crate::http::{self, is_loopback, root_cause};

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const METHOD: &str = "sasl.oauthbearer.method";
const TIMEOUT: Duration = Duration::from_secs(10);
/// A token is fetched anew within this long, in case it says nothing of its end or is replaced early.
const LONGEST_USE: Duration = Duration::from_secs(300);

/// Where tokens come from. It has no `Debug`, since it may hold a secret.
pub(super) enum TokenSource {
    /// Another program keeps the file fresh.
    File(PathBuf),
    /// The grant of OAuth 2 for client credentials.
    Endpoint { url: Url, client_id: String, secret: Secret, scope: Option<String> },
}

pub(super) enum Secret {
    Text(String),
    File(PathBuf),
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    #[serde(default)]
    expires_in: serde_json::Value,
}

#[derive(Default, Deserialize)]
struct Claims {
    exp: Option<f64>,
    sub: Option<String>,
}

impl TokenSource {
    /// Takes the settings for tokens out of `properties`. `None` if the mechanism is another.
    pub(super) fn take(
        properties: &mut BTreeMap<String, String>,
        password_file: Option<PathBuf>,
    ) -> Result<Option<Self>, KafkaError> {
        let mut mechanisms =
            ["sasl.mechanism", "sasl.mechanisms"].iter().filter_map(|&key| properties.get(key));
        if !mechanisms.any(|mechanism| mechanism.eq_ignore_ascii_case("OAUTHBEARER")) {
            return Ok(None);
        }
        let refuse = |key: &str, why: &str| KafkaError(format!("kafka.properties.{key}: {why}"));
        let [url, client_id, secret, scope, _] =
            [ENDPOINT, CLIENT_ID, CLIENT_SECRET, SCOPE, METHOD].map(|key| properties.remove(key));
        if let Some(key) = properties.keys().find(|key| key.contains("oauthbearer")) {
            return Err(refuse(key, "fabricscope fetches tokens itself, and does not take this setting"));
        }
        let Some(url) = url else {
            let why = "OAUTHBEARER needs it, or a token in kafka.password_file";
            let file = password_file.filter(|_| client_id.is_none());
            return file.map(|file| Some(Self::File(file))).ok_or_else(|| refuse(ENDPOINT, why));
        };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let secret = password_file.map(Secret::File).or(secret.map(Secret::Text));
        Ok(Some(Self::Endpoint {
            url: url.ok_or_else(|| refuse(ENDPOINT, "write an address that starts with https://"))?,
            client_id: client_id.ok_or_else(|| refuse(CLIENT_ID, "a token endpoint needs it"))?,
            secret: secret
                .ok_or_else(|| refuse(CLIENT_SECRET, "give it, or put it in kafka.password_file"))?,
            scope,
        }))
    }

    fn token(&self, now: Time) -> Result<OAuthToken, String> {
        let (token, life) = match self {
            Self::File(file) => (read_password(file).map_err(|error| error.0)?.trim().to_owned(), None),
            Self::Endpoint { url, client_id, secret, scope } => {
                let secret = match secret {
                    Secret::Text(text) => text.clone(),
                    Secret::File(file) => read_password(file).map_err(|error| error.0)?,
                };
                let grant = request(url, client_id, &secret, scope.as_deref())
                    .map_err(|why| format!("{}: {why}", url.origin().ascii_serialization()))?;
                (grant.access_token, grant.expires_in.as_u64().map(Duration::from_secs))
            }
        };
        let Claims { exp, sub } = claims(&token).unwrap_or_default();
        let longest = now + life.unwrap_or(LONGEST_USE).min(LONGEST_USE);
        let ends_at = exp.map_or(longest, |seconds| Time::from_secs(seconds as i64).min(longest));
        if ends_at <= now {
            return Err(format!("the token expired at {ends_at}"));
        }
        let principal_name = sub.unwrap_or_else(|| "fabricscope".into());
        Ok(OAuthToken { token, principal_name, lifetime_ms: ends_at.nanos() / 1_000_000 })
    }
}

/// Answers librdkafka's call for a token.
pub(super) fn generate(source: &Option<Arc<TokenSource>>) -> Result<OAuthToken, Box<dyn Error>> {
    let source = source.as_ref().ok_or("no source of tokens is set")?;
    let now = fabricscope_pipeline::Clock::start().now();
    // The blocking client must not run on a thread of the async runtime, which a reader's may be.
    let token = std::thread::scope(|scope| scope.spawn(|| source.token(now)).join());
    Ok(token.map_err(|_| "the request for a token panicked")??)
}

/// What a JWT says of itself. Only the broker checks it.
fn claims(token: &str) -> Option<Claims> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

fn request(url: &Url, client_id: &str, secret: &str, scope: Option<&str>) -> Result<Grant, String> {
    let client = http::client(http::system_tls()?, is_loopback(url)).timeout(TIMEOUT);
    let client = client.build().map_err(root_cause)?;

    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "client_credentials").extend_pairs(scope.map(|scope| ("scope", scope)));
    let request = client.post(url.clone()).basic_auth(client_id, Some(secret));
    let request = request.header("content-type", "application/x-www-form-urlencoded").body(form.finish());
    let reply = request.send().map_err(root_cause)?;
    if !reply.status().is_success() {
        return Err(format!("it answered {}", reply.status()));
    }
    // The parser's own words might quote a token.
    reply.json().map_err(|_| "its answer holds no access_token".into())
}

#[cfg(test)]
mod tests {
    use super::super::Options;
    use super::*;

    #[test]
    fn settings_that_could_never_give_a_token_are_refused_by_name() {
        let refusal = |more: &[(&str, &str)]| {
            let all = [("sasl.mechanism", "OAUTHBEARER")].iter().chain(more);
            let properties = all.map(|&(key, value)| (key.to_owned(), value.into())).collect();
            Options { properties, ..Options::default() }.check().unwrap_err().to_string()
        };
        let endpoint = (ENDPOINT, "https://login.example/token");
        assert!(refusal(&[]).contains("or a token in kafka.password_file"));
        assert!(refusal(&[(ENDPOINT, "login.example")]).contains("https://"));
        assert!(refusal(&[endpoint]).contains(CLIENT_ID));
        assert!(refusal(&[endpoint, (CLIENT_ID, "a")]).contains(CLIENT_SECRET));
        assert!(refusal(&[("sasl.oauthbearer.extensions", "a=b")]).contains("extensions: fabricscope"));
    }

    #[test]
    fn a_token_in_a_file_is_used_until_it_expires_and_read_again_within_minutes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let source = TokenSource::File(file.path().into());
        let end_at = |second| source.token(Time::from_secs(second)).map(|token| token.lifetime_ms / 1000);
        std::fs::write(&file, format!("e30.{}.\n", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1000}"#)))
            .unwrap();
        assert_eq!([end_at(0), end_at(900)], [Ok(300), Ok(1000)]);
        assert!(end_at(1000).unwrap_err().contains("expired"));
        std::fs::write(&file, "opaque").unwrap();
        assert_eq!(end_at(1000), Ok(1300));
    }
}
