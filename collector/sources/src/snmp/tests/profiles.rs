use Signal::*;

use super::*;

fn detect(object_id: &str, description: &str) -> &'static str {
    let object_id = if object_id.is_empty() {
        Datum::Absent
    } else {
        Datum::Oid(arcs(&format!("1.3.6.1.4.1.{object_id}")))
    };
    &Identity::new(&[text(description), object_id]).profile(None, &PROFILES.snmp).unwrap().name
}

#[test]
fn the_platform_is_detected() {
    for (object_id, description, profile) in [
        ("30065.1.3011", "", "arista-eos"),
        ("30065.1.3011", "SONiC Software Version", "sonic"),
        ("9.12.3.1.3.1", "Cisco NX-OS(tm)", "cisco-nxos"),
        ("9.12.3.1.3.1", "Cisco SAN", "standard"),
        ("2636.1.1.1.4", "", "junos"),
        ("", "Onyx,SN2700", "onyx"),
        ("8072.3.2.10", "Cumulus Linux", "cumulus"),
        ("8072.3.2.10", "SONiC Software Version", "sonic"),
        ("4413.1.2.1", "SONiC Software Version", "dell-sonic"),
        ("674.11000.5000.100.2.1", "", "dell-os10"),
        ("8072.3.2.10", "Linux gpu001", "standard"),
    ] {
        assert_eq!(detect(object_id, description), profile, "{object_id} {description}");
    }
}

#[test]
fn a_table_that_cannot_work_is_refused() {
    for (table, complaint) in [
        ("entry = 'ifTable'\ncolumns = {}", "is not an OID"),
        ("entry = '1.3'\nindex = 'index'\ncolumns = {}", "must have `port`"),
        ("entry = '1.3'\nindex = 'port.queue'\ncolumns = {}", "\"queue\" is not port"),
        ("entry = '1.3'\ncolumns = { x = 'rx_bytes' }", "is not a column"),
        ("entry = '1.3'\ncolumns = { '4/1' = 'rx_bytes' }", "column/kind"),
        ("entry = '1.3'\nindex = 'port.index'\ncolumns = { 1 = 'rx_bytes' }", "rx_bytes has no index"),
    ] {
        let error = toml::from_str::<Dialect>(&format!("[tables.t]\n{table}")).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn every_vendor_has_sent_and_received_the_right_way_round() {
    for (profile, port, entry, sent, received, priority) in [
        ("standard", "Ethernet0", "1.3.111.2.802.1.1.21.1.1.1", "2.1", "3.1", None),
        ("arista-eos", "Ethernet1", "1.3.6.1.4.1.30065.3.11.1.1.1", "3.1.3", "4.1.3", Some(3)),
        ("cisco-nxos", "Ethernet1/1", "1.3.6.1.4.1.9.9.813.1.1.1", "1.1", "2.1", None),
        ("cisco-nxos", "Ethernet1/1", "1.3.6.1.4.1.9.9.813.1.2.1", "2.1.3", "3.1.3", Some(3)),
        ("sonic", "Ethernet0", "1.3.6.1.4.1.9.9.813.1.2.1", "2.1.3", "3.1.3", Some(3)),
        ("junos", "et-0/0/0", "1.3.6.1.4.1.2636.3.15.11.1", "3.1.3", "4.1.3", Some(3)),
        ("onyx", "Eth1/1", "1.3.6.1.4.1.33049.15.1.2.1", "5.1.3", "3.1.3", Some(3)),
        ("onyx", "Eth1/1", "1.3.6.1.4.1.33049.15.1.1.1", "15.1.3", "8.1.3", Some(3)),
        ("cumulus", "swp1", "1.3.6.1.4.1.40310.2.2.3.1", "11.1", "10.1", Some(3)),
    ] {
        let switch = Switch::new(profile, &[(1, port)]);
        switch.count(entry, sent, 7);
        switch.count(entry, received, 11);
        switch.read().await;
        let frames = [PfcTxFrames, PfcRxFrames].map(|signal| switch.value(port, signal, priority));
        assert_eq!(frames, [Some(7.0), Some(11.0)], "{profile} {entry}");
    }
}

#[tokio::test]
async fn vendor_tables_give_their_signals_in_base_units() {
    for (profile, oid, signal, index, expected) in [
        ("arista-eos", "30065.3.11.1.2.1.4.1.0.3", PfcWatchdogTrips, Some(3), 2000.0),
        ("arista-eos", "30065.3.6.1.2.1.5.1.3.0", QueueTxBytes, Some(3), 2000.0),
        ("arista-eos", "30065.3.6.1.1.1.3.1.3", IngressDrops, Some(3), 2000.0),
        ("arista-eos", "30065.3.15.1.1.1.8.1", LinkDowns, None, 1000.0),
        ("cisco-nxos", "9.9.813.1.3.1.3.1.3", PfcWatchdogTrips, Some(3), 2000.0),
        ("cisco-nxos", "9.9.813.1.4.1.2.1.3", PfcRxPauseSeconds, Some(3), 0.002),
        ("cisco-nxos", "9.9.813.1.4.1.3.1.3", PfcTxPauseSeconds, Some(3), 0.002),
        ("cisco-nxos", "9.9.580.1.5.5.1.4.1.1.3.11", IngressDrops, Some(3), 2000.0),
        ("cisco-nxos", "9.9.580.1.5.5.1.4.1.2.8.5", QueueDrops, Some(7), 2000.0),
        ("junos", "2636.3.15.4.1.53.1.3", QueueDrops, Some(3), 2000.0),
        ("junos", "2636.3.3.1.1.26.1", LinkDowns, None, 1000.0),
        ("onyx", "33049.15.1.2.1.4.1.3", PfcRxPauseSeconds, Some(3), 2.0),
        ("onyx", "33049.15.1.2.1.6.1.3", PfcTxPauseSeconds, Some(3), 2.0),
        ("onyx", "33049.15.1.3.1.6.1.2", IngressDrops, None, 2000.0),
        ("cumulus", "40310.2.2.6.1.7.1.3", EcnMarkedPackets, Some(3), 2000.0),
        ("cumulus", "40310.2.2.4.1.12.1", QueueDrops, Some(3), 2000.0),
        ("cumulus", "40310.2.2.5.1.3.1", LinkDowns, None, 2000.0),
    ] {
        let switch = Switch::new(profile, &[(1, "swp1")]);
        switch.count("1.3.6.1.4.1", oid, 2000);
        switch.read().await;
        assert_eq!(switch.value("swp1", signal, index), Some(expected), "{profile} {oid}");
    }
}

#[tokio::test]
async fn a_pfc_total_is_left_out_only_where_priorities_are_given() {
    let switch = Switch::new("arista-eos", &[(1, "Ethernet1"), (2, "Ethernet2")]);
    switch.count("1.3.111.2.802.1.1.21.1.1.1", "3.1", 9);
    switch.count("1.3.111.2.802.1.1.21.1.1.1", "3.2", 4);
    switch.count("1.3.6.1.4.1.30065.3.11.1.1.1", "4.1.3", 9);
    switch.read().await;
    assert_eq!(switch.value("Ethernet1", PfcRxFrames, None), None);
    assert_eq!(switch.value("Ethernet1", PfcRxFrames, Some(3)), Some(9.0));
    assert_eq!(switch.value("Ethernet2", PfcRxFrames, None), Some(4.0));
}

#[tokio::test]
async fn sonic_port_totals_and_lag_rows_are_not_read() {
    let switch = Switch::new("sonic", &[(1, "Ethernet0")]);
    switch.add_interface(1001, "PortChannel1", 161);
    switch.count("1.3.6.1.4.1.9.9.813.1.1.1", "2.1", 5);
    switch.count("1.3.6.1.4.1.9.9.813.1.2.1", "3.1001.3", 5);
    switch.read().await;
    assert_eq!(switch.history("Ethernet0", PfcRxFrames), []);
    assert_eq!(switch.history("PortChannel1", PfcRxFrames), []);
}

#[tokio::test]
async fn sonic_queues_count_from_one_and_add_multicast_to_unicast() {
    let switch = Switch::new("sonic", &[(1, "Ethernet0")]);
    for (kind, count) in [(5, 30), (6, 45_000), (7, 2)] {
        switch.count("1.3.6.1.4.1.9.9.580.1.5.5.1", format!("4.1.2.4.{kind}"), count);
    }
    switch.read().await;
    assert_eq!(switch.value("Ethernet0", QueueDrops, Some(3)), Some(32.0));
}

#[tokio::test]
async fn sonic_ports_have_the_name_of_the_command_line_and_not_the_alias() {
    let switch = Switch::new("sonic", &[(5, "etp2"), (10_000, "eth0")]);
    switch.read().await;
    assert_eq!(switch.fact("Ethernet4", FactKey::Alias).as_deref(), Some("etp2"));
    assert_eq!(switch.value("eth0", LinkUp, None), Some(1.0));
}

#[tokio::test]
async fn a_platform_that_caches_is_polled_no_faster_and_says_so() {
    let switch = Switch::new("sonic", &[(1, "Ethernet0")]);
    switch.read().await;
    assert_eq!(switch.session().period().as_secs(), 5);
    assert_eq!(switch.capture.fact(None, FactKey::PortRefreshSeconds).as_deref(), Some("5"));
    assert_eq!(switch.capture.fact(None, FactKey::QueueRefreshSeconds).as_deref(), Some("10"));
}

#[tokio::test]
async fn arista_ecn_marks_are_left_out_where_counting_is_off() {
    let switch = Switch::new("arista-eos", &[(1, "Ethernet1")]);
    for (queue, enabled, marks) in [(2, 2, 0), (3, 1, 8)] {
        switch.int("1.3.6.1.4.1.30065.3.13.1.9.1", format!("3.1.{queue}"), enabled);
        switch.count("1.3.6.1.4.1.30065.3.13.1.9.1", format!("4.1.{queue}"), marks);
    }
    switch.read().await;
    assert_eq!(
        [2, 3].map(|queue| switch.value("Ethernet1", EcnMarkedPackets, Some(queue))),
        [None, Some(8.0)]
    );
}

#[tokio::test]
async fn junos_units_are_not_ports_and_ports_are_known_by_if_index() {
    let switch = Switch::new("junos", &[(507, "et-0/0/0")]);
    switch.add_interface(508, "et-0/0/0.0", 53);
    switch.read().await;
    assert_eq!(switch.fact("et-0/0/0", FactKey::Alias).as_deref(), Some("507"));
    assert_eq!(switch.history("et-0/0/0.0", LinkUp), []);
}

#[tokio::test]
async fn a_server_with_only_a_loopback_is_read_and_says_so() {
    let switch = Switch::new("standard", &[]);
    switch.set("1.3.6.1.2.1.1.1", 0, text("Linux gpu001 6.1"));
    switch.add_interface(1, "lo", 24);
    switch.read().await;
    assert!(switch.feed.status().up && switch.noted("no Ethernet or InfiniBand port"));
    assert_eq!(switch.capture.fact(None, FactKey::Role).as_deref(), Some("host"));
}
