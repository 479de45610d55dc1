//! Replays from a server on loopback that behaves as a busy Mimir does.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use fabricscope_model::{Input, Signal};
use serde_json::{Value, json};

use super::*;

const START: i64 = 1_790_000_000;
const SCRAPE_SECONDS: usize = 15;
/// The server refuses a longer range, as one with too many samples.
const LONGEST_RANGE_SECONDS: i64 = 100;

fn answer(data: Value) -> Response {
    json!({"status": "success", "data": data}).to_string().into_response()
}

/// A port that receives a byte a second.
fn samples(form: &str) -> Response {
    let form: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).collect();
    let end = form["time"].parse::<f64>().unwrap() as i64;
    let range = form["query"].strip_suffix("ms]").and_then(|query| query.rsplit_once('['));
    let seconds = range.map_or(0, |(_, milliseconds)| milliseconds.parse::<i64>().unwrap() / 1000);
    if seconds > LONGEST_RANGE_SECONDS {
        return (StatusCode::UNPROCESSABLE_ENTITY, r#"{"error": "too many samples"}"#).into_response();
    }
    let times = (START..=end).step_by(SCRAPE_SECONDS).filter(|at| *at >= end - seconds - 1);
    let values: Vec<_> = times.map(|at| json!([at, (at - START).to_string()])).collect();
    let metric =
        json!({"__name__": "ifHCInOctets", "instance": "leaf1", "ifIndex": "1", "ifName": "Ethernet1"});
    answer(json!({"result": [{"metric": metric, "values": values}]}))
}

/// Each of the first queries is put off with one of these statuses.
async fn mimir(put_off: &'static [u16]) -> Target {
    let queries = Arc::new(AtomicUsize::new(0));
    let names = |headers: HeaderMap| async move {
        let is_known = headers.get("x-scope-orgid").is_some_and(|tenant| tenant == "network");
        is_known.then(|| answer(json!(["ifHCInOctets", "up"]))).ok_or(StatusCode::UNAUTHORIZED)
    };
    let query = move |form: String| async move {
        match put_off.get(queries.fetch_add(1, Ordering::Relaxed)) {
            Some(&status) => (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")]).into_response(),
            None => samples(&form),
        }
    };
    let routes = Router::new()
        .route("/prometheus/api/v1/label/__name__/values", get(names))
        .route("/prometheus/api/v1/query", post(query));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut target =
        Target::new(address(&format!("http://{}/prometheus", listener.local_addr().unwrap())).unwrap().0);
    target.import.tenant = Some("network".into());
    tokio::spawn(axum::serve(listener, routes).into_future());
    target
}

/// Each reading of the port in ten minutes.
async fn received(target: Target) -> anyhow::Result<Vec<f64>> {
    let (from, to) = (Time::from_secs(START), Time::from_secs(START + 600));
    let profiles = Arc::new(Profiles::load(None).unwrap());
    let read = move || replay(target, profiles, "default", from, to).collect::<anyhow::Result<Vec<_>>>();
    let records = tokio::task::spawn_blocking(read).await.unwrap()?;
    let batches = records.iter().filter_map(|record| match &record.input {
        Input::Batch(batch) => Some(batch),
        _ => None,
    });
    let bytes =
        batches.flat_map(|batch| batch.named()).filter(|(series, _)| series.signal == Signal::RxBytes);
    Ok(bytes.map(|(series, sample)| sample.value.to_f64(series.signal.kind())).collect())
}

#[tokio::test]
async fn a_busy_server_with_a_limit_still_gives_each_sample_once() {
    let all: Vec<_> = (0..=600).step_by(SCRAPE_SECONDS).map(f64::from).collect();
    assert_eq!(received(mimir(&[429, 503]).await).await.unwrap(), all);
}

#[tokio::test]
async fn a_server_that_stays_busy_is_an_error_and_no_empty_replay() {
    let error = received(mimir(&[503; 100]).await).await.unwrap_err();
    assert!(format!("{error:#}").contains("503"), "{error:#}");
}

#[tokio::test]
async fn a_missing_tenant_is_named() {
    let mut target = mimir(&[]).await;
    target.import.tenant = None;
    let error = received(target).await.unwrap_err();
    assert!(format!("{error:#}").contains("--tenant"), "{error:#}");
}
