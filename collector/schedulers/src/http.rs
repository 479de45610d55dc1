//! Requests to a scheduler's API.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fabricscope_model::{printable, read_exact_text};
use fabricscope_sources::{Failure, TlsOptions};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{StatusCode, Url, redirect};
use serde_json::Value;

/// As much of a refusal as is quoted.
const QUOTED_CHARACTERS: usize = 200;

/// The address under `key`, without the `/` at its end.
pub(crate) fn base_address(text: &str) -> Result<String> {
    let url: Url = text.parse().context("url")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "url: it must start with http:// or https://");
    ensure!(url.username().is_empty() && url.password().is_none(), "url: credentials go in token_file");
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// A proxy or a redirect would take the token somewhere that the operator did not name.
pub(crate) fn client(tls: &TlsOptions, timeout: Duration) -> Result<Client> {
    Ok(Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .timeout(timeout)
        .user_agent(concat!("fabricscope/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.client_config()?)
        .build()?)
}

/// Tokens expire and are renewed in place, so the file is read for each request.
pub(crate) fn token(file: &Path) -> Result<String> {
    Ok(read_exact_text(file).with_context(|| format!("token_file {}", file.display()))?.trim().to_owned())
}

pub(crate) fn send(request: RequestBuilder) -> Result<Response> {
    request.send().map_err(|error| Failure::from_transport(&error.without_url()).into())
}

/// The reply, if it is a success.
pub(crate) fn accepted(reply: Response) -> Result<Response> {
    let status = reply.status();
    if status.is_success() {
        return Ok(reply);
    }
    let text = reply.text().unwrap_or_default();
    // Slurm and Kubernetes each put the cause among much else.
    let json = serde_json::from_str(&text).unwrap_or(Value::Null);
    let causes = [&json["errors"][0]["description"], &json["errors"][0]["error"], &json["message"]];
    let text = printable(causes.into_iter().find_map(Value::as_str).unwrap_or(&text));
    let said: String = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let said: String = said.chars().take(QUOTED_CHARACTERS).collect();
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check token_file, and the rights of its owner",
        _ => "",
    };
    Err(anyhow!("HTTP {status}: {said}{advice}"))
}
