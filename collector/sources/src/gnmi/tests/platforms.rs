//! What each platform does in its own way.

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;

use super::*;

#[test]
fn eos_pause_time_is_in_nanoseconds_and_multicast_queues_are_not_added() {
    let mut eos = Bench::new("arista-eos");
    eos.set(
        &format!("{PORT}/ethernet/pfc/priorities/priority[index=3]/state"),
        json(r#"{"in-frames":"8","pfc-on-total-rx-time":"1500000000"}"#),
    );
    for (queue, drops) in [("Ethernet1-3", 5), ("Ethernet1-MC-3", 900)] {
        eos.set(&format!("/qos/interfaces/interface[interface-id=Ethernet1]/output/queues/queue[name={queue}]/state/dropped-pkts"), Typed::UintVal(drops));
    }
    eos.set(
        "/qos/interfaces/interface[interface-id=Ethernet1]/output/pfc/config/priorities-no-drop",
        text("18"),
    );
    assert_eq!(
        [PfcRxFrames, PfcRxPauseSeconds, QueueDrops].map(|signal| eos.value("Ethernet1", signal, 3).unwrap()),
        [8.0, 1.5, 5.0]
    );
    assert_eq!(eos.fact("Ethernet1", PfcPriorities).unwrap(), "3,4");
    assert_eq!(eos.feed.status().notes, [""; 0]);
}

#[test]
fn the_eos_watchdog_counter_wraps_at_32_bits() {
    let mut eos = Bench::new("arista-eos");
    for count in [u32::MAX - 1, 2, 1] {
        let path = format!(
            "{PORT}/ethernet/pfc/watchdog/tx-queues/tx-queue[index=3][queue-type=UNICAST]/state/stuck-count"
        );
        eos.set(&path, Typed::UintVal(count.into())).sent();
    }
    let expected =
        [(4_294_967_294.0, Quality::Good), (4_294_967_298.0, Quality::Good), (1.0, Quality::Restarted)];
    assert_eq!(history(eos.sent(), PfcWatchdogTrips), expected);
}

#[test]
fn eos_limits_of_zero_and_zero_are_dropped_but_an_upper_zero_is_kept() {
    let mut eos = Bench::new("arista-eos");
    let limits = "/components/component[name=Ethernet1]/transceiver/thresholds/threshold[severity=oc-alarm:WARNING]/state";
    for (leaf, limit) in [
        ("input-power-upper", "0"),
        ("input-power-lower", "-9.9"),
        ("output-power-upper", "0"),
        ("output-power-lower", "0"),
    ] {
        eos.set(limits, json(&format!(r#"{{"{leaf}":"{limit}"}}"#)));
    }
    let facts = [RxPowerHighWarning, RxPowerLowWarning, TxPowerHighWarning, TxPowerLowWarning];
    assert_eq!(facts.map(|key| eos.fact("Ethernet1", key).unwrap_or_default()), ["0", "-9.9", "", ""]);
}

#[test]
fn sonic_counters_wait_for_their_alias_and_periodic_is_not_a_queue() {
    let mut sonic = Bench::new("sonic");
    sonic.set("/COUNTERS/Ethernet*", json(r#"{"Ethernet18/1":{"SAI_PORT_STAT_PFC_3_RX_PKTS":"2"}}"#));
    let queues = r#"{"Ethernet18/1:1":{"SAI_QUEUE_STAT_SHARED_WATERMARK_BYTES":"64"},
                     "Ethernet18/1:1:periodic":{"SAI_QUEUE_STAT_SHARED_WATERMARK_BYTES":"192"}}"#;
    sonic.set("/COUNTERS/Ethernet*/Queues", json(queues)).device.send().unwrap();
    sonic.set("/PORT_TABLE", json(r#"{"Ethernet68":{"alias":"Ethernet18/1"},"PortInitDone":{"lanes":"0"}}"#));
    assert_eq!(sonic.value("Ethernet68", PfcRxFrames, 3), Some(2.0));
    assert_eq!((sonic.value("Ethernet68", QueuePeakBytes, 1), sonic.counts().samples), (Some(64.0), 2));
}

#[test]
fn broadcoms_estimate_of_pause_time_is_no_measurement() {
    let mut sonic = Bench::new("sonic");
    let row = r#"{"Ethernet0":{"SAI_PORT_STAT_PFC_3_RX_PKTS":"9","EST_PORT_STAT_PFC_3_RX_PAUSE_DURATION_US":"1800000"}}"#;
    sonic.set("/COUNTERS/Ethernet*", json(row));
    assert_eq!([PfcRxFrames, PfcRxPauseSeconds].map(|s| sonic.value("Ethernet0", s, 3)), [Some(9.0), None]);
}

#[test]
fn a_sonic_breakout_gives_each_port_its_own_lanes_and_all_of_them_the_module() {
    let mut sonic = Bench::new("sonic");
    let ports = r#"{"Ethernet8":{"index":"2","lanes":"8,9,10,11"},"Ethernet12":{"index":"2","lanes":"12,13"},
        "Ethernet14":{"index":"2","lanes":"14,15"},"Ethernet16":{"index":"3","lanes":"16,17,18,19"}}"#;
    let light = r#"{"rx1power":"-1","rx2power":"-2","rx3power":"-3","rx4power":"-4","temperature":"50"}"#;
    sonic.set("/PORT_TABLE", json(ports));
    sonic.set("/TRANSCEIVER_DOM_SENSOR", json(&format!(r#"{{"Ethernet8":{light},"Ethernet16":{light}}}"#)));
    let module = r#"{"Ethernet8":{"serial":"S1","host_lane_count":"8","media_lane_count":"4"}}"#;
    sonic.set("/TRANSCEIVER_INFO", json(module));
    let lanes = ["Ethernet8", "Ethernet12", "Ethernet14", "Ethernet16"]
        .map(|port| (1..=4).filter_map(|lane| sonic.value(port, OpticRxPowerDbm, lane)).collect::<Vec<_>>());
    assert_eq!(lanes, [vec![-1.0, -2.0], vec![-3.0], vec![-4.0], vec![-1.0, -2.0, -3.0, -4.0]]);
    assert_eq!(sonic.value("Ethernet14", OpticTemperatureCelsius, None), Some(50.0));
    assert_eq!(
        ["Ethernet14", "Ethernet16"].map(|port| sonic.fact(port, ModuleSerial)),
        [Some("S1".into()), None]
    );
}

#[test]
fn an_empty_sonic_row_is_no_data_and_never_zeros() {
    let mut sonic = Bench::new("sonic");
    sonic.set(
        "/LLDP_ENTRY_TABLE",
        json(r#"{"Ethernet0":{"lldp_rem_sys_name":"gpu001"},"Ethernet4":{"lldp_rem_sys_name":"gpu002"}}"#),
    );
    sonic.set("/COUNTERS/Ethernet*", json(r#"{"Ethernet0":{}}"#)).sent();
    sonic.set("/LLDP_ENTRY_TABLE", json(r#"{"Ethernet0":{}}"#));
    assert_eq!(
        ["Ethernet0", "Ethernet4"].map(|port| sonic.fact(port, NeighborName)),
        [None, Some("gpu002".into())]
    );
    assert_eq!(sonic.counts().samples, 0);
}

#[test]
fn sonic_says_how_slowly_its_queue_counters_refresh() {
    let mut sonic = Bench::new("sonic");
    assert_eq!(sonic.fact("", QueueRefreshSeconds).unwrap(), "10");
    sonic.set(
        "/FLEX_COUNTER_TABLE",
        json(r#"{"QUEUE":{"POLL_INTERVAL":"1000"},"WRED_ECN_QUEUE":{"POLL_INTERVAL":"2000"}}"#),
    );
    assert_eq!(sonic.fact("", QueueRefreshSeconds).unwrap(), "2");
}

#[test]
fn sonic_ecn_settings_follow_a_profile_to_a_range_of_queues() {
    let mut sonic = Bench::new("sonic");
    sonic.set("/WRED_PROFILE", json(r#"{"LOSSLESS":{"ecn":"ecn_all"}}"#));
    sonic.set("/QUEUE", json(r#"{"Ethernet0|3-4":{"wred_profile":"[WRED_PROFILE|LOSSLESS]"}}"#));
    let facts = sonic.sent().0.lock()[0].facts.clone();
    let marking: Vec<_> =
        facts.iter().filter(|fact| fact.key == EcnEnabled).map(|fact| (fact.index, &*fact.value)).collect();
    assert_eq!(marking, [(Some(3), "true"), (Some(4), "true")]);
}

#[test]
fn sonic_gives_the_ultra_ethernet_counters_and_no_total_beside_its_queues() {
    let mut sonic = Bench::new("sonic");
    let port = r#"{"Ethernet0":{"SAI_PORT_STAT_LLR_TX_REPLAY":"1","SAI_PORT_STAT_LLR_RX_REPLAY":"2",
        "SAI_PORT_STAT_LLR_TX_DISCARD":"3","SAI_PORT_STAT_LLR_RX_BAD":"4","SAI_PORT_STAT_CBFC_SENDER_CREDITS_USED":"5",
        "SAI_PORT_STAT_CBFC_SENDER_CREDITS_USED_WATERMARK":"6","SAI_PORT_STAT_DROPPED_TRIM_PACKETS":"7",
        "SAI_PORT_STAT_TRIM_PACKETS":"8"}}"#;
    sonic.set("/COUNTERS/Ethernet*", json(port));
    sonic.set("/COUNTERS/Ethernet*/Queues", json(r#"{"Ethernet0:3":{"SAI_QUEUE_STAT_TRIM_PACKETS":"8"}}"#));
    let signals = [
        LlrTxReplays,
        LlrRxReplays,
        LlrTxDiscards,
        LlrRxBadFrames,
        CbfcCreditsUsed,
        CbfcCreditsPeak,
        TrimmedDrops,
    ];
    assert_eq!(
        signals.map(|signal| sonic.value("Ethernet0", signal, None).unwrap()),
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]
    );
    assert_eq!(
        [Some(3), None].map(|queue| sonic.value("Ethernet0", TrimmedPackets, queue)),
        [Some(8.0), None]
    );
}

#[test]
fn cumulus_is_read_in_both_layouts() {
    for (pfc, fec) in [
        ("switch-priority[priority=3]/state/counters", "phy/fec/state"),
        ("state/switch-priority[priority=3]/counters", "ethernet/phy/state"),
    ] {
        let mut cumulus = Bench::new("cumulus");
        cumulus.set(
            &format!("/qos/interfaces/interface[interface-id=swp1]/{pfc}/out-pause-pkts"),
            Typed::UintVal(4),
        );
        cumulus.set(&format!("/interfaces/interface[name=swp1]/{fec}/corrected-bits"), Typed::UintVal(5));
        assert_eq!(
            (cumulus.value("swp1", PfcTxFrames, 3), cumulus.value("swp1", FecBitCorrections, None)),
            (Some(4.0), Some(5.0))
        );
    }
}

#[test]
fn a_fec_histogram_s_bins_go_by_their_upper_ends() {
    let eos = "ethernet/phys/phy[index=0]/ingress/fec/error-distribution/bins/bin[corrected-symbols-max=9]";
    let cumulus = "phy/histograms/state/rs-num-corr-err[upper-boundary=9]/count";
    for (platform, port, path) in [
        ("arista-eos", "Ethernet1", format!("{PORT}/{eos}/state/codewords")),
        ("cumulus", "swp1", format!("/interfaces/interface[name=swp1]/{cumulus}")),
    ] {
        let mut switch = Bench::new(platform);
        switch.set(&path, Typed::UintVal(4));
        assert_eq!(switch.value(port, FecHistogramCodewords, 9), Some(4.0), "{platform}");
    }
    let mut sonic = Bench::new("sonic");
    sonic.set(
        "/COUNTERS/Ethernet*",
        json(r#"{"Ethernet0":{"SAI_PORT_STAT_IF_IN_FEC_CODEWORD_ERRORS_S12":"4"}}"#),
    );
    assert_eq!(sonic.value("Ethernet0", FecHistogramCodewords, 12), Some(4.0));
}

#[test]
fn sonic_gives_a_module_s_own_error_ratios_and_none_for_a_lane_without() {
    let mut sonic = Bench::new("sonic");
    let module = r#"{"Ethernet0":{"prefec_ber_curr_media_input1":"2.4e-07","prefec_ber_curr_media_input2":"N/A",
        "prefec_ber_curr_host_input1":"0.0","esnr_media_input1":"21.5"}}"#;
    sonic.set("/TRANSCEIVER_VDM_REAL_VALUE", json(module));
    let wanted = [(OpticBer, 1), (OpticBer, 2), (OpticHostBer, 1), (OpticSnrDb, 1)];
    let read = wanted.map(|(signal, lane)| sonic.value("Ethernet0", signal, lane));
    assert_eq!(read, [Some(2.4e-7), None, Some(0.0), Some(21.5)]);
}

#[test]
fn nxos_ports_take_their_command_line_name_and_a_repeated_lane_is_one() {
    let (mut nxos, lane) =
        (Bench::new("cisco-nxos"), r#"{"index":1,"state":{"input-power":{"instant":"8.95"}}}"#);
    let optic = format!(
        r#"{{"physical-channels":{{"channel":[{lane},{lane},{lane}]}},"state":{{"date-code":"0000-00-00T00:00:00Z+00:00","serial-no":"C24  "}}}}"#
    );
    nxos.set("/components/component[name=eth1/36/2]/transceiver", json(&optic));
    assert_eq!((nxos.value("Ethernet1/36/2", OpticRxPowerDbm, 1), nxos.counts().samples), (Some(8.95), 1));
    assert_eq!(nxos.fact("Ethernet1/36/2", ModuleSerial).unwrap(), "C24");
}

#[test]
fn nxos_counts_pfc_by_queuing_class() {
    let mut nxos = Bench::new("cisco-nxos");
    let classes = r#"{"If-list":[{"name":"eth1/1","queCmap-items":{"QueuingStats-list":[
        {"cmapName":"c-out-8q-q3","pfcRxPpp":200},{"cmapName":"c-out-8q-q-default","dropPackets":9}]}}]}"#;
    nxos.set("/System/ipqos-items/queuing-items/policy-items/out-items/intf-items", json(classes));
    assert_eq!(
        (nxos.value("Ethernet1/1", PfcRxFrames, 3), nxos.value("Ethernet1/1", QueueDrops, 0)),
        (Some(200.0), Some(9.0))
    );
}

#[test]
fn a_junos_zero_outlives_its_silence_for_as_long_as_its_port_is_heard() {
    let (mut junos, counters) = (Bench::new("junos"), "/interfaces/interface[name=et-0/0/0]/state/counters");
    junos.set(counters, json(r#"{"in-discards":"0","out-discards":"1","in-octets":"1"}"#));
    for _ in 0..20 {
        junos.pass(1).set(counters, json(r#"{"in-octets":"1"}"#));
    }
    assert_eq!(
        [RxDiscards, TxDiscards].map(|signal| junos.value("et-0/0/0", signal, None)),
        [Some(0.0), None]
    );
    assert_eq!(junos.pass(60).value("et-0/0/0", RxDiscards, None), None);
}

#[test]
fn junos_sensors_answer_elsewhere_and_with_nameless_elements() {
    let mut junos = Bench::new("junos");
    let peak = one("egress/[queue-number=2]/peak-buffer-occupancy-bytes", Typed::UintVal(416));
    junos.take(under("/junos/system/linecard/qmon-sw/[name=xe-0/0/0:0]", peak));
    junos.set(
        "/interfaces/interface[name=et-0/0/1]/optics/lanediags/lane[lane_number=0]/lane_laser_bias_current",
        Typed::FloatVal(90.0),
    );
    assert_eq!(
        (junos.value("xe-0/0/0:0", QueuePeakBytes, 2), junos.value("et-0/0/1", OpticBiasAmperes, 1)),
        (Some(416.0), Some(0.09))
    );
}

#[test]
fn srlinux_qos_names_lead_to_ports_and_a_lone_lane_is_lane_one() {
    let (mut srlinux, uplink) = (Bench::new("srlinux"), "/qos/interfaces/interface[interface-id=uplink]");
    for (queue, marks) in [("unicast-3", 4), ("multicast-3", 900)] {
        let path = format!(
            "{uplink}/output/queues/queue[queue-name={queue}]/queue-statistics/aggregate-statistics/ecn-marked-packets"
        );
        srlinux
            .set(&path, Typed::UintVal(marks))
            .set(&format!("/qos/queues/queue[name={queue}]/queue-index"), Typed::UintVal(3));
    }
    srlinux.set(&format!("{uplink}/interface-ref/interface"), text("ethernet-1/1"));
    srlinux.set(
        "/interface[name=ethernet-1/1]",
        json(r#"{"ethernet":{"port-speed":"1T"},"transceiver":{"input-power":{"latest-value":"-2.5"}}}"#),
    );
    let series = [(EcnMarkedPackets, Some(3)), (SpeedBps, None), (OpticRxPowerDbm, Some(1))];
    assert_eq!(
        series.map(|(signal, index)| srlinux.value("ethernet-1/1", signal, index).unwrap()),
        [4.0, 1e12, -2.5]
    );
}

#[test]
fn a_neighbours_own_name_beats_a_newer_placeholder() {
    let mut switch = Bench::new("openconfig");
    for (id, name) in [(1, "gpu001"), (2, "localhost")] {
        let path = format!("/lldp{PORT}/neighbors/neighbor[id={id}]/state/system-name");
        switch.set(&path, text(name));
    }
    assert_eq!(switch.fact("Ethernet1", NeighborName).unwrap(), "gpu001");
}
