//! Other collectors' output, from a page or from messages to the values that are delivered.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{FactKey, Input};

use super::*;
use crate::feed::testing::Capture;
use crate::scrape::ImportedPages;
use crate::{Address, Failure, Feed, Profiles, Target};

static PROFILES: LazyLock<Arc<Profiles>> = LazyLock::new(|| Arc::new(Profiles::load(None).unwrap()));

/// What was read, and whether the last page held a new reading.
struct Read {
    feed: Feed,
    capture: Arc<Capture>,
    last: Result<bool, Failure>,
}

impl Read {
    fn devices(&self) -> Vec<String> {
        let batches = self.capture.0.lock();
        let names: std::collections::BTreeSet<_> =
            batches.iter().map(|batch| batch.device.to_string()).collect();
        names.into_iter().collect()
    }

    fn value(&self, port: &str, signal: Signal) -> Option<f64> {
        self.capture.value(port, signal, None)
    }

    fn notes(&self) -> String {
        self.feed.status().notes.join("\n")
    }
}

fn pages(pages: &[impl AsRef<str>]) -> Read {
    let (feed, capture) = Capture::feed(Target::new("http://collector/metrics".parse().unwrap()), true);
    let mut reader = ImportedPages::new(&feed, &PROFILES);
    let outcomes: Vec<_> = pages.iter().map(|page| reader.deliver(page.as_ref())).collect();
    drop(reader);
    Read { feed, capture, last: outcomes.last().unwrap().clone() }
}

fn replayed(records: Records) -> Capture {
    let batches = records.filter_map(|record| match record.unwrap().input {
        Input::Batch(batch) => Some(batch),
        _ => None,
    });
    Capture(batches.collect::<Vec<_>>().into())
}

fn captured(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/import/captures").join(name)
}

fn assert_the_captured_port(capture: &Capture, name: &str, received: u64) {
    let values = [(RxBytes, None), (PfcRxFrames, Some(3))]
        .map(|(signal, index)| capture.value("Ethernet1", signal, index));
    assert_eq!(values, [Some(received as f64), Some(6_649_751.0)], "{name}");
}

#[test]
fn captured_pages() {
    for (name, received, device) in [
        ("gnmic.prom", 705_403_784_978, "leaf01"),
        ("telegraf-gnmi.prom", 781_766_770_075, "127.0.0.1"),
        ("telegraf-snmp.prom", 703_932_623_643, "127.0.0.1"),
    ] {
        let read = pages(&[std::fs::read_to_string(captured(name)).unwrap()]);
        assert_the_captured_port(&read.capture, name, received);
        // gnmic's page has a neighbour's name before the device's own.
        assert_eq!(read.devices(), [device]);
    }
}

#[test]
fn captured_messages() {
    for (name, received, neighbour) in [
        ("gnmic-event.json", 656_551_938_507, Some("gpu001")),
        ("gnmic.json", 656_551_938_507, Some("gpu001")),
        ("telegraf-gnmi.lp", 734_373_379_901, Some("gpu001")),
        ("telegraf-gnmi.json", 746_607_658_114, Some("gpu001")),
        ("telegraf-snmp.lp", 668_518_808_455, None),
        ("telegraf-snmp.json", 681_451_401_977, None),
    ] {
        assert!(is_saved_stream(&captured(name)), "{name}");
        let records = file_records(&captured(name), "default", Target::new(Address::Host), PROFILES.clone());
        let capture = replayed(records.unwrap());
        assert_the_captured_port(&capture, name, received);
        assert_eq!(capture.value("Ethernet1", LinkUp, None), Some(1.0), "{name}");
        assert_eq!(capture.fact(Some("Ethernet1"), FactKey::NeighborName).as_deref(), neighbour, "{name}");
    }
}

#[test]
fn a_protobuf_message_needs_its_key_and_a_garbled_one_costs_only_itself() {
    let topic = |key: &str| {
        let (file, mut payloads) = (std::fs::read(captured("gnmic.proto.bin")).unwrap(), vec![vec![0xff; 9]]);
        let mut rest = &file[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let payload;
            (payload, rest) = after.split_at(u16::from_be_bytes(*length).into());
            payloads.push(payload.to_vec());
        }
        let messages: Vec<_> =
            payloads.into_iter().map(|payload| Ok(Message { key: key.into(), payload, at: None })).collect();
        topic_records(vec![messages.into_iter()], "default", Target::new(Address::Host), PROFILES.clone())
    };
    assert_the_captured_port(&replayed(topic("leaf01:::ports")), "proto", 656_551_938_507);
    let refusal = topic("").find_map(Result::err).unwrap().to_string();
    assert!(refusal.contains("no label names its device"), "{refusal}");
}

#[test]
fn a_time_may_be_text_and_a_first_message_with_none_does_not_start_the_replay_in_1970() {
    let message = |time: &str| {
        let (tags, path) = (
            r#"{"source": "leaf1", "interface_name": "Ethernet1"}"#,
            "/interfaces/interface/state/counters/in-octets",
        );
        let payload = format!(r#"{{"timestamp": {time}, "tags": {tags}, "values": {{"{path}": 7}}}}"#).into();
        Ok(Message { payload, ..Message::default() })
    };
    let partition = ["null", r#""1790000000000""#].map(message).into_iter();
    let mut records = topic_records(vec![partition], "default", Target::new(Address::Host), PROFILES.clone());
    assert_eq!(records.next().unwrap().unwrap().at, fabricscope_model::Time::from_secs(1_790_000_000));
}

fn octets(prefix: &str, labels: &str, value: impl std::fmt::Display) -> String {
    format!(
        "{prefix}interfaces_interface_state_counters_in_octets{{source=\"leaf1:6030\",{labels}}} {value}\n"
    )
}

const PORT: &str = "interface_name=\"Ethernet1\"";

#[test]
fn a_sites_prefix_and_its_name_for_the_port_label_do_not_matter() {
    for (prefix, labels) in
        [("", PORT), ("acme_dc1_", "ifName=\"Ethernet1\""), ("gnmic_openconfig_", "port=\"Ethernet1\"")]
    {
        let read = pages(&[octets(prefix, labels, 7)]);
        assert_eq!(
            (read.devices(), read.value("Ethernet1", RxBytes)),
            (vec!["leaf1".into()], Some(7.0)),
            "{prefix}"
        );
    }
}

#[test]
fn what_cannot_be_placed_is_named_and_not_guessed() {
    let read = pages(&[octets("a_", PORT, 7) + &octets("b_", "cable=\"Ethernet1\"", 9)]);
    assert_eq!(read.value("Ethernet1", RxBytes), Some(7.0));
    assert!(
        read.notes()
            .contains("b_interfaces_interface_state_counters_in_octets is left out: no label names its port")
    );
    assert_eq!(read.feed.status().counts.unmapped, 1);
}

#[test]
fn a_subinterface_is_not_its_port() {
    let name = "interfaces_interface_subinterfaces_subinterface_state_counters_in_octets";
    let read = pages(&[format!("{name}{{source=\"leaf1\",{PORT},subinterface_index=\"0\"}} 9\n")]);
    assert_eq!(read.value("Ethernet1", RxBytes), None);
}

#[test]
fn rates_are_not_taken_for_counters() {
    for page in [octets("rate_", PORT, 7), octets("job:", PORT, 7), octets("", PORT, 7.5)] {
        let refusal = pages(&[&page]).last.unwrap_err().detail;
        assert!(refusal.contains("it is a rate"), "{page}: {refusal}");
    }
    let read = pages(&[90, 80, 85, 70, 60, 99].map(|value| octets("", PORT, value)));
    assert!(read.notes().contains("it is a rate") && read.value("Ethernet1", RxBytes) != Some(99.0));
}

#[test]
fn a_page_that_stands_still_is_no_new_reading() {
    assert_eq!(pages(&[7, 8].map(|value| octets("", PORT, value))).last, Ok(true));
    assert_eq!(pages(&[7, 7].map(|value| octets("", PORT, value))).last, Ok(false));
}

#[test]
fn a_state_in_the_sites_own_numbers_is_unknown() {
    for (code, up) in [(1, Some(1.0)), (0, Some(0.0)), (2, None)] {
        let state =
            format!("interfaces_interface_state_oper_status{{source=\"leaf1:6030\",{PORT}}} {code}\n");
        assert_eq!(pages(&[octets("", PORT, 7) + &state]).value("Ethernet1", LinkUp), up);
    }
}

#[test]
fn a_page_of_something_else_is_shown_by_example() {
    let refusal = pages(&["go_goroutines 7\nnginx_requests_total 9\n"]).last.unwrap_err().detail;
    assert!(refusal.ends_with("It has nginx_requests_total, go_goroutines"), "{refusal}");
}

#[test]
fn a_list_inside_json_is_not_read_by_position_and_the_advice_subscribes_to_it() {
    let series = |name: &str, value| {
        let labels = r#"interface_interface_id="ethernet-1/1",interface_name="ethernet-1/1",source="leaf1""#;
        format!("{name}{{{labels}}} {value}\n")
    };
    let first_entry =
        "srl_nokia_qos_qos_interfaces_interface_pfc_statistics_pfc_priority_0_pfc_pause_frames_received";
    let read =
        pages(&[series("srl_nokia_interfaces_interface_statistics_in_octets", 7) + &series(first_entry, 9)]);
    assert_eq!(read.capture.value("ethernet-1/1", PfcRxFrames, Some(0)), None);
    let advice = &read.feed.recognised()[0].to_add;
    for list in ["/qos/interfaces/interface/pfc/statistics/pfc-priority", "/system/lldp/interface/neighbor"] {
        assert!(advice.contains(&format!("- native:{list}\n")), "{advice}");
    }
}

#[test]
fn infiniband_exporter_gives_bytes_speed_and_cabling() {
    let read = pages(&[r#"infiniband_switch_info{guid="0x7cfe9003009ce5b0",lid="1",switch="leaf1"} 1
infiniband_switch_port_transmit_data_bytes_total{guid="0x7cfe9003009ce5b0",port="1"} 1.4e+10
infiniband_switch_port_rate_bytes_per_second{guid="0x7cfe9003009ce5b0",port="1"} 1.25e+10
infiniband_switch_port_link_downed_total{guid="0x7cfe9003009ce5b0",port="1"} 255
infiniband_switch_uplink_info{guid="0x7cfe9003009ce5b0",port="1",switch="leaf1",uplink="gpu1 mlx5_0",uplink_guid="0x7cfe9003003b4bde",uplink_port="1",uplink_type="CA"} 1
"#]);
    assert_eq!(read.devices(), ["leaf1"]);
    // A count of downs that has stuck is no count.
    assert_eq!(
        [TxBytes, SpeedBps, LinkDowns].map(|signal| read.value("1", signal)),
        [Some(1.4e10), Some(1e11), None]
    );
    let neighbour =
        [FactKey::NeighborName, FactKey::NeighborPort].map(|key| read.capture.fact(Some("1"), key));
    assert_eq!(neighbour, [Some("gpu1".into()), Some("mlx5_0/1".into())]);
}

#[test]
fn ufm_gives_data_in_words_and_its_scaled_values_are_not_read() {
    let labels = r#"{node_guid="c42a103007ab890",port_guid="c42a103007ab890",port_num="7"}"#;
    let read = pages(&[format!(
        "PortXmitDataExtended{labels} 100 1790000000000\nInfiniband_MBIn{labels} 5 1790000000000\n"
    )]);
    assert_eq!(read.devices(), ["node-0c42a103007ab890"]);
    assert_eq!([TxBytes, RxBytes].map(|signal| read.value("7", signal)), [Some(400.0), None]);
}
