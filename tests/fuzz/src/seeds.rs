//! Sound inputs, made from the project's own profiles and stored formats where it has them.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use fabricscope_model::Signal;
use fabricscope_proto::gnmi::subscribe_response::Response;
use fabricscope_proto::gnmi::typed_value::Value;
use fabricscope_proto::gnmi::{Notification, SubscribeResponse, TypedValue, Update};
use fabricscope_sources::Profiles;
use prost::Message;

/// Parts an input into messages. Unlike a length, it survives an edit that moves bytes.
pub(crate) const SEPARATOR: &[u8] = b"\xfe\xed\xfa";

pub(crate) static PROFILES: LazyLock<Arc<Profiles>> =
    LazyLock::new(|| Arc::new(Profiles::load(None).expect("the built-in profiles")));

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The files of one of the project's folders, in order of name.
pub(crate) fn files(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project(folder)).expect("the project's folder");
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

/// A path that a profile's template matches.
fn filled(template: &str) -> String {
    let mut pieces = template.split(['{', '}']);
    let mut path = String::new();
    while let Some(text) = pieces.next() {
        path.push_str(text);
        path.push_str(pieces.next().map_or("", |name| match name {
            "port" | "alias" | "module" => "Ethernet1",
            _ => "1",
        }));
    }
    path.replace("=*", "=1")
}

fn response(prefix: &str, leaves: impl Iterator<Item = (String, Value)>, delete: bool) -> Vec<u8> {
    let update = |(leaf, value): (String, _)| Update {
        path: leaf.parse().ok(),
        val: Some(TypedValue { value: Some(value) }),
        duplicates: 0,
    };
    let notification = Notification {
        timestamp: 1_790_000_000_000_000_000,
        prefix: prefix.parse().ok(),
        update: leaves.map(update).collect(),
        delete: "state".parse().into_iter().filter(|_| delete).collect(),
        ..Notification::default()
    };
    SubscribeResponse { response: Some(Response::Update(notification)) }.encode_to_vec()
}

/// For each table of each profile, its leaves in every encoding, after the profile's joins.
pub(crate) fn notifications() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, profile) in (0..).zip(PROFILES.gnmi.iter()) {
        let file = whole(&project(&format!("collector/sources/profiles/gnmi/{}.toml", profile.name)));
        let table = |name| file.get(name).and_then(toml::Value::as_table).into_iter().flatten();
        let joins = table("join").map(|(path, _)| (filled(path), Value::StringVal("Ethernet1".into())));
        let joins = response("", joins, false);
        for (prefix, leaves) in
            table("map").filter_map(|(path, leaves)| Some((filled(path), leaves.as_table()?)))
        {
            let leaves = || leaves.keys().take(6).map(|leaf| filled(leaf));
            let members: Vec<_> = leaves().map(|leaf| format!(r#""m:{leaf}":"12""#)).collect();
            let json = format!(r#"{{{},"x":[{{"index":1e3,"y":"\u00e9"}},null,true]}}"#, members.join(","));
            let typed = [Value::UintVal(7), Value::StringVal("UP".into()), Value::DoubleVal(-2.5)];
            let mut responses = vec![[&[choice], &joins[..]].concat()];
            responses.extend(
                typed.map(|value| response(&prefix, leaves().map(|leaf| (leaf, value.clone())), false)),
            );
            responses.push(response(
                &prefix,
                [(String::new(), Value::JsonIetfVal(json.into()))].into_iter(),
                true,
            ));
            seeds.push(responses.join(SEPARATOR));
        }
    }
    seeds
}

/// A profile, with what it extends.
fn whole(path: &Path) -> toml::Table {
    let mut own: toml::Table =
        fs::read_to_string(path).ok().and_then(|text| text.parse().ok()).expect("a TOML file");
    let parent = own.remove("extends").and_then(|name| Some(format!("{}.toml", name.as_str()?)));
    let mut table = parent.map(|name| whole(&path.with_file_name(name))).unwrap_or_default();
    fabricscope_sources::merge_tables(&mut table, own);
    table
}

pub(crate) fn profiles() -> Vec<Vec<u8>> {
    let folders =
        ["gnmi", "snmp", "nic"].map(|folder| files(&format!("collector/sources/profiles/{folder}")));
    let all = folders.into_iter().flatten().chain([project("rules/detectors.toml")]);
    all.map(|path| whole(&path).to_string().into_bytes()).collect()
}

/// An SFP, a QSFP28 and an OSFP, each byte of which is `fill` but for the identifier and the checksum.
pub(crate) fn modules() -> Vec<Vec<u8>> {
    let module = |(identifier, summed): (u8, std::ops::Range<usize>), fill: u8| {
        let mut memory = vec![fill; 0x13 * 128];
        memory[0] = identifier;
        memory[summed.end] = memory[summed.clone()].iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
        memory
    };
    let kinds = [(0x03, 0..63), (0x11, 128..191), (0x19, 128..222)];
    kinds
        .into_iter()
        .flat_map(|kind| [0x02, 0x3a, 0x52, 0x6e].map(|fill| module(kind.clone(), fill)))
        .collect()
}

/// An adapter on a switch of one port, in the order in which they are asked, and then counters.
pub(crate) fn datagrams() -> Vec<Vec<u8>> {
    let attribute = |bytes: &[(usize, u8)]| {
        let mut data = vec![0; 64];
        bytes.iter().for_each(|&(at, byte)| data[at] = byte);
        data
    };
    let node = |kind| attribute(&[(2, kind), (3, 1), (19, kind), (27, kind), (36, 1)]);
    let port = |lid| attribute(&[(17, lid), (29, 2), (31, 2), (32, 4), (33, 0x50), (35, 0x47)]);
    let (host, switch) = (b"gpu001 mlx5_0".to_vec(), b"MF0;leaf01:MQM9700/U1".to_vec());
    let mut replies = vec![node(1), host, port(1), node(2), switch, port(2), port(2)];
    replies.extend((0..12).map(|round| vec![0x12 + round; 120]));
    vec![replies.join(SEPARATOR)]
}

pub(crate) fn pages() -> Vec<Vec<u8>> {
    let agent = r#"fabric_rx_bytes_total{device="gpu001",port="eth2"} 18446744073709551615
fabric_pfc_tx_pause_seconds_total{device="gpu001",port="eth2",priority="3"} 12.000001
fabric_optic_rx_power_dbm{device="gpu001",port="eth2",lane="1"} -2.5
fabric_saturated_info{device="gpu001",port="eth2",signal="link_downs"} 1
fabric_fact_info{device="gpu001",port="eth2",fact="description",value="a \"b\"\n"} 1
fabricscope_device_read_timestamp_seconds{device="gpu001"} 1790000000.25
"#;
    let node_exporter = r#"node_uname_info{nodename="gpu001"} 1
node_network_carrier{device="eth2"} 1
node_network_speed_bytes{device="eth2"} 5e+10
node_network_info{address="02:00:00:00:00:01",device="eth2",operstate="up"} 1
node_network_receive_bytes_total{device="eth2"} 1.5e+09
node_ethtool_info{bus_info="0000:01:00.0",device="eth2",driver="mlx5_core",firmware_version="28.1"} 1
node_ethtool_received_prio3_pause{device="eth2"} 17
node_infiniband_info{board_id="MT_0",device="mlx5_0",firmware_version="28.1",hca_type="MT4129"} 1
node_infiniband_state_id{device="mlx5_0",port="1"} 4
node_infiniband_port_data_received_bytes_total{device="mlx5_0",port="1"} 400
"#;
    let twice = |page: &str| [page.as_bytes(), page.replace('5', "6").as_bytes()].join(SEPARATOR);
    vec![twice(agent), twice(node_exporter)]
}

pub(crate) fn tables() -> Vec<Vec<u8>> {
    let header = "time,device,port,signal,index,value\n";
    let run = |signals: &[Signal]| {
        let mut rows = header.to_owned();
        for (second, signal) in (0..8).flat_map(|second| signals.iter().map(move |signal| (second, signal))) {
            let index = signal.dimension().map_or("", |_| "3");
            let _a_string_takes_all = writeln!(rows, "179000000{second},a,1,{signal},{index},{second}");
        }
        rows
    };
    let sheet = "\u{feff}Export\r\n\r\nValue;Index;Signal;Port;Device;Time\r\n\
        738,9;3;PFC_RX_PAUSE_SECONDS;'=1;leaf1;1790000000250\r\n\
        \"-2,5\";1;optic_rx_power_dbm;eth0;gpu1;2026-09-21 16:13:21+02:00\r\n";
    let cabling = "device,role,port,peer_device,peer_role,peer_port\nleaf1,switch,Ethernet1,gpu1,host,eth0\n";
    Signal::ALL.chunks(4).map(run).chain([sheet.into(), cabling.into()]).map(String::into_bytes).collect()
}

pub(crate) fn logs() -> Vec<Vec<u8>> {
    let segments = files("collector/recording/formats/1/segments").into_iter();
    let framed = segments.filter(|path| path.extension().is_some_and(|end| end != "gz"));
    let parts =
        |path| File::open(path).and_then(fabricscope_recording::fuzz::unframe).expect("a stored segment");
    framed.map(|path| parts(path).join(SEPARATOR)).collect()
}

pub(crate) fn probes() -> Vec<Vec<u8>> {
    (1..=3).map(|kind| [&b"fsm\x01"[..], &[kind; 44]].concat()).collect()
}

pub(crate) fn mesh_lists() -> Vec<Vec<u8>> {
    let sheet = "Address;Device;Port;Rail\r\nfd00::1/64;gpu1;eth2;a\r\nfd00::2;GPU2.example.net;eth3;A\r\n";
    vec![fs::read(project("deploy/examples/mesh.csv")).expect("the example"), sheet.into()]
}

pub(crate) fn job_lists() -> Vec<Vec<u8>> {
    let text = "JobID|JobName|State|Start|End|NodeList|AllocTRES\n\
        4_1|a|b|FAILED|2026-09-21T16:13:20|1790000100|gpu[001-004]|gres/gpu=8\n5.0|x|RUNNING|100|Unknown|r[1-2]n1|\n";
    let json = r#"{"jobs": [{"job_id": 7, "nodes": "gpu[1-2]", "job_state": ["RUNNING"], "het_job_id": 7,
        "start_time": {"set": true, "number": 100}, "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 8}]}}]}"#;
    [text.into(), text.replace('|', "|#"), json.into()].map(String::into_bytes).into()
}

pub(crate) fn nccl_logs() -> Vec<Vec<u8>> {
    let log = "0: gpu2:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eno1:10.9.0.2<0>\nstep 12 loss=2.5\r\
        \x1b[0m[2026-09-21 14:13:52] gpu1:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 10.9.0.2<5> with \
        status=12 opcode=0 len=0 vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_0\n";
    vec![log.into()]
}
