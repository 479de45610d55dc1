//! A device as a fabricscope agent shows it on `/metrics`.

use std::fmt::{self, Write};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fabricscope_model::mesh::RTT_BOUNDS;
use fabricscope_model::{FactKey, Signal, SignalKind, Value};
use tokio::net::TcpListener;

use super::device::{At, Device};
use crate::snapshot::PortSnapshot;

const HISTOGRAM: &str = "fabric_mesh_rtt_seconds";
const HISTOGRAM_PARTS: [Signal; 2] = [Signal::MeshRttProbes, Signal::MeshRttSumSeconds];

pub(super) async fn serve(listener: TcpListener, device: Arc<Device>) {
    let routes = Router::new().route("/metrics", get(metrics)).with_state(device);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::warn!("a simulated agent stopped: {error}");
    }
}

async fn metrics(State(device): State<Arc<Device>>) -> Response {
    let mut page = String::new();
    if !device.reached().await || device.read(0, |at| write_page(&mut page, at)).is_err() {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response()
}

fn write_page(page: &mut String, at: At<'_>) -> fmt::Result {
    let device = format!("device=\"{}\"", escaped(&at.state.name));
    let ports: Vec<String> =
        at.state.ports.iter().map(|port| format!("{device},port=\"{}\"", escaped(&port.name))).collect();

    // The format wants the series of one metric together.
    let mut families = vec![String::new(); Signal::ALL.len()];
    for (port, labels) in at.state.ports.iter().zip(&ports) {
        for &(signal, index, value) in
            port.all_readings().filter(|reading| !HISTOGRAM_PARTS.contains(&reading.0))
        {
            let family = &mut families[signal as usize];
            let (suffix, kind) = if signal.is_cumulative() { ("_total", "counter") } else { ("", "gauge") };
            if family.is_empty() {
                write_header(family, &format!("fabric_{signal}{suffix}"), kind, signal.help())?;
            }
            write!(family, "fabric_{signal}{suffix}{{{labels}")?;
            if let Some((dimension, index)) = signal.dimension().zip(index) {
                write!(family, ",{dimension}=\"{index}\"")?;
            }
            writeln!(family, "}} {}", value.display(signal.kind()))?;
        }
    }
    page.extend(families);
    write_histogram(page, at.state.ports.iter().zip(&ports))?;

    write_header(page, "fabric_fact_info", "gauge", "A slow fact about a device or a port.")?;
    write_fact(page, &device, FactKey::Role, None, at.state.role.name())?;
    for (key, index, value) in at.state.facts.iter().filter(|fact| fact.0 != FactKey::Role) {
        write_fact(page, &device, *key, *index, value)?;
    }
    for (position, labels) in ports.iter().enumerate() {
        let at = at.row((position, None));
        for (key, index, value) in at.port().facts.iter().chain(&*at.port().mesh.facts) {
            let in_dialect = match key {
                FactKey::NeighborName => at.neighbor_name(),
                FactKey::NeighborPort => at.neighbor_port_id().map(|(_, id)| id),
                _ => None,
            };
            write_fact(page, labels, *key, *index, in_dialect.as_deref().unwrap_or(value))?;
        }
    }

    let read_at = "fabricscope_device_read_timestamp_seconds";
    write_header(page, read_at, "gauge", "When the values shown were read.")?;
    writeln!(page, "{read_at}{{{device}}} {}", at.now.time.unix())
}

/// Writes the round trips of the ports that probe. Each port comes with its labels.
fn write_histogram<'a>(
    page: &mut String,
    ports: impl Iterator<Item = (&'a PortSnapshot, &'a String)>,
) -> fmt::Result {
    let sums = ports
        .filter_map(|(port, labels)| Some((port, labels, port.reading(Signal::MeshRttSumSeconds, None)?)));
    for (position, (port, labels, sum)) in sums.enumerate() {
        if position == 0 {
            write_header(page, HISTOGRAM, "histogram", "The round trips of answered probes.")?;
        }
        let bounds = RTT_BOUNDS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut count = 0;
        for (bucket, bound) in (0..).zip(bounds) {
            count += port.reading(Signal::MeshRttProbes, Some(bucket)).map_or(0, Value::as_counter);
            writeln!(page, "{HISTOGRAM}_bucket{{{labels},le=\"{bound}\"}} {count}")?;
        }
        writeln!(page, "{HISTOGRAM}_sum{{{labels}}} {}", sum.display(SignalKind::Duration))?;
        writeln!(page, "{HISTOGRAM}_count{{{labels}}} {count}")?;
    }
    Ok(())
}

fn write_header(page: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

fn write_fact(page: &mut String, labels: &str, key: FactKey, index: Option<u8>, value: &str) -> fmt::Result {
    write!(page, "fabric_fact_info{{{labels},fact=\"{key}\"")?;
    if let Some(index) = index {
        write!(page, ",index=\"{index}\"")?;
    }
    writeln!(page, ",value=\"{}\"}} 1", escaped(value))
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
