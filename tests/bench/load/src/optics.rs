//! A healthy module of four lanes, at OpenConfig's paths below its component.

use fabricscope_proto::gnmi::typed_value::Value;

use crate::fabric::{Moment, Port, scatter};

const LANES: u64 = 4;

pub type Leaves = fn(Port, Moment) -> Vec<(String, Value)>;

/// A reading within a hundredth of `usual`.
fn near(usual: f64, seed: u64, at: Moment) -> Value {
    Value::DoubleVal(usual * (1.0 + (scatter(seed ^ at.millis) % 100) as f64 / 1e4))
}

pub fn transceiver(port: Port, at: Moment) -> Vec<(String, Value)> {
    let mut leaves = vec![
        ("transceiver/state/serial-no".into(), Value::StringVal(format!("S{:X}", port.seed()))),
        ("transceiver/state/vendor-part".into(), Value::StringVal("DR4-400G".into())),
        ("transceiver/state/supply-voltage/instant".into(), near(3.3, port.seed(), at)),
    ];
    for lane in 0..LANES {
        for (leaf, usual) in [("input-power", -1.2), ("output-power", 1.4), ("laser-bias-current", 60.0)] {
            let path = format!("transceiver/physical-channels/channel[index={lane}]/state/{leaf}/instant");
            leaves.push((path, near(usual, port.seed() + lane, at)));
        }
    }
    leaves
}

pub fn temperature(port: Port, at: Moment) -> Vec<(String, Value)> {
    vec![("state/temperature/instant".into(), near(48.0, port.seed(), at))]
}
