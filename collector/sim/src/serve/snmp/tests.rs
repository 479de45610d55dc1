use async_snmp::{GetBulkPdu, RequestPdu};

use super::*;
use crate::serve::Dialect;
use crate::serve::fixture::Lab;

async fn send(lab: &Lab, socket: &UdpSocket, community: &str, request: impl Into<Pdu>) {
    let datagram = CommunityMessage::v2c(community, request).unwrap().encode().unwrap();
    socket.send_to(&datagram, lab.socket("snmp")).await.unwrap();
}

async fn reply(socket: &UdpSocket) -> Pdu {
    let mut datagram = vec![0; 65_536];
    let length = socket.recv(&mut datagram).await.unwrap();
    let message = CommunityMessage::decode(Bytes::from(datagram).slice(..length), DecodeConfig::default());
    message.unwrap().value.into_pdu().unwrap()
}

async fn ask(lab: &Lab, request: impl Into<Pdu>) -> Vec<VarBind> {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    send(lab, &socket, COMMUNITY, request).await;
    reply(&socket).await.into_varbinds()
}

fn get(id: i32, oid: &str) -> RequestPdu {
    RequestPdu::get(Version::V2c, id, &[oid.parse().unwrap()]).unwrap()
}

#[tokio::test]
async fn values_take_each_platforms_place_unit_and_width() {
    let cases = [
        ("arista-eos:snmp", "1.3.6.1.2.1.2.2.1.13.1", Value::Counter32(5)),
        ("arista-eos:snmp", "1.3.6.1.2.1.2.2.1.5.1", Value::Gauge32(u32::MAX)),
        ("arista-eos:snmp", "1.3.6.1.2.1.31.1.1.1.6.1", Value::Counter64(u64::MAX - 1)),
        ("arista-eos:snmp", "1.3.6.1.2.1.99.1.1.1.4.100301213", Value::Integer(5012)),
        ("arista-eos:snmp", "1.3.6.1.2.1.31.1.1.1.10.1", Value::NoSuchInstance),
        ("cisco-nxos:snmp", "1.3.6.1.4.1.9.9.813.1.4.1.2.436207616.3", Value::Counter64(2_500_000)),
        ("cumulus:snmp", "1.3.6.1.4.1.40310.2.2.3.1.10.4", Value::Counter64(70)),
        ("sonic:snmp", "1.3.6.1.4.1.9.9.580.1.5.5.1.4.1.2.4.5", Value::Counter64(9)),
        ("onyx", "1.3.6.1.4.1.33049.15.1.2.1.4.65.3", Value::Counter64(2_500)),
        ("dell-os10", "1.3.111.2.802.1.1.21.1.1.1.3.13", Value::NoSuchObject),
    ];
    for (dialect, oid, value) in cases {
        assert_eq!(ask(&Lab::start(dialect).await, get(1, oid)).await[0].value, value, "{dialect} {oid}");
    }
}

#[tokio::test]
async fn a_walk_rises_strictly_and_ends() {
    for dialect in Dialect::ALL.iter().filter(|dialect| dialect.snmp) {
        let lab = Lab::start(&dialect.to_string()).await;
        let mut walk = vec![VarBind::null("1.0".parse().unwrap())];
        while let Some(last) = walk.last().filter(|last| last.value != Value::EndOfMibView) {
            let bulk =
                GetBulkPdu::new(Version::V2c, 1, 0, 25, vec![VarBind::null(last.oid.clone())]).unwrap();
            walk.extend(ask(&lab, bulk).await);
        }
        walk.pop();
        assert!(walk.len() > 25 && walk.is_sorted_by(|a, b| a.oid < b.oid), "{dialect}");
    }
}

#[tokio::test]
async fn a_wrong_community_and_a_device_that_is_down_get_no_answer() {
    let lab = Lab::start("standard").await;
    let (socket, name) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), "1.3.6.1.2.1.1.5.0");
    send(&lab, &socket, "private", get(1, name)).await;
    send(&lab, &socket, COMMUNITY, get(2, name)).await;
    assert_eq!(reply(&socket).await.request_id(), 2);

    lab.after(1, |switch| switch.reachable = false);
    send(&lab, &socket, COMMUNITY, get(3, name)).await;
    assert!(tokio::time::timeout(std::time::Duration::from_millis(200), reply(&socket)).await.is_err());
}
