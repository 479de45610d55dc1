//! Sets a fabric up, and moves it on by one step.

use std::sync::Arc;

use super::job::Job;
use super::state::{Fabric, PortState, Routes, STEP_SECONDS, step_bytes};
use crate::hardware::Hardware;
use crate::meters::{self, Meters};
use crate::random::Random;
use crate::wiring::{PortId, Tier, Wiring};

impl Fabric {
    pub fn new(
        wiring: Arc<Wiring>,
        hardware: Hardware,
        jobs: &[Job],
        bursts: bool,
        mut random: Random,
    ) -> Self {
        let series = [Tier::Leaf, Tier::Host].map(|tier| meters::reported(wiring.shape.transport, tier));
        let ports = wiring.ports.iter().map(|port| PortState {
            meters: Meters::aged(&series[usize::from(port.tier == Tier::Host)], &mut random),
            link: None,
            line: 0.0,
            unit: step_bytes(port.speed_bps),
            held: 0.0,
            waiting: Vec::new(),
            watched_seconds: 0.0,
            tripped: false,
            shut_steps: 0,
            paused: 0.0,
            dropped: 0.0,
            bit_error_ratio: 0.0,
            codeword_loss: 0.0,
        });
        let mut order: Vec<PortId> = (0..wiring.ports.len()).collect();
        order.sort_by_key(|&id| match &wiring.ports[id] {
            port if port.upward => (0, port.tier as i8),
            port => (1, -(port.tier as i8)),
        });
        let mut fabric = Self {
            ports: ports.collect(),
            wiring,
            hardware,
            series,
            order,
            jobs: Vec::new(),
            flows: Vec::new(),
            routes: Routes::default(),
            repathed: false,
            busy_steps_left: bursts.then_some(0),
            hashes: Random::new(random.clone().bits(), "hashes"),
            random,
        };
        jobs.iter().for_each(|job| fabric.add_job(job.clone()));
        fabric.train_links();
        fabric.read_modules();
        fabric
    }

    /// Moves the traffic of the step with this number.
    pub fn step(&mut self, step: u64) {
        self.run_jobs(step as f64 * STEP_SECONDS);
        self.index_paths();
        if self.senders_rest(step) {
            self.rest();
        } else {
            self.offer();
            for position in 0..self.order.len() {
                self.forward(self.order[position]);
            }
            self.deliver();
        }
        self.count_bit_errors();
    }
}
