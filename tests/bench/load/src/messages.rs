//! A switch's gNMI responses. Paths are encoded once, and a round only adds the numbers.

use std::fmt::Write;
use std::time::UNIX_EPOCH;

use bytes::{BufMut, Bytes, BytesMut};
use fabricscope_proto::gnmi::subscribe_response::Response;
use fabricscope_proto::gnmi::typed_value::Value;
use fabricscope_proto::gnmi::{Notification, Path, SubscribeResponse, TypedValue, Update};
use prost::Message;
use prost::encoding::{bytes as field, uint64};
use serde_json::json;

use crate::fabric::{Counter, Device, Port};
use crate::load::{Load, Style};
use crate::optics;

const PORT_COUNTERS: &str = "/interfaces/interface/state/counters";
const QUEUE_COUNTERS: &str = "/qos/interfaces/interface/output/queues/queue/state";
const SONIC_COUNTERS: &str = "/COUNTERS/Ethernet*";

fn path(text: &str) -> Path {
    text.parse().expect("the generator's own path")
}

fn interface(port: Port) -> String {
    format!("/interfaces/interface[name={port}]")
}

/// Where Arista EOS has a counter, below its interface or its queues.
fn leaf(counter: Counter) -> String {
    let pfc = |priority, leaf| format!("ethernet/pfc/priorities/priority[index={priority}]/state/{leaf}");
    match counter {
        Counter::RxBytes => "state/counters/in-octets".into(),
        Counter::TxBytes => "state/counters/out-octets".into(),
        Counter::RxPackets => "state/counters/in-pkts".into(),
        Counter::TxPackets => "state/counters/out-pkts".into(),
        Counter::RxDiscards => "state/counters/in-discards".into(),
        Counter::TxDiscards => "state/counters/out-discards".into(),
        Counter::CrcErrors => "state/counters/in-fcs-errors".into(),
        Counter::SymbolErrors => "ethernet/state/counters/in-symbol-error".into(),
        Counter::PfcRxFrames(priority) => pfc(priority, "in-frames"),
        Counter::PfcTxFrames(priority) => pfc(priority, "out-frames"),
        Counter::PausedNanos(priority) => pfc(priority, "pfc-on-total-rx-time"),
        Counter::IngressDrops(priority) => pfc(priority, "dropped-pkts"),
        Counter::QueueBytes(queue) => format!("queue[name=queue{queue}]/state/transmit-octets"),
        Counter::QueueMarks(queue) => format!("queue[name=queue{queue}]/state/ecn-marked-pkts"),
        Counter::QueueDrops(queue) => format!("queue[name=queue{queue}]/state/dropped-pkts"),
    }
}

/// SONiC's name for a counter, and how many of the counter's units make one of SONiC's.
fn sonic_field(counter: Counter) -> Option<(String, u64)> {
    let name = match counter {
        Counter::RxBytes => "IF_IN_OCTETS".into(),
        Counter::TxBytes => "IF_OUT_OCTETS".into(),
        Counter::RxPackets => "IF_IN_UCAST_PKTS".into(),
        Counter::TxPackets => "IF_OUT_UCAST_PKTS".into(),
        Counter::RxDiscards => "IF_IN_DISCARDS".into(),
        Counter::TxDiscards => "IF_OUT_DISCARDS".into(),
        Counter::CrcErrors => "DOT3_STATS_FCS_ERRORS".into(),
        Counter::SymbolErrors => "DOT3_STATS_SYMBOL_ERRORS".into(),
        Counter::PfcRxFrames(priority) => format!("PFC_{priority}_RX_PKTS"),
        Counter::PfcTxFrames(priority) => format!("PFC_{priority}_TX_PKTS"),
        Counter::PausedNanos(priority) => {
            return Some((format!("PFC_{priority}_RX_PAUSE_DURATION_US"), 1000));
        }
        _ => return None,
    };
    Some((name, 1))
}

fn unix_nanos() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

/// Puts gRPC's header before a message.
pub fn framed(message: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(message.len() + 5);
    frame.put_u8(0);
    frame.put_u32(message.len() as u32);
    frame.put_slice(message);
    frame.freeze()
}

fn response(response: Response) -> Bytes {
    framed(&SubscribeResponse { response: Some(response) }.encode_to_vec())
}

pub fn sync() -> Bytes {
    response(Response::SyncResponse(true))
}

fn notification<P: AsRef<str>>(prefix: &str, values: impl IntoIterator<Item = (P, Value)>) -> Bytes {
    let update = |(leaf, value): (P, Value)| Update {
        path: Some(path(leaf.as_ref())),
        val: Some(TypedValue { value: Some(value) }),
        duplicates: 0,
    };
    response(Response::Update(Notification {
        timestamp: unix_nanos(),
        prefix: Some(path(prefix)),
        update: values.into_iter().map(update).collect(),
        ..Notification::default()
    }))
}

/// What one subscribed path gives in each round.
pub enum Sensor {
    Fixed(Vec<Bytes>),
    Counters { prefixes: Vec<Vec<u8>>, leaves: Vec<(Counter, Vec<u8>)> },
    Sonic(Vec<(Counter, (String, u64))>),
    Optics(optics::Leaves),
}

impl Sensor {
    /// The interface counters' path brings all 40, so that they can share a notification.
    pub fn new(load: &Load, device: Device, subscribed: &str) -> Self {
        let each_port = |message: &dyn Fn(Port) -> Bytes| Self::Fixed(device.ports().map(message).collect());
        let text = |text: &dyn ToString| Value::StringVal(text.to_string());
        match subscribed {
            PORT_COUNTERS => Self::counters(device, interface, Counter::all()),
            QUEUE_COUNTERS if load.fabric.trains => {
                let queues = |port| format!("/qos/interfaces/interface[interface-id={port}]/output/queues");
                Self::counters(device, queues, Counter::of_queues())
            }
            "/components/component/transceiver" if load.has_optics => Self::Optics(optics::transceiver),
            "/components/component/state/temperature" if load.has_optics => Self::Optics(optics::temperature),
            // Telegraf refuses a path with a star in a name, so it is given the same for the table's name.
            SONIC_COUNTERS | "/COUNTERS" => Self::Sonic(
                Counter::all().filter_map(|counter| Some((counter, sonic_field(counter)?))).collect(),
            ),
            "/interfaces/interface/state/oper-status" => {
                each_port(&|port| notification(&interface(port), [("state/oper-status", text(&"UP"))]))
            }
            "/interfaces/interface/ethernet/state" => each_port(&|port| {
                notification(&interface(port), [("ethernet/state/port-speed", text(&"SPEED_400GB"))])
            }),
            "/lldp/interfaces/interface/neighbors" => each_port(&|port| {
                let peer = load.fabric.peer(port);
                let prefix = format!("/lldp{}/neighbors/neighbor[id=1]/state", interface(port));
                notification(&prefix, [("system-name", text(&peer.0)), ("port-id", text(&peer))])
            }),
            "/PORT_TABLE" => {
                let row =
                    |port: Port| json!({ "alias": port.to_string(), "oper_status": "up", "speed": "400000" });
                let table: serde_json::Value =
                    device.ports().map(|port| (port.to_string(), row(port))).collect();
                Self::Fixed(vec![notification(
                    "",
                    [("/PORT_TABLE", Value::JsonIetfVal(table.to_string().into()))],
                )])
            }
            _ => Self::Fixed(Vec::new()),
        }
    }

    fn counters(device: Device, prefix: fn(Port) -> String, all: impl Iterator<Item = Counter>) -> Self {
        Self::Counters {
            prefixes: device.ports().map(|port| path(&prefix(port)).encode_to_vec()).collect(),
            leaves: all.map(|counter| (counter, path(&leaf(counter)).encode_to_vec())).collect(),
        }
    }

    pub fn round(&self, load: &Load, device: Device) -> Vec<Bytes> {
        let at = load.now();
        match self {
            Self::Fixed(messages) => messages.clone(),
            Self::Optics(leaves) => {
                load.count_each_port(device, leaves(Port(device, 0), at).len());
                let module =
                    |port| notification(&format!("/components/component[name={port}]"), leaves(port, at));
                device.ports().map(module).collect()
            }
            Self::Counters { prefixes, leaves } => {
                load.count_each_port(device, leaves.len());
                let bundle = if load.style == Style::Single { 1 } else { leaves.len() };
                let ports = device.ports().zip(prefixes).flat_map(|(port, prefix)| {
                    let read = load.fabric.read(port, at);
                    leaves.chunks(bundle).map(move |leaves| counters(prefix, leaves, &read))
                });
                ports.collect()
            }
            Self::Sonic(fields) => {
                load.count(device);
                let row = |port: Port| {
                    let (read, mut row) = (load.fabric.read(port, at), String::new());
                    for (counter, (name, unit)) in fields {
                        let _a_string_takes_all =
                            write!(row, r#","SAI_PORT_STAT_{name}":"{}""#, read(*counter) / unit);
                    }
                    format!(r#""{port}":{{{}}}"#, &row[1..])
                };
                let table = format!("{{{}}}", device.ports().map(row).collect::<Vec<_>>().join(","));
                vec![notification("", [(SONIC_COUNTERS, Value::JsonIetfVal(table.into()))])]
            }
        }
    }
}

/// One notification, from the inside out. The numbers are the fields' in gnmi.proto.
fn counters(prefix: &Vec<u8>, leaves: &[(Counter, Vec<u8>)], read: impl Fn(Counter) -> u64) -> Bytes {
    let (mut value, mut update, mut notification, mut response) =
        <(Vec<u8>, Vec<u8>, Vec<u8>, Vec<u8>)>::default();
    uint64::encode(1, &(unix_nanos() as u64), &mut notification);
    field::encode(2, prefix, &mut notification);
    for (counter, leaf) in leaves {
        value.clear();
        uint64::encode(3, &read(*counter), &mut value);
        update.clear();
        field::encode(1, leaf, &mut update);
        field::encode(3, &value, &mut update);
        field::encode(4, &update, &mut notification);
    }
    field::encode(1, &notification, &mut response);
    framed(&response)
}
