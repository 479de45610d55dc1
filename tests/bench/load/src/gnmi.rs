//! A gNMI server straight on HTTP/2. Like grpc-go's, it gives each message a frame of its own.

use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::http::{HeaderMap, HeaderValue, Request, Response};
use bytes::Bytes;
use fabricscope_proto::gnmi::{
    CapabilityResponse, Encoding, SubscribeRequest, SubscriptionList, subscribe_request, subscription_list,
};
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use prost::Message;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{MissedTickBehavior, interval_at};
use tokio_rustls::TlsAcceptor;

use crate::fabric::Device;
use crate::load::Load;
use crate::messages::{self, Sensor};

#[derive(Clone, Copy)]
pub struct Switch {
    pub load: &'static Load,
    pub device: Device,
    /// Where in each interval it samples, from 0 to 1. Real switches are not in step.
    pub phase: f64,
}

/// Makes a certificate for loopback, and writes it to `file` for the collectors to trust.
pub fn tls(file: &Path) -> anyhow::Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    std::fs::write(file, made.cert.pem())?;
    #[allow(deprecated, reason = "the collector uses ring too")]
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, switch: Switch) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(greet(socket, tls.clone(), switch));
    }
}

async fn greet(socket: TcpStream, tls: Option<TlsAcceptor>, switch: Switch) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    match tls {
        Some(tls) => connection(tls.accept(socket).await?, switch).await,
        None => connection(socket, switch).await,
    }
}

async fn connection(socket: impl AsyncRead + AsyncWrite + Unpin, switch: Switch) -> anyhow::Result<()> {
    let mut connection = h2::server::handshake(socket).await?;
    while let Some(opened) = connection.accept().await {
        let (request, reply) = opened?;
        tokio::spawn(call(request, reply, switch));
    }
    Ok(())
}

async fn call(
    mut request: Request<RecvStream>,
    mut reply: SendResponse<Bytes>,
    switch: Switch,
) -> anyhow::Result<()> {
    let mut out = reply
        .send_response(Response::builder().header("content-type", "application/grpc").body(())?, false)?;
    let message = next_message(request.body_mut()).await?;
    if request.uri().path().ends_with("/Capabilities") {
        let supported_encodings = vec![Encoding::Proto.into()];
        let offer = CapabilityResponse { supported_encodings, ..CapabilityResponse::default() };
        out.send_data(messages::framed(&offer.encode_to_vec()), false)?;
        return Ok(out.send_trailers(HeaderMap::from_iter([("grpc-status".parse()?, HeaderValue::from(0))]))?);
    }
    match SubscribeRequest::decode(&*message)?.request {
        Some(subscribe_request::Request::Subscribe(list)) => {
            stream(&list, request.body_mut(), &mut out, switch).await
        }
        _ => bail!("not a subscription"),
    }
}

async fn next_message(body: &mut RecvStream) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let data = body.data().await.context("no request")??;
        body.flow_control().release_capacity(data.len())?;
        bytes.extend(data);
        if let Some((&[_, a, b, c, d], message)) = bytes.split_first_chunk()
            && message.len() >= u32::from_be_bytes([a, b, c, d]) as usize
        {
            return Ok(message.to_vec());
        }
    }
}

/// Sends a round each interval or poll, up to the first with the clock held. A slow client gets fewer rounds.
async fn stream(
    list: &SubscriptionList,
    polls: &mut RecvStream,
    out: &mut SendStream<Bytes>,
    switch: Switch,
) -> anyhow::Result<()> {
    let Switch { load, device, phase } = switch;
    let paths = list.subscription.iter().filter_map(|subscription| subscription.path.as_ref());
    let sensors: Vec<_> = paths.map(|path| Sensor::new(load, device, &path.to_string())).collect();
    let round = || sensors.iter().flat_map(|sensor| sensor.round(load, device)).collect::<Vec<_>>();
    let mut held = load.held_at.get().is_some();
    send(out, round()).await?;
    send(out, vec![messages::sync()]).await?;

    let period = Duration::from_nanos(list.subscription.first().context("no path")?.sample_interval);
    if list.mode() == subscription_list::Mode::Poll {
        while !held {
            next_message(polls).await?;
            held = load.held_at.get().is_some();
            send(out, round().into_iter().chain([messages::sync()]).collect()).await?;
        }
    } else if !period.is_zero() {
        let next = (load.started.elapsed().div_duration_f64(period) + 1.0 - phase).floor() + phase;
        let mut ticks = interval_at((load.started + period.mul_f64(next)).into(), period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while !held {
            ticks.tick().await;
            held = load.held_at.get().is_some();
            send(out, round()).await?;
        }
    }
    poll_fn(|context| out.poll_reset(context)).await?;
    Ok(())
}

/// Queues the messages, and waits until the client has made room for them all.
async fn send(out: &mut SendStream<Bytes>, messages: Vec<Bytes>) -> anyhow::Result<()> {
    for message in messages {
        out.send_data(message, false)?;
    }
    out.reserve_capacity(1);
    while out.capacity() == 0 {
        poll_fn(|context| out.poll_capacity(context)).await.context("the client left")??;
    }
    Ok(())
}
