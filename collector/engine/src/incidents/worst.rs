//! An incident's words when its fault was at its worst, for when it has let go.
//!
//! The moment at which the leading sign was strongest gives the headline and the lines. That sign rests on one counter,
//! and the others may have been read just as the fault let go, so each line also keeps the worst that it has said.

use fabricscope_model::{Evidence, Kind, Time, Unobserved};
use serde::{Deserialize, Serialize};

use crate::explain::Finding;
use crate::tuning::incidents::LINES_LISTED;
use crate::wording::Page;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Worst {
    kind: Kind,
    /// The open faults, and the intensity of the leading one.
    extent: (usize, f32),
    last_sign: Time,
    pub headline: String,
    pub evidence: Vec<Evidence>,
    pub unobserved: Vec<Unobserved>,
}

/// The measures of the lines that sum up the NICs, each at whichever NIC is then the worst.
const OF_ALL_NICS: [&str; 6] = [
    "ack_timeouts",
    "retries_exceeded",
    "sequence_errors",
    "retransmits_per_second",
    "ack_timeouts_per_second",
    "cnps_per_second",
];

/// How the values of one measure compare.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// A count since the fault began. It may still grow once the worst is over.
    Total,
    HigherIsWorse,
    LowerIsWorse,
}

/// `None` for a measure that only makes sense beside the rest of its moment.
fn scale(kind: Kind, measure: &str) -> Option<Scale> {
    match measure {
        "watchdog_trips"
        | "tx_discards"
        | "drops"
        | "ack_timeouts"
        | "retries_exceeded"
        | "sequence_errors"
        | "crc_errors"
        | "symbol_errors"
        | "fec_uncorrected_codewords"
        | "ib_link_recoveries" => Some(Scale::Total),
        "paused_ratio" | "pausing_ratio" | "waiting_ratio" | "queue_depth_bytes" | "pre_fec_ber" => {
            Some(Scale::HigherIsWorse)
        }
        "probe_loss_ratio" | "probe_rtt_seconds" => Some(Scale::HigherIsWorse),
        "tx_utilisation" | "marked_ratio" if kind != Kind::LinkDegraded => Some(Scale::HigherIsWorse),
        "rx_utilisation" | "cnps_arriving_ratio" => Some(Scale::LowerIsWorse),
        _ => measure.ends_with("_per_second").then_some(Scale::HigherIsWorse),
    }
}

impl Worst {
    pub fn new(lead: &Finding, open_faults: usize, page: &Page<'_>) -> Self {
        Self {
            kind: lead.kind(),
            extent: (open_faults, lead.sign.intensity),
            last_sign: lead.sign.last,
            headline: page.headline.clone(),
            evidence: page.evidence.clone(),
            unobserved: page.unobserved.clone(),
        }
    }

    /// The worse of this moment and an `earlier` one.
    pub fn after(self, earlier: Self) -> Self {
        if self.kind != earlier.kind {
            return self;
        }
        // Words are also written afresh for news of an effect, which may come when the fault itself is over.
        let is_news = self.last_sign > earlier.last_sign || self.headline != earlier.headline;
        let is_worse = self.extent > earlier.extent || (self.extent == earlier.extent && is_news);
        let (mut kept, other) = if is_worse { (self, earlier) } else { (earlier, self) };
        other.evidence.into_iter().for_each(|line| kept.keep_if_worse(line));
        kept
    }

    fn keep_if_worse(&mut self, line: Evidence) {
        let Some(scale) = scale(self.kind, &line.measure) else { return };
        // Unexplained loss has a line for each NIC.
        let sums_up = self.kind != Kind::UnexplainedLoss && OF_ALL_NICS.contains(&line.measure.as_str());
        let is_same = |own: &Evidence| {
            own.measure == line.measure && (sums_up || (&own.device, &own.port) == (&line.device, &line.port))
        };
        let Some(position) = self.evidence.iter().position(is_same) else {
            let has_room = self.evidence.len() < LINES_LISTED;
            return self.evidence.extend(Some(line).filter(|_| scale == Scale::Total && has_room));
        };
        let own = &mut self.evidence[position];
        let is_worse =
            if scale == Scale::LowerIsWorse { line.value < own.value } else { line.value > own.value };
        if is_worse {
            *own = line;
        }
    }
}
