//! The bearer token, which a browser gives as the Basic password.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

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
        "bearer" => Some(rest.trim().into()),
        "basic" => {
            BASE64_STANDARD.decode(rest.trim()).ok()?.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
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
