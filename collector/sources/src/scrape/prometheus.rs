//! Reads a time range from a Prometheus server, as the scrapes that it was made of.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fabricscope_model::{Input, Origin, Protocol, Quality, Record, Time, printable};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use super::stored::StoredPages;
use crate::Profiles;
use crate::{Failure, Secret, TlsOptions};

/// The environment variable that holds the server's token or password.
pub const TOKEN_VARIABLE: &str = "FABRICSCOPE_PROMETHEUS_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(150);
const MILLISECOND: Duration = Duration::from_millis(1);
/// Each query's length adapts to the answers, which keeps them near this many points.
const POINTS_A_QUERY: usize = 200_000;
const SHORTEST_QUERY: Duration = Duration::from_secs(1);
const FIRST_QUERY: Duration = Duration::from_secs(30);
/// An answer's size says nothing of the hours after an empty stretch.
const LONGEST_QUERY: Duration = Duration::from_secs(900);

#[derive(Deserialize)]
struct Answer {
    data: Option<Matrix>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

/// Whose pages a series was on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Scraped {
    /// By `instance` and `job`.
    Target(String, String),
    /// Backfilled samples have no target, so they go by `device`.
    Backfill(String),
}

impl Series {
    fn source(&self) -> Scraped {
        let label = |name| self.metric.get(name).cloned();
        match label("instance") {
            Some(instance) => Scraped::Target(instance, label("job").unwrap_or_default()),
            None => Scraped::Backfill(label("device").unwrap_or_default()),
        }
    }

    /// The series as its page spelled it. Prometheus renames a page's label that clashes with one of the target's.
    fn spelling(&self) -> String {
        let mut text = format!("{}{{", self.metric.get("__name__").map_or("", String::as_str));
        for (name, value) in
            self.metric.iter().filter(|(name, _)| !self.metric.contains_key(&format!("exported_{name}")))
        {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let _infallible = write!(text, "{}=\"{value}\",", name.strip_prefix("exported_").unwrap_or(name));
        }
        text + "}"
    }
}

/// A server's query API.
pub struct Server {
    client: Client,
    /// With no user name and no query, so it can be printed.
    url: Url,
    user: String,
    token: Option<Secret>,
    selector: String,
    profiles: Arc<Profiles>,
}

impl Server {
    /// The address's query, as `?job=pod1`, gives labels that the series must have.
    pub fn new(address: &str, token: Option<Secret>, profiles: Arc<Profiles>) -> Result<Self> {
        let mut url = Url::parse(address).context("the Prometheus address is malformed")?;
        ensure!(
            url.password().is_none(),
            "put the Prometheus password in {TOKEN_VARIABLE}, not in the address"
        );
        let names: Vec<&str> = StoredPages::metric_prefixes().collect();
        let labels: String = url.query_pairs().map(|(name, value)| format!(",{name}={value:?}")).collect();
        let selector = format!("{{__name__=~\"({}).*\"{labels}}}", names.join("|"));
        let user = url.username().to_owned();
        let _http_always_can = url.set_username("");
        url.set_query(None);
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        // A proxy or a redirect would take the token somewhere that the user did not name.
        let client =
            Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        let client = client.tls_backend_preconfigured(TlsOptions::default().client_config()?).build()?;
        Ok(Self { client, url, user, token, selector, profiles })
    }

    /// The stored points of the `length` up to `end`. `None` if the server finds that too much.
    fn query(&self, end: Time, length: Duration) -> Result<Option<Vec<Series>>> {
        let query = format!("{}[{}ms]", self.selector, length.as_millis());
        let request =
            self.client.get(self.url.clone()).query(&[("query", query), ("time", end.unix().to_string())]);
        let request = match &self.token {
            Some(token) if self.user.is_empty() => request.bearer_auth(token.expose()),
            Some(password) => request.basic_auth(&self.user, Some(password.expose())),
            None => request,
        };
        let reply = request.send().map_err(|error| Failure::from_transport(&error.without_url()))?;
        let status = reply.status();
        match (status, serde_json::from_reader::<_, Answer>(BufReader::new(reply))) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                bail!("HTTP {status}; check {TOKEN_VARIABLE}")
            }
            (StatusCode::UNPROCESSABLE_ENTITY, _) if length > SHORTEST_QUERY => Ok(None),
            (_, Ok(Answer { error: Some(error), .. })) => bail!("{}", printable(&error)),
            (_, Ok(Answer { data: Some(matrix), warnings, .. })) => {
                warnings.iter().for_each(|warning| tracing::warn!("Prometheus: {}", printable(warning)));
                Ok(Some(matrix.result))
            }
            (_, Err(error)) if error.is_io() => Err(error.into()),
            _ => bail!(
                "HTTP {status} with no query result; give the server's own address, as http://prometheus:9090"
            ),
        }
    }

    /// One batch for each device and scrape from `from` to `to`, and a tick after each.
    pub fn records(self, fabric: &str, from: Time, to: Time) -> impl Iterator<Item = Result<Record>> + use<> {
        Scrapes {
            server: self,
            origin: Arc::new(Origin { fabric: fabric.into(), collector: "prometheus".into(), epoch: from }),
            read_to: from.floor(MILLISECOND) - MILLISECOND,
            to: to.floor(MILLISECOND),
            length: FIRST_QUERY,
            sources: BTreeMap::new(),
            ready: VecDeque::new(),
            sequence: 0,
        }
    }
}

struct Scrapes {
    server: Server,
    origin: Arc<Origin>,
    read_to: Time,
    to: Time,
    length: Duration,
    /// Each source's reader, and whether it has failed yet.
    sources: BTreeMap<Scraped, (StoredPages, bool)>,
    ready: VecDeque<(Time, Input)>,
    sequence: u64,
}

impl Scrapes {
    fn fetch(&mut self) -> Result<()> {
        let (start, end) = (self.read_to, self.to.min(self.read_to + self.length));
        let answer = self.server.query(end, end.since(start)).with_context(|| self.server.url.to_string())?;
        let points = answer.as_ref().map(|answer| answer.iter().map(|series| series.values.len()).sum());
        let seconds = match points {
            Some(..POINTS_A_QUERY) => 2 * self.length.as_secs(),
            _ => self.length.as_secs() / 2,
        };
        self.length = Duration::from_secs(seconds).clamp(SHORTEST_QUERY, LONGEST_QUERY);
        let Some(answer) = answer else { return Ok(()) };
        self.read_to = end;

        let mut pages = BTreeMap::<Scraped, BTreeMap<Time, String>>::new();
        for series in answer {
            let (spelling, pages) = (series.spelling(), pages.entry(series.source()).or_default());
            for (seconds, value) in series.values {
                let at = Time::from_nanos(((seconds * 1e3).round() as i64).saturating_mul(1_000_000));
                // Before version 3, a range includes its start.
                if at > start {
                    pages.entry(at).or_default().extend([&spelling, " ", &value, "\n"]);
                }
            }
        }
        let mut scrapes = BTreeMap::<Time, Vec<Input>>::new();
        for (source, pages) in pages {
            for (at, page) in pages {
                scrapes.entry(at).or_default().extend(self.read_page(&source, at, &page)?);
            }
        }
        for (at, batches) in scrapes {
            self.ready.extend(batches.into_iter().chain([Input::Tick]).map(|input| (at, input)));
        }
        Ok(())
    }

    fn read_page(&mut self, source: &Scraped, at: Time, page: &str) -> Result<Vec<Input>> {
        let (Scraped::Target(name, _) | Scraped::Backfill(name)) = source;
        let (pages, failed) = match self.sources.entry(source.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((StoredPages::new(name, &self.server.profiles)?, false)),
        };
        let mut batches = pages.read(page, at).unwrap_or_else(|failure| {
            if !std::mem::replace(failed, true) {
                tracing::warn!("{}: its scrape of {at} is left out: {failure}", printable(name));
            }
            Vec::new()
        });
        batches.sort_by(|a, b| a.device.cmp(&b.device));
        for batch in &mut batches {
            batch.protocol = Protocol::File;
            // A backfill holds a gauge only when it changes, so absence there means nothing.
            batch
                .samples
                .retain(|sample| sample.quality != Quality::Gone || matches!(source, Scraped::Target(..)));
        }
        Ok(batches.into_iter().map(Input::Batch).collect())
    }
}

impl Iterator for Scrapes {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        while self.ready.is_empty() && self.read_to < self.to {
            if let Err(error) = self.fetch() {
                self.read_to = self.to;
                return Some(Err(error));
            }
        }
        let (at, input) = self.ready.pop_front()?;
        self.sequence += 1;
        Some(Ok(Record { origin: self.origin.clone(), sequence: self.sequence - 1, at, input }))
    }
}
