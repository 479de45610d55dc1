//! What each platform serves beside the standard MIBs. `ent` stands for 1.3.6.1.4.1.

use fabricscope_model::Signal::*;

use super::mib::Syntax::*;
use super::mib::{Table, index_of};
use super::{optics, standard};
use crate::serve::device::{Each, RefreshSeconds};
use crate::serve::dialect::Platform;
use crate::serve::source::*;

const SONIC_REFRESH: RefreshSeconds = 5;

pub(super) fn tables(platform: Platform) -> Vec<Table> {
    let (object_id, mut tables) = match platform {
        Platform::AristaEos => ("1.3.6.1.4.1.30065.1.3011.7150.3282.52.2745", arista()),
        Platform::CiscoNxos => ("1.3.6.1.4.1.9.12.3.1.3.1163", nxos()),
        Platform::Sonic => ("1.3.6.1.4.1.8072.3.2.10", sonic()),
        Platform::Junos => ("1.3.6.1.4.1.2636.1.1.1.4.82.28", junos()),
        Platform::Cumulus => ("1.3.6.1.4.1.40310", cumulus()),
        Platform::Onyx => ("1.3.6.1.4.1.33049.1", onyx()),
        Platform::DellOs10 => ("1.3.6.1.4.1.674.11000.5000.100.2.1.7", Vec::new()),
        _ => ("1.3.6.1.4.1.8072.3.2.10", vec![standard::pfc()]),
    };
    tables.extend(standard::interfaces().into_iter().chain(standard::lldp(platform)));
    if platform == Platform::Sonic {
        tables = tables.into_iter().map(|table| table.refreshed(SONIC_REFRESH)).collect();
    }
    tables.extend(standard::system(object_id));
    tables
}

fn zero() -> Source {
    number(0)
}

fn arista() -> Vec<Table> {
    const UNICAST: u32 = 0;
    let mut tables = vec![
        standard::pfc(),
        Table::per(Each::Priority, "ent.30065.3.11.1.1.1")
            .counter(3, count(PfcTxFrames))
            .counter(4, count(PfcRxFrames)),
        Table::new("ent.30065.3.11.1.2.1", Each::Priority, |at| [at.if_index(), UNICAST, index_of(at)])
            .integer(4, count(PfcWatchdogTrips)),
        Table::new("ent.30065.3.6.1.2.1", Each::Queue, |at| [at.if_index(), index_of(at), UNICAST])
            .counter(5, count(QueueTxBytes))
            .counter(6, count(QueueDrops)),
        Table::per(Each::Priority, "ent.30065.3.6.1.1.1").counter(3, count(IngressDrops)),
        Table::per(Each::Queue, "ent.30065.3.13.1.9.1")
            .integer(3, number(1))
            .counter(4, count(EcnMarkedPackets)),
        Table::ports("ent.30065.3.15.1.1.1").column(8, Counter32, link_changes()),
    ];
    tables.extend(optics::arista());
    tables
}

fn cisco_pfc() -> Table {
    Table::per(Each::Priority, "ent.9.9.813.1.2.1")
        .counter(2, count(PfcTxFrames))
        .counter(3, count(PfcRxFrames))
}

/// Unicast bytes sent and packets dropped, with the groups numbered from `first_group`.
fn cisco_queues(first_group: u32) -> [Table; 2] {
    const EGRESS: u32 = 2;
    [(2, QueueTxBytes), (5, QueueDrops)].map(|(statistic, signal)| {
        Table::new("ent.9.9.580.1.5.5.1", Each::Queue, move |at| {
            [at.if_index(), EGRESS, first_group + index_of(at), statistic]
        })
        .counter(4, count(signal))
    })
}

fn nxos() -> Vec<Table> {
    let mut tables = vec![
        Table::ports("ent.9.9.813.1.1.1").counter(1, total(PfcTxFrames)).counter(2, total(PfcRxFrames)),
        cisco_pfc(),
        Table::per(Each::Priority, "ent.9.9.813.1.3.1").counter(3, count(PfcWatchdogTrips)),
        Table::per(Each::Priority, "ent.9.9.813.1.4.1")
            .counter(2, count(PfcRxPauseSeconds).per(MICROS))
            .counter(3, count(PfcTxPauseSeconds).per(MICROS)),
    ];
    tables.extend(cisco_queues(0).into_iter().chain(optics::nxos()));
    tables
}

/// Cisco's tables, but the port's row holds priority 3 alone and queues count from 1.
fn sonic() -> Vec<Table> {
    let port = Table::ports("ent.9.9.813.1.1.1")
        .counter(1, count(PfcTxFrames).of(3))
        .counter(2, count(PfcRxFrames).of(3));
    [port, cisco_pfc()].into_iter().chain(cisco_queues(1)).chain(optics::sonic()).collect()
}

fn junos() -> Vec<Table> {
    const LOGICAL_UNIT: u32 = 53;
    let unit = |entry| Table::new(entry, Each::Port, |at| [at.if_index() + 1]);
    let mut tables = vec![
        unit(standard::IF_TABLE)
            .text(2, text("{port}.0"))
            .integer(3, number(LOGICAL_UNIT))
            .integer(8, number(1)),
        unit(standard::IF_X_TABLE)
            .text(1, text("{port}.0"))
            .counter(6, count(RxBytes))
            .counter(10, count(TxBytes)),
        Table::per(Each::Priority, "ent.2636.3.15.11.1")
            .counter(3, count(PfcTxFrames))
            .counter(4, count(PfcRxFrames)),
        Table::per(Each::Queue, "ent.2636.3.15.4.1")
            .counter(9, count(QueueTxBytes))
            .counter(11, count(QueueDrops))
            .counter(13, zero())
            .counter(53, count(QueueDrops))
            .counter(58, gauge(QueueDepthBytes))
            .counter(59, gauge(QueuePeakBytes)),
        Table::ports("ent.2636.3.3.1.1").counter(26, link_changes()),
    ];
    tables.extend(optics::junos());
    tables
}

/// Received comes before sent. There are no optics.
fn cumulus() -> Vec<Table> {
    let pfc = (0..8).fold(Table::ports("ent.40310.2.2.3.1").text(1, text("{port}")), |table, priority| {
        let received = 4 + 2 * u32::from(priority);
        table
            .counter(received, count(PfcRxFrames).of(priority))
            .counter(received + 1, count(PfcTxFrames).of(priority))
    });
    vec![
        pfc.counter(2, count(PauseRxFrames)).counter(3, count(PauseTxFrames)),
        Table::ports("ent.40310.2.1.2.1").counter(3, total(IngressDrops)).counter(6, total(QueueDrops)),
        Table::per(Each::Queue, "ent.40310.2.2.6.1")
            .counter(4, count(QueueTxBytes))
            .counter(5, count(QueueDrops))
            .counter(6, zero())
            .counter(7, count(EcnMarkedPackets)),
        Table::ports("ent.40310.2.2.5.1")
            .counter(2, link_ups())
            .counter(3, count(LinkDowns))
            .counter(4, link_changes()),
    ]
}

/// Received comes before sent, and durations are in milliseconds.
fn onyx() -> Vec<Table> {
    let millis = |signal| count(signal).per(1_000_000);
    let mut tables = vec![
        Table::per(Each::Priority, "ent.33049.15.1.2.1")
            .counter(3, count(PfcRxFrames))
            .counter(4, millis(PfcRxPauseSeconds))
            .counter(5, count(PfcTxFrames))
            .counter(6, millis(PfcTxPauseSeconds)),
        Table::per(Each::Priority, "ent.33049.15.1.1.1")
            .counter(8, count(PfcRxFrames))
            .counter(9, millis(PfcRxPauseSeconds))
            .counter(15, count(PfcTxFrames)),
        Table::per(Each::Priority, "ent.33049.15.1.3.1").counter(6, count(IngressDrops)).counter(7, zero()),
        Table::per(Each::Queue, "ent.33049.15.1.4.1").counter(8, count(QueueDrops)).counter(9, zero()),
    ];
    tables.extend(optics::onyx());
    tables
}
