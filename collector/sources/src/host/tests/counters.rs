//! The ways in which drivers' counters mislead.

use Quality::{Gone, Good, Restarted, Saturated};

use super::*;

const IB: &str = "class/infiniband/mlx5_0/ports/1";

fn mlx5(statistics: &str) -> Host {
    let host = Host::new();
    host.nic("eth0", 2, "mlx5_core");
    host.statistics("eth0", statistics);
    host
}

#[tokio::test]
async fn a_bad_file_is_counted_and_costs_only_itself() {
    let mut host = Host::new();
    let files =
        "counters/symbol_error:N/A (no PMA)\ncounters/link_downed/unreadable:\ncounters/port_rcv_packets:9";
    host.rdma("mlx5_0", "InfiniBand", None, files);
    let pipe = host.root.path().join(IB).join("counters/port_xmit_wait");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    host.read().await;
    assert_eq!(host.value("mlx5_0/1", Signal::RxPackets), Some(9.0));
    for signal in [Signal::SymbolErrors, Signal::LinkDowns, Signal::IbXmitWaitTicks, Signal::RxBytes] {
        assert_eq!(host.value("mlx5_0/1", signal), None);
    }
    assert_eq!(host.feed.status().counts.bad_values, 3);
}

#[tokio::test]
async fn an_excluded_function_is_never_read_and_a_failing_one_ever_less_often() {
    let mut host = Host::with(|target| target.host.ports = vec!["!mlx5_1".into()]);
    for locked in ["mlx5_0", "mlx5_1"] {
        host.rdma(locked, "InfiniBand", None, "counters/symbol_error/unreadable:");
    }
    for _ in 0..100 {
        host.read().await;
    }
    assert_eq!(host.ports(), ["mlx5_0/1"]);
    assert_eq!(host.feed.status().counts.bad_values, 9);
}

#[tokio::test]
async fn moving_pfc_to_another_priority_moves_its_series() {
    let mut host = mlx5("rx_bytes_phy: 1\nrx_prio3_pause: 30");
    for (statistics, enabled) in
        [(None, "3"), (Some("rx_prio4_pause: 40"), "4"), (Some("rx_global_pause: 5"), "none")]
    {
        statistics.into_iter().for_each(|text| host.statistics("eth0", &format!("rx_bytes_phy: 1\n{text}")));
        host.read().await;
        assert_eq!(host.fact("eth0", FactKey::PfcPriorities).unwrap(), enabled);
        let pauses = [3, 4].map(|priority| host.capture.value("eth0", Signal::PfcRxFrames, Some(priority)));
        assert_eq!(pauses, [(enabled == "3").then_some(30.0), (enabled == "4").then_some(40.0)]);
    }
}

#[tokio::test]
async fn dcb_gives_the_pfc_priorities_of_any_driver() {
    let mut host = mlx5("rx_bytes_phy: 1");
    host.drivers.lock().pfc_enabled = Some(0b0001_1000);
    host.read().await;
    assert_eq!(host.fact("eth0", FactKey::PfcPriorities).unwrap(), "3,4");
}

#[tokio::test]
async fn a_hung_driver_costs_only_its_own_counters() {
    let mut host = Host::with(|target| target.interval = Duration::from_secs(2));
    for (name, index) in [("eth0", 2), ("eth1", 3)] {
        let device = host.nic(name, index, "mlx5_core");
        host.rdma(&format!("mlx5_{index}"), "Ethernet", Some(&device), "hw_counters/np_cnp_sent:7");
        host.statistics(name, "rx_bytes_phy: 5000");
    }
    host.read().await;
    let held = host.rtnl.clone().lock_owned().await;
    host.read().await;
    host.read().await;
    assert_eq!(host.value("eth1", Signal::RxBytes), Some(5000.0));
    assert_eq!(
        [Signal::CnpSent, Signal::LinkUp].map(|signal| host.value("eth0", signal)),
        [Some(7.0), Some(1.0)]
    );
    assert!(host.feed.status().notes[0].starts_with("eth0: its driver was slow"));

    drop(held);
    while host.value("eth0", Signal::RxBytes).is_none() {
        host.read().await;
    }
    // The kernel's own count of 1000 bytes never stood in.
    assert_eq!(qualities(&host.capture, "eth0", Signal::RxBytes), [Good, Gone, Good]);
}

#[tokio::test]
async fn a_reading_that_had_to_wait_carries_its_own_time() {
    let mut host = Host::with(|target| target.interval = Duration::from_millis(4));
    host.nic("eth0", 2, "mlx5_core");
    host.statistics("eth0", "rx_bytes_phy: 5000");
    let held = host.rtnl.clone().lock_owned().await;
    let release = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let released = fabricscope_model::Sink::now(&Capture::default());
        drop(held);
        released
    };
    let ((), released) = tokio::join!(host.read(), release);
    assert!(host.feed.status().last_sample_at.unwrap() >= released - Duration::from_millis(1));
}

#[tokio::test]
async fn a_narrow_counter_wraps_and_any_other_fall_is_a_restart() {
    let mut host = Host::new();
    host.rdma("mlx5_0", "InfiniBand", None, "");
    for (narrow, wide, total) in
        [(4_294_967_290_u64, 900, 4_294_967_290.0), (4, 901, 4_294_967_300.0), (1, 2, 1.0)]
    {
        host.write(IB, &format!("hw_counters/out_of_sequence:{narrow}\nhw_counters/np_cnp_sent:{wide}"));
        host.read().await;
        assert_eq!(host.value("mlx5_0/1", Signal::RdmaOutOfSequence), Some(total));
    }
    for signal in [Signal::RdmaOutOfSequence, Signal::CnpSent] {
        assert_eq!(qualities(&host.capture, "mlx5_0/1", signal), [Good, Good, Restarted]);
    }
}

#[tokio::test]
async fn a_new_device_under_an_old_name_restarts_even_if_its_counters_are_higher() {
    let mut host = mlx5("rx_bytes_phy: 5");
    host.rdma("mlx5_0", "InfiniBand", None, "counters/port_rcv_data:5");
    host.read().await;
    host.write("class/net/eth0", "ifindex:9");
    host.statistics("eth0", "rx_bytes_phy: 6");
    host.rename("class/infiniband/mlx5_0", "old");
    host.rdma("mlx5_0", "InfiniBand", None, "counters/port_rcv_data:6");
    host.read().await;
    for port in ["eth0", "mlx5_0/1"] {
        assert_eq!(qualities(&host.capture, port, Signal::RxBytes), [Good, Restarted]);
    }
    assert_eq!(host.capture.fact(None, FactKey::BootId).unwrap().len(), 36);
}

#[tokio::test]
async fn a_sum_that_lacks_a_part_is_unknown_and_not_a_fall() {
    let mut host = Host::new();
    host.rdma("mlx5_0", "InfiniBand", None, "hw_counters/packet_seq_err:10");
    for implied in ["5", "N/A", "6"] {
        host.write(IB, &format!("hw_counters/implied_nak_seq_err:{implied}"));
        host.read().await;
    }
    assert_eq!(qualities(&host.capture, "mlx5_0/1", Signal::RdmaSequenceErrors), [Good, Gone, Good]);
    assert_eq!(host.value("mlx5_0/1", Signal::RdmaSequenceErrors), Some(16.0));
}

#[tokio::test]
async fn a_counter_at_all_ones_is_saturated_until_a_manager_clears_it() {
    let mut host = Host::new();
    host.rdma("mlx5_0", "InfiniBand", None, "");
    for downs in [254, 255, 255, 0] {
        host.write(IB, &format!("counters/link_downed:{downs}"));
        host.read().await;
    }
    assert_eq!(
        qualities(&host.capture, "mlx5_0/1", Signal::LinkDowns),
        [Good, Saturated, Saturated, Restarted]
    );
}

#[tokio::test]
async fn data_is_multiplied_by_four_whatever_the_width() {
    for width in ["25 Gb/sec (1X EDR)", "200 Gb/sec (2X NDR)", "800 Gb/sec (8X NDR)"] {
        let mut host = Host::new();
        host.rdma("mlx5_0", "InfiniBand", None, &format!("rate:{width}\ncounters/port_rcv_data:100"));
        host.read().await;
        assert_eq!(host.value("mlx5_0/1", Signal::RxBytes), Some(400.0));
    }
}

#[tokio::test]
async fn gauges_and_per_queue_names_among_the_counters_are_left_out() {
    let mut host = mlx5(
        "outbound_pci_stalled_rd: 31\noutbound_pci_stalled_rd_events: 2\n\
                         outbound_pci_stalled_wr_events: 3\nrx0_bytes: 7\n[0]: rx_ucast_packets: 8",
    );
    host.rdma("mlx5_0", "InfiniBand", None, "hw_counters/lifespan:12");
    host.read().await;
    assert_eq!(host.value("eth0", Signal::PcieStallEvents), Some(5.0));
    let batch = &host.capture.0.lock()[0];
    let counters = batch.named().filter(|(series, _)| series.signal.is_cumulative());
    let signals: Vec<_> = counters.map(|(series, _)| series.signal).collect();
    assert_eq!(signals, [Signal::RxBytes, Signal::LinkDowns, Signal::PcieStallEvents]);
}

#[tokio::test]
async fn what_an_e810_cannot_measure_is_absent_and_not_zero() {
    for (node_type, retransmits) in [("1: CA", None), ("4: RNIC", Some(0.0))] {
        let mut host = Host::new();
        let device = host.nic("eth0", 2, "ice");
        host.rdma("rdma0", "Ethernet", Some(&device), "hw_counters/tcpRetransSegs:0\nhw_counters/cnpSent:4");
        host.write("class/infiniband/rdma0", &format!("node_type:{node_type}"));
        host.statistics("eth0", "tx_priority_3_xoff.nic: 12\ntx_priority_3_xon.nic: 11");
        host.read().await;
        assert_eq!(host.capture.value("eth0", Signal::PfcTxFrames, Some(3)), Some(12.0));
        assert_eq!(host.capture.value("eth0", Signal::PfcTxPauseSeconds, Some(3)), None);
        assert_eq!(host.value("eth0", Signal::CnpSent), Some(4.0));
        assert_eq!(host.value("eth0", Signal::RdmaRetransmits), retransmits);
    }
}

#[tokio::test]
async fn a_slow_host_shows_its_paused_time_and_the_narrowest_pcie_link_above_it() {
    let mut host = mlx5("tx_prio3_pause_duration: 2500000\ntx_global_pause_duration: 750000");
    let link =
        |which, speed, width| format!("{which}_link_speed:{speed} GT/s PCIe\n{which}_link_width:{width}\n");
    host.write("class/net/eth0/device", &(link("current", "32.0", 16) + &link("max", "32.0", 16)));
    host.write("devices/pci0000:00/0000:00:01.0", &link("current", "16.0", 16));
    host.read().await;
    assert_eq!(host.capture.value("eth0", Signal::PfcTxPauseSeconds, Some(3)), Some(2.5));
    assert_eq!(host.value("eth0", Signal::PauseTxSeconds), Some(0.75));
    let gigabits = |signal| (host.value("eth0", signal).unwrap() / 1e9).round();
    assert_eq!([Signal::PcieSpeedBps, Signal::PcieMaxSpeedBps].map(gigabits), [252.0, 504.0]);
    let facts = [FactKey::PcieLink, FactKey::PcieMaxLink, FactKey::PciAddress];
    assert_eq!(
        facts.map(|key| host.fact("eth0", key).unwrap()),
        ["16 GT/s x16", "32 GT/s x16", "0000:01:00.2"]
    );
}

#[test]
fn the_mlx5_profile_warns_that_no_retransmissions_is_not_proof() {
    let profiles = Profiles::load(None).unwrap();
    assert!(profiles.nic.get("mlx5").unwrap().about.remarks.contains("not proof of no loss"));
}

#[tokio::test]
async fn flaps_are_counted_by_the_phy_first_and_by_the_carrier_second() {
    let mut host = mlx5("link_down_events_phy: 3");
    host.nic("eth1", 3, "ice");
    for name in ["eth0", "eth1"] {
        host.write(&format!("class/net/{name}"), "carrier_down_count:8");
    }
    host.read().await;
    assert_eq!(["eth0", "eth1"].map(|port| host.value(port, Signal::LinkDowns)), [Some(3.0), Some(8.0)]);
}

#[tokio::test]
async fn the_standard_groups_read_an_unknown_driver_and_fill_a_known_ones_gaps() {
    let mut host = mlx5("rx_bytes_phy: 1");
    host.nic("eth1", 3, "sfc");
    host.drivers.lock().standard =
        vec![("corrected_blocks", 123), ("rx_pause_frames", 9), ("OctetsReceivedOK", 70)];
    host.read().await;
    let signals = [Signal::FecCorrectedCodewords, Signal::PauseRxFrames, Signal::RxBytes];
    assert_eq!(signals.map(|signal| host.value("eth1", signal)), [Some(123.0), Some(9.0), Some(70.0)]);
    assert_eq!(signals.map(|signal| host.value("eth0", signal)), [Some(123.0), None, Some(1.0)]);
}

#[tokio::test]
async fn an_rdma_device_with_no_driver_link_is_known_by_its_counters() {
    for (counter, profile, signal) in [
        ("np_cnp_sent", "mlx5", Signal::CnpSent),
        ("RxECNMrkd", "ice", Signal::EcnReceivedPackets),
        ("to_retransmits", "bnxt", Signal::RdmaRetransmits),
        ("rx_drops", "efa", Signal::RxDiscards),
        ("completer_retry_err", "rxe", Signal::RdmaRetransmits),
    ] {
        let mut host = Host::new();
        host.rdma("renamed", "Ethernet", None, &format!("hw_counters/{counter}:6"));
        host.read().await;
        assert_eq!(
            (host.feed.status().platform.unwrap(), host.value("renamed/1", signal)),
            (profile.into(), Some(6.0))
        );
    }
}
