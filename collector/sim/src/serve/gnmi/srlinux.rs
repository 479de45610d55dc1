//! SR Linux's native model. It has no pause durations and no symbol errors.

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;
use fabricscope_proto::gnmi::Encoding;

use super::model::{Group, Model};
use super::openconfig::base;
use crate::serve::device::Each;
use crate::serve::source::*;

const PORT: &str = "/srl_nokia-interfaces:interface[name={port}]";
const QOS: &str = "/srl_nokia-qos:qos/interfaces/interface[interface-id={port}]";

/// A reading with its limits beside it.
fn measured((name, measure): (&str, Measure)) -> impl Iterator<Item = (String, Source)> {
    let levels = ["high-alarm", "high-warning", "low-alarm", "low-warning"];
    let limits = levels.map(|level| format!("{name}/{level}-threshold")).into_iter().zip(measure.limits());
    limits.chain([(format!("{name}/latest-value"), measure.reading())])
}

pub(super) fn model() -> Model {
    let module = [("temperature", Measure::TEMPERATURE), ("voltage", Measure::VOLTAGE)];
    let lane =
        [("input-power", Measure::RX), ("output-power", Measure::TX), ("laser-bias-current", Measure::BIAS)];
    let fec = "ethernet/forward-error-correction/statistics/host-if-fec-router/frame-error-count";
    let groups = [
        Group::new(Each::Device, "/system/name").leaf("host-name", text("{host}")),
        Group::new(Each::Port, PORT)
            .leaf("description", fact(Description))
            .leaf("mtu", setting(Mtu).whole())
            .leaf("admin-state", state(AdminUp, "enable", "disable"))
            .leaf("oper-state", state(LinkUp, "up", "down"))
            .leaf("statistics/in-octets", count(RxBytes))
            .leaf("statistics/out-octets", count(TxBytes))
            .leaf("statistics/in-packets", count(RxPackets))
            .leaf("statistics/out-packets", count(TxPackets))
            .leaf("statistics/in-discarded-packets", count(RxDiscards))
            .leaf("statistics/out-discarded-packets", count(TxDiscards))
            .leaf("statistics/in-fcs-error-packets", count(CrcErrors))
            .leaf("statistics/carrier-transitions", link_changes())
            .leaf("ethernet/port-speed", speed("", "G"))
            .leaf("ethernet/statistics/in-crc-error-frames", count(CrcErrors))
            .leaf(fec, count(FecUncorrectedCodewords)),
        Group::new(Each::Module, &format!("{PORT}/transceiver"))
            .leaf("serial-number", fact(ModuleSerial))
            .leaves(module.into_iter().flat_map(measured)),
        Group::new(Each::Lane, &format!("{PORT}/transceiver/channel[index={{i}}]"))
            .leaves(lane.into_iter().flat_map(measured)),
        Group::new(Each::Port, QOS)
            .leaf("interface-ref/interface", text("{port}"))
            .leaf("pfc/statistics/total-packet-pfc-discards", total(IngressDrops)),
        Group::new(Each::Priority, &format!("{QOS}/pfc/statistics/pfc-priority[index={{i}}]"))
            .leaf("pfc-pause-frames-received", count(PfcRxFrames))
            .leaf("pfc-pause-frames-generated", count(PfcTxFrames))
            .leaf("deadlock-recovery-occurrences", count(PfcWatchdogTrips)),
        Group::new(Each::Queue, &format!("{QOS}/output/queues/queue[queue-name=unicast-{{i}}]"))
            .leaf("queue-statistics/aggregate-statistics/ecn-marked-packets", count(EcnMarkedPackets))
            .leaf("queue-statistics/aggregate-statistics/dropped-packets", count(QueueDrops))
            .leaf("queue-depth/high-watermark-1", gauge(QueuePeakBytes).whole()),
        Group::new(Each::QueueNumber, "/srl_nokia-qos:qos/queues/queue[name=unicast-{i}]")
            .leaf("queue-index", row_index()),
        Group::new(Each::Neighbor, "/system/srl_nokia-lldp:lldp/interface[name={port}]/neighbor[id=1]")
            .leaf("system-name", neighbor_name())
            .leaf("chassis-id", fact(NeighborChassisId))
            .leaf("port-id", neighbor_port()),
    ];
    Model {
        modules: ["srl_nokia-interfaces", "srl_nokia-lldp", "srl_nokia-qos"]
            .map(|name| (name, "Nokia"))
            .into(),
        encodings: &[Encoding::Json, Encoding::JsonIetf],
        ..base("0.10.0", &[], groups.map(|group| group.within("native")).into())
    }
}
