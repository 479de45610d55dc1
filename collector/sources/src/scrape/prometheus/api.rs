//! The two calls of Prometheus's HTTP API that are needed, with what Thanos, Mimir and VictoriaMetrics add to it.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Labels, Name, Time, printable};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::TOKEN_VARIABLE;
use crate::points::Point;
use crate::{Failure, FailureKind, Secret, Target};

const TIMEOUT: Duration = Duration::from_secs(150);
const MAX_ANSWER_BYTES: usize = 1 << 30;
/// A busy server is asked again this often, at first after a second and then after twice as long each time.
const RETRIES: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Mimir and Cortex read the first, and Thanos the second.
const TENANT_HEADERS: [&str; 2] = ["X-Scope-OrgID", "THANOS-TENANT"];
/// More names than this are asked for in several queries.
const NAMES_A_QUERY: usize = 400;

#[derive(Deserialize)]
struct Answer<T> {
    data: Option<T>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Results {
    result: Vec<Stored>,
}

#[derive(Deserialize)]
struct Stored {
    metric: Labels,
    #[serde(default)]
    values: Vec<(f64, String)>,
    value: Option<(f64, String)>,
}

/// One series with its samples.
pub(super) struct Series {
    pub(super) name: Name,
    /// As the series' page had them, with the target's added.
    pub(super) labels: Arc<Labels>,
    /// The `instance` and the `job` of the scrape.
    pub(super) target: Option<(String, String)>,
    pub(super) samples: Vec<(Time, Box<str>)>,
}

impl From<Stored> for Series {
    fn from(Stored { mut metric, values, value }: Stored) -> Self {
        let name = metric.remove("__name__").unwrap_or_default().into();
        let job = metric.get("job").cloned().unwrap_or_default();
        let target = metric.get("instance").map(|instance| (instance.clone(), job));
        // Prometheus renames a page's label that clashes with one of the target's.
        let renamed: Vec<_> = metric.keys().filter(|name| name.starts_with("exported_")).cloned().collect();
        for (name, text) in renamed.iter().filter_map(|name| metric.remove_entry(name)).collect::<Vec<_>>() {
            metric.insert(name["exported_".len()..].to_owned(), text);
        }
        let sample = |(seconds, value): (f64, String)| {
            (
                Time::from_nanos(((seconds * 1e3).round() as i64).saturating_mul(1_000_000)),
                Point::number(&value),
            )
        };
        Self {
            name,
            labels: Arc::new(metric),
            target,
            samples: values.into_iter().chain(value).map(sample).collect(),
        }
    }
}

/// One server.
pub(in crate::scrape) struct Api {
    http: reqwest::Client,
    /// Up to `/api/v1`.
    base: String,
    /// The labels that every series must have, each after a comma.
    matchers: String,
    tenant: Option<String>,
    user: Option<String>,
    token: Option<Secret>,
}

impl Api {
    /// The address's query, as `?job=pod1`, gives labels that the series must have.
    pub(in crate::scrape) fn new(url: &Url, target: &Target) -> Result<Self, Failure> {
        let path = url.path().trim_end_matches('/');
        let prefix = ["/metrics", "/api/v1/query", "/api/v1"].iter().find_map(|end| path.strip_suffix(end));
        // A proxy or a redirect would take the token somewhere that the user did not name.
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let http =
            http.timeout(TIMEOUT.max(target.timeout)).tls_backend_preconfigured(target.tls.client_config()?);
        Ok(Self {
            http: http.build().map_err(|error| Failure::new(FailureKind::Setup, error.to_string()))?,
            base: format!("{}{}/api/v1", &url[..url::Position::AfterPort], prefix.unwrap_or(path)),
            matchers: url.query_pairs().map(|(name, value)| format!(",{name}={value:?}")).collect(),
            tenant: target.import.tenant.clone(),
            user: target.import.user.clone(),
            token: target.credentials.server_token.clone().or(target.credentials.token.clone()),
        })
    }

    /// Whether something with this API answers here. It fails only if that refuses the credentials.
    pub(in crate::scrape) async fn answers(&self, patience: Duration) -> Result<bool, Failure> {
        let request =
            || self.http.get(format!("{}/query", self.base)).query(&[("query", "1")]).timeout(patience);
        match self.call::<serde::de::IgnoredAny>(request, 0).await {
            Err(failure) if failure.kind == FailureKind::Credentials => Err(failure),
            Err(failure) => Ok(failure.kind == FailureKind::Limit),
            Ok(_) => Ok(true),
        }
    }

    /// The names of the metrics that have samples in this time. Some servers list older ones too.
    pub(super) async fn names(&self, from: Time, to: Time) -> Result<Vec<String>, Failure> {
        let mut query = vec![("start", from.unix().to_string()), ("end", to.unix().to_string())];
        query.extend(
            self.matchers.strip_prefix(',').map(|all| ("match[]", format!("{{__name__!=\"\",{all}}}"))),
        );
        self.call(|| self.http.get(format!("{}/label/__name__/values", self.base)).query(&query), RETRIES)
            .await
    }

    /// The value that each series has at a time.
    pub(super) async fn latest(&self, names: &[String], at: Time) -> Result<Vec<Series>, Failure> {
        self.select(names, "", at).await
    }

    /// The samples of the `length` up to `end`. A server that finds them too many gives a failure of kind `Limit`.
    pub(super) async fn samples(
        &self,
        names: &[String],
        end: Time,
        length: Duration,
    ) -> Result<Vec<Series>, Failure> {
        self.select(names, &format!("[{}ms]", length.as_millis()), end).await
    }

    async fn select(&self, names: &[String], range: &str, at: Time) -> Result<Vec<Series>, Failure> {
        let mut series = Vec::new();
        for names in names.chunks(NAMES_A_QUERY) {
            let pattern = names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|");
            let query = format!("{{__name__=~{pattern:?}{}}}{range}", self.matchers);
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("query", query), ("time", at.unix().to_string())])
                .finish();
            let request = || {
                let request = self.http.post(format!("{}/query", self.base)).body(form.clone());
                request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            };
            series.extend(self.call::<Results>(request, RETRIES).await?.result.into_iter().map(Series::from));
        }
        Ok(series)
    }

    fn identified(&self, request: RequestBuilder) -> RequestBuilder {
        let headers = self.tenant.iter().flat_map(|tenant| TENANT_HEADERS.map(|header| (header, tenant)));
        let request = headers.fold(request, |request, (header, tenant)| request.header(header, tenant));
        match (&self.user, &self.token) {
            (Some(user), password) => request.basic_auth(user, password.as_ref().map(Secret::expose)),
            (None, Some(token)) => request.bearer_auth(token.expose()),
            (None, None) => request,
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
        retries: u32,
    ) -> Result<T, Failure> {
        let broken = |error: reqwest::Error| Failure::from_transport(&error.without_url());
        let mut tries = 0;
        let mut reply = loop {
            let reply = self.identified(request()).send().await.map_err(broken)?;
            if !is_busy(reply.status()) || tries == retries {
                break reply;
            }
            let asked =
                reply.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let wait = Duration::from_secs(asked.unwrap_or(1 << tries)).min(LONGEST_WAIT);
            tracing::info!("{} answers {}; asking again in {wait:?}", self.base, reply.status());
            tokio::time::sleep(wait).await;
            tries += 1;
        };
        let (status, mut body) = (reply.status(), Vec::new());
        while let Some(chunk) = reply.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(Failure::new(
                    FailureKind::Limit,
                    "one answer is larger than 1 GiB; add labels to the address",
                ));
            }
            body.extend_from_slice(&chunk);
        }
        interpret(status, &body)
    }
}

fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502 | 503 | 504)
}

fn interpret<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, Failure> {
    let answer = serde_json::from_slice::<Answer<T>>(body).ok();
    let said = answer.as_ref().and_then(|answer| answer.error.as_deref()).map(printable);
    let (kind, detail) = match (status, answer) {
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => (
            FailureKind::Credentials,
            format!("HTTP {status}; check {TOKEN_VARIABLE}, and --tenant for a Mimir"),
        ),
        (StatusCode::OK, Some(Answer { data: Some(data), warnings, .. })) => {
            warnings.iter().for_each(|warning| tracing::warn!("Prometheus: {}", printable(warning)));
            return Ok(data);
        }
        _ if status == StatusCode::UNPROCESSABLE_ENTITY || status == StatusCode::TOO_MANY_REQUESTS => {
            (FailureKind::Limit, said.unwrap_or_else(|| format!("HTTP {status}")))
        }
        _ if is_busy(status) => {
            (FailureKind::Unreachable, format!("HTTP {status} {}", said.unwrap_or_default()))
        }
        _ => {
            let advice = "give the server's own address with any prefix, as http://mimir:8080/prometheus";
            (
                FailureKind::Protocol,
                said.unwrap_or_else(|| format!("HTTP {status} with no query result; {advice}")),
            )
        }
    };
    Err(Failure::new(kind, detail.trim_end()))
}
