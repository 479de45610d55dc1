use std::sync::Arc;

use fabricscope_model::Quality;

use super::*;
use crate::Profiles;
use crate::Target;
use crate::feed::testing::Capture;
use crate::host::tests::{Host, corpus, qualities};

/// Made up from the names in the driver's and node_exporter's sources.
const ROCE_NODE: &str = r#"node_uname_info{nodename="gpu017.dc1.example",release="6.12.1",sysname="Linux"} 1
node_network_info{address="02:00:00:00:00:02",device="eth2",ifalias="rail 2"} 1
node_network_carrier{device="eth2"} 1
node_network_flags{device="eth2"} 4099
node_network_speed_bytes{device="eth2"} 5e+10
node_network_receive_bytes_total{device="eth2"} 1000
node_network_receive_bytes_total{device="bond0"} 1000
node_network_receive_bytes_total{device="eth2v0"} 10
node_network_address_assign_type{device="eth2v0"} 1
node_bonding_slaves{master="bond0"} 2
node_ethtool_info{bus_info="0000:3b:00.0",device="eth2",driver="mlx5_core",firmware_version="28.41.1000"} 1
node_ethtool_info{bus_info="0000:3b:00.2",device="eth2v0",driver="mlx5_core"} 1
node_ethtool_received_bytes_phy{device="eth2"} 2.202570777997e+12
node_ethtool_received_prio3_pause{device="eth2"} 40
node_ethtool_transmitted_prio3_pause_duration{device="eth2"} 1.5e+06
node_ethtool_transmitted_bytes_phy{device="eth2"} garbled
node_infiniband_np_cnp_packets_sent_total{device="mlx5_0",port="1"} 77
node_infiniband_port_data_transmitted_bytes_total{device="mlx5_0",port="1"} 400
node_pcidevice_info{bus="3b",device="00",function="0",parent_bus="3a",parent_device="00",parent_function="0",parent_segment="0000",segment="0000"} 1
node_pcidevice_max_link_transfers_per_second{bus="3b",device="00",function="0",segment="0000"} 3.2e+10
node_pcidevice_max_link_width{bus="3b",device="00",function="0",segment="0000"} 16
node_pcidevice_current_link_transfers_per_second{bus="3b",device="00",function="0",segment="0000"} 3.2e+10
node_pcidevice_current_link_width{bus="3b",device="00",function="0",segment="0000"} 16
node_pcidevice_current_link_transfers_per_second{bus="3a",device="00",function="0",segment="0000"} 1.6e+10
node_pcidevice_current_link_width{bus="3a",device="00",function="0",segment="0000"} 8
"#;

fn scrape(page: &str, netdevs: &[(&str, &str)]) -> (Feed, Arc<Capture>) {
    let mut target = Target::new("http://127.0.0.1:9100".parse().unwrap());
    target.host.rdma_netdevs = netdevs.iter().map(|&(rdma, netdev)| (rdma.into(), netdev.into())).collect();
    let (feed, capture) = Capture::feed(target, true);
    NodeExporter::new(&feed, &Profiles::load(None).unwrap().nic)
        .unwrap()
        .deliver(page, &feed, feed.now())
        .unwrap();
    (feed, capture)
}

#[test]
fn a_roce_node_is_read_through_its_nic_profile() {
    let (feed, capture) = scrape(ROCE_NODE, &[("mlx5_0/1", "eth2")]);
    let status = feed.status();
    assert_eq!((&*status.device, status.platform.as_deref()), ("gpu017", Some("mlx5")));
    assert_eq!((status.counts.bad_values, status.notes), (1, vec![]));
    for (signal, index, value) in [
        (Signal::RxBytes, None, Some(2_202_570_777_997.0)),
        (Signal::TxBytes, None, None),
        (Signal::PfcTxPauseSeconds, Some(3), Some(1.5)),
        (Signal::CnpSent, None, Some(77.0)),
        (Signal::SpeedBps, None, Some(400e9)),
        (Signal::LinkUp, None, Some(1.0)),
    ] {
        assert_eq!(capture.value("eth2", signal, index), value, "{signal}");
    }
    assert_eq!(capture.fact(Some("eth2"), FactKey::PfcPriorities).unwrap(), "3");
    assert_eq!(capture.fact(Some("eth2"), FactKey::PcieLink).unwrap(), "16 GT/s x8");
    assert!(capture.0.lock()[0].named().all(|(series, _)| &**series.port == "eth2"));
}

#[test]
fn a_roce_port_is_joined_by_its_udev_name_or_else_the_operator_is_asked() {
    let (feed, capture) = scrape(ROCE_NODE, &[]);
    assert_eq!(capture.value("mlx5_0/1", Signal::CnpSent, None), Some(77.0));
    assert!(feed.status().notes[0].contains("host.rdma_netdevs"));

    let (_, capture) =
        scrape(&ROCE_NODE.replace("eth2", "enp59s0f0np0").replace("mlx5_0", "rocep59s0f0"), &[]);
    assert_eq!(capture.value("enp59s0f0np0", Signal::CnpSent, None), Some(77.0));
}

#[test]
fn data_is_not_multiplied_by_four_again_and_saturation_is_still_seen() {
    let page = r#"node_infiniband_port_data_received_bytes_total{device="mlx5_0",port="1"} 400
node_infiniband_link_downed_total{device="mlx5_0",port="1"} 255
"#;
    let (_, capture) = scrape(page, &[]);
    assert_eq!(capture.value("mlx5_0/1", Signal::RxBytes, None), Some(400.0));
    assert_eq!(qualities(&capture, "mlx5_0/1", Signal::LinkDowns), [Quality::Saturated]);
}

#[test]
fn dotted_and_typed_ethtool_names_are_found() {
    let page = r#"node_network_carrier{device="a"} 1
node_network_carrier{device="b"} 1
node_ethtool_info{bus_info="0000:01:00.0",device="a",driver="ice"} 1
node_ethtool_info{bus_info="0000:02:00.0",device="b",driver="bnxt_en"} 1
node_ethtool_link_xoff_received_nic{device="a"} 5
node_ethtool_received_bytes_total{device="b"} 6
"#;
    let (_, capture) = scrape(page, &[]);
    assert_eq!(capture.value("a", Signal::PauseRxFrames, None), Some(5.0));
    assert_eq!(capture.value("b", Signal::RxBytes, None), Some(6.0));
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn the_corpus_page_gives_what_its_sysfs_tree_gives() {
    // The page has PCI devices but no NIC on them.
    let nic = r#"node_network_carrier{device="eth0"} 1
node_ethtool_info{bus_info="0000:01:00.0",device="eth0",driver="igb"} 1
"#;
    let (_, page) = scrape(&(corpus("node_exporter/infiniband-pcidevice.prom") + nic), &[]);
    assert_eq!(page.value("mlx4_0/1", Signal::RxBytes, None), Some(18_527_668.0));
    assert_eq!(page.fact(Some("eth0"), FactKey::PcieLink).unwrap(), "8 GT/s x4");
    assert_eq!(page.fact(Some("eth0"), FactKey::PcieMaxLink).unwrap(), "16 GT/s x4");

    let mut host = Host::new();
    host.write("class/infiniband", &corpus("sysfs/i40iw-mlx4.txt"));
    host.read().await;
    let all = |capture: &Capture| {
        let batches = capture.0.lock();
        let named =
            batches.iter().flat_map(|batch| batch.named()).filter(|(series, _)| &**series.port != "eth0");
        named.map(|(s, sample)| ((s.port.clone(), s.signal), (sample.value, sample.quality))).collect()
    };
    let (from_page, from_tree): (BTreeMap<_, _>, BTreeMap<_, _>) = (all(&page), all(&host.capture));
    assert_eq!(from_page, from_tree);
}

#[test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
fn the_corpus_page_without_rdma_still_counts_flaps() {
    let (_, capture) = scrape(&corpus("node_exporter/rig-veth-rxe.prom"), &[]);
    assert_eq!(capture.value("va", Signal::LinkDowns, None), Some(4.0));
    assert_eq!(capture.value("lo", Signal::LinkDowns, None), None);
}
