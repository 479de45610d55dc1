//! `/metrics` and its parts, streamed in chunks so that a scrape of a million series needs no buffer of that size.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fabricscope_model::Name;
use fabricscope_pipeline::{Devices, Page, Share};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::api::Refusal;

/// Writes one page of metrics.
pub type WriteMetrics = dyn Fn(Page, &mut dyn fmt::Write) -> fmt::Result + Send + Sync;

/// The collector's own metrics, and those of incidents, jobs and repairs.
pub(crate) const OWN_PATH: &str = "/metrics/own";
/// All the rest, or that of some devices.
pub(crate) const DEVICES_PATH: &str = "/metrics/devices";

const CHUNK_BYTES: usize = 64 * 1024;
/// Scrapes past this many wait their turn.
const CONCURRENT_SCRAPES: usize = 8;
/// A scraper that reads nothing for this long is cut off.
const STALL: Duration = Duration::from_secs(10);

pub(crate) fn route<S: Clone + Send + Sync + 'static>(write: Arc<WriteMetrics>) -> Router<S> {
    let routes = Router::new().route("/metrics", get(whole)).route(OWN_PATH, get(own));
    let turns = Arc::new(Semaphore::new(CONCURRENT_SCRAPES));
    routes.route(DEVICES_PATH, get(devices)).with_state(Scrapes { write, turns })
}

#[derive(Clone)]
struct Scrapes {
    write: Arc<WriteMetrics>,
    turns: Arc<Semaphore>,
}

/// Which of a device's series are shown.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Set {
    #[default]
    Full,
    Compact,
}

/// Other parameters are ignored, since scrapers add their own.
#[derive(Deserialize)]
struct Whole {
    #[serde(default)]
    set: Set,
}

async fn whole(
    State(scrapes): State<Scrapes>,
    headers: HeaderMap,
    asked: Result<Query<Whole>, QueryRejection>,
) -> Result<Response, Refusal> {
    let page = Page { compact: asked?.set == Set::Compact, ..Page::WHOLE };
    Ok(scrape(scrapes, &headers, page).await)
}

async fn own(State(scrapes): State<Scrapes>, headers: HeaderMap) -> Response {
    scrape(scrapes, &headers, Page { devices: None, ..Page::WHOLE }).await
}

/// A slip in a parameter's name is refused, or each target would get the whole fabric.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    share: Option<Share>,
    device: Option<Name>,
    #[serde(default)]
    set: Set,
}

/// A device that is silent or unknown has an empty page: the collector is not down for that.
async fn devices(
    State(scrapes): State<Scrapes>,
    headers: HeaderMap,
    asked: Result<Query<Part>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(Part { share, device, set }) = asked?;
    let devices = match (share, device) {
        (None, None) => Devices::All,
        (Some(share), None) => Devices::Share(share),
        (None, Some(device)) => Devices::One(device),
        (Some(_), Some(_)) => {
            return Err(Refusal(StatusCode::BAD_REQUEST, "share: give it or \"device\", not both".into()));
        }
    };
    let page = Page { own: false, devices: Some(devices), compact: set == Set::Compact, ..Page::WHOLE };
    Ok(scrape(scrapes, &headers, page).await)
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

async fn scrape(Scrapes { write, turns }: Scrapes, headers: &HeaderMap, page: Page) -> Response {
    let openmetrics =
        weight(headers, ACCEPT, "application/openmetrics-text") > weight(headers, ACCEPT, "text/plain");
    let gzip = weight(headers, ACCEPT_ENCODING, "gzip") > 0.0;
    let (sender, chunks) = mpsc::channel(4);
    let turn = turns.acquire_owned().await;
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        if let Err(error) = stream(&*write, Page { openmetrics, ..page }, gzip, Chunks(&sender)) {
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

fn stream(write: &WriteMetrics, page: Page, gzip: bool, chunks: Chunks<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(CHUNK_BYTES, chunks);
    let fill = |out: &mut dyn Write| write(page, &mut Text(out)).map_err(io::Error::other);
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
