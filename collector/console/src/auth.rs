//! Who may ask, and who may change things. A browser gives the bearer token as the Basic password.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::api::Refusal;

/// Who may ask. It has no `Debug`, since it holds the token.
#[derive(Clone)]
pub struct Access {
    /// Required by every route but the two health checks.
    pub token: Option<Arc<str>>,
    /// Whether the server listens on loopback only. If it does not and there is no token, nothing can be changed.
    pub loopback: bool,
}

fn offered(request: &Request) -> Option<Vec<u8>> {
    let (scheme, rest) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim_ascii().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(rest.trim_ascii()).ok()?;
            // A client that read the token from a file may send its line break too.
            Some(pair.splitn(2, |&byte| byte == b':').nth(1)?.trim_ascii().into())
        }
        _ => None,
    }
}

pub(crate) async fn require_token(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    if offered(&request).is_some_and(|offered| offered.ct_eq(token.as_bytes()).into()) {
        return next.run(request).await;
    }
    let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="fabricscope""#)];
    (StatusCode::UNAUTHORIZED, challenge, "give the token as a bearer token or as the password\n")
        .into_response()
}

/// Refuses a change that another site's page, or anybody without the token, asks for.
pub(crate) async fn guard_changes(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    match objection(&access, request.headers()).filter(|_| !request.method().is_safe()) {
        Some(why) => Err(Refusal(StatusCode::FORBIDDEN, why.into())),
        None => Ok(next.run(request).await),
    }
}

fn objection(access: &Access, headers: &HeaderMap) -> Option<&'static str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let host = text(HOST).unwrap_or_default();
    if text(ORIGIN).is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| site != host)) {
        return Some("Origin: another site's page cannot change anything here");
    }
    // A page can point its own name at 127.0.0.1 and so become its own origin; the Host header gives it away.
    let local = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    (access.token.is_none() && !(access.loopback && local))
        .then_some("without a token, changes are accepted only by a collector that listens on loopback")
}
