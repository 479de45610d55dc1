//! Community SONiC's Redis databases, with the default polling periods.

use std::time::Duration;

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;
use tonic::Code;

use super::model::{Group, Model, Quirk};
use super::openconfig::{ECN_PROFILE, base};
use crate::serve::device::{Each, RefreshSeconds};
use crate::serve::source::*;

const PORTS_REFRESH: RefreshSeconds = 1;
const QUEUES_REFRESH: RefreshSeconds = 10;
const OPTICS_REFRESH: RefreshSeconds = 60;
const WATCHDOG_PERIOD_MICROS: u64 = 200_000;

/// The server resolves these paths itself, and keys the rows by the ports' aliases.
fn counters(each: Each, path: &str, row: &str) -> Group {
    Group::new(each, &format!("{path}/{row}")).sensor(path).within("COUNTERS_DB")
}

fn port_counters(pause_prefix: &str, pause_micros: &Source) -> Group {
    let pause = |priority| {
        (
            format!("{pause_prefix}_PORT_STAT_PFC_{priority}_RX_PAUSE_DURATION_US"),
            pause_micros.clone().of(priority),
        )
    };
    let pfc = (0..8).flat_map(|priority| {
        [("RX_PKTS", count(PfcRxFrames)), ("TX_PKTS", count(PfcTxFrames))]
            .map(|(field, source)| (format!("PFC_{priority}_{field}"), source.of(priority)))
    });
    let fields = [
        ("IF_IN_OCTETS", RxBytes),
        ("IF_OUT_OCTETS", TxBytes),
        ("IF_IN_UCAST_PKTS", RxPackets),
        ("IF_OUT_UCAST_PKTS", TxPackets),
        ("IF_IN_DISCARDS", RxDiscards),
        ("IF_OUT_DISCARDS", TxDiscards),
        ("IF_IN_ERRORS", CrcErrors),
        ("DOT3_STATS_FCS_ERRORS", CrcErrors),
        ("DOT3_STATS_SYMBOL_ERRORS", SymbolErrors),
        ("IF_IN_FEC_CORRECTABLE_FRAMES", FecCorrectedCodewords),
        ("IF_IN_FEC_NOT_CORRECTABLE_FRAMES", FecUncorrectedCodewords),
        ("IF_IN_FEC_CORRECTED_BITS", FecBitCorrections),
        ("PAUSE_RX_PKTS", PauseRxFrames),
        ("PAUSE_TX_PKTS", PauseTxFrames),
    ];
    let plain = fields.map(|(field, signal)| (field.to_owned(), count(signal)));
    let none = ["IF_IN_NON_UCAST_PKTS", "IF_OUT_NON_UCAST_PKTS"].map(|field| (field.to_owned(), number(0)));
    let all = plain.into_iter().chain(none).chain(pfc);
    counters(Each::Port, "/COUNTERS/Ethernet*", "{ifname}")
        .leaves(all.map(|(field, source)| (format!("SAI_PORT_STAT_{field}"), source)))
        .leaves((0..8).map(pause))
        .refreshed(PORTS_REFRESH)
}

/// No wildcard reaches these: a map gives each priority group's object id, which names its counters.
fn priority_groups() -> [Group; 2] {
    let object = "oid:0x1a0000{i}0{number}";
    [
        Group::new(Each::Priority, "/COUNTERS_PG_NAME_MAP/{port}:{i}").leaf("", text(object)),
        Group::new(Each::Priority, &format!("/COUNTERS/{object}"))
            .leaf("SAI_INGRESS_PRIORITY_GROUP_STAT_DROPPED_PACKETS", count(IngressDrops))
            .refreshed(QUEUES_REFRESH),
    ]
    .map(|group| group.within("COUNTERS_DB"))
}

fn optics() -> [Group; 3] {
    let lanes = (1..=8).flat_map(|lane| {
        [("rx", "power", Measure::RX), ("tx", "power", Measure::TX), ("tx", "bias", Measure::BIAS)]
            .map(|(side, what, measure)| (format!("{side}{lane}{what}"), measure.reading().of(lane)))
    });
    let measures = [
        ("rxpower", Measure::RX),
        ("txpower", Measure::TX),
        ("txbias", Measure::BIAS),
        ("temp", Measure::TEMPERATURE),
        ("vcc", Measure::VOLTAGE),
    ];
    let limits = measures.into_iter().flat_map(|(name, measure)| {
        let levels = ["highalarm", "highwarning", "lowalarm", "lowwarning"];
        levels.map(|level| format!("{name}{level}")).into_iter().zip(measure.limits())
    });
    [
        Group::new(Each::Module, "/TRANSCEIVER_DOM_SENSOR/{port}")
            .leaf("temperature", Measure::TEMPERATURE.reading())
            .leaf("voltage", Measure::VOLTAGE.reading())
            .leaves(lanes)
            .refreshed(OPTICS_REFRESH),
        Group::new(Each::Module, "/TRANSCEIVER_DOM_THRESHOLD/{port}").leaves(limits),
        Group::new(Each::Module, "/TRANSCEIVER_INFO/{port}")
            .leaf("serial", fact(ModuleSerial))
            .leaf("manufacturer", fact(ModuleVendor))
            .leaf("model", fact(ModulePart)),
    ]
    .map(|group| group.within("STATE_DB"))
}

fn port_row(table: &str) -> Group {
    Group::new(Each::Port, &format!("/{table}/{{port}}"))
        .leaf("alias", text("{ifname}"))
        .leaf("description", fact(Description))
        .leaf("admin_status", state(AdminUp, "up", "down"))
        .leaf("speed", megabits())
        .leaf("mtu", fact(Mtu))
        .leaf("index", fact(Module))
}

fn configuration() -> [Group; 6] {
    let pfc_enable = Source::new(|at| Some(at.fact(PfcPriorities)?.replace("none", "").into()));
    let profile = Source::new(|at| at.fact(EcnEnabled).map(|_| at.fill(ECN_PROFILE).into()));
    let ecn =
        Source::new(|at| Some(if at.fact(EcnEnabled)? == "true" { "ecn_all" } else { "ecn_none" }.into()));
    [
        Group::new(Each::Device, "/DEVICE_METADATA/localhost").leaf("hostname", text("{host}")),
        port_row("PORT"),
        Group::new(Each::Port, "/PORT_QOS_MAP/{port}").leaf("pfc_enable", pfc_enable),
        Group::new(Each::Port, "/PFC_WD/{port}")
            .leaf("action", fact(PfcWatchdogAction))
            .leaf("detection_time", setting(PfcWatchdogSeconds).milli().whole()),
        Group::new(Each::Queue, "/QUEUE/{port}|{i}").leaf("wred_profile", profile),
        Group::new(Each::Queue, &format!("/WRED_PROFILE/{ECN_PROFILE}"))
            .leaf("ecn", ecn)
            .leaf("green_min_threshold", fact(EcnMinBytes))
            .leaf("green_max_threshold", fact(EcnMaxBytes)),
    ]
    .map(|group| group.within("CONFIG_DB"))
}

pub(super) fn spectrum() -> Model {
    model(port_counters("SAI", &count(PfcRxPauseSeconds).per(MICROS)))
}

/// Its watchdog takes each of its periods that holds a pause frame as paused from end to end.
pub(super) fn broadcom() -> Model {
    let estimate = Source::new(|at| {
        let frames = at.reading(PfcRxFrames)?.as_counter();
        Some(Datum::Count(
            frames.saturating_mul(WATCHDOG_PERIOD_MICROS).min(at.state.uptime.as_micros() as u64),
        ))
    });
    model(port_counters("EST", &estimate))
}

fn model(port_counters: Group) -> Model {
    let trips = "PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED";
    let mut groups = vec![
        port_counters,
        counters(Each::Queue, "/COUNTERS/Ethernet*/Queues", "{ifname}:{i}")
            .leaf("SAI_QUEUE_STAT_BYTES", count(QueueTxBytes))
            .leaf("SAI_QUEUE_STAT_DROPPED_PACKETS", count(QueueDrops))
            .leaf("SAI_QUEUE_STAT_WRED_ECN_MARKED_PACKETS", count(EcnMarkedPackets))
            .leaf("SAI_QUEUE_STAT_CURR_OCCUPANCY_BYTES", gauge(QueueDepthBytes).whole())
            .leaf("SAI_QUEUE_STAT_SHARED_WATERMARK_BYTES", gauge(QueuePeakBytes).whole())
            .leaf(trips, count(PfcWatchdogTrips))
            .refreshed(QUEUES_REFRESH),
        counters(Each::Priority, "/COUNTERS/Ethernet*/Pfcwd", "{ifname}:{i}")
            .leaf(trips, count(PfcWatchdogTrips)),
        port_row("PORT_TABLE")
            .within("APPL_DB")
            .leaf("oper_status", state(LinkUp, "up", "down"))
            .leaf("flap_count", link_changes()),
        Group::new(Each::Neighbor, "/LLDP_ENTRY_TABLE/{port}")
            .within("APPL_DB")
            .leaf("lldp_rem_sys_name", neighbor_name())
            .leaf("lldp_rem_chassis_id", fact(NeighborChassisId))
            .leaf("lldp_rem_port_id", neighbor_port()),
    ];
    groups.extend(optics().into_iter().chain(configuration()).chain(priority_groups()));
    Model {
        quirks: &[Quirk::Database, Quirk::LimitsMessages],
        refusal: Code::NotFound,
        shortest_sample: Duration::from_secs(1),
        ..base("0.7.0", &[("sonic-db", "SONiC")], groups)
    }
}
