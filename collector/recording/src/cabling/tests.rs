//! Other programs' formats. Our own is tested beside its reader.

use std::io::Write;

use fabricscope_model::Role;
use serde_json::{Value, json};

use super::*;

fn plan(text: &str) -> Result<Plan> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    read_plan(file.path())
}

fn ends(cable: &Cable) -> String {
    format!("{} - {}", cable.end, cable.peer)
}

fn links(text: &str) -> Vec<String> {
    plan(text).unwrap().cables.iter().map(ends).collect()
}

fn refusal(text: &str) -> String {
    plan(text).unwrap_err().to_string()
}

#[test]
fn a_graph_gives_its_edges_whatever_surrounds_them() {
    let graph = r#"/* "x":"1" -- "y":"1" */ graph G {
        LLDP="match_type=ifname" # "x":"2" -- "y":"2"
        "leaf 1":"swp1s0" -- "spine1":"swp41" [BFD="upMinTx=400"];
        leaf2:swp1--spine1:swp42
        leaf2 -- spine2
    }"#;
    assert_eq!(links(graph), ["leaf 1 swp1s0 - spine1 swp41", "leaf2 swp1 - spine1 swp42"]);
}

#[test]
fn a_file_that_was_cut_short_is_refused() {
    assert!(refusal("graph G {\na:1 -- b:1\n").contains("cut short"));
    assert!(refusal("graph G {\na:1 -- \"b:1\n}").contains("never closes"));
    assert!(refusal("START_NODES\nNodeDesc,NodeType,NodeGUID\n").contains("cut short"));
    assert!(refusal("a:1 -- b:1\n}").contains("Nor is it a whole file of NetBox, PTM"));
    assert!(refusal(r#"{"next": "?offset=50", "results": []}"#).contains("one page of several"));
}

#[test]
fn links_that_contradict_each_other_are_left_out_and_the_rest_kept() {
    assert_eq!(links("graph { a:1 -- b:1; a:1 -- c:1; a:2 -- b:2; b:2 -- a:2 }"), ["a 2 - b 2"]);
}

const IBNETDISCOVER: &str = r#"
Switch	65 "S-00000000000000a1"		# "MF0;leaf1:MQM9700/U1" enhanced port 0 lid 1 lmc 0
[1]	"H-00000000000000b1"[1](b1) 		# "gpu1 mlx5_0" lid 2 4xNDR
[65]	"H-00000000000000c1"[1](c1) 		# "Mellanox Technologies Aggregation Node" lid 3 4xNDR

Ca	1 "H-00000000000000b1"		# "gpu1 mlx5_0"
[1](b1) 	"S-00000000000000a1"[1]		# lid 2 lmc 0 "MF0;leaf1:MQM9700/U1" lid 1 4xNDR
"#;

const DB_CSV: &str = r#"# ibdiagnet
START_NODES
NodeDesc,NumPorts,NodeType,NodeGUID
"MF0;leaf1:MQM9700/U1",65,2,0x00000000000000a1
"gpu1 mlx5_0",1,1,0x00000000000000b1
END_NODES

START_LINKS
NodeGuid1,PortNum1,NodeGuid2,PortNum2
0x00000000000000a1,1,0x00000000000000b1,1
END_LINKS
"#;

#[test]
fn infiniband_nodes_get_their_names_and_roles() {
    for text in [IBNETDISCOVER, DB_CSV] {
        let Plan { cables, node_names } = plan(text).unwrap();
        let [cable] = &cables[..] else { panic!("{cables:?}") };
        assert_eq!(ends(cable), "leaf1 1 - gpu1 mlx5_0/1");
        assert_eq!((cable.role, cable.peer_role), (Some(Role::Switch), Some(Role::Host)));
        assert_eq!(node_names["0x00000000000000a1"], "leaf1");
    }
    let unlisted = refusal(&DB_CSV.replace("b1,1\n", "b2,1\n"));
    assert!(unlisted.contains("10") && unlisted.contains("0x00000000000000b2 is not listed"), "{unlisted}");
}

#[test]
fn an_ndt_gives_its_data_links_with_their_speeds_and_racks() {
    let ndt = "#Fields:StartDevice,StartPort,StartDeviceLocation,EndDevice,EndPort,LinkType,Speed\n\
        leaf1,Port 1,R1,gpu1,gpu1 mlx5_0,Data,200000\n\
        leaf1,Port 21,R1,core,Blade 2_Port 1/7,Data,unknown\n\
        leaf1,PSU 1,R1,pdu,3,Power,\n";
    assert_eq!(links(ndt), ["leaf1 1 - gpu1 mlx5_0/1", "leaf1 21 - core/L02/U1 7"]);
    let details = plan(ndt).unwrap().cables[0].details.clone().unwrap();
    assert_eq!((details.rack.as_deref(), details.speed_bps), (Some("R1"), Some(200_000_000_000)));
    assert_eq!(plan(ndt).unwrap().cables[1].details.as_ref().unwrap().speed_bps, None);
}

#[test]
fn netbox_tables_keep_labels_and_racks_and_leave_out_what_is_no_link() {
    let export = "ID,Label,Termination A,Termination B,Status,Type,Device A,Device B,Rack A,Rack B\n\
        1,C-1,Ethernet1,eth0,Connected,,leaf1,gpu1,R1,R2\n\
        2,C-2,Ethernet2,eth0,Planned,,leaf1,gpu2,R1,R2\n\
        3,,PSU1,Outlet 4,Connected,,leaf1,pdu1,R1,R1\n\
        4,,A,B,Connected,Power,leaf1,pdu1,R1,R1\n\
        5,,Console,port 3,Connected,,leaf1,ts1,R1,R1\n\
        6,,Ethernet3,Front 1,Connected,,leaf1,panel1,R1,R1\n\
        7,,Ethernet4,\"eth0,eth1\",Connected,,leaf1,gpu3,R1,R2\n";
    assert_eq!(links(export), ["leaf1 Ethernet1 - gpu1 eth0"]);
    let details = plan(export).unwrap().cables[0].details.clone().unwrap();
    let kept = [&details.label, &details.rack, &details.peer_rack].map(Option::as_deref);
    assert_eq!(kept, [Some("C-1"), Some("R1"), Some("R2")]);

    let import = "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name\n\
        leaf1,dcim.interface,Ethernet1,gpu1,dcim.interface,eth0\n\
        leaf1,dcim.consoleport,1,ts1,dcim.consoleserverport,3\n";
    assert_eq!(links(import), ["leaf1 Ethernet1 - gpu1 eth0"]);
}

#[test]
fn netbox_interfaces_give_the_far_end_of_each_path_that_is_in_place() {
    let end =
        |id: u64, device: Value, name: &str| json!({"device": {"id": id, "name": device}, "name": name});
    let interface = |name: &str, peer: Value, reachable: bool, management: bool| {
        json!({"device": {"id": 1, "name": "leaf1"}, "name": name, "speed": 400_000_000, "mgmt_only": management,
            "cable": {"id": 9, "label": "C-1"}, "connected_endpoints": [peer],
            "connected_endpoints_type": "dcim.interface", "connected_endpoints_reachable": reachable})
    };
    let answer = json!({"next": null, "results": [
        interface("Ethernet1", end(2, "gpu1".into(), "eth0"), true, false),
        interface("Ethernet2", end(3, "gpu2".into(), "eth0"), false, false),
        interface("Ethernet3", end(4, Value::Null, "eth0"), true, false),
        interface("Management1", end(5, "oob1".into(), "1"), true, true),
    ]});
    assert_eq!(links(&answer.to_string()), ["leaf1 Ethernet1 - gpu1 eth0"]);
    let details = plan(&answer.to_string()).unwrap().cables[0].details.clone().unwrap();
    assert_eq!((details.label.as_deref(), details.speed_bps), (Some("C-1"), Some(400_000_000_000)));
}

#[test]
fn a_speed_that_no_link_has_is_an_error() {
    for speed in ["1e30", "inf", "99999999999999999999"] {
        let own = format!("device,port,peer_device,peer_port,speed\na,1,b,1,{speed}G\n");
        let ndt = format!("StartDevice,StartPort,EndDevice,EndPort,Speed\na,Port 1,b,Port 1,{speed}\n");
        for refusal in [refusal(&own), refusal(&ndt)] {
            assert!(refusal.contains("line 2: the speed") && refusal.ends_with("any link has"), "{refusal}");
        }
    }
}

#[test]
fn a_bad_row_under_a_good_header_does_not_blame_the_format() {
    let refusal = refusal("Device,Port,Peer Device,Peer Port\na,,b,1\n");
    assert!(refusal.ends_with("line 2: port is empty"), "{refusal}");
}
