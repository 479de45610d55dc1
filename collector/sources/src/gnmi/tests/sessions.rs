//! Whole sessions against a scripted server.

use std::sync::atomic::Ordering;

use fabricscope_model::Signal::*;
use fabricscope_model::TargetStatus;
use fabricscope_proto::gnmi::{self, SubscriptionList, SubscriptionMode, subscription_list};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Status;

use super::switch::*;
use super::*;
use crate::{Address, FailureKind, Secret};

const STANDARD: &str = "openconfig-interfaces";
const COUNTERS: &str = "/interfaces/interface/state/counters";
/// For tests in which the timeout is meant to pass.
const BRIEF: Duration = Duration::from_secs(1);

fn octets(count: u64) -> Notification {
    one(&format!("{PORT}/state/counters/in-octets"), Typed::UintVal(count))
}

fn counters_only(list: &SubscriptionList) -> Answer {
    synced(asks_for(list, COUNTERS).then(|| octets(1)))
}

pub(super) async fn session(feed: &Feed) -> Result<(), Failure> {
    let Address::Gnmi { endpoint, tls } = &feed.target().address else { unreachable!() };
    crate::gnmi::read(crate::gnmi::Way { endpoint, tls: *tls, tunnels: None }, feed, &PROFILES.gnmi).await
}

pub(super) async fn probe(target: &Target) -> Result<(TargetStatus, Arc<Capture>), Failure> {
    let (feed, capture) = Capture::feed(target.clone(), true);
    session(&feed).await.map(|()| (feed.status(), capture))
}

/// Runs a session until `done`, or until it fails.
pub(super) async fn run_until(
    target: &Target,
    done: impl Fn(&Capture) -> bool,
) -> Result<Arc<Capture>, Failure> {
    let (feed, capture) = Capture::feed(target.clone(), false);
    let waiting = async {
        while !done(&capture) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        ended = session(&feed) => Err(ended.unwrap_err()),
        waited = tokio::time::timeout(Duration::from_secs(60), waiting) => waited.map(|()| Ok(capture.clone())).unwrap(),
    }
}

pub(super) async fn failure_of(target: &Target) -> Failure {
    run_until(target, |_| false).await.err().unwrap()
}

fn rx_bytes(capture: &Capture) -> Option<f64> {
    capture.value("Ethernet1", RxBytes, None)
}

#[tokio::test]
async fn requests_follow_the_rules_and_carry_credentials_in_both_forms() {
    let mut switch = Switch::new("Cisco-NX-OS-device", |_| {
        synced([one("/system/state/hostname", text("leaf01.dc1")), octets(1)])
    });
    switch.target.credentials.username = Some("admin".into());
    switch.target.credentials.password = Some(Secret::new("pässword"));
    let (status, _) = probe(&switch.target).await.unwrap();
    assert_eq!((&*status.device, status.platform.as_deref()), ("leaf01", Some("cisco-nxos")));
    let calls = switch.log.calls.lock().clone();
    assert!(calls.len() <= 8);
    for (list, metadata) in calls {
        let credentials =
            ["username", "password", "authorization"].map(|key| metadata.get(key).unwrap().as_bytes());
        assert_eq!(credentials, ["admin", "pässword", "Basic YWRtaW46cMOkc3N3b3Jk"].map(str::as_bytes));
        assert_eq!(
            (list.mode(), list.updates_only, &list.prefix),
            (subscription_list::Mode::Stream, false, &None)
        );
        for subscription in &list.subscription {
            let (path, first) =
                (subscription.path.as_ref().unwrap(), list.subscription[0].path.as_ref().unwrap());
            assert_eq!(
                (&path.origin, &*path.target, subscription.suppress_redundant),
                (&first.origin, "", false)
            );
            assert_ne!(subscription.mode(), SubscriptionMode::TargetDefined);
            assert_eq!(subscription.mode() == SubscriptionMode::Sample, subscription.sample_interval > 0);
        }
    }
}

#[tokio::test]
async fn sonic_is_asked_by_database_and_for_each_priority_group_by_its_id() {
    let switch = Switch::new("sonic-db", |list| {
        let tables = [
            ("COUNTERS_DB", "/COUNTERS_PG_NAME_MAP", r#"{"Ethernet0:3":"oid:0x1a"}"#),
            (
                "COUNTERS_DB",
                "/COUNTERS/oid:0x1a",
                r#"{"SAI_INGRESS_PRIORITY_GROUP_STAT_DROPPED_PACKETS":"803"}"#,
            ),
            ("CONFIG_DB", "/DEVICE_METADATA", r#"{"localhost":{"hostname":"leaf07"}}"#),
        ];
        let asked = tables
            .into_iter()
            .filter(|(db, path, _)| list.prefix.as_ref().unwrap().target == *db && asks_for(list, path));
        synced(asked.map(|(_, path, rows)| one(path, json(rows))))
    });
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!((&*status.device, capture.value("Ethernet0", IngressDrops, Some(3))), ("leaf07", Some(803.0)));
}

#[tokio::test]
async fn calls_share_a_connection_except_on_sonic_where_one_would_end_the_other() {
    let (sonic, eos) =
        (Switch::new("sonic-db", |_| synced([])), Switch::new("arista-intf-augments", |_| synced([])));
    for switch in [&sonic, &eos] {
        probe(&switch.target).await.unwrap();
    }
    assert_eq!(sonic.log.peers.lock().len(), sonic.log.calls.lock().len());
    assert_eq!(eos.log.peers.lock().len(), 1);
}

#[tokio::test]
async fn a_platform_with_only_standard_models_is_told_by_a_path_of_its_own() {
    let pause = || {
        one(
            "/qos/interfaces/interface[interface-id=swp1]/switch-priority[priority=3]/state/counters/in-pause-pkts",
            Typed::UintVal(1),
        )
    };
    let (cumulus, other) =
        (Switch::new(STANDARD, move |_| synced([pause()])), Switch::new("", |_| synced([octets(1)])));
    assert_eq!(probe(&cumulus.target).await.unwrap().0.platform.unwrap(), "cumulus");
    assert_eq!(probe(&other.target).await.unwrap().0.platform.unwrap(), "openconfig");
}

#[tokio::test]
async fn a_detected_profile_that_is_wholly_refused_gives_way_but_a_chosen_one_fails() {
    let mut switch = Switch::new("sonic-port", |list| match list.prefix {
        Some(_) => refuse(Status::not_found("no such target")),
        None => counters_only(list),
    });
    assert_eq!(probe(&switch.target).await.unwrap().0.platform.unwrap(), "openconfig");
    switch.target.profile = Some("sonic".into());
    assert!(probe(&switch.target).await.err().unwrap().detail.contains("refuses every path"));
}

#[tokio::test]
async fn a_refused_path_costs_only_itself_and_leaves_no_trial_call_open() {
    let switch = Switch::new("arista-intf-augments", |list| {
        match asks_for(list, "/interfaces/interface/ethernet/pfc") {
            true => refuse(Status::unimplemented("no PFC here")),
            false => counters_only(list),
        }
    });
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!(rx_bytes(&capture), Some(1.0));
    assert_eq!(
        status.notes,
        ["/interfaces/interface/ethernet/pfc: the device refuses this path (Unimplemented: no PFC here)"]
    );
    let three_calls =
        |capture: &Capture| rx_bytes(capture).is_some() && switch.log.open_calls.load(Ordering::SeqCst) == 3;
    run_until(&switch.target, three_calls).await.unwrap();
}

#[tokio::test]
async fn a_refused_interval_encoding_and_mode_are_retried_with_workable_ones() {
    let switch = Switch::new("arista-intf-augments", |list| {
        let quick = list.subscription[0].sample_interval < 10_000_000_000;
        match quick || list.encoding() != gnmi::Encoding::Json {
            true => refuse(Status::invalid_argument("no")),
            false => synced([octets(1), one(&format!("{PORT}/state/oper-status"), text("UP"))]),
        }
    });
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!((rx_bytes(&capture), capture.value("Ethernet1", LinkUp, None)), (Some(1.0), Some(1.0)));
    assert_eq!(capture.fact(None, FactKey::PortRefreshSeconds).unwrap(), "10");
    assert!(status.notes.iter().all(|note| note.ends_with("no faster than every 10s")), "{:?}", status.notes);
    // The series must not go stale in the nine seconds between rounds.
    let signs_of_life =
        |capture: &Capture| capture.0.lock().iter().filter(|batch| batch.is_empty()).count() >= 2;
    run_until(&switch.target, signs_of_life).await.unwrap();
}

#[tokio::test]
async fn a_server_with_only_on_change_is_read_that_way() {
    let switch = Switch::new("arista-intf-augments", |list| match list.subscription[0].mode() {
        SubscriptionMode::OnChange => counters_only(list),
        _ => refuse(Status::unimplemented("only ON_CHANGE")),
    });
    assert_eq!(rx_bytes(&probe(&switch.target).await.unwrap().1), Some(1.0));
}

#[tokio::test]
async fn a_device_with_no_room_for_calls_is_not_asked_path_by_path() {
    let mut switch =
        Switch::new("junos-state-interfaces", |_| refuse(Status::out_of_range("too many sessions")));
    switch.target.name = Some("leaf01".into());
    assert!(failure_of(&switch.target).await.detail.contains("takes no more calls"));
    assert!(switch.log.calls.lock().iter().all(|(list, _)| list.subscription.len() > 1));
}

#[tokio::test]
async fn a_probe_returns_from_a_server_that_closes_after_its_data() {
    let switch = Switch::new(STANDARD, |_| only([response(octets(1)), response(octets(2))]));
    assert_eq!(rx_bytes(&probe(&switch.target).await.unwrap().1), Some(2.0));
    assert!(failure_of(&switch.target).await.detail.contains("ended the subscription"));
}

#[tokio::test]
async fn a_probe_returns_from_a_server_that_streams_and_never_syncs() {
    let mut switch = Switch::new("arista-intf-augments", |_| repeating(response(octets(1))));
    switch.target.timeout = BRIEF;
    let (status, capture) = probe(&switch.target).await.unwrap();
    assert_eq!(rx_bytes(&capture), Some(1.0));
    assert!(status.notes[0].contains("no sync_response"));
}

#[tokio::test]
async fn a_stream_that_opens_and_says_nothing_times_out() {
    let mut switch = Switch::new("arista-intf-augments", |_| stream::pending().boxed());
    switch.target.timeout = BRIEF;
    assert_eq!(failure_of(&switch.target).await.kind, FailureKind::Timeout);
}

#[tokio::test]
async fn a_stalled_stream_is_a_failure() {
    let mut switch = Switch::new("arista-intf-augments", counters_only);
    (switch.target.interval, switch.target.timeout) = (Duration::from_millis(100), BRIEF);
    assert!(failure_of(&switch.target).await.to_string().starts_with("timeout: the stream stalled"));
}

#[tokio::test]
async fn keepalives_are_signs_of_life() {
    let keepalives =
        |_: &_| only([response(octets(1)), sync()]).chain(repeating(SubscribeResponse::default())).boxed();
    let mut switch = Switch::new("Cisco-NX-OS-device", keepalives);
    (switch.target.interval, switch.target.timeout) = (Duration::from_millis(100), BRIEF);
    // Forty batch windows outlast the stall limit.
    run_until(&switch.target, |capture| {
        capture.0.lock().iter().filter(|batch| batch.is_empty()).count() > 40
    })
    .await
    .unwrap();
}

#[tokio::test]
async fn a_stream_that_fails_midway_ends_the_session_whatever_its_code() {
    let switch = Switch::new("arista-intf-augments", |_| {
        only([response(octets(1)), sync()]).chain(refuse(Status::invalid_argument("redis went away"))).boxed()
    });
    assert!(failure_of(&switch.target).await.detail.contains("redis went away"));
}

#[tokio::test]
async fn a_flood_of_single_values_arrives_whole_in_few_batches() {
    const VALUES: u64 = 20_000;
    let switch = Switch::new("arista-intf-augments", |list| match asks_for(list, COUNTERS) {
        true => only([sync()]).chain(synced((1..=VALUES).map(octets))).boxed(),
        false => synced([]),
    });
    let last = |capture: &Capture| {
        capture
            .0
            .lock()
            .iter()
            .any(|batch| batch.samples.last().is_some_and(|sample| sample.value.as_counter() == VALUES))
    };
    let capture = run_until(&switch.target, last).await.unwrap();
    assert!(capture.0.lock().len() < VALUES as usize / 10);
}

#[tokio::test]
async fn a_message_may_pass_4_mib_but_not_the_limit() {
    let padded = |bytes: usize| {
        move |list: &SubscriptionList| match asks_for(list, COUNTERS)
            && list.subscription[0].sample_interval > 0
        {
            true => synced([one("/padding", Typed::BytesVal(vec![0; bytes])), octets(1)]),
            false => synced([]),
        }
    };
    let large = Switch::new(STANDARD, padded(6 << 20));
    assert_eq!(rx_bytes(&probe(&large.target).await.unwrap().1), Some(1.0));
    let too_large = Switch::new(STANDARD, padded(crate::gnmi::client::MAX_MESSAGE_BYTES));
    assert_eq!(failure_of(&too_large.target).await.kind, FailureKind::Limit);
}

#[tokio::test]
async fn a_wrong_password_is_named_and_never_repeated() {
    let mut switch = Switch::new(STANDARD, |_| refuse(Status::unauthenticated("hunter2 is wrong")));
    assert!(failure_of(&switch.target).await.detail.starts_with("none were given"));
    switch.target.credentials.username = Some("admin".into());
    switch.target.credentials.password = Some(Secret::new("hunter2"));
    let failure = failure_of(&switch.target).await;
    assert_eq!((failure.kind, failure.detail.contains("hunter2")), (FailureKind::Credentials, false));
}

#[tokio::test]
async fn tls_never_falls_back_to_plain_text() {
    let switch = Switch::new(STANDARD, counters_only);
    let mut target = Target::new(switch.target.address.to_string().replace("+plain", "").parse().unwrap());
    (target.tls.skip_verify, target.timeout) = (true, switch.target.timeout);
    let failure = failure_of(&target).await;
    assert_eq!((failure.kind, switch.log.calls.lock().len()), (FailureKind::Tls, 0));
    assert!(failure.detail.contains("gnmi+plain://"), "{failure}");
}

async fn listener() -> (tokio::net::TcpListener, Target) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("gnmi+plain://{}", listener.local_addr().unwrap()).parse().unwrap();
    (listener, Target { timeout: BRIEF, ..Target::new(address) })
}

#[tokio::test]
async fn a_mute_port_and_a_closed_one_are_told_apart() {
    let (mute, target) = listener().await;
    assert_eq!(failure_of(&target).await.kind, FailureKind::Timeout);
    drop(mute);
    assert_eq!(failure_of(&target).await.kind, FailureKind::Refused);
}

#[tokio::test]
async fn no_pings_are_sent_and_a_goaway_ends_the_session() {
    const PING: u8 = 6;
    let (listener, target) = listener().await;
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        let settings_and_goaway =
            b"\0\0\0\x04\0\0\0\0\0\0\0\x16\x07\0\0\0\0\0\0\0\0\0\0\0\0\x0btoo_many_pings";
        let mut sent = vec![0; 24];
        socket.read_exact(&mut sent).await.unwrap();
        socket.write_all(settings_and_goaway).await.unwrap();
        let _reset = socket.read_to_end(&mut sent).await;
        sent
    };
    let target = Target { timeout: Duration::from_secs(30), ..target };
    let (failure, sent) = tokio::join!(failure_of(&target), server);
    assert_ne!(failure.kind, FailureKind::Timeout);
    let mut frames = &sent[24..];
    while let [a, b, c, kind, _, _, _, _, _, rest @ ..] = frames {
        assert_ne!(*kind, PING);
        frames = &rest[u32::from_be_bytes([0, *a, *b, *c]) as usize..];
    }
}
