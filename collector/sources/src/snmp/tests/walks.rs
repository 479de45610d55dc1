use Signal::*;

use super::*;
use crate::FailureKind;

const ERRORS: &str = "1.3.6.1.2.1.10.7.11.1";

/// Thirty ports, each with bytes and CRC errors that equal its ifIndex.
fn leaf(quirks: Quirks) -> Switch {
    let switch = Switch::new("standard", &[]);
    for if_index in 1..=30 {
        switch.add_interface(if_index, &format!("Ethernet{if_index}"), 6);
        switch.count(IF_X, format!("6.{if_index}"), if_index.into());
        switch.count(ERRORS, format!("2.{if_index}"), if_index.into());
    }
    *switch.agent.quirks.lock() = quirks;
    switch
}

/// How many ports have the right value.
fn right(switch: &Switch, signal: Signal) -> usize {
    (1..=30).filter(|&n| switch.value(&format!("Ethernet{n}"), signal, None) == Some(n.into())).count()
}

#[tokio::test]
async fn replies_that_are_lost_too_big_or_cut_short_lose_nothing() {
    for quirks in [
        Quirks { loses_above: Some(7), ..Quirks::default() },
        Quirks { too_big_above: Some(1), ..Quirks::default() },
        Quirks { cuts_at: Some(2), ..Quirks::default() },
    ] {
        let switch = leaf(quirks);
        switch.read().await;
        assert_eq!((right(&switch, RxBytes), right(&switch, CrcErrors)), (30, 30));
    }
}

#[tokio::test]
async fn oids_that_do_not_increase_end_only_their_column() {
    let switch = leaf(Quirks { repeats: Some(arcs(&format!("{ERRORS}.2.12"))), ..Quirks::default() });
    switch.read().await;
    assert_eq!((right(&switch, RxBytes), right(&switch, CrcErrors)), (30, 12));
    assert!(switch.noted("errors_64_bit was not read to its end: its OIDs do not increase"));
}

#[tokio::test]
async fn an_error_status_costs_only_its_column() {
    let switch = leaf(Quirks { fails_at: Some(arcs(&format!("{IF_X}.10"))), ..Quirks::default() });
    switch.read().await;
    assert!(right(&switch, RxBytes) == 30 && switch.noted("genErr"));
}

#[tokio::test]
async fn a_broken_object_behind_a_table_costs_the_table_nothing() {
    let switch = leaf(Quirks { breaks_at: Some(arcs(&format!("{ERRORS}.3.1"))), ..Quirks::default() });
    switch.count(ERRORS, "3.1", 0);
    switch.read().await;
    assert_eq!(right(&switch, CrcErrors), 30);
}

#[tokio::test]
async fn a_table_that_hangs_goes_blind_alone_and_returns() {
    let switch = leaf(Quirks::default());
    let session = switch.session();
    let (mut poller, mut surveyor) = start(&session).await;
    switch.agent.quirks.lock().hangs_at = Some(arcs(ERRORS));
    assert_eq!(poller.poll().await.unwrap(), Polled::RowsMissing);
    assert_eq!((right(&switch, RxBytes), right(&switch, CrcErrors)), (30, 0));

    switch.agent.requests.lock().clear();
    poller.poll().await.unwrap();
    assert!(!switch.agent.requests.lock().iter().flatten().any(|oid| oid.starts_with(&arcs(ERRORS))));

    switch.agent.quirks.lock().hangs_at = None;
    resurvey(&mut poller, &mut surveyor).await;
    assert_eq!(right(&switch, CrcErrors), 30);
}

#[tokio::test]
async fn one_failed_survey_withdraws_nothing() {
    let switch = leaf(Quirks::default());
    switch.set(IF_X, "18.1", text("uplink"));
    let session = switch.session();
    let (mut poller, mut surveyor) = start(&session).await;
    switch.agent.quirks.lock().fails_at = Some(arcs(&format!("{IF_X}.18")));
    resurvey(&mut poller, &mut surveyor).await;
    assert!(switch.fact("Ethernet1", FactKey::Description).is_some());
    resurvey(&mut poller, &mut surveyor).await;
    assert_eq!(switch.fact("Ethernet1", FactKey::Description), None);
}

#[tokio::test]
async fn an_endless_table_refuses_the_target() {
    let switch = leaf(Quirks { endless: Some(arcs(&format!("{ERRORS}.2"))), ..Quirks::default() });
    let (mut walker, mut walk) = (
        walk::Walker::new(&switch.agent, &switch.feed),
        walk::Walk::new(&arcs(ERRORS), &[walk::Span { column: 2, after: Default::default(), until: None }]),
    );
    let failure = loop {
        match walker.step("errors", &mut walk).await {
            Ok(cells) => assert!(cells.is_some()),
            Err(failure) => break failure,
        }
    };
    assert_eq!(failure.to_string(), "limit exceeded: the table errors has more than 250000 values");
}

#[tokio::test]
async fn an_agent_that_dies_ends_the_session() {
    let switch = leaf(Quirks::default());
    let session = switch.session();
    let (mut poller, _) = start(&session).await;
    switch.agent.quirks.lock().dead = true;
    assert_eq!(poller.poll().await.unwrap_err().kind, FailureKind::Timeout);
}

#[tokio::test]
async fn what_is_missing_or_unusable_is_left_out_and_reported() {
    let switch = leaf(Quirks::default());
    switch.remove(&format!("{IF_X}.6.7"));
    switch.set(IF_X, "6.9", Datum::Other);
    switch.read().await;
    assert_eq!(right(&switch, RxBytes), 28);
    assert_eq!(switch.history("Ethernet7", RxBytes), []);
    assert_eq!(switch.history("Ethernet1", PfcRxFrames), []);
    assert_eq!(switch.feed.status().counts.bad_values, 1);
    assert!(switch.noted("pfc_totals"));
}

#[tokio::test]
async fn a_poll_asks_for_several_columns_at_once_and_only_for_those_served() {
    let switch = leaf(Quirks::default());
    let session = switch.session();
    let (mut poller, _) = start(&session).await;
    switch.agent.requests.lock().clear();
    poller.poll().await.unwrap();
    let columns: Vec<_> = switch.agent.requests.lock().iter().map(Vec::len).collect();
    assert_eq!(columns, [2, 2, 1, 1, 1], "status twice, then speed, errors and bytes");
}
