//! Traffic that fills only part of each second.
//!
//! Real queues drain within microseconds once the senders rest, and fill as fast when they go on. The model's
//! stretched buffers cannot, so between bursts they wait unseen. Only a link that is held shut goes on as it was.

use fabricscope_model::Signal::QueueDepthBytes;

use super::state::{Fabric, STEPS_PER_SECOND};

/// The steps of each second that have traffic.
const BUSY_STEPS: u64 = 3;
/// A link without room, or a flow without arrivals, for this many steps is stuck, not merely busy.
pub(super) const STUCK_STEPS: u64 = 3;

impl Fabric {
    /// Whether the senders rest in this step. Which steps of a second are busy is left to chance.
    pub(super) fn senders_rest(&mut self, step: u64) -> bool {
        let Some(busy_left) = &mut self.busy_steps_left else { return false };
        let steps_left = STEPS_PER_SECOND - step % STEPS_PER_SECOND;
        if steps_left == STEPS_PER_SECOND {
            *busy_left = BUSY_STEPS;
        }
        let busy = self.random.bits() % steps_left < *busy_left;
        *busy_left -= u64::from(busy);
        !busy
    }

    /// A step without traffic: lasting pause and the senders' timers run on.
    pub(super) fn rest(&mut self) {
        for position in 0..self.order.len() {
            let id = self.order[position];
            if self.ports[id].shut_steps >= STUCK_STEPS {
                self.forward(id);
            } else {
                let state = &mut self.ports[id];
                (state.meters[QueueDepthBytes], state.paused, state.dropped) = (0.0, 0.0, 0.0);
            }
        }
        for index in 0..self.flows.len() {
            if self.flows[index].stalled_steps >= STUCK_STEPS {
                self.recover(index, 0.0);
            }
        }
    }
}
