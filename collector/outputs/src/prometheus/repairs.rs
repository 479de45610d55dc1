//! The repair list, and the failure rates of parts.

use std::fmt;

use fabricscope_history::repairs::{ProbationState, RepairList};

use super::family::MetricType::Gauge;
use super::family::{Encoder, Family};

/// Only the worst links and parts have series of their own.
const MOST_ROWS: usize = 500;

pub(super) fn encode(encoder: &mut Encoder<'_>, list: &RepairList) -> fmt::Result {
    // No list is not an empty one.
    if list.blindness().is_some() {
        return Ok(());
    }
    let counts = [
        ("fabricscope_repairs_due", "Links on the repair list.", list.repairs.len()),
        ("fabricscope_repair_links_judged", "Links whose downs or errors are known.", list.links_judged),
        ("fabricscope_repair_links_unseen", "Links of which neither is.", list.links_unseen),
    ];
    for (name, help, count) in counts {
        Family::start(encoder, Gauge, name, help)?.row(&[], count as u64)?;
    }
    let help = "A listed link's harm and risk, with the end to service and the next step.";
    let mut family = Family::start(encoder, Gauge, "fabricscope_repair_score", help)?;
    for repair in list.repairs.iter().take(MOST_ROWS) {
        let labels = [
            ("device", Some(&*repair.device)),
            ("port", Some(&repair.port)),
            ("peer_device", repair.peer_device.as_deref()),
            ("peer_port", repair.peer_port.as_deref()),
            ("trouble", repair.troubles.first().map(|trouble| trouble.name())),
            ("step", Some(repair.step.name())),
            ("safe_to_drain", Some(repair.safe_to_drain.name())),
        ];
        family.row(&labels, repair.score)?;
    }
    let help = "Links that were worked on in the last 30 days, by how that has turned out.";
    let mut family = Family::start(encoder, Gauge, "fabricscope_repaired_links", help)?;
    for &state in ProbationState::ALL {
        let count = list.probations.iter().filter(|probation| probation.state == state).count();
        family.row(&[("state", Some(state.name()))], count as u64)?;
    }
    let parts = || list.parts.iter().take(MOST_ROWS);
    let mut family = Family::start(
        encoder,
        Gauge,
        "fabricscope_part_modules",
        "Modules of this part number that history has seen.",
    )?;
    parts().try_for_each(|rate| family.row(&[("part", Some(&rate.part))], rate.modules as u64))?;
    let help = "The share of those that are listed, or were taken out of a link in trouble.";
    let mut family = Family::start(encoder, Gauge, "fabricscope_part_failed_ratio", help)?;
    parts().try_for_each(|rate| family.row(&[("part", Some(&rate.part))], rate.failed_ratio))
}
