//! Sound inputs in other programs' formats.

use fabricscope_proto::otlp::{
    Attribute, Metric, Request, Sample, Scalar, Scope, Sender, Series, metric, sample, scalar,
};
use prost::Message;

use crate::seeds::{SEPARATOR, files, notifications};

fn captures(endings: &[&str]) -> Vec<Vec<u8>> {
    let all = files("collector/sources/src/import/captures").into_iter();
    let wanted = all.filter(|path| endings.iter().any(|end| path.extension().is_some_and(|it| it == *end)));
    wanted.map(|path| std::fs::read(path).expect("a capture")).collect()
}

pub(crate) fn pages() -> Vec<Vec<u8>> {
    let more = [
        r#"ifHCInOctets{ifIndex="1",ifName="Ethernet1"} 5
ifOperStatus{ifIndex="1",ifName="Ethernet1",ifOperStatus="up"} 1
lldpRemSysName{lldpRemIndex="1",lldpRemLocalPortNum="1",lldpRemSysName="gpu1",lldpRemTimeMark="0"} 1
"#,
        r#"infiniband_switch_port_transmit_wait_total{guid="0x00000000000000a1",port="1"} 5
infiniband_switch_uplink_info{guid="0x00000000000000a1",port="1",switch="leaf1",uplink="gpu1 mlx5_0",uplink_guid="0x00000000000000b1",uplink_port="1"} 1
PortXmitDataExtended{node_guid="b1",port_num="1"} 5e+10 1790000000000
"#,
        r#"ethtool_rx_prio3_pause{driver="mlx5_core",host="gpu1",interface="eth0"} 5
infiniband_port_xmit_data{device="mlx5_0",host="gpu1",port="1"} 5
"#,
    ];
    let twice = |page: Vec<u8>| {
        let later = String::from_utf8_lossy(&page).replace(" 5", " 6").into_bytes();
        [page, later].join(SEPARATOR)
    };
    captures(&["prom"]).into_iter().chain(more.map(Vec::from)).map(twice).collect()
}

pub(crate) fn saved_messages() -> Vec<Vec<u8>> {
    let ufm = r#"{"values": [{"node_guid": "0xb1", "port_num": 1, "timestamp": 1790000000000000, "PortXmitWaitExtended": 5}]}"#;
    captures(&["json", "lp"]).into_iter().chain([ufm.into()]).collect()
}

/// Each line of a saved file as a message, and a few of the gNMI responses without their choice of profile.
pub(crate) fn messages() -> Vec<Vec<u8>> {
    let by_line = |file: Vec<u8>| file.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(SEPARATOR);
    let responses = notifications().into_iter().take(4).map(|seed| seed[1..].to_vec());
    saved_messages().into_iter().map(by_line).chain(responses).collect()
}

pub(crate) fn otlp_requests() -> Vec<Vec<u8>> {
    let attribute =
        |key: &str, value| Attribute { key: key.into(), value: Some(Scalar { value: Some(value) }) };
    let attributes = vec![
        attribute("interface", scalar::Value::Text("swp1".into())),
        attribute("sp", scalar::Value::Integer(3)),
    ];
    let request = |value: f64| {
        let sample = Sample {
            attributes: attributes.clone(),
            time_unix_nano: 1_790_000_000_000_000_000,
            value: Some(sample::Value::AsDouble(value)),
            flags: 0,
        };
        let series = Series { samples: vec![sample], ..Series::default() };
        let metrics = ["if_in_octets", "oper_state", "sp_rx_pause_duration"].map(|name| Metric {
            name: format!("nvswitch_interface_{name}"),
            data: Some(metric::Data::Gauge(series.clone())),
        });
        Request { senders: vec![Sender { resource: None, scopes: vec![Scope { metrics: metrics.into() }] }] }
    };
    vec![[1.0, 2e9].map(|value| request(value).encode_to_vec()).join(SEPARATOR)]
}

pub(crate) fn plans() -> Vec<Vec<u8>> {
    let plans = [
        "/* a */ graph G { # b\n\"leaf1\":\"swp1\" -- spine1:swp2 [LLDP=\"c\"]; }",
        "Switch 65 \"S-00000000000000a1\" # \"MF0;leaf1:MQM9700/U1\" lid 1\n[1] \"H-00000000000000b1\"[1](b1) # \"gpu1 mlx5_0\"\n",
        "START_NODES\nNodeDesc,NodeType,NodeGUID\n\"leaf1\",2,0x00000000000000a1\ngpu1 HCA-1,1,0x00000000000000b1\nEND_NODES\n\
         START_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n0x00000000000000a1,1,0x00000000000000b1,1\nEND_LINKS\n",
        "#StartDevice,StartPort,EndDevice,EndPort,Speed\nleaf1,Port 1,core,Blade 1_Port 2/3,200000\nleaf1,Port 2,gpu1,gpu1 mlx5_0,\n",
        "Label,Termination A,Termination B,Status,Device A,Device B,Rack A\nC1,Ethernet1,eth0,Connected,leaf1,gpu1,R1\n",
        r#"[{"device": {"id": 1, "name": "leaf1"}, "name": "swp1", "speed": 400000000, "connected_endpoints_type": "dcim.interface",
            "connected_endpoints": [{"device": {"id": 2, "name": "gpu1"}, "name": "eth0"}]}]"#,
        r#"{"results": [{"status": {"value": "connected"},
            "a_terminations": [{"object_type": "dcim.interface", "object": {"device": {"name": "leaf1"}, "name": "swp1"}}],
            "b_terminations": [{"object_type": "dcim.interface", "object": {"device": {"name": "gpu1"}, "name": "eth0"}}]}]}"#,
    ];
    plans.map(Vec::from).into()
}
