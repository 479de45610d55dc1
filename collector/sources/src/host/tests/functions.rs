//! SR-IOV, switchdev and guests, and the NICs whose names differ from mlx5's.

use Signal::*;

use super::*;

#[tokio::test]
async fn switchdev_has_its_own_counters_at_the_device_and_its_functions_at_the_ports() {
    let mut host = Host::new();
    let uplink = host.nic("eth0", 2, "mlx5_core");
    host.write(&uplink, "sriov_numvfs:2\nsriov_totalvfs:3");
    host.rdma("mlx5_0", "Ethernet", Some(&uplink), "hw_counters/vport_roce_adp_retrans:0");
    host.write("class/infiniband/mlx5_0", "hw_counters/np_cnp_sent:7\nhw_counters/roce_adp_retrans:1");
    for (port, count) in [(2, 20), (3, 300), (4, 9999), (5, 0)] {
        let files = format!("link_layer:Ethernet\nhw_counters/vport_roce_adp_retrans:{count}");
        host.write(&format!("class/infiniband/mlx5_0/ports/{port}"), &files);
    }
    // The same function again, as its own device.
    let function = host.nic("eth0v0", 3, "mlx5_core");
    host.symlink(&format!("{function}/physfn"), &uplink);
    host.rdma("mlx5_1", "Ethernet", Some(&function), "hw_counters/roce_adp_retrans:20");
    host.read().await;
    assert_eq!(host.ports(), ["eth0"]);
    assert_eq!([CnpSent, RdmaRetransmits].map(|signal| host.value("eth0", signal)), [Some(7.0), Some(321.0)]);
}

#[tokio::test]
async fn virtual_functions_add_their_loss_to_their_port_as_they_come_and_go() {
    let mut host = Host::new();
    let uplink = host.nic("eth0", 2, "mlx5_core");
    host.rdma("mlx5_0", "Ethernet", Some(&uplink), "hw_counters/roce_adp_retrans:1");
    let add = |host: &Host, number: u32, count: u32| {
        let function = host.nic(&format!("eth0v{number}"), 2 + number, "mlx5_core");
        host.symlink(&format!("{function}/physfn"), &uplink);
        let files = format!("hw_counters/roce_adp_retrans:{count}");
        host.rdma(&format!("mlx5_{number}"), "Ethernet", Some(&function), &files);
    };
    add(&host, 1, 10);
    host.read().await;
    assert_eq!(host.value("eth0", RdmaRetransmits), Some(11.0));

    host.rename("class/infiniband/mlx5_1", "in-a-pod");
    add(&host, 2, u32::MAX - 1);
    host.read().await;
    assert_eq!(host.value("eth0", RdmaRetransmits), Some(11.0));
    host.write("class/infiniband/mlx5_2/ports/1", "hw_counters/roce_adp_retrans:3");
    host.read().await;
    assert_eq!(host.value("eth0", RdmaRetransmits), Some(16.0));
    assert_eq!(qualities(&host.capture, "eth0", RdmaRetransmits), [Quality::Good; 3]);
}

#[tokio::test]
async fn a_guest_gives_its_own_traffic_and_none_of_the_ports_zeros() {
    let mut host = Host::new();
    let own =
        "rx_vport_unicast_bytes: 5\nrx_vport_rdma_unicast_bytes: 900\nrx_crc_errors_phy: 0\ntx_bytes_phy: 0";
    for (name, index, bytes) in [("guest", 2, 0), ("whole", 3, 2000)] {
        host.nic(name, index, "mlx5_core");
        host.write(&format!("class/net/{name}"), "statistics/rx_crc_errors:0");
        host.statistics(name, &format!("{own}\nrx_bytes_phy: {bytes}"));
    }
    host.read().await;
    let of = |port| [RxBytes, CrcErrors, LinkDowns].map(|signal| host.value(port, signal));
    assert_eq!(of("guest"), [Some(905.0), None, Some(1.0)]);
    assert_eq!(of("whole"), [Some(2000.0), Some(0.0), Some(1.0)]);
    assert_eq!(host.fact("guest", FactKey::PfcPriorities), None);
    assert!(
        matches!(&host.feed.status().notes[..], [note] if note.starts_with("guest: this function may not"))
    );
}

/// The values of `signals` on a NIC whose hardware counters, in the order of `names`, read 1, 2 and so on.
async fn read_names<const N: usize>(driver: &str, names: &str, signals: [Signal; N]) -> [f64; N] {
    let mut host = Host::new();
    let device = host.nic("eth0", 2, driver);
    let files: String =
        (1..).zip(names.split_whitespace()).map(|(n, name)| format!("hw_counters/{name}:{n}\n")).collect();
    host.rdma("rocep1s0", "Ethernet", Some(&device), &files);
    host.read().await;
    signals.map(|signal| host.value("eth0", signal).unwrap_or(0.0))
}

#[tokio::test]
async fn bnxt_is_read_under_its_old_names_and_its_new_ones_but_never_both() {
    let signals =
        [CnpSent, CnpHandled, EcnReceivedPackets, RdmaOutOfSequence, RdmaSequenceErrors, RdmaRetransmits];
    let old = "tx_cnp_pkts rx_cnp_pkts rx_ecn_marked_pkts oos_drop_count seq_err_naks_rcvd to_retransmits";
    let rest =
        "rp_cnp_handled np_ecn_marked_roce_packets out_of_sequence packet_seq_err local_ack_timeout_err";
    for names in [old.into(), format!("np_cnp_pkts {rest}"), format!("np_cnp_sent {rest} {old}")] {
        assert_eq!(read_names("bnxt_en", &names, signals).await, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "{names}");
    }
}

#[tokio::test]
async fn a_slow_application_shows_on_each_nic() {
    for (driver, names) in [
        ("mlx5_core", "rnr_nak_retry_err out_of_buffer req_cqe_error resp_cqe_error"),
        ("bnxt_en", "rnr_nak_retry_err out_of_buffer req_cqe_error resp_cqe_error"),
        ("ionic", "req_rx_rnr_retry_err resp_rx_outof_buf req_rx_cqe_err resp_rx_cqe_err"),
    ] {
        let signals = [RdmaRnrNaks, RdmaOutOfBuffer, RdmaCompletionErrors];
        assert_eq!(read_names(driver, names, signals).await, [1.0, 2.0, 7.0], "{driver}");
    }
}

#[tokio::test]
async fn a_pollara_gives_frames_for_the_port_and_time_for_each_priority() {
    let mut host = Host::new();
    host.nic("eth0", 2, "ionic");
    host.statistics(
        "eth0",
        "rx_bytes: 1\noctets_rx_ok: 900\nframes_tx_pripause: 8\ntx_pripause_3_1us_count: 250000",
    );
    host.read().await;
    assert_eq!([RxBytes, PfcTxFrames].map(|signal| host.value("eth0", signal)), [Some(900.0), Some(8.0)]);
    assert_eq!(host.capture.value("eth0", PfcTxPauseSeconds, Some(3)), Some(0.25));
}
