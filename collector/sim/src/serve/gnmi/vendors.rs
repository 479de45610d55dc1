//! The platforms that add their own leaves to OpenConfig.

use std::time::Duration;

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;
use fabricscope_proto::gnmi::Encoding;
use tonic::Code;

use super::model::{Group, Model, Quirk};
use super::openconfig::*;
use crate::serve::device::Each;
use crate::serve::source::*;

/// EOS 4.36. It times the pauses that a port receives, but not those that it sends.
pub(super) fn arista() -> Model {
    let watchdog =
        format!("{PORT}/ethernet/pfc/watchdog/tx-queues/tx-queue[index={{i}}][queue-type=UNICAST]/state");
    let no_drop = Source::new(|at| {
        let priorities =
            at.fact(PfcPriorities)?.split(',').filter_map(|priority| priority.parse::<u8>().ok());
        Some(format!("{:02x}", priorities.fold(0, |bits, priority| bits | 1 << priority)).into())
    });
    let mut groups = vec![
        with_transceiver(port_state(PORT), "{port}"),
        standard_counters(),
        ethernet(PORT),
        Group::new(Each::Priority, &format!("{PORT}/ethernet/pfc/priorities/priority[index={{i}}]/state"))
            .leaf("in-frames", count(PfcRxFrames))
            .leaf("out-frames", count(PfcTxFrames))
            .leaf("pfc-on-total-rx-time", count(PfcRxPauseSeconds))
            .leaf("dropped-pkts", count(IngressDrops)),
        Group::new(Each::Priority, &watchdog).leaf("stuck-count", count(PfcWatchdogTrips)),
        Group::new(Each::Port, &format!("{PORT}/ethernet/phys/phy[index=0]/ingress/fec/state"))
            .leaf("corrected-codewords", count(FecCorrectedCodewords))
            .leaf("uncorrected-codewords", count(FecUncorrectedCodewords)),
        Group::new(Each::Port, &format!("{QOS}/output/pfc/config")).leaf("priorities-no-drop", no_drop),
        queue("{port}-{i}")
            .leaf("queue-type", text("UC"))
            .leaf("ecn-marked-pkts", count(EcnMarkedPackets))
            .leaf("dropped-pkts", count(QueueDrops))
            .leaf("queue-management-profile", text(ECN_PROFILE)),
        ecn_profile(),
        neighbor("{port}", fact(NeighborChassisId)),
    ];
    groups.extend(
        system().into_iter().chain(optics("{port}", "{i-1}", "serial-no")).chain(thresholds("{port}")),
    );
    let modules = ["arista-intf-augments", "arista-qos-augments"].map(|name| (name, "Arista Networks, Inc."));
    Model {
        encodings: &[Encoding::Json, Encoding::JsonIetf, Encoding::Ascii],
        quirks: &[Quirk::AlwaysTyped, Quirk::StampsLastChange],
        ..base("0.7.0", &modules, groups)
    }
}

pub(super) fn cumulus() -> Model {
    cumulus_with([
        Group::new(Each::Priority, &format!("{QOS}/switch-priority[priority={{i}}]/state"))
            .leaf("counters/in-pause-pkts", count(PfcRxFrames))
            .leaf("counters/out-pause-pkts", count(PfcTxFrames))
            .leaf("counters/in-discards", count(IngressDrops))
            .leaf("in-pause-duration", count(PfcRxPauseSeconds).per(MICROS))
            .leaf("out-pause-duration", count(PfcTxPauseSeconds).per(MICROS)),
        Group::new(Each::Port, &format!("{PORT}/phy"))
            .leaf("fec/state/rs-fec-uncorrectable-blocks", count(FecUncorrectedCodewords))
            .leaf("fec/state/corrected-bits", count(FecBitCorrections))
            .leaf("state/symbol-errors", count(SymbolErrors)),
    ])
}

pub(super) fn cumulus_5_13() -> Model {
    let model = cumulus_with([
        Group::new(Each::Priority, &format!("{QOS}/state/switch-priority[priority={{i}}]/counters"))
            .leaf("in-pause-pkts", count(PfcRxFrames))
            .leaf("out-pause-pkts", count(PfcTxFrames)),
        Group::new(Each::Port, &format!("{PORT}/ethernet/phy/state"))
            .leaf("rs-fec-uncorrectable-blocks", count(FecUncorrectedCodewords))
            .leaf("corrected-bits", count(FecBitCorrections))
            .leaf("symbol-errors", count(SymbolErrors)),
    ]);
    Model { shortest_sample: Duration::from_secs(10), ..model }
}

/// What the releases share, with the groups that moved between them.
fn cumulus_with(moved: [Group; 2]) -> Model {
    let mut groups = vec![
        port_state(PORT),
        counters(PORT)
            .leaf("carrier-transitions", link_changes())
            .leaf("carrier-up-transitions", link_ups())
            .leaf("carrier-down-transitions", count(LinkDowns)),
        ethernet(PORT).leaf("counters/in-fcs-errors", count(CrcErrors)),
        queue("{i}")
            .leaf("ecn-marked-pkts", count(EcnMarkedPackets))
            .leaf("no-buffer-uc-dropped-pkts", count(QueueDrops))
            .leaf("wred-dropped-pkts", constant(Datum::Count(0)))
            .leaf("instant-queue-len", gauge(QueueDepthBytes).whole())
            .leaf("max-queue-len", gauge(QueuePeakBytes).whole()),
        neighbor("{port}", fact(NeighborChassisId)),
    ];
    groups.extend(system().into_iter().chain(moved).chain(optics("{port}", "{i-1}", "serial-number")));
    // The manual's capabilities show no module of NVIDIA's own.
    let modules = ["openconfig-ospf-types", "openconfig-platform-fabric", "openconfig-platform-healthz"];
    Model {
        quirks: &[Quirk::StreamOnly, Quirk::AnyOrigin, Quirk::OneSetUpAtATime],
        refusal: Code::NotFound,
        shortest_sample: Duration::from_secs(1),
        ..base("0.10.0", &modules.map(|name| (name, WORKING_GROUP)), groups)
    }
}

/// No pause durations, FEC or flap counter.
pub(super) fn nxos() -> Model {
    let id = "eth1/{number}";
    let port = format!("/interfaces/interface[name={id}]");
    let queues = "/System/ipqos-items/queuing-items/policy-items/out-items/intf-items";
    let physical = format!("/System/intf-items/phys-items/PhysIf-list[id={id}]");
    let pfc_mode =
        Source::new(|at| Some(if at.fact(PfcPriorities)? == "none" { "off" } else { "on" }.into()));
    let dotted_chassis_id = Source::new(|at| {
        let bytes: Vec<&str> = at.fact(NeighborChassisId)?.split(':').collect();
        Some(bytes.chunks(2).map(<[_]>::concat).collect::<Vec<_>>().join(".").into())
    });
    let mut groups = vec![
        port_state(&port),
        counters(&port).leaf("in-fcs-errors", count(CrcErrors)),
        ethernet(&port),
        neighbor(id, dotted_chassis_id),
        Group::new(
            Each::Queue,
            &format!("{queues}/If-list[name={id}]/queCmap-items/QueuingStats-list[cmapName={{class}}]"),
        )
        .within("device")
        .leaf("pfcRxPpp", count(PfcRxFrames))
        .leaf("pfcTxPpp", count(PfcTxFrames))
        .leaf("pfcwdShutdownCount", count(PfcWatchdogTrips))
        .leaf("ingQDropPackets", count(IngressDrops))
        .leaf("randEcnMarkedPackets", count(EcnMarkedPackets))
        .leaf("dropPackets", count(QueueDrops))
        .leaf("ucDropPackets", count(QueueDrops))
        .leaf("currQueueDepth", gauge(QueueDepthBytes).whole())
        .leaf("ucCurrQueueDepth", gauge(QueueDepthBytes).whole()),
        Group::new(Each::Port, &physical)
            .within("device")
            .leaf("phys-items/operSt", state(LinkUp, "up", "down"))
            .leaf("priorflowctrl-items/mode", pfc_mode)
            .leaf("dbgEtherStats-items/cRCAlignErrors", count(CrcErrors))
            .leaf("dbgDot3Stats-items/fCSErrors", count(CrcErrors))
            .leaf("dbgDot3Stats-items/symbolErrors", count(SymbolErrors)),
    ];
    groups.extend(system().into_iter().chain(optics(id, "{i}", "serial-no")));
    Model {
        encodings: &[Encoding::Json, Encoding::Proto],
        shortest_sample: Duration::from_secs(1),
        most_calls: 8,
        ..base("0.8.0", &[("Cisco-NX-OS-device", "Cisco Systems, Inc.")], groups)
    }
}

/// No pause durations or watchdog, and ECN marks for the whole port only.
pub(super) fn junos() -> Model {
    let component = "FPC0:PIC0:PORT{number}:Xcvr0";
    let mut groups = vec![
        with_transceiver(port_state(PORT), component),
        standard_counters(),
        ethernet(PORT),
        Group::new(
            Each::Priority,
            &format!("{PORT}/ethernet/state/counters/jnx-pfc-statistics[priority={{i}}]"),
        )
        .leaf("in-mac-pause-frames", count(PfcRxFrames))
        .leaf("out-mac-pause-frames", count(PfcTxFrames)),
        Group::new(Each::Priority, &format!("/state{PORT}/counters/pfc[priority={{i}}]"))
            .leaf("in-pkts", count(PfcRxFrames))
            .leaf("out-pkts", count(PfcTxFrames)),
        Group::new(Each::Port, &format!("/state{PORT}"))
            .leaf("counters/errors/out-ecn-ce-marked-pkts", total(EcnMarkedPackets))
            .leaf("counters/errors/in-resource-drops", total(IngressDrops))
            .leaf("ethernet/counters/fec-corrected-words", count(FecCorrectedCodewords))
            .leaf("ethernet/counters/fec-uncorrectable-words", count(FecUncorrectedCodewords)),
        queue("{i}")
            .leaf("dropped-pkts", count(QueueDrops))
            .leaf("max-queue-len", gauge(QueuePeakBytes).whole())
            .leaf("queue-management-profile", text(ECN_PROFILE)),
        Group::new(Each::Queue, &format!("{PORT}/state/counters/out-queue[queue-number={{i}}]"))
            .leaf("tail-drop-pkts", count(QueueDrops))
            .leaf("red-drop-pkts", constant(Datum::Count(0)))
            .leaf("cur-buffer-occupancy", gauge(QueueDepthBytes).whole())
            .leaf("peak-buffer-occupancy", gauge(QueuePeakBytes).whole()),
        Group::new(Each::Queue, "/junos/system/linecard/qmon-sw/[name={port}]/egress/[queue-number={i}]")
            .sensor("/junos/system/linecard/qmon-sw")
            .leaf("peak-buffer-occupancy-bytes", gauge(QueuePeakBytes).whole())
            .leaf("tail-drop-packets", count(QueueDrops))
            .leaf("bytes", count(QueueTxBytes)),
        neighbor("{port}", fact(NeighborChassisId)),
    ];
    groups.extend(system().into_iter().chain(queue_settings("{i}")).chain(junos_optics()));
    groups.extend(optics(component, "{i-1}", "serial-no").into_iter().chain(thresholds(component)));
    let modules = ["jnx-aug-openconfig-interfaces", "junos-state-interfaces"];
    Model {
        encodings: &[Encoding::Json, Encoding::Proto],
        quirks: &[Quirk::AlwaysTyped, Quirk::OmitsZeros, Quirk::Floats, Quirk::AnyOrigin],
        ..base("0.7.0", &modules.map(|name| (name, "Juniper Networks, Inc.")), groups)
    }
}

/// The native sensor, which answers outside the subscribed path.
fn junos_optics() -> [Group; 2] {
    let measures = [
        ("module_temp", "", Measure::TEMPERATURE),
        ("laser_rx_power", "_dbm", Measure::RX),
        ("laser_output_power", "_dbm", Measure::TX),
        ("laser_bias_current", "", Measure::BIAS),
    ];
    let limits = measures.into_iter().flat_map(|(name, unit, measure)| {
        let levels = ["high_alarm", "high_warning", "low_alarm", "low_warning"];
        levels.map(|level| format!("{name}_{level}_threshold{unit}")).into_iter().zip(measure.limits())
    });
    [
        Group::new(Each::Module, &format!("{PORT}/optics"))
            .leaf("module_temp", Measure::TEMPERATURE.reading())
            .leaves(limits),
        Group::new(Each::Lane, &format!("{PORT}/optics/lanediags/lane[lane_number={{i-1}}]"))
            .leaf("lane_laser_receiver_power_dbm", Measure::RX.reading())
            .leaf("lane_laser_output_power_dbm", Measure::TX.reading())
            .leaf("lane_laser_bias_current", Measure::BIAS.reading()),
    ]
    .map(|group| group.sensor("/junos/system/linecard/optics"))
}
