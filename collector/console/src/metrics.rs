//! `/metrics`, streamed in chunks so that a scrape of a million series needs no buffer of that size.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;

/// Writes the exposition: OpenMetrics if the flag is set, else text 0.0.4.
pub type WriteMetrics = dyn Fn(bool, &mut dyn fmt::Write) -> fmt::Result + Send + Sync;

const CHUNK_BYTES: usize = 64 * 1024;
/// Scrapes past this many wait their turn.
const CONCURRENT_SCRAPES: usize = 8;
/// A scraper that reads nothing for this long is cut off.
const STALL: Duration = Duration::from_secs(10);

pub(crate) fn route<S: Clone + Send + Sync + 'static>(write: Arc<WriteMetrics>) -> Router<S> {
    Router::new()
        .route("/metrics", get(scrape).with_state((write, Arc::new(Semaphore::new(CONCURRENT_SCRAPES)))))
}

/// The weight that an `Accept` or `Accept-Encoding` header gives to `wanted`; 0 if it is not listed.
fn weight(headers: &HeaderMap, name: HeaderName, wanted: &str) -> f64 {
    let offers =
        headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok()).flat_map(|v| v.split(','));
    let weights = offers.filter_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        let matches = parts.next()?.eq_ignore_ascii_case(wanted);
        matches.then(|| parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
    });
    weights.fold(0.0, f64::max)
}

async fn scrape(
    State((write, turns)): State<(Arc<WriteMetrics>, Arc<Semaphore>)>,
    headers: HeaderMap,
) -> Response {
    let openmetrics =
        weight(&headers, ACCEPT, "application/openmetrics-text") > weight(&headers, ACCEPT, "text/plain");
    let gzip = weight(&headers, ACCEPT_ENCODING, "gzip") > 0.0;
    let (sender, chunks) = mpsc::channel(4);
    let turn = turns.acquire_owned().await;
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        if let Err(error) = stream(&*write, openmetrics, gzip, Chunks(&sender)) {
            // A cut-off scrape must fail, and not look like a complete one with fewer series.
            Handle::current().spawn(async move { sender.send(Err(error)).await });
        }
    });

    let content_type = if openmetrics {
        "application/openmetrics-text; version=1.0.0; charset=utf-8"
    } else {
        "text/plain; version=0.0.4; charset=utf-8"
    };
    let mut response =
        ([(CONTENT_TYPE, content_type)], Body::from_stream(ReceiverStream::new(chunks))).into_response();
    if gzip {
        response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

fn stream(write: &WriteMetrics, openmetrics: bool, gzip: bool, chunks: Chunks<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(CHUNK_BYTES, chunks);
    let fill = |out: &mut dyn Write| write(openmetrics, &mut Text(out)).map_err(io::Error::other);
    if gzip {
        let mut compressor = GzEncoder::new(&mut out, Compression::fast());
        fill(&mut compressor)?;
        compressor.finish()?;
    } else {
        fill(&mut out)?;
    }
    out.flush()
}

struct Text<'a>(&'a mut dyn Write);

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

struct Chunks<'a>(&'a mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(bytes.to_vec()), STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
