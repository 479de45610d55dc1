//! Shares a module among the ports of its breakout, on a device that reports it whole under one of them.

use std::ops::RangeInclusive;
use std::rc::Rc;

use fabricscope_model::{Dimension, FactKey, Name, Signal, natural_order};
use hashbrown::HashMap;

use crate::gnmi::dialect::Join;
use crate::profile::Output;

/// No cage has more, so ports that add up to more do not share one.
const MOST_CHIP_LANES: usize = 16;

/// A port, and the optical lanes that it uses.
type Member = (Name, RangeInclusive<usize>);

#[derive(Default)]
pub(super) struct Breakouts {
    lane_counts: HashMap<(Name, Join), usize>,
    /// For each port of a breakout, all of them in order.
    members: HashMap<Name, Rc<[Member]>>,
}

impl Breakouts {
    /// Takes the value of one of the joins that count lanes.
    pub(super) fn learn(&mut self, port: Name, join: Join, value: &str) {
        let count = if join == Join::ChipLanes { Some(value.split(',').count()) } else { value.parse().ok() };
        let count = count.filter(|count| (1..=MOST_CHIP_LANES).contains(count));
        self.lane_counts.extend(count.map(|count| ((port, join), count)));
    }

    /// Deals one module's lanes to its ports, in the order of their names and by their shares of the chip's lanes.
    pub(super) fn deal(&mut self, mut ports: Vec<Name>) {
        ports.sort_by_cached_key(|port| natural_order(port));
        let count = |port: &Name, join| self.lane_counts.get(&(port.clone(), join)).copied();
        let widths: Option<Vec<_>> = ports.iter().map(|port| count(port, Join::ChipLanes)).collect();
        let Some(widths) = widths else { return };
        if ports.len() < 2 || widths.iter().sum::<usize>() > MOST_CHIP_LANES {
            return;
        }
        let gearing = |port| count(port, Join::MediaLaneCount).zip(count(port, Join::HostLaneCount));
        let (media, host) = ports.iter().find_map(gearing).unwrap_or((1, 1));
        let mut taken = 0;
        let member = |(port, width): (&Name, usize)| {
            let first = taken * media / host + 1;
            taken += width;
            (port.clone(), first..=(taken * media).div_ceil(host))
        };
        let members: Rc<[Member]> = ports.iter().zip(widths).map(member).collect();
        self.members.extend(ports.into_iter().map(|port| (port, members.clone())));
    }

    /// The ports that a value reported under `port` belongs to, if it is about a module that several share.
    pub(super) fn sharers(&self, port: &Name, output: Output, lane: Option<u8>) -> Option<Vec<Name>> {
        let members = self.members.get(port).filter(|_| is_of_the_module(output))?;
        let uses = |(_, lanes): &&Member| lane.is_none_or(|lane| lanes.contains(&lane.into()));
        let users: Vec<_> = members.iter().filter(uses).map(|(port, _)| port.clone()).collect();
        // A lane that no port claims still tells of the module's health.
        Some(if users.is_empty() { vec![members[0].0.clone()] } else { users })
    }
}

fn is_of_the_module(output: Output) -> bool {
    match output {
        Output::Signal(Signal::OpticTemperatureCelsius | Signal::OpticVoltageVolts) => true,
        Output::Signal(signal) => signal.dimension() == Some(Dimension::Lane),
        Output::Fact(FactKey::ModuleVendor | FactKey::ModulePart | FactKey::ModuleSerial) => true,
        Output::Fact(key) => FactKey::LIMIT_PAIRS.iter().any(|&(low, high)| key == low || key == high),
    }
}
