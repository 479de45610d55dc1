//! The routes, asked as a client would ask them.

mod api;
mod catching_up;
mod discovery;
mod hosts;
mod jobs;
mod latency;
mod pages;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use tower::ServiceExt;

use crate::{Access, Console};

const OPEN: Access = Access { token: None, loopback: true };

fn replayed(console: Console) -> Router {
    crate::router(console, None, OPEN)
}

async fn send(router: &Router, method: &str, path: &str, body: &str) -> (u16, String) {
    let request = Request::builder().method(method).uri(path).header("host", "localhost");
    let request = request.header("content-type", "application/json").body(Body::from(body.to_owned()));
    let (head, body) = router.clone().oneshot(request.unwrap()).await.unwrap().into_parts();
    assert!(head.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), String::from_utf8(body.into()).unwrap())
}

async fn get(router: &Router, path: &str) -> String {
    let (status, body) = send(router, "GET", path, "").await;
    assert_eq!(status, 200, "{path}: {body}");
    body
}
