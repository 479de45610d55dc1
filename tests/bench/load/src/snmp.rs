//! A switch's SNMPv2c agent: the interface tables, and Arista's by priority.

use std::collections::BTreeMap;
use std::ops::Bound;

use async_snmp::message::CommunityMessage;
use async_snmp::{DecodeConfig, Oid, PduType, ResponsePdu, Value, VarBind, Version};
use bytes::Bytes;
use tokio::net::UdpSocket;

use crate::fabric::{Counter, Device, Port, SWITCH_PORTS};
use crate::load::Load;

const SYSTEM: &str = "1.3.6.1.2.1.1";
const IF_TABLE: &str = "1.3.6.1.2.1.2.2.1";
const IF_X_TABLE: &str = "1.3.6.1.2.1.31.1.1.1";
const ERRORS: &str = "1.3.6.1.2.1.10.7.2.1";
const ARISTA: &str = "1.3.6.1.4.1.30065";

enum Object {
    Fixed(Value),
    Uptime,
    Narrow(Port, Counter),
    Wide(Port, Counter),
}

fn oid(text: &str) -> Oid {
    text.parse().expect("the generator's own OID")
}

fn counter(port: Port, counter: Counter) -> Option<(String, Object)> {
    let (row, narrow, wide) = (port.1 + 1, Object::Narrow(port, counter), Object::Wide(port, counter));
    Some(match counter {
        Counter::RxBytes => (format!("{IF_X_TABLE}.6.{row}"), wide),
        Counter::TxBytes => (format!("{IF_X_TABLE}.10.{row}"), wide),
        Counter::RxPackets => (format!("{IF_X_TABLE}.7.{row}"), wide),
        Counter::TxPackets => (format!("{IF_X_TABLE}.11.{row}"), wide),
        Counter::RxDiscards => (format!("{IF_TABLE}.13.{row}"), narrow),
        Counter::TxDiscards => (format!("{IF_TABLE}.19.{row}"), narrow),
        Counter::CrcErrors => (format!("{ERRORS}.3.{row}"), narrow),
        Counter::SymbolErrors => (format!("{ERRORS}.18.{row}"), narrow),
        Counter::PfcTxFrames(priority) => (format!("{ARISTA}.3.11.1.1.1.3.{row}.{priority}"), wide),
        Counter::PfcRxFrames(priority) => (format!("{ARISTA}.3.11.1.1.1.4.{row}.{priority}"), wide),
        Counter::IngressDrops(priority) => (format!("{ARISTA}.3.6.1.1.1.3.{row}.{priority}"), wide),
        _ => return None,
    })
}

fn objects(device: Device) -> BTreeMap<Oid, Object> {
    let text = |text: &dyn ToString| Object::Fixed(Value::OctetString(text.to_string().into()));
    let number = |number| Object::Fixed(Value::Integer(number));
    let mut objects = vec![
        (format!("{SYSTEM}.1.0"), text(&"Load generator")),
        (format!("{SYSTEM}.2.0"), Object::Fixed(Value::ObjectIdentifier(oid(&format!("{ARISTA}.1"))))),
        (format!("{SYSTEM}.3.0"), Object::Uptime),
        (format!("{SYSTEM}.5.0"), text(&device)),
    ];
    for port in device.ports() {
        let row = port.1 + 1;
        let (ethernet, up) = (6, 1);
        objects.extend([
            (format!("{IF_TABLE}.2.{row}"), text(&port)),
            (format!("{IF_TABLE}.3.{row}"), number(ethernet)),
            (format!("{IF_TABLE}.7.{row}"), number(up)),
            (format!("{IF_TABLE}.8.{row}"), number(up)),
            (format!("{IF_X_TABLE}.1.{row}"), text(&port)),
            (format!("{IF_X_TABLE}.15.{row}"), Object::Fixed(Value::Gauge32(400_000))),
        ]);
        objects.extend(Counter::all().filter_map(|each| counter(port, each)));
    }
    objects.into_iter().map(|(name, object)| (oid(&name), object)).collect()
}

fn value(load: &Load, object: &Object) -> Value {
    match *object {
        Object::Fixed(ref value) => value.clone(),
        Object::Uptime => Value::TimeTicks((load.started.elapsed().as_millis() / 10) as u32),
        Object::Narrow(port, counter) => Value::Counter32(load.fabric.read(port, load.now())(counter) as u32),
        Object::Wide(port, counter) => {
            // A column's last row is beyond the reach of a walk that overshoots, so it is read once a poll.
            if counter == Counter::RxBytes && port.1 == SWITCH_PORTS - 1 {
                load.count(port.0);
            }
            Value::Counter64(load.fabric.read(port, load.now())(counter))
        }
    }
}

pub async fn serve(socket: UdpSocket, load: &Load, device: Device) -> std::io::Result<()> {
    let (objects, mut datagram) = (objects(device), vec![0; 8192]);
    loop {
        let (length, manager) = socket.recv_from(&mut datagram).await?;
        if let Some(reply) = answer(load, &objects, &datagram[..length]) {
            socket.send_to(&reply, manager).await?;
        }
    }
}

fn answer(load: &Load, objects: &BTreeMap<Oid, Object>, datagram: &[u8]) -> Option<Bytes> {
    let message = CommunityMessage::decode(Bytes::copy_from_slice(datagram), DecodeConfig::default()).ok()?;
    let request = message.value.into_pdu()?;
    let step = |last: &VarBind| match objects.range((Bound::Excluded(&last.oid), Bound::Unbounded)).next() {
        Some((oid, object)) => VarBind::new(oid.clone(), value(load, object)),
        None => VarBind::new(last.oid.clone(), Value::EndOfMibView),
    };
    let get = |asked: &VarBind| {
        let found = objects.get(&asked.oid).map(|object| value(load, object));
        VarBind::new(asked.oid.clone(), found.unwrap_or(Value::NoSuchObject))
    };
    let asked = request.varbinds();
    let mut varbinds: Vec<_> = match request.pdu_type() {
        PduType::GetRequest => asked.iter().map(get).collect(),
        _ => asked.iter().map(step).collect(),
    };
    if let Some((singles, repetitions)) = request.get_bulk_fields() {
        let width = asked.len().saturating_sub(singles as usize);
        for _ in width..width * repetitions as usize {
            varbinds.push(step(&varbinds[varbinds.len() - width]));
        }
    }
    let response = ResponsePdu::success(Version::V2c, request.request_id(), varbinds).ok()?;
    CommunityMessage::v2c("public", response).ok()?.encode().ok()
}
