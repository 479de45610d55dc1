//! Whole sessions against servers on loopback.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::get;
use fabricscope_model::Signal;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::client::MAX_PAGE_MIB;
use crate::Profiles;
use crate::feed::testing::Capture;
use crate::{Failure, FailureKind, Secret, Shared, Target};

const PAGE: &str = "fabric_link_up{device=\"gpu001\",port=\"eth2\"} 1\n";

async fn listen(scheme: &str, path: &str) -> (TcpListener, Target) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("{scheme}://{}{path}", listener.local_addr().unwrap());
    (listener, Target { timeout: Duration::from_secs(60), ..Target::new(address.parse().unwrap()) })
}

/// One gzip member that holds `text` in a stored block.
fn gzip(text: &str) -> Vec<u8> {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !text.bytes().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), step));
    let length = text.len() as u16;
    let head = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1];
    let (size, sum) = (u32::from(length).to_le_bytes(), crc.to_le_bytes());
    [&head[..], &length.to_le_bytes(), &(!length).to_le_bytes(), text.as_bytes(), &sum, &size].concat()
}

async fn serve(path: &str) -> Target {
    let guarded = |headers: HeaderMap| async move {
        let allowed = headers.get("authorization").is_some_and(|value| value == "Bearer sesame");
        allowed.then_some(PAGE).ok_or(StatusCode::UNAUTHORIZED)
    };
    let routes = Router::new()
        .route("/metrics", get(PAGE))
        .route("/guarded", get(guarded))
        .route("/gzip", get(([("content-encoding", "gzip")], gzip(PAGE))))
        .route("/node", get("fabric_manager_up 1\nnode_network_carrier{device=\"eth2\"} 1\n"))
        .route("/moved", get(Redirect::temporary("/metrics")))
        .route("/html", get("<html>\n"))
        .route("/huge", get(|| async { vec![b'#'; (usize::from(MAX_PAGE_MIB) << 20) + 1] }))
        .route("/never", get(std::future::pending::<()>));
    let (listener, target) = listen("http", path).await;
    tokio::spawn(axum::serve(listener, routes).into_future());
    target
}

async fn link_up(target: Target) -> Result<Option<f64>, Failure> {
    let capture = Arc::new(Capture::default());
    Shared::new(Profiles::load(None).unwrap()).probe(target, capture.clone()).await?;
    Ok(capture.value("eth2", Signal::LinkUp, None))
}

#[tokio::test]
async fn a_compressed_page_is_read() {
    assert_eq!(link_up(serve("/gzip").await).await, Ok(Some(1.0)));
}

#[tokio::test]
async fn a_node_exporter_with_a_fabric_metric_of_its_own_is_no_agent() {
    assert_eq!(link_up(serve("/node").await).await, Ok(Some(1.0)));
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_a_dns_failure() {
    // No query can hold a label this long, so none is sent.
    let target = Target::new(format!("http://{}.invalid", "x".repeat(70)).parse().unwrap());
    assert_eq!(link_up(target).await.unwrap_err().kind, FailureKind::Dns);
}

#[tokio::test]
async fn the_token_opens_a_guarded_agent_and_is_never_repeated() {
    let mut target = serve("/guarded").await;
    for (token, kind) in [("hunter2", FailureKind::Credentials), ("hunter2\n", FailureKind::Setup)] {
        target.credentials.token = Some(Secret::new(token));
        let failure = link_up(target.clone()).await.unwrap_err();
        assert_eq!((failure.kind, failure.detail.contains("hunter2")), (kind, false));
    }
    target.credentials.token = Some(Secret::new("sesame"));
    assert_eq!(link_up(target).await, Ok(Some(1.0)));
}

#[tokio::test]
async fn each_kind_of_bad_answer_is_told_apart() {
    for (path, kind, words) in [
        ("/guarded", FailureKind::Credentials, "token_file"),
        ("/moved", FailureKind::Protocol, "redirects are not followed"),
        ("/nowhere", FailureKind::Protocol, "404"),
        ("/html", FailureKind::Protocol, "nothing in the page is recognised"),
        ("/huge", FailureKind::Limit, "32 MiB"),
    ] {
        let failure = link_up(serve(path).await).await.unwrap_err();
        assert!(failure.kind == kind && failure.detail.contains(words), "{path}: {failure}");
    }
}

#[tokio::test]
async fn silence_and_refusal_are_told_apart() {
    let silent = Target { timeout: Duration::from_millis(50), ..serve("/never").await };
    assert_eq!(link_up(silent).await.unwrap_err().kind, FailureKind::Timeout);

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = Target::new(format!("http://{}", unheard.local_addr().unwrap()).parse().unwrap());
    assert_eq!(link_up(closed).await.unwrap_err().kind, FailureKind::Refused);
}

#[tokio::test]
async fn https_needs_a_trusted_certificate() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(crate::crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, mut target) = listen("https", "/metrics").await;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(socket).await else { continue };
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{PAGE}").as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });
    assert_eq!(link_up(target.clone()).await.unwrap_err().kind, FailureKind::Tls);

    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, own.cert.pem()).unwrap();
    target.tls.ca_file = Some(authority.path().into());
    assert_eq!(link_up(target).await, Ok(Some(1.0)));
}
