//! Sessions with devices that are easily harmed, or that cannot always answer.

use std::sync::atomic::{AtomicU64, Ordering};

use fabricscope_model::Cost;
use fabricscope_model::Signal::*;
use fabricscope_proto::gnmi::subscription_list::Mode;
use fabricscope_proto::gnmi::{SubscriptionList, SubscriptionMode};
use futures_util::{StreamExt, stream};
use tonic::Status;

use super::sessions::{failure_of, probe, run_until};
use super::switch::*;
use super::*;

const PORTS: &str = "/COUNTERS/Ethernet*";
const QUEUES: &str = "/COUNTERS/Ethernet*/Queues";
const CUMULUS_PFC: &str = "/qos/interfaces/interface/switch-priority";

fn sonic_octets(list: &SubscriptionList, count: impl FnOnce() -> u64) -> Answer {
    let row = || format!(r#"{{"Ethernet0":{{"SAI_PORT_STAT_IF_IN_OCTETS":"{}","OTHER":"1"}}}}"#, count());
    synced(asks_for(list, PORTS).then(|| one(PORTS, json(&row()))))
}

fn too_large() -> Answer {
    refuse(Status::resource_exhausted("trying to send message larger than max (6291456 vs. 4194304)"))
}

fn rx_bytes(capture: &Capture) -> f64 {
    capture.value("Ethernet0", RxBytes, None).unwrap_or(0.0)
}

#[tokio::test]
async fn sonic_streams_only_whole_tables_that_change_and_is_polled_for_the_rest() {
    let rounds = AtomicU64::new(1);
    let switch =
        Switch::new("sonic-db", move |list| sonic_octets(list, || rounds.fetch_add(1, Ordering::SeqCst)));
    run_until(&switch.target, |capture| rx_bytes(capture) >= 3.0).await.unwrap();
    for (list, _) in switch.log.calls.lock().iter() {
        let on_change = list.prefix.as_ref().unwrap().target == "APPL_DB";
        assert_eq!(list.mode(), if on_change { Mode::Stream } else { Mode::Poll }, "{list:?}");
    }
}

#[tokio::test]
async fn a_sonic_path_that_cannot_be_polled_is_never_streamed() {
    let switch = Switch::new("sonic-db", |list| match asks_for(list, QUEUES) {
        true => refuse(Status::unimplemented("not in this mode")),
        false => sonic_octets(list, || 1),
    });
    assert_eq!(rx_bytes(&probe(&switch.target).await.unwrap().1), 1.0);
    let calls = switch.log.calls.lock();
    assert!(calls.iter().all(|(list, _)| list.mode() == Mode::Poll || !asks_for(list, QUEUES)));
}

#[tokio::test]
async fn a_poll_that_is_not_answered_is_not_repeated() {
    let rounds = Arc::new(AtomicU64::new(0));
    let asked = rounds.clone();
    let mut switch = Switch::new("sonic-db", move |list| {
        let polled_again = asks_for(list, PORTS) && asked.fetch_add(1, Ordering::SeqCst) > 0;
        if polled_again { stream::pending().boxed() } else { sonic_octets(list, || 1) }
    });
    switch.target.timeout = Duration::from_secs(3);
    assert!(failure_of(&switch.target).await.detail.contains("stalled"));
    assert_eq!(rounds.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn an_answer_too_large_to_send_costs_only_its_path() {
    let switch =
        Switch::new(
            "sonic-db",
            |list| {
                if asks_for(list, QUEUES) { too_large() } else { sonic_octets(list, || 1) }
            },
        );
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!(rx_bytes(&capture), 1.0);
    assert!(status.notes[0].starts_with(&format!("{QUEUES}: not read, since its answer is larger")));
}

#[tokio::test]
async fn so_does_one_that_grows_too_large_later() {
    let rounds = AtomicU64::new(1);
    let switch = Switch::new("sonic-db", move |list| {
        let grown = asks_for(list, QUEUES) && rounds.load(Ordering::SeqCst) > 1;
        if grown { too_large() } else { sonic_octets(list, || rounds.fetch_add(1, Ordering::SeqCst)) }
    });
    run_until(&switch.target, |capture| rx_bytes(capture) >= 4.0).await.unwrap();
}

#[tokio::test]
async fn a_probe_counts_calls_paths_and_every_value_that_is_sent() {
    let mut switch = Switch::new("sonic-db", |list| sonic_octets(list, || 1));
    switch.target.interval = Duration::from_secs(4);
    let cost = probe(&switch.target).await.unwrap().0.cost;
    assert_eq!(cost, Some(Cost { calls: 5, paths: 17, values_per_second: 0.5 }));
}

#[tokio::test]
async fn a_busy_cumulus_keeps_its_platform_its_pfc_and_its_interval() {
    let attempts = AtomicU64::new(1);
    let switch = Switch::new("openconfig-interfaces", move |list| {
        if !attempts.fetch_add(1, Ordering::SeqCst).is_multiple_of(4) {
            return refuse(Status::cancelled("System is busy"));
        }
        let frames = "/qos/interfaces/interface[interface-id=swp1]/switch-priority[priority=3]/state/counters/in-pause-pkts";
        synced(asks_for(list, CUMULUS_PFC).then(|| one(frames, Typed::UintVal(7))))
    });
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!((status.platform.unwrap(), status.notes), ("cumulus".to_owned(), vec![]));
    assert_eq!(capture.value("swp1", PfcRxFrames, Some(3)), Some(7.0));
}

#[tokio::test]
async fn a_path_that_a_full_device_has_no_room_for_is_noted() {
    let switch = Switch::new("arista-intf-augments", |list| match list.subscription[0].mode() {
        SubscriptionMode::OnChange => refuse(Status::resource_exhausted("too many calls")),
        _ => synced([]),
    });
    let notes = probe(&switch.target).await.unwrap().0.notes;
    assert!(notes.iter().any(|note| note.contains("oper-status: not read yet")), "{notes:?}");
}

#[tokio::test]
async fn nxos_gets_the_origin_device_for_its_own_model_and_no_module_prefix() {
    let switch = Switch::new("Cisco-NX-OS-device", |_| synced([]));
    probe(&switch.target).await.unwrap();
    for (list, _) in switch.log.calls.lock().iter() {
        for path in list.subscription.iter().flat_map(|subscription| &subscription.path) {
            assert_eq!(path.origin, if path.elem[0].name == "System" { "device" } else { "" });
            assert!(path.elem.iter().all(|elem| !elem.name.contains(':')));
        }
    }
}
