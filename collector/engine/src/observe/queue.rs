//! What an egress's queue has done, over a window that both its marks and its bytes cover.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::flow::Flow;
use super::passage::Sum;
use super::series::Rate;
use crate::sparse::Blank;
use crate::tuning::observe::{DEPTH_SPEED_BPS, FULL_PACKET_BYTES, SMALL_PACKET_BYTES};

/// An egress's counters, each from whichever end of its link has it.
pub(super) struct QueueCounters {
    pub bytes: Option<Rate>,
    pub packets: Option<Rate>,
    pub marks: Option<Rate>,
    pub marks_are_own: bool,
    pub depth_bytes: Option<f32>,
    /// Whether its switch is holding up any sender.
    pub pushing_back: bool,
}

/// One window.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Window {
    pub span: f32,
    pub utilisation: f32,
    /// The share of the window that its bytes would fill at the highest rate seen in it.
    pub busy_share: f32,
    /// The share of time for which it was held.
    pub held_ratio: f32,
    /// The share of its bytes that carry an ECN mark.
    pub marked_share: Option<f32>,
    /// The share of its packets. That is less where acknowledgements leave unmarked, but is no estimate.
    pub marked_packet_share: f32,
    /// Whether the port counted them. Those that its peer counts may have been made anywhere on the way.
    pub marks_are_own: bool,
    /// The deepest that it was seen, scaled down to what that would be at 100 Gb/s.
    pub depth_bytes: Option<f32>,
    /// The share of the window in which its switch held up a sender.
    pub pushed_back_share: f32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    /// The last window, while the counters behind it are read.
    pub window: Option<Window>,
    /// Whether it ended at this judgement.
    pub fresh: bool,
    bytes: Sum,
    packets: Sum,
    marks: Sum,
    held: Sum,
    pushed_back: Sum,
    fastest_bytes_per_second: f32,
    deepest_bytes: Option<f32>,
}

impl Blank for Queue {
    fn blank() -> &'static Self {
        static BLANK: LazyLock<Queue> = LazyLock::new(Queue::default);
        &BLANK
    }
}

impl Queue {
    /// The window that ended at this judgement.
    pub fn news(&self) -> Option<Window> {
        self.window.filter(|_| self.fresh)
    }

    pub(super) fn take(&mut self, counters: &QueueCounters, flow: &Flow) {
        let (Some(bytes), Some(speed_bps)) = (counters.bytes, flow.speed_bps) else {
            *self = Self::default();
            return;
        };
        self.held.add(if flow.held { flow.ratio() } else { 0.0 }, flow.span);
        self.pushed_back.add(f32::from(counters.pushing_back), bytes.span);
        self.packets.gather(counters.packets);
        if bytes.is_fresh() {
            self.fastest_bytes_per_second = self.fastest_bytes_per_second.max(bytes.per_second);
            self.deepest_bytes = self.deepest_bytes.into_iter().chain(counters.depth_bytes).reduce(f32::max);
        }
        self.fresh = [self.bytes.gather(Some(bytes)), self.marks.gather(counters.marks)] == [true; 2];
        if !self.fresh {
            return;
        }
        let span = self.bytes.seconds;
        let bytes = self.bytes.take().unwrap_or_default();
        let (packets, fastest) = (self.packets.take(), std::mem::take(&mut self.fastest_bytes_per_second));
        let marked = |marks: f32| (marks * data_packet_bytes(bytes, packets) / bytes.max(1.0)).min(1.0);
        let marks = self.marks.take();
        let all_packets = packets.unwrap_or(bytes / FULL_PACKET_BYTES).max(1.0);
        self.window = Some(Window {
            span,
            utilisation: (bytes * 8.0 / speed_bps).min(1.0),
            busy_share: bytes / fastest.max(1.0),
            held_ratio: self.held.take().unwrap_or(if flow.held { flow.ratio() } else { 0.0 }),
            marked_share: marks.map(marked),
            marks_are_own: counters.marks_are_own,
            marked_packet_share: (marks.unwrap_or(0.0) / all_packets).min(1.0),
            depth_bytes: self
                .deepest_bytes
                .take()
                .map(|depth| depth / (speed_bps / DEPTH_SPEED_BPS).max(1.0)),
            pushed_back_share: self.pushed_back.take().unwrap_or_default(),
        });
    }
}

/// Only data is marked, and acknowledgements pull the mean size down. A mean above the smallest RoCE MTU shows
/// that data packets are full ones.
fn data_packet_bytes(bytes: f32, packets: Option<f32>) -> f32 {
    let mean = packets.filter(|&packets| packets > 0.0).map(|packets| bytes / packets);
    mean.filter(|&mean| mean <= SMALL_PACKET_BYTES).unwrap_or(FULL_PACKET_BYTES)
}
