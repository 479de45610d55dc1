use Signal::*;

use super::*;

const ENTITY: &str = "1.3.6.1.2.1.47.1.1.1.1";
const SENSOR: &str = "1.3.6.1.2.1.99.1.1.1";
const CISCO_SENSOR: &str = "1.3.6.1.4.1.9.9.91.1.1.1.1";
const JUNOS_MODULE: &str = "1.3.6.1.4.1.2636.3.60.1.1.1.1";
const JUNOS_LANE: &str = "1.3.6.1.4.1.2636.3.60.1.2.1.1";

impl Switch {
    /// `columns` are type, scale, precision, value and perhaps status.
    fn sensor(&self, table: &str, entity: u32, description: &str, columns: &[i64]) {
        if !description.is_empty() {
            self.set(ENTITY, format!("2.{entity}"), text(description));
        }
        for (column, &value) in (1..).zip(columns) {
            self.int(table, format!("{column}.{entity}"), value);
        }
    }

    fn rx_power(&self, port: &str, lane: u8) -> Option<f64> {
        self.value(port, OpticRxPowerDbm, Some(lane))
    }
}

#[tokio::test]
async fn watts_become_dbm_and_sentinels_are_no_readings() {
    let switch = Switch::new("arista-eos", &[(5, "Ethernet5")]);
    for (value, status, expected) in [
        (1000, 1, Some(-10.0)),
        (0, 1, Some(-40.0)),
        (-1_000_000_000, 1, Some(-40.0)),
        (1_000_000_000, 1, None),
        (0, 2, None),
    ] {
        switch.capture.0.lock().clear();
        switch.sensor(SENSOR, 7, "DOM RX Power Sensor for Ethernet5", &[6, 8, 4, value, status]);
        switch.read().await;
        assert_eq!(switch.rx_power("Ethernet5", 1), expected, "{value} with status {status}");
    }
}

#[tokio::test]
async fn zero_dbm_is_a_reading_only_on_a_lit_port() {
    let switch = Switch::new("cisco-nxos", &[(1, "Ethernet1/1"), (2, "Ethernet1/2"), (3, "Ethernet1/3")]);
    switch.int(IF, "8.2", 2);
    for (port, bias) in [(1, 7000), (2, 7000), (3, 0)] {
        let name = |what| format!("Ethernet1/{port} Lane 1 Transceiver {what} Sensor");
        switch.sensor(CISCO_SENSOR, port * 10, &name("Receive Power"), &[14, 8, 0, 0]);
        switch.sensor(CISCO_SENSOR, port * 10 + 1, &name("Bias Current"), &[5, 7, 0, bias]);
        switch.sensor(CISCO_SENSOR, port * 10 + 2, &name("Temperature"), &[8, 8, 0, 30_855]);
    }
    switch.read().await;
    assert_eq!(
        [1, 2, 3].map(|port| switch.rx_power(&format!("Ethernet1/{port}"), 1)),
        [Some(0.0), None, None]
    );
    assert_eq!(switch.value("Ethernet1/3", OpticTemperatureCelsius, None), Some(30.855));
}

#[tokio::test]
async fn a_sensor_without_an_entity_is_counted_and_given_no_port() {
    let switch = Switch::new("cisco-nxos", &[(1, "Ethernet1/1")]);
    switch.sensor(CISCO_SENSOR, 1, "", &[14, 8, 0, -1931, 1]);
    switch.read().await;
    assert_eq!((switch.rx_power("Ethernet1/1", 1), switch.feed.status().counts.unmapped), (None, 1));
}

#[tokio::test]
async fn any_platform_finds_a_sensor_through_its_parents_alias() {
    let switch = Switch::new("standard", &[(9, "port9")]);
    switch.sensor(SENSOR, 3, "Rx power, lane 2", &[6, 8, 4, 1000, 1]);
    switch.int(ENTITY, "4.3", 2);
    switch.int(ENTITY, "4.2", 1);
    switch.set(ENTITY, "11.2", text("S123  "));
    switch.set("1.3.6.1.2.1.47.1.3.2.1", "2.1.0", Datum::Oid(arcs(&format!("{IF}.1.9"))));
    switch.read().await;
    assert_eq!(switch.rx_power("port9", 2), Some(-10.0));
    assert_eq!(switch.fact("port9", FactKey::ModuleSerial).as_deref(), Some("S123"));
}

#[tokio::test]
async fn arista_lanes_go_to_the_port_that_uses_them() {
    let switch = Switch::new("arista-eos", &[(1, "Ethernet52/1"), (3, "Ethernet52/3"), (7, "Ethernet3/7")]);
    for lane in 1..=4 {
        switch.sensor(
            SENSOR,
            lane,
            &format!("DOM RX Power Sensor for Ethernet52/{lane}"),
            &[6, 8, 4, 1000, 1],
        );
    }
    switch.sensor(SENSOR, 5, "DOM Temperature Sensor for Ethernet52", &[8, 9, 1, 229, 1]);
    switch.sensor(SENSOR, 11, "DOM RX Power Sensor for Ethernet3/7", &[6, 8, 4, 1000, 1]);
    switch.int(ENTITY, "4.11", 10);
    switch.set(ENTITY, "2.10", text("Xcvr for Ethernet3/7"));
    switch.set(ENTITY, "11.10", text("S1"));
    switch.read().await;
    let lanes = |port| (1..=8).filter(|&lane| switch.rx_power(port, lane).is_some()).collect::<Vec<_>>();
    assert_eq!(["Ethernet52/1", "Ethernet52/3", "Ethernet3/7"].map(lanes), [vec![1, 2], vec![3, 4], vec![1]]);
    assert_eq!(switch.value("Ethernet52/3", OpticTemperatureCelsius, None), Some(22.9));
}

#[tokio::test]
async fn an_arista_lane_need_not_be_an_interface() {
    let switch = Switch::new("arista-eos", &[(5, "Ethernet5")]);
    switch.sensor(SENSOR, 1, "DOM RX Power Sensor for Ethernet5/2", &[6, 8, 4, 1000, 1]);
    switch.read().await;
    assert_eq!(switch.rx_power("Ethernet5", 2), Some(-10.0));
}

#[tokio::test]
async fn the_lanes_of_a_breakout_are_divided_among_its_ports() {
    let switch = Switch::new("cisco-nxos", &[(1, "Ethernet1/1/1"), (2, "Ethernet1/1/2")]);
    for lane in 1..=4 {
        let name = format!("Ethernet1/1 Lane {lane} Transceiver Receive Power Sensor");
        switch.sensor(CISCO_SENSOR, lane, &name, &[14, 8, 0, -2000]);
    }
    switch.read().await;
    assert_eq!([2, 3].map(|lane| switch.rx_power("Ethernet1/1/2", lane)), [None, Some(-2.0)]);
}

#[tokio::test]
async fn junos_gives_lanes_from_one_and_nothing_for_an_empty_cage() {
    let switch = Switch::new("junos", &[(1, "et-0/0/1"), (2, "et-0/0/2"), (3, "xe-0/0/3")]);
    for (port, rx, temperature, lanes) in [(1, 0, 35, 4), (2, 0, 0, 1), (3, -250, 30, 1)] {
        for (column, value) in [(5, rx), (8, temperature), (30, lanes)] {
            switch.int(JUNOS_MODULE, format!("{column}.{port}"), value);
        }
        switch.int(JUNOS_LANE, format!("6.{port}.0"), if lanes > 1 { -1329 } else { 0 });
    }
    switch.read().await;
    let powers = ["et-0/0/1", "et-0/0/2", "xe-0/0/3"].map(|port| switch.rx_power(port, 1));
    assert_eq!(powers, [Some(-13.29), None, Some(-2.5)]);
    assert_eq!(switch.value("et-0/0/2", OpticTemperatureCelsius, None), None);
}

#[tokio::test]
async fn limits_whose_low_is_not_below_their_high_are_dropped() {
    let switch = Switch::new("junos", &[(1, "et-0/0/1"), (2, "et-0/0/2")]);
    for (port, limits) in [(1, [450, -1349, 816, 816, 9, 1]), (2, [816, 816, 816, 816, 9, 1])] {
        (9..)
            .zip(limits)
            .for_each(|(column, limit)| switch.int(JUNOS_MODULE, format!("{column}.{port}"), limit));
    }
    switch.read().await;
    assert_eq!(switch.fact("et-0/0/1", FactKey::RxPowerLowAlarm).as_deref(), Some("-13.49"));
    assert_eq!(switch.fact("et-0/0/1", FactKey::RxPowerLowWarning), None);
    assert_eq!(switch.fact("et-0/0/2", FactKey::BiasHighAlarm), None, "most of its limits are nonsense");
}

#[tokio::test]
async fn a_module_that_is_pulled_takes_its_series_with_it() {
    let switch = Switch::new("sonic", &[(53, "Ethernet52")]);
    switch.sensor(SENSOR, 1_000_005_332, "DOM RX Power Sensor for etp14/2", &[6, 8, 4, 1000, 1]);
    let session = switch.session();
    let (mut poller, mut surveyor) = start(&session).await;
    assert_eq!(switch.rx_power("Ethernet52", 2), Some(-10.0));
    switch.remove(SENSOR);
    resurvey(&mut poller, &mut surveyor).await;
    assert_eq!(switch.rx_power("Ethernet52", 2), None);
}
