use std::net::SocketAddr;

use axum::body::Body;
use axum::routing::get;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::*;

const DEADLINE: Duration = Duration::from_secs(120);
/// No client is dropped for its slowness within a test.
const ENDLESS: Duration = Duration::from_secs(3600);
const SEATS: usize = 16;

async fn start(router: Router, patience: Duration) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let router = router.route("/healthz", get("ok")).route("/metrics", get("up 1"));
    tokio::spawn(accept(listener, router, None, SEATS, patience));
    address
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn ask(address: SocketAddr, path: &str) -> TcpStream {
    send(address, &format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n")).await
}

async fn answer(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    timeout(DEADLINE, stream.read_to_string(&mut answer)).await.unwrap().unwrap();
    answer
}

async fn assert_monitored(address: SocketAddr) {
    for path in ["/healthz", "/metrics"] {
        let answer = answer(ask(address, path).await).await;
        assert!(answer.starts_with("HTTP/1.1 200"), "{path}: {answer}");
    }
}

#[tokio::test]
async fn a_client_that_never_finishes_its_request_or_sends_no_more_is_dropped() {
    let address = start(Router::new(), Duration::from_secs(1)).await;
    assert_eq!(answer(send(address, "GET / HTTP/1.1\r\n").await).await, "");
    assert!(answer(send(address, "GET /healthz HTTP/1.1\r\n\r\n").await).await.ends_with("ok"));
}

#[tokio::test]
async fn idle_clients_give_way() {
    for said in ["", "GET / HT", "GET /healthz HTTP/1.1\r\n\r\n"] {
        let (address, mut crowd) = (start(Router::new(), ENDLESS).await, Vec::new());
        for _ in 0..2 * SEATS {
            crowd.push(send(address, said).await);
        }
        assert_monitored(address).await;
    }
}

#[tokio::test]
async fn clients_that_poll_without_pause_give_way() {
    let address = start(Router::new(), ENDLESS).await;
    for _ in 0..2 * SEATS {
        let mut stream = send(address, "").await;
        tokio::spawn(async move {
            while stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.is_ok()
                && stream.read(&mut [0; 1024]).await.is_ok_and(|length| length > 0)
            {}
        });
    }
    assert_monitored(address).await;
}

#[tokio::test]
async fn requests_that_wait_leave_seats_free_and_the_rest_are_told_to_ask_again() {
    let (entered, mut entries) = mpsc::unbounded_channel();
    let stuck = get(async move || {
        entered.send(()).unwrap();
        std::future::pending::<()>().await;
    });
    let (address, mut crowd) = (start(Router::new().route("/", stuck), ENDLESS).await, Vec::new());
    for _ in 0..SEATS * 3 / 4 {
        crowd.push(ask(address, "/").await);
        entries.recv().await;
    }
    let refusal = answer(ask(address, "/").await).await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("retry-after: 1"), "{refusal}");
    assert_monitored(address).await;
}

#[tokio::test]
async fn an_answer_that_is_still_being_written_keeps_its_seat() {
    let (started, mut writers) = mpsc::unbounded_channel();
    let streamed = get(async move || {
        let (writer, chunks) = mpsc::channel::<std::io::Result<&str>>(1);
        started.send(writer).unwrap();
        Body::from_stream(ReceiverStream::new(chunks))
    });
    let (address, mut crowd) = (start(Router::new().route("/", streamed), ENDLESS).await, Vec::new());
    let reader = ask(address, "/").await;
    let writer = writers.recv().await.unwrap();
    for _ in 0..2 * SEATS {
        crowd.push(send(address, "").await);
    }
    assert_monitored(address).await;
    writer.send(Ok("the end")).await.unwrap();
    drop(writer);
    assert!(answer(reader).await.contains("the end"));
}

#[tokio::test]
async fn a_head_is_refused_from_one_byte_past_the_limit() {
    let address = start(Router::new(), ENDLESS).await;
    let (start, end) = ("GET /healthz HTTP/1.1\r\nconnection: close\r\ncookie: ", "\r\n\r\n");
    for (length, status) in
        [(MOST_HEAD_BYTES, 200), (MOST_HEAD_BYTES + 1, 431), (100_000, 431), (8 << 20, 431)]
    {
        let head = format!("{start}{}{end}", "x".repeat(length - start.len() - end.len()));
        let answer = answer(send(address, &head).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{length}: {answer}");
    }
}
