//! What notifications mean, on any platform.

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;
use fabricscope_proto::gnmi::{Decimal64, Path, ScalarArray};
use proptest::prelude::*;

use super::*;
use crate::FailureKind;

const OCTETS: &str = "/interfaces/interface[name=Ethernet1]/state/counters/in-octets";
const LINK: &str = "/interfaces/interface[name=Ethernet1]/state/oper-status";
const LANE: &str =
    "/components/component[name=Ethernet1]/transceiver/physical-channels/channel[index=1]/state";
const NEIGHBORS: &str = "/lldp/interfaces/interface[name=Ethernet1]/neighbors";

fn standard() -> Bench {
    Bench::new("openconfig")
}

#[test]
fn prefix_and_path_join_wherever_they_are_split() {
    let (mut bench, whole) = (standard(), OCTETS.parse::<Path>().unwrap().elem);
    for split in 0..=whole.len() {
        let [prefix, path] =
            [&whole[..split], &whole[split..]].map(|elem| Path { elem: elem.into(), ..Path::default() });
        bench.take(under(&prefix.to_string(), one(&path.to_string(), Typed::UintVal(split as u64))));
        assert_eq!(bench.value("Ethernet1", RxBytes, None), Some(split as f64));
    }
}

#[test]
fn the_last_of_a_repeated_path_counts() {
    let update = [5, 7].map(|count| update(OCTETS, Typed::UintVal(count))).into();
    let mut bench = standard();
    assert_eq!(
        bench.take(Notification { update, ..Notification::default() }).value("Ethernet1", RxBytes, None),
        Some(7.0)
    );
}

#[test]
fn origins_targets_modules_and_old_style_elements_do_not_hide_a_path() {
    let mut notification = under(
        "/oc-if:interfaces",
        one("/oc-if:interface[name=Ethernet1]", json(r#"{"m:state":{"mtu":9214}}"#)),
    );
    for path in [&mut notification.prefix, &mut notification.update[0].path].into_iter().flatten() {
        (path.origin, path.target) = ("Ciena".into(), "leaf01".into());
    }
    let mut old = one("/", Typed::UintVal(9));
    old.update[0].path =
        Some(Path { element: OCTETS.split('/').skip(1).map(Into::into).collect(), ..Path::default() });
    let mut bench = standard();
    assert_eq!(bench.take(notification).fact("Ethernet1", Mtu).unwrap(), "9214");
    assert_eq!(bench.take(old).value("Ethernet1", RxBytes, None), Some(9.0));
}

#[test]
fn data_with_no_key_is_counted_and_credited_to_no_port() {
    let mut bench = standard();
    bench.set(OCTETS, Typed::UintVal(1)).sent();
    bench.set("/interfaces/interface/state/counters/in-octets", Typed::UintVal(2));
    bench.set("/interfaces/interface", json(r#"[{"state":{"counters":{"in-octets":"3"}}}]"#));
    bench.set("/system/memory/state/used", Typed::UintVal(4));
    assert_eq!((bench.counts().unmapped, history(bench.sent(), RxBytes).len()), (3, 1));
}

#[test]
fn lags_vlans_loopbacks_and_units_are_not_ports() {
    let mut bench = standard();
    for name in ["Port-Channel10", "Vlan100", "Loopback0", "Ethernet1.100", "ae0", "bond1"] {
        bench.set(&OCTETS.replace("Ethernet1", name), Typed::UintVal(1));
    }
    assert_eq!((bench.counts().samples, bench.counts().unmapped), (0, 6));
}

#[test]
fn a_delete_removes_its_subtree_and_nothing_else() {
    let mut bench = standard();
    bench.set(OCTETS, Typed::UintVal(1)).set(&OCTETS.replace("Ethernet1", "Ethernet2"), Typed::UintVal(2));
    bench.set(&format!("{PORT}/state/description"), text("to gpu001")).sent();
    bench.take(delete(PORT));
    assert_eq!((bench.value("Ethernet1", RxBytes, None), bench.fact("Ethernet1", Description)), (None, None));
    assert_eq!(bench.value("Ethernet2", RxBytes, None), Some(2.0));
}

#[test]
fn a_delete_with_an_update_is_a_replace_with_no_gap() {
    let mut bench = standard();
    bench.set(OCTETS, Typed::UintVal(1)).set(LINK, text("UP")).sent();
    bench.take(Notification { delete: delete(PORT).delete, ..one(OCTETS, Typed::UintVal(2)) });
    assert_eq!(history(bench.sent(), RxBytes), [(1.0, Quality::Good), (2.0, Quality::Good)]);
    assert_eq!(bench.value("Ethernet1", LinkUp, None), None);
}

#[test]
fn an_atomic_notification_removes_what_it_omits() {
    let (mut bench, counters) = (standard(), format!("{PORT}/state/counters"));
    bench.set(&counters, json(r#"{"in-octets":"1","out-octets":"1"}"#)).set(LINK, text("UP")).sent();
    bench.take(Notification { atomic: true, ..under(&counters, one("in-octets", Typed::UintVal(2))) });
    let values = [RxBytes, TxBytes, LinkUp].map(|signal| bench.value("Ethernet1", signal, None));
    assert_eq!(values, [Some(2.0), None, Some(1.0)]);
}

#[test]
fn an_empty_update_and_an_empty_delete_are_skipped() {
    let mut bench = standard();
    bench.set(OCTETS, Typed::UintVal(1)).sent();
    bench.take(Notification { update: vec![Update::default()], ..delete("/") });
    assert_eq!((bench.value("Ethernet1", RxBytes, None), bench.counts().bad_values), (Some(1.0), 0));
}

#[test]
fn a_sampled_value_ages_out_and_an_on_change_one_does_not() {
    let mut bench = standard();
    bench.offer(Pace::Change, one(LINK, text("UP"))).unwrap();
    assert_eq!(bench.set(OCTETS, Typed::UintVal(1)).pass(3).value("Ethernet1", RxBytes, None), Some(1.0));
    assert_eq!(bench.pass(60).value("Ethernet1", RxBytes, None), None);
    assert_eq!(bench.value("Ethernet1", LinkUp, None), Some(1.0));
    assert_eq!(bench.set(OCTETS, Typed::UintVal(2)).value("Ethernet1", RxBytes, None), Some(2.0));
}

#[test]
fn arrival_counts_and_not_the_stamp_however_old_or_out_of_order() {
    let mut bench = standard();
    bench.take(Notification { timestamp: 2_000, ..one(OCTETS, Typed::UintVal(1)) }).sent();
    bench.take(Notification { timestamp: 1_000, ..one(OCTETS, Typed::UintVal(2)) }).pass(1);
    assert_eq!(bench.value("Ethernet1", RxBytes, None), Some(2.0));
    assert_eq!(bench.capture.0.lock()[0].device_time.unwrap().nanos(), 2_000);
}

#[test]
fn a_late_slow_sample_does_not_turn_a_counter_or_a_link_back() {
    let mut bench = standard();
    bench.set(OCTETS, Typed::UintVal(9)).offer(Pace::Change, one(LINK, text("DOWN"))).unwrap();
    let stale =
        || one(&format!("{PORT}/state"), json(r#"{"oper-status":"UP","counters":{"in-octets":"8"}}"#));
    bench.offer(Pace::Slow, stale()).unwrap();
    assert_eq!(
        [RxBytes, LinkUp].map(|signal| bench.value("Ethernet1", signal, None)),
        [Some(9.0), Some(0.0)]
    );
    bench.pass(6).offer(Pace::Slow, stale()).unwrap();
    assert_eq!(bench.value("Ethernet1", LinkUp, None), Some(1.0), "a change that never came is made good");
}

#[test]
fn a_flap_inside_one_batch_keeps_both_edges_even_in_the_first() {
    let mut bench = standard();
    bench.set(LINK, text("UP")).set(LINK, text("LOWER_LAYER_DOWN")).set(LINK, text("UP"));
    assert_eq!(
        history(bench.sent(), LinkUp).iter().map(|sample| sample.0).collect::<Vec<_>>(),
        [1.0, 0.0, 1.0]
    );
}

#[test]
fn merged_link_changes_are_reported() {
    let (mut bench, mut merged) = (standard(), one(LINK, text("UP")));
    merged.update[0].duplicates = 2;
    assert_eq!(bench.take(merged).value("Ethernet1", LinkUp, None), Some(1.0));
    assert!(bench.feed.status().notes[0].contains("a flap may be hidden"));
}

#[test]
fn a_counter_stays_exact_in_every_encoding() {
    let digits = (u64::MAX - 1).to_string();
    for value in [
        Typed::UintVal(u64::MAX - 1),
        text(&digits),
        json(&digits),
        Typed::JsonVal(format!("{digits:?}").into()),
    ] {
        let mut bench = standard();
        assert_eq!(bench.set(OCTETS, value).sent().0.lock()[0].samples[0].value.as_counter(), u64::MAX - 1);
    }
}

#[test]
fn a_decimal_is_read_in_each_of_its_forms() {
    for value in [
        Typed::DoubleVal(2.32),
        Typed::FloatVal(2.32),
        Typed::DecimalVal(Decimal64 { digits: 232, precision: 2 }),
        Typed::BytesVal(2.32_f32.to_be_bytes().into()),
        json(r#""QBR64Q==""#),
        json(r#""2.32""#),
    ] {
        let mut bench = standard();
        bench.set(&format!("{LANE}/input-power/instant"), value.clone());
        assert_eq!(bench.value("Ethernet1", OpticRxPowerDbm, 1), Some(2.32), "{value:?}");
    }
}

#[test]
fn a_lane_with_no_number_is_missing_and_not_zero() {
    let power = format!("{LANE}/input-power/instant");
    for nothing in [text("N/A"), text("NA"), text("-inf"), json("null"), Typed::DoubleVal(f64::NEG_INFINITY)]
    {
        let mut bench = standard();
        assert_eq!(bench.set(&power, text("-30.0")).value("Ethernet1", OpticRxPowerDbm, 1), Some(-30.0));
        assert_eq!(bench.set(&power, nothing).value("Ethernet1", OpticRxPowerDbm, 1), None);
        assert_eq!(
            bench.set(LANE, json(r#"{"output-power":{}}"#)).value("Ethernet1", OpticTxPowerDbm, 1),
            None
        );
        assert_eq!(bench.counts().bad_values, 0);
    }
}

#[test]
fn an_empty_cage_has_no_readings() {
    let mut bench = standard();
    bench.set(&format!("{LANE}/input-power/instant"), text("0.0"));
    bench.set("/components/component[name=Ethernet1]/transceiver/state/present", text("NOT_PRESENT"));
    assert_eq!(bench.value("Ethernet1", OpticRxPowerDbm, 1), None);
}

#[test]
fn a_bad_field_or_a_cut_value_loses_only_itself_and_is_counted() {
    let (mut bench, counters) = (standard(), format!("{PORT}/state/counters"));
    bench.set(&counters, json(r#"{"in-octets":"-1","in-pkts":"lots","out-octets":"5","out-pkts":12"#));
    let values = [RxBytes, TxBytes, TxPackets].map(|signal| bench.value("Ethernet1", signal, None));
    assert_eq!((values, bench.counts().bad_values), ([None, Some(5.0), None], 3));
}

#[test]
fn json_subtrees_merge_and_take_keys_from_members_in_any_order() {
    let mut bench = standard();
    bench.set("/", json(r#"{"m:interfaces":{"interface":[{"state":{"mtu":9000},"name":"Ethernet1"}]}}"#));
    bench.set(&format!("{PORT}/state"), json(r#"{"m:state":{"description":"to \"gpu001\""}}"#));
    bench.set(
        &format!("{PORT}/ethernet/state"),
        json(r#"{"port-speed":"openconfig-if-ethernet:SPEED_2500MB"}"#),
    );
    assert_eq!(
        [Mtu, Description].map(|key| bench.fact("Ethernet1", key).unwrap()),
        ["9000", "to \"gpu001\""]
    );
    assert_eq!(bench.value("Ethernet1", SpeedBps, None), Some(2.5e9));
}

#[test]
fn json_past_the_depth_limit_refuses_the_device() {
    let failure = standard().offer(Pace::Fast, one(PORT, json(&"[".repeat(100_000)))).unwrap_err();
    assert_eq!(
        (failure.kind, &*failure.detail),
        (FailureKind::Limit, "the device sent JSON nested more than 64 deep")
    );
}

#[test]
fn endless_new_names_refuse_the_device() {
    let (mut bench, description) = (standard(), format!("{PORT}/state/description"));
    let mut offers =
        (0..40_000).map(|round| bench.offer(Pace::Fast, one(&description, text(&format!("{round:01000}")))));
    assert_eq!(offers.find_map(Result::err).unwrap().kind, FailureKind::Limit);
}

#[test]
fn the_best_path_for_a_series_wins_and_a_change_of_path_is_a_restart() {
    let (mut bench, second_best) = (standard(), format!("{PORT}/ethernet/state/counters/in-crc-errors"));
    bench.set(&second_best, Typed::UintVal(90)).sent();
    bench.set(&format!("{PORT}/state/counters/in-fcs-errors"), Typed::UintVal(7)).sent();
    bench.set(&second_best, Typed::UintVal(91));
    assert_eq!(history(bench.sent(), CrcErrors), [(90.0, Quality::Good), (7.0, Quality::Restarted)]);
}

#[test]
fn a_sum_is_sent_once_a_round() {
    let (mut bench, counters) = (standard(), format!("{PORT}/state/counters"));
    bench.set(&counters, json(r#"{"in-unicast-pkts":"10","in-multicast-pkts":"1"}"#)).sent();
    bench.set(&counters, json(r#"{"in-unicast-pkts":"20","in-multicast-pkts":"2"}"#)).device.send().unwrap();
    assert_eq!(history(&bench.capture, RxPackets), [(11.0, Quality::Good), (22.0, Quality::Good)]);
}

#[test]
fn an_optic_reaches_its_breakout_ports_whichever_arrives_first() {
    let module = "/components/component[name=cage 7]";
    let lanes = |lanes: [u64; 2]| {
        let element = lanes.map(|lane| TypedValue { value: Some(Typed::UintVal(lane)) }).into();
        Typed::LeaflistVal(ScalarArray { element })
    };
    let channel = |lane: u8| {
        format!("{module}/transceiver/physical-channels/channel[index={lane}]/state/input-power/instant")
    };
    let mut notifications = vec![
        one(&channel(0), text("-1")),
        one(&channel(3), text("-4")),
        one(&format!("{module}/state/temperature/instant"), text("40")),
        one(&format!("{PORT}/state"), json(r#"{"transceiver":"cage 7","physical-channel":[0,1]}"#)),
        one("/interfaces/interface[name=Ethernet2]/state/physical-channel", lanes([2, 3])),
        one("/interfaces/interface[name=Ethernet2]/state/transceiver", text("cage 7")),
    ];
    for _ in 0..notifications.len() {
        let mut bench = standard();
        for notification in notifications.clone() {
            bench.take(notification).sent();
        }
        let rx = [("Ethernet1", 1), ("Ethernet1", 4), ("Ethernet2", 4)]
            .map(|(port, lane)| bench.value(port, OpticRxPowerDbm, lane));
        assert_eq!(rx, [Some(-1.0), None, Some(-4.0)]);
        assert_eq!(
            ["Ethernet1", "Ethernet2"].map(|port| bench.value(port, OpticTemperatureCelsius, None)),
            [Some(40.0); 2]
        );
        notifications.rotate_left(1);
    }
}

#[test]
fn an_unjoined_component_is_reported_only_if_it_is_named_for_a_port() {
    let mut bench = standard();
    for name in ["Ethernet49 transceiver", "PowerSupply1", "InletTempSensor1"] {
        bench.set(&format!("/components/component[name={name}]/state/temperature/instant"), text("35"));
    }
    assert_eq!(
        (bench.value("Ethernet49", OpticTemperatureCelsius, None), bench.counts().samples),
        (Some(35.0), 1)
    );
}

#[test]
fn a_port_has_one_neighbour_and_its_facts_are_never_mixed() {
    let mut bench = standard();
    bench.set(
        &format!("{NEIGHBORS}/neighbor[id=1]/state"),
        json(r#"{"system-name":"gpu001.dc1","port-id":"eth2"}"#),
    );
    bench.set(
        &format!("{NEIGHBORS}/neighbor[id=2]/state"),
        json(r#"{"chassis-id":"A410.B6BC.047A","port-id":"A4-10-B6-BC-04-7B"}"#),
    );
    let facts = |bench: &mut Bench| {
        [NeighborName, NeighborChassisId, NeighborPort]
            .map(|key| bench.fact("Ethernet1", key).unwrap_or_default())
    };
    assert_eq!(facts(&mut bench), ["gpu001.dc1", "", "eth2"]);
    bench.take(delete(&format!("{NEIGHBORS}/neighbor[id=1]")));
    assert_eq!(facts(&mut bench), ["", "a4:10:b6:bc:04:7a", "a4:10:b6:bc:04:7b"]);
}

#[test]
fn a_queue_with_a_free_name_waits_for_its_number_and_says_so() {
    let mut bench = standard();
    bench.set(
        "/qos/interfaces/interface[interface-id=Ethernet1]/output/queues/queue[name=AF1]/state/dropped-pkts",
        Typed::UintVal(6),
    );
    assert_eq!(bench.counts().samples, 0);
    assert!(bench.feed.status().notes[0].contains(r#"queue "AF1""#));
    assert_eq!(
        bench.set("/qos/queues/queue[name=AF1]/state/queue-id", Typed::UintVal(3)).value(
            "Ethernet1",
            QueueDrops,
            3
        ),
        Some(6.0)
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn damaged_bytes_never_panic(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let tree = r#"{"transceiver":{"physical-channels":{"channel":[{"index":1,"state":{"input-power":{"instant":"\u0031"}}}]}}}"#;
        let notification = Notification { delete: delete(PORT).delete, ..one("/components/component[name=Ethernet1]", json(tree)) };
        let (mut bench, mut bytes) = (standard(), response(notification).encode_to_vec());
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(lean::Response::Notification(view)) = lean::Response::decode(&bytes) {
            prop_assert!(bench.device.apply(&view, Pace::Fast).is_ok());
        }
        prop_assert!(bench.counts().samples <= 1);
    }
}
