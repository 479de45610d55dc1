use std::time::Duration;

use Quality::{Gone, Good, Restarted};
use Signal::*;
use fabricscope_model::Time;

use super::*;

fn leaf() -> Switch {
    Switch::new("standard", &[(436_207_616, "Ethernet1")])
}

/// The samples of `signal` when a column of the leaf's one port reads each of `values` in turn.
async fn follow(
    switch: &Switch,
    entry: &str,
    column: u32,
    values: &[Datum],
    signal: Signal,
) -> Vec<(u64, Quality)> {
    let (session, row) = (switch.session(), format!("{column}.436207616"));
    switch.set(entry, &row, values[0].clone());
    let (mut poller, mut surveyor) = start(&session).await;
    for value in &values[1..] {
        switch.set(entry, &row, value.clone());
        resurvey(&mut poller, &mut surveyor).await;
    }
    switch.history("Ethernet1", signal)
}

async fn link_downs(switch: &Switch, column: u32, values: &[i64]) -> Vec<u64> {
    let values: Vec<_> = values.iter().copied().map(Datum::Integer).collect();
    follow(switch, IF, column, &values, LinkDowns).await.into_iter().map(|(downs, _)| downs).collect()
}

#[tokio::test]
async fn a_64_bit_counter_that_falls_was_reset() {
    let values = [u64::MAX - 5, 7, 9].map(Datum::Counter64);
    let history = follow(&leaf(), IF_X, 6, &values, RxBytes).await;
    assert_eq!(history, [(u64::MAX - 5, Good), (7, Restarted), (9, Good)]);
}

#[tokio::test]
async fn a_32_bit_counter_wraps_and_a_clear_is_no_wrap() {
    let values = [u32::MAX - 1, 3, 900, 0].map(Datum::Counter32);
    let history = follow(&leaf(), IF, 13, &values, RxDiscards).await;
    assert_eq!(
        history,
        [(4_294_967_294, Good), (4_294_967_299, Good), (4_294_968_196, Good), (0, Restarted)]
    );
}

#[tokio::test]
async fn a_wrap_must_fit_the_line_rate() {
    let switch = leaf();
    switch.int(IF_X, "15.436207616", 10);
    let history = follow(&switch, IF, 13, &[4_000_000_000, 5].map(Datum::Counter32), RxDiscards).await;
    assert_eq!(history[1], (5, Restarted));
}

#[tokio::test]
async fn a_fall_with_a_new_discontinuity_time_is_no_wrap() {
    let switch = leaf();
    switch.int(IF_X, "19.436207616", 0);
    switch.set(IF, "13.436207616", Datum::Counter32(u32::MAX));
    let session = switch.session();
    let (mut poller, _) = start(&session).await;
    switch.int(IF_X, "19.436207616", 999_000);
    switch.set(IF, "13.436207616", Datum::Counter32(2));
    poller.poll().await.unwrap();
    assert_eq!(switch.history("Ethernet1", RxDiscards)[1], (2, Restarted));
}

#[tokio::test]
async fn speed_and_bytes_never_come_from_32_bits() {
    let switch = Switch::new("standard", &[(1, "Ethernet1"), (2, "Ethernet2"), (3, "Ethernet3")]);
    switch.remove(&format!("{IF_X}.15"));
    switch.int(IF_X, "15.1", 400_000);
    for (if_index, speed) in [(1, u32::MAX), (2, u32::MAX), (3, 1_000_000_000)] {
        switch.int(IF, format!("5.{if_index}"), speed.into());
    }
    switch.set(IF, "10.1", Datum::Counter32(5));
    switch.read().await;
    let speeds = ["Ethernet1", "Ethernet2", "Ethernet3"].map(|port| switch.value(port, SpeedBps, None));
    assert_eq!(speeds, [Some(4e11), None, Some(1e9)]);
    assert_eq!(switch.value("Ethernet1", RxBytes, None), None);
}

#[tokio::test]
async fn a_sum_that_lacks_a_part_is_withheld() {
    let switch = leaf();
    switch.count(IF_X, "7.436207616", 100);
    switch.count(IF_X, "8.436207616", 20);
    let session = switch.session();
    let (mut poller, _) = start(&session).await;
    switch.remove(&format!("{IF_X}.7"));
    assert_eq!(poller.poll().await.unwrap(), Polled::RowsMissing);
    assert_eq!(switch.history("Ethernet1", RxPackets), [(120, Good), (0, Gone)]);
}

#[tokio::test]
async fn each_fall_of_a_link_adds_one() {
    assert_eq!(link_downs(&leaf(), 8, &[1, 2, 6, 1, 7, 1]).await, [0, 1, 1, 1, 2, 2]);
}

#[tokio::test]
async fn a_flap_between_polls_shows_in_the_time_of_the_last_change() {
    assert_eq!(link_downs(&leaf(), 9, &[500, 500, 900, 900]).await, [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_last_change_of_zero_says_nothing() {
    assert_eq!(link_downs(&leaf(), 9, &[500, 0, 0]).await, [0, 0, 0]);
}

#[tokio::test]
async fn the_vendor_flap_counter_is_preferred() {
    let switch = Switch::new("arista-eos", &[(436_207_616, "Ethernet1")]);
    switch.set("1.3.6.1.4.1.30065.3.15.1.1.1", "8.436207616", Datum::Counter32(44));
    assert_eq!(link_downs(&switch, 9, &[500, 900]).await, [22, 22]);
}

#[tokio::test]
async fn a_fall_that_a_trap_and_a_poll_both_report_counts_once() {
    let switch = Switch::new("standard", &[(1, "Ethernet1")]);
    switch.int(IF, "9.1", 500);
    let session = switch.session();
    let (mut poller, _) = start(&session).await;
    for _ in 0..3 {
        poller.links.trapped(1, switch.feed.now());
    }
    switch.int(IF, "9.1", 900);
    poller.poll().await.unwrap();
    assert_eq!(switch.value("Ethernet1", LinkDowns, None), Some(3.0));

    switch.int(IF, "8.1", 2);
    poller.poll().await.unwrap();
    poller.links.trapped(1, switch.feed.now());
    poller.poll().await.unwrap();
    assert_eq!(switch.value("Ethernet1", LinkDowns, None), Some(4.0));
}

#[test]
fn uptime_that_wraps_or_is_missing_is_no_restart_and_a_restart_is_no_reboot() {
    let mut uptime = Uptime::default();
    let mut observe = |agent, system, seconds| {
        let restarted = uptime.agent_restarted(&[agent, Datum::Integer(system)], Time::from_secs(seconds));
        (restarted, uptime.rebooted_at.is_some())
    };
    assert_eq!(observe(Datum::Integer(4_294_967_200), 70_000, 0), (false, false));
    assert_eq!(observe(Datum::Integer(904), 71_000, 10), (false, false));
    assert_eq!(observe(Datum::Absent, 72_000, 20), (false, false));
    assert_eq!(observe(Datum::Integer(300), 73_000, 30), (true, false));
    assert_eq!(observe(Datum::Integer(100), 400, 40), (true, true));
}

async fn until(ready: impl Fn() -> bool) {
    let wait = async {
        while !ready() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

fn fast_leaf(ports: &[(u32, &str)]) -> Switch {
    let mut target = Target::new("snmp://127.0.0.1:1161".parse().unwrap());
    target.interval = Duration::from_millis(5);
    Switch::with_target(target, "standard", ports)
}

/// Runs a whole session until `story` ends.
async fn while_running(switch: &Switch, story: impl Future<Output = ()>) {
    let session = switch.session();
    tokio::select! {
        ended = session.run(tokio::sync::mpsc::channel(1).1) => panic!("{ended:?}"),
        () = story => {}
    }
}

#[tokio::test]
async fn after_a_restart_ports_are_found_again_by_name() {
    let switch = fast_leaf(&[(1, "Ethernet1"), (2, "Ethernet2")]);
    switch.count(IF_X, "6.1", 100);
    switch.count(IF_X, "6.2", 9000);
    while_running(&switch, async {
        until(|| switch.value("Ethernet1", RxBytes, None).is_some()).await;
        switch.int(UPTIME, 0, 50);
        switch.add_interface(1, "Ethernet2", 6);
        switch.add_interface(2, "Ethernet1", 6);
        switch.count(IF_X, "6.2", 150);
        until(|| switch.value("Ethernet1", RxBytes, None) != Some(100.0)).await;
    })
    .await;
    assert_eq!(
        switch.history("Ethernet1", RxBytes).into_iter().find(|&(bytes, _)| bytes != 100),
        Some((150, Restarted))
    );
    assert_eq!(switch.capture.fact(None, FactKey::BootId), None);
}

#[tokio::test]
async fn a_slow_agent_is_reported_and_its_tables_are_stamped_apart() {
    let switch = fast_leaf(&[(1, "Ethernet1")]);
    switch.count(IF_X, "6.1", 100);
    switch.agent.quirks.lock().delay = Some(Duration::from_millis(25));
    while_running(&switch, until(|| switch.capture.fact(None, FactKey::PortRefreshSeconds).is_some())).await;
    assert!(switch.noted("takes longer than the interval"));
    let has = |batch: &Batch, signal| batch.named().any(|(series, _)| series.signal == signal);
    let batches = switch.capture.0.lock();
    assert!(batches.iter().any(|batch| has(batch, RxBytes) && !has(batch, LinkUp)));
}

#[tokio::test]
async fn a_port_that_is_removed_is_retired_with_its_facts() {
    let switch = Switch::new("standard", &[(1, "Ethernet1"), (2, "Ethernet2")]);
    switch.set(IF_X, "18.2", text("to gpu001"));
    let session = switch.session();
    let (mut poller, mut surveyor) = start(&session).await;
    assert_eq!(switch.fact("Ethernet2", FactKey::Description).as_deref(), Some("to gpu001"));
    switch.agent.objects.lock().retain(|oid, _| oid.last() != Some(&2));
    assert_eq!(poller.poll().await.unwrap(), Polled::RowsMissing);
    resurvey(&mut poller, &mut surveyor).await;
    assert_eq!(
        (switch.value("Ethernet2", LinkUp, None), switch.fact("Ethernet2", FactKey::Description)),
        (None, None)
    );
}
