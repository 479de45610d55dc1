//! The OpenConfig containers that the vendors share, and a switch that has nothing else.

use std::time::Duration;

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;
use fabricscope_proto::gnmi::Encoding;
use tonic::Code;

use super::model::{Group, Model, Quirk};
use crate::serve::device::{Each, PortIdKind};
use crate::serve::source::*;

pub(super) const PORT: &str = "/interfaces/interface[name={port}]";
pub(super) const QOS: &str = "/qos/interfaces/interface[interface-id={port}]";

/// A model with OpenConfig's modules, `more`, and no quirks.
pub(super) fn base(
    version: &'static str,
    more: &[(&'static str, &'static str)],
    groups: Vec<Group>,
) -> Model {
    let shared = [
        "openconfig-interfaces",
        "openconfig-if-ethernet",
        "openconfig-lldp",
        "openconfig-platform",
        "openconfig-platform-transceiver",
        "openconfig-qos",
        "openconfig-system",
    ];
    Model {
        version,
        modules: shared.map(|name| (name, WORKING_GROUP)).into_iter().chain(more.iter().copied()).collect(),
        encodings: &[Encoding::Json, Encoding::JsonIetf, Encoding::Proto],
        quirks: &[],
        refusal: Code::InvalidArgument,
        shortest_sample: Duration::from_millis(100),
        most_calls: 256,
        groups,
    }
}

pub(super) const WORKING_GROUP: &str = "OpenConfig working group";

pub(super) fn system() -> [Group; 2] {
    let boot_time = Source::new(|at| {
        let booted = at.now.time - at.state.uptime;
        u64::try_from(booted.floor(Duration::from_secs(1)).nanos()).ok().map(Datum::Count)
    });
    [
        Group::new(Each::Device, "/system/state")
            .leaf("hostname", text("{host}"))
            .leaf("software-version", Source::new(|at| Some(at.state.fact(Software)?.to_owned().into())))
            .leaf("boot-time", boot_time),
        Group::new(Each::Device, "/lldp/state")
            .leaf("chassis-id", chassis_id())
            .leaf("system-name", system_name())
            .leaf("system-description", system_description()),
    ]
}

pub(super) fn port_state(port: &str) -> Group {
    Group::new(Each::Port, &format!("{port}/state"))
        .leaf("type", text("iana-if-type:ethernetCsmacd"))
        .leaf("ifindex", if_index())
        .leaf("description", fact(Description))
        .leaf("mtu", setting(Mtu).whole())
        .leaf("admin-status", state(AdminUp, "UP", "DOWN"))
        .leaf("oper-status", state(LinkUp, "UP", "DOWN"))
}

/// Names the port's component and lanes.
pub(super) fn with_transceiver(port_state: Group, component: &'static str) -> Group {
    let lanes = Source::new(|at| at.has(Each::Module).then(|| Datum::List((0..at.lanes()).collect())));
    port_state.leaf("transceiver", text(component)).leaf("physical-channel", lanes)
}

pub(super) fn counters(port: &str) -> Group {
    Group::new(Each::Port, &format!("{port}/state/counters"))
        .leaf("in-octets", count(RxBytes))
        .leaf("out-octets", count(TxBytes))
        .leaf("in-pkts", count(RxPackets))
        .leaf("out-pkts", count(TxPackets))
        .leaf("in-unicast-pkts", count(RxPackets))
        .leaf("out-unicast-pkts", count(TxPackets))
        .leaf("in-discards", count(RxDiscards))
        .leaf("out-discards", count(TxDiscards))
        .leaf("in-errors", count(CrcErrors))
}

/// With the FCS and flap counters where the standard has them.
pub(super) fn standard_counters() -> Group {
    counters(PORT).leaf("in-fcs-errors", count(CrcErrors)).leaf("carrier-transitions", link_changes())
}

pub(super) fn ethernet(port: &str) -> Group {
    Group::new(Each::Port, &format!("{port}/ethernet/state"))
        .leaf("port-speed", speed("SPEED_", "GB"))
        .leaf("mac-address", fact(Mac))
        .leaf("hw-mac-address", fact(Mac))
        .leaf("counters/in-crc-errors", count(CrcErrors))
        .leaf("counters/in-symbol-error", count(SymbolErrors))
        .leaf("counters/in-mac-pause-frames", count(PauseRxFrames))
        .leaf("counters/out-mac-pause-frames", count(PauseTxFrames))
}

pub(super) fn queue(name: &str) -> Group {
    Group::new(Each::Queue, &format!("{QOS}/output/queues/queue[name={name}]/state"))
        .leaf("transmit-octets", count(QueueTxBytes))
}

/// `port` is the port's name in the path, and `chassis_id` the neighbour's as this platform writes it.
pub(super) fn neighbor(port: &str, chassis_id: Source) -> Group {
    let kind = Source::new(|at| {
        Some(Datum::from(match at.neighbor_port_id()?.0 {
            PortIdKind::Mac => "MAC_ADDRESS",
            PortIdKind::Name => "INTERFACE_NAME",
            PortIdKind::Local => "LOCAL",
        }))
    });
    Group::new(
        Each::Neighbor,
        &format!("/lldp/interfaces/interface[name={port}]/neighbors/neighbor[id=1]/state"),
    )
    .leaf("system-name", neighbor_name())
    .leaf("chassis-id", chassis_id)
    .leaf("chassis-id-type", text("MAC_ADDRESS"))
    .leaf("port-id", neighbor_port())
    .leaf("port-id-type", kind)
    .leaf("port-description", fact(NeighborPortDescription))
}

/// `lane` is a lane's key, and `serial` the name of the leaf that holds the serial number.
pub(super) fn optics(component: &str, lane: &str, serial: &str) -> [Group; 3] {
    let component = format!("/components/component[name={component}]");
    [
        Group::new(Each::Module, &format!("{component}/state"))
            .leaf("temperature/instant", Measure::TEMPERATURE.reading()),
        Group::new(Each::Module, &format!("{component}/transceiver/state"))
            .leaf("present", text("PRESENT"))
            .leaf("supply-voltage/instant", Measure::VOLTAGE.reading())
            .leaf(serial, fact(ModuleSerial))
            .leaf("vendor", fact(ModuleVendor))
            .leaf("vendor-part", fact(ModulePart)),
        Group::new(
            Each::Lane,
            &format!("{component}/transceiver/physical-channels/channel[index={lane}]/state"),
        )
        .leaf("input-power/instant", Measure::RX.reading())
        .leaf("output-power/instant", Measure::TX.reading())
        .leaf("laser-bias-current/instant", Measure::BIAS.reading()),
    ]
}

pub(super) fn thresholds(component: &str) -> [Group; 2] {
    let measures = [
        ("input-power", Measure::RX),
        ("output-power", Measure::TX),
        ("laser-bias-current", Measure::BIAS),
        ("module-temperature", Measure::TEMPERATURE),
        ("supply-voltage", Measure::VOLTAGE),
    ];
    [("CRITICAL", 0), ("WARNING", 1)].map(|(severity, level)| {
        let list = format!("/components/component[name={component}]/transceiver/thresholds");
        let pair = |(name, measure): (&str, Measure)| {
            let limits = measure.limits();
            [
                (format!("{name}-upper"), limits[level].clone()),
                (format!("{name}-lower"), limits[level + 2].clone()),
            ]
        };
        Group::new(Each::Module, &format!("{list}/threshold[severity={severity}]/state"))
            .leaves(measures.into_iter().flat_map(pair))
    })
}

/// The queues' numbers and ECN settings. The queue named `name` must point at [`ECN_PROFILE`].
pub(super) fn queue_settings(name: &str) -> [Group; 2] {
    let numbers = Group::new(Each::QueueNumber, &format!("/qos/queues/queue[name={name}]/state"));
    [numbers.leaf("queue-id", row_index()), ecn_profile()]
}

pub(super) fn ecn_profile() -> Group {
    let profile = format!("/qos/queue-management-profiles/queue-management-profile[name={ECN_PROFILE}]");
    Group::new(Each::Queue, &format!("{profile}/wred/uniform/state"))
        .leaf("enable-ecn", Source::new(|at| Some(Datum::Flag(at.fact(EcnEnabled)? == "true"))))
        .leaf("min-threshold", setting(EcnMinBytes).whole())
        .leaf("max-threshold", setting(EcnMaxBytes).whole())
}

pub(super) const ECN_PROFILE: &str = "ecn-{number}-{i}";

pub(super) fn model() -> Model {
    let (component, queue_name) = ("transceiver-{number}", "class-{i}");
    let mut groups = vec![
        with_transceiver(port_state(PORT), component),
        standard_counters(),
        ethernet(PORT)
            .leaf("counters/fec-corrected-blocks", count(FecCorrectedCodewords))
            .leaf("counters/fec-uncorrectable-blocks", count(FecUncorrectedCodewords)),
        queue(queue_name)
            .leaf("ecn-marked-pkts", count(EcnMarkedPackets))
            .leaf("dropped-pkts", count(QueueDrops))
            .leaf("max-queue-len", gauge(QueuePeakBytes).whole())
            .leaf("queue-management-profile", text(ECN_PROFILE)),
        neighbor("{port}", fact(NeighborChassisId)),
    ];
    groups.extend(system().into_iter().chain(queue_settings(queue_name)));
    groups.extend(optics(component, "{i-1}", "serial-no").into_iter().chain(thresholds(component)));
    Model { quirks: &[Quirk::Decimals], refusal: Code::Unimplemented, ..base("0.10.0", &[], groups) }
}
