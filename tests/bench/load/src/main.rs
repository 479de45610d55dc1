//! Poses as a fabric on loopback, the same to every collector, and says what it has sent.

mod agent;
mod fabric;
mod gnmi;
mod messages;
mod snmp;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::{Parser, ValueEnum};
use serde_json::json;
use tokio::net::{TcpListener, UdpSocket};

use crate::fabric::{Counter, Device, Fabric, Moment};

const ANY_PORT: &str = "127.0.0.1:0";

/// How the switches give their counters.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Style {
    /// gNMI, a port's 40 values in each notification.
    Bundled,
    /// gNMI, one value in each notification.
    Single,
    /// gNMI, one JSON document for a switch, with 32 values a port.
    Sonic,
    /// SNMPv2c, with 32 values a port.
    Snmp,
}

impl Style {
    fn counters(self) -> impl Iterator<Item = Counter> {
        Counter::all().filter(move |counter| {
            !matches!(
                (self, counter),
                (Self::Sonic, Counter::IngressDrops(_)) | (Self::Snmp, Counter::PausedNanos(_))
            )
        })
    }
}

/// Serves a fabric, and logs where. GET /targets and /sent describe it; POST /storm and /hold change it.
#[derive(Parser)]
struct Args {
    style: Style,
    /// Pods of 1,024 GPUs and 80 switches.
    #[arg(long, default_value_t = 16)]
    pods: usize,
    /// Serve only this many switches, and no hosts.
    #[arg(long)]
    switches: Option<usize>,
}

struct Load {
    style: Style,
    fabric: Fabric,
    devices: Vec<Device>,
    started: Instant,
    storm_from: OnceLock<Instant>,
    held_at: OnceLock<Instant>,
    /// Counter values sent so far.
    values: AtomicU64,
}

impl Load {
    fn now(&self) -> Moment {
        let now = self.held_at.get().copied().unwrap_or_else(Instant::now);
        let since = |start: &Instant| now.duration_since(*start).as_millis() as u64;
        let millis = since(&self.started);
        Moment {
            millis,
            storm_millis: self.storm_from.get().map_or(0, |from| {
                millis.saturating_sub(from.duration_since(self.started).as_millis() as u64)
            }),
        }
    }

    /// Counts one reading of a whole device.
    fn count(&self, device: Device) {
        self.values
            .fetch_add((device.ports().count() * self.style.counters().count()) as u64, Ordering::Relaxed);
    }

    /// Stops the clock, and gives the number and sum of the values that a collector should end up with.
    fn hold(&self) -> serde_json::Value {
        self.held_at.get_or_init(Instant::now);
        let (at, mut series, mut sum) = (self.now(), 0_u64, 0_u64);
        for port in self.devices.iter().flat_map(|device| device.ports()) {
            let read = self.fabric.read(port, at);
            for counter in self.style.counters() {
                let in_micros = self.style == Style::Sonic && matches!(counter, Counter::PausedNanos(_));
                (series, sum) =
                    (series + 1, sum.wrapping_add(read(counter) / if in_micros { 1000 } else { 1 }));
            }
        }
        json!({ "series": series, "sum": sum })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Args { style, pods, switches } = Args::parse();
    let fabric = Fabric { pods };
    let hosts = (0..if switches.is_some() { 0 } else { fabric.hosts() }).map(Device::Host);
    let load: &Load = Box::leak(Box::new(Load {
        style,
        fabric,
        devices: fabric.switches().take(switches.unwrap_or(usize::MAX)).chain(hosts).collect(),
        started: Instant::now(),
        storm_from: OnceLock::new(),
        held_at: OnceLock::new(),
        values: AtomicU64::new(0),
    }));
    let http = TcpListener::bind(ANY_PORT).await?;
    let url = format!("http://{}", http.local_addr()?);
    let mut targets = serde_json::Map::new();
    for (position, &device) in load.devices.iter().enumerate() {
        let address = if let Device::Host(host) = device {
            format!("{url}/{host}/metrics")
        } else if style == Style::Snmp {
            let socket = UdpSocket::bind(ANY_PORT).await?;
            let address = format!("snmp://{}", socket.local_addr()?);
            tokio::spawn(snmp::serve(socket, load, device));
            address
        } else {
            let listener = TcpListener::bind(ANY_PORT).await?;
            let address = format!("gnmi+plain://{}", listener.local_addr()?);
            let phase = position as f64 / fabric.switches().count().min(load.devices.len()) as f64;
            tokio::spawn(gnmi::serve(listener, gnmi::Switch { load, device, phase }));
            address
        };
        targets.insert(device.to_string(), address.into());
    }
    let routes = Router::new()
        .route("/targets", get(move || async move { Json(targets) }))
        .route("/sent", get(move || async move { Json(load.values.load(Ordering::Relaxed)) }))
        .route("/storm", post(move || async move { Json(load.storm_from.set(Instant::now()).is_ok()) }))
        .route("/hold", post(move || async move { Json(load.hold()) }))
        .route(
            "/{host}/metrics",
            get(move |Path(host): Path<usize>| async move { agent::page(load, Device::Host(host)) }),
        );
    println!("listening on {url}");
    Ok(axum::serve(http, routes).await?)
}
