//! Poses as a fabric on loopback, the same to every collector, and says what it has sent.

mod agent;
mod fabric;
mod gnmi;
mod load;
mod messages;
mod optics;
mod record;
mod snmp;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use tokio::net::{TcpListener, UdpSocket};

use crate::fabric::{Device, Fabric};
use crate::load::{Load, Style};

const ANY_PORT: &str = "127.0.0.1:0";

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
    /// Traffic in bursts, a second lossless priority, and 24 queue counters for each port of a switch.
    #[arg(long)]
    training: bool,
    /// A module of four lanes in each port of a switch.
    #[arg(long)]
    optics: bool,
    /// Serve gNMI over TLS, and write the certificate to this file.
    #[arg(long)]
    tls: Option<PathBuf>,
    /// Serve nothing, and write a recording to this folder.
    #[arg(long)]
    record: Option<PathBuf>,
    /// The recording's length, in readings of 10 s.
    #[arg(long, default_value_t = 12)]
    rounds: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Args { style, pods, switches, training, optics, tls, record, rounds } = Args::parse();
    let fabric = Fabric { pods, trains: training };
    let hosts = (0..if switches.is_some() { 0 } else { fabric.hosts() }).map(Device::Host);
    let load: &Load = Box::leak(Box::new(Load {
        style,
        fabric,
        devices: fabric.switches().take(switches.unwrap_or(usize::MAX)).chain(hosts).collect(),
        has_optics: optics,
        started: Instant::now(),
        storm_from: OnceLock::new(),
        held_at: OnceLock::new(),
        values: AtomicU64::new(0),
    }));
    if let Some(folder) = record {
        return record::write(&folder, fabric, &load.devices, rounds);
    }
    let tls = tls.as_deref().map(gnmi::tls).transpose()?;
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
            let address =
                format!("{}://{}", if tls.is_some() { "gnmi" } else { "gnmi+plain" }, listener.local_addr()?);
            let phase = position as f64 / fabric.switches().count().min(load.devices.len()) as f64;
            tokio::spawn(gnmi::serve(listener, tls.clone(), gnmi::Switch { load, device, phase }));
            address
        };
        targets.insert(device.to_string(), address.into());
    }
    // The router is copied for each connection, with all that its handlers own.
    let targets: &serde_json::Map<_, _> = Box::leak(Box::new(targets));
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
