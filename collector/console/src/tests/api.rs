use std::collections::BTreeSet;
use std::sync::Arc;

use fabricscope_model::{Incident, Kind, Severity, State};
use fabricscope_pipeline::{Duty, Fabric, Memory, Notes, Pipeline, Silences};
use serde_json::{Value, json};

use super::*;
use crate::Collecting;
use crate::fixture::{group, storm, with_job};

pub(super) fn with_silences() -> Router {
    let fabric = Arc::new(Fabric::new("lab".into(), Vec::new()));
    let pipeline =
        Pipeline::start(fabric.clone(), "c1".into(), Memory::blank("lab".into()), Duty::Standalone).unwrap();
    let silences = Arc::new(Silences::open(None, pipeline.inlet()).unwrap());
    crate::router(
        with_job(group(|_| {}), "train"),
        Some(Collecting {
            silences,
            notes: Arc::new(Notes::open(fabric, pipeline.inlet(), None).unwrap()),
            metrics: Arc::new(|_, _| Ok(())),
        }),
        OPEN,
    )
}

/// Fails if `value` has another type than `schema` gives, or a field more or less.
pub(super) fn check(description: &Value, schema: &Value, value: &Value) {
    if let Some([described, _null]) = schema["oneOf"].as_array().map(Vec::as_slice) {
        return Some(value)
            .filter(|value| !value.is_null())
            .into_iter()
            .for_each(|value| check(description, described, value));
    }
    if let Some(reference) = schema["$ref"].as_str() {
        return check(description, description.pointer(&reference[1..]).unwrap(), value);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) => {
            if number.is_f64() {
                "number"
            } else {
                "integer"
            }
        }
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    assert!(schema["type"].to_string().contains(kind), "{value} is not a {}", schema["type"]);
    assert!(schema["enum"].as_array().is_none_or(|words| words.contains(value)), "{value}");
    value.as_array().into_iter().flatten().for_each(|item| check(description, &schema["items"], item));
    if let Some((fields, described)) = value.as_object().zip(schema["properties"].as_object()) {
        assert_eq!(BTreeSet::from_iter(fields.keys()), BTreeSet::from_iter(described.keys()));
        fields.iter().for_each(|(name, field)| check(description, &described[name], field));
    }
}

#[tokio::test]
async fn the_description_has_every_route_and_fits_every_answer() {
    let router = with_silences();
    let description: Value = serde_json::from_str(&get(&router, "/api/v1/openapi.json").await).unwrap();
    assert_eq!(description["components"]["schemas"]["Kind"]["enum"], json!(Kind::ALL));
    let incident = &description["components"]["schemas"]["Incident"]["properties"];
    assert_eq!(incident["at_fault"]["enum"], json!(fabricscope_model::Culprit::ALL));

    // A router shows its paths only when it is printed.
    let printed = format!("{router:?}");
    let routes = printed.split('"').filter_map(|text| text.strip_prefix("/api/v1"));
    let routes: BTreeSet<_> = routes.filter(|path| path.len() > 1 && !path.contains('*')).collect();
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(routes, paths.keys().map(String::as_str).collect());

    let window = r#"{"device": "leaf1", "duration": "1h"}"#;
    let logged = r#"{"job": "7", "failure": {"status": 12, "stage": "launch", "local": {"host": "gpu2"}}}"#;
    let silence: Value =
        serde_json::from_str(&send(&router, "POST", "/api/v1/silences", window).await.1).unwrap();
    for (path, operations) in paths {
        let id = if path.starts_with("/silences") { silence["id"].as_str().unwrap() } else { "storm-1" };
        let (query, body) = match path.as_str() {
            "/verdict" | "/drain-list" => ("?hosts=gpu1,gpu2,gpu9", r#"{"hosts": "gpu1,gpu2,gpu9"}"#),
            "/audit" => ("", r#"{"devices": "leaf1"}"#),
            "/why" => ("?job=7", logged),
            "/history" => ("?device=leaf1&port=Ethernet1", ""),
            "/notes" => ("", r#"{"kind": "comment", "incident": "storm-1", "text": "on it"}"#),
            _ => ("", window),
        };
        let url = format!("/api/v1{}{query}", path.replace("{id}", id));
        for method in ["get", "post", "put", "patch", "delete"] {
            let (status, body) = send(&router, &method.to_uppercase(), &url, body).await;
            let Some(operation) = operations.get(method) else {
                assert_eq!(status, 405, "{method} {path} is not described");
                continue;
            };
            let schema = &operation["responses"][status.to_string()]["content"]["application/json"]["schema"];
            check(&description, schema, &serde_json::from_str(&body).unwrap());
        }
    }
}

#[tokio::test]
async fn a_bad_request_is_told_which_field_is_wrong() {
    let (router, huge) = (with_silences(), " ".repeat(2_000_000));
    for (method, path, body, status, field) in [
        ("GET", "incidents?kind=storm", "", 400, "kind"),
        ("GET", "incidents?colour=red", "", 400, "colour"),
        ("GET", "incidents/nothing", "", 404, "id"),
        ("GET", "verdict", "", 400, "hosts"),
        ("GET", "verdict?hosts=gpu%5B9-1%5D", "", 400, "hosts"),
        ("GET", "verdict?hosts=gpu1&to=noon", "", 400, "to: "),
        ("GET", "verdict?hosts=gpu1&from=20&to=10", "", 400, "from"),
        ("GET", "why", "", 400, "a job, a log or hosts"),
        ("GET", "why?job=8", "", 400, "job"),
        ("GET", "drain-list?max=many", "", 400, "max"),
        ("GET", "incident", "", 404, "openapi.json"),
        ("POST", "silences", &huge, 413, "body"),
        ("POST", "notes", &huge[..100_000], 413, "body"),
    ] {
        let (got, answer) = send(&router, method, &format!("/api/v1/{path}"), body).await;
        let answer: Value = serde_json::from_str(&answer).unwrap();
        assert!(got == status && answer["error"].as_str().unwrap().contains(field), "{path}: {got} {answer}");
    }
}

#[test]
fn many_info_incidents_push_out_only_each_other() {
    let fabric = storm("gpu1").fabric;
    let storm = Incident { state: State::Resolved, ..Incident::clone(&fabric.incidents()[0]) };
    fabric.publish(storm.clone());
    let before = fabric.incidents().len();
    for number in 0..6_000 {
        fabric.publish(Incident { id: number.to_string(), severity: Severity::Info, ..storm.clone() });
    }
    assert_eq!(fabric.incidents().len(), before + 6_000);
    fabric.forget_old_incidents();
    assert!(fabric.incident(&storm.id).is_some());
    assert_eq!(fabric.incidents().len(), before + 200);
}
