//! Who the device is, and whether its agent or the whole device has restarted.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::Time;

use super::agent::{Datum, SYS_UPTIME};
use super::dialect::Dialect;
use crate::Failure;
use crate::profile::{Profile, Shelf};

const SYS_DESCR: &[u32] = &[1, 3, 6, 1, 2, 1, 1, 1, 0];
const SYS_OBJECT_ID: &[u32] = &[1, 3, 6, 1, 2, 1, 1, 2, 0];
const SYS_NAME: &[u32] = &[1, 3, 6, 1, 2, 1, 1, 5, 0];
const HR_SYSTEM_UPTIME: &[u32] = &[1, 3, 6, 1, 2, 1, 25, 1, 1, 0];

/// The profile of a device that no other claims.
const FALLBACK_PROFILE: &str = "standard";
/// Allows for a reply's delay and a cached reading when a wrap is told from a restart.
const CLOCK_SLACK: Duration = Duration::from_secs(30);

/// The system group.
pub(super) struct Identity {
    pub(super) description: String,
    object_id: Vec<u32>,
    pub(super) name: Option<String>,
}

impl Identity {
    pub(super) const OIDS: &[&[u32]] = &[SYS_DESCR, SYS_OBJECT_ID, SYS_NAME];

    /// From the values of [`Self::OIDS`].
    pub(super) fn new(values: &[Datum]) -> Self {
        let text = |position: usize| values.get(position).and_then(Datum::text);
        let object_id = if let Some(Datum::Oid(arcs)) = values.get(1) { arcs.clone() } else { Vec::new() };
        Self { description: text(0).unwrap_or_default(), object_id, name: text(2) }
    }

    /// The profile that is `chosen`, else the one whose rule fits most closely.
    pub(super) fn profile<'a>(
        &self,
        chosen: Option<&str>,
        shelf: &'a Shelf<Dialect>,
    ) -> Result<&'a Arc<Profile<Dialect>>, Failure> {
        let fitting = shelf.iter().filter_map(|profile| {
            let fits =
                profile.dialect.detect.iter().filter_map(|rule| rule.fit(&self.object_id, &self.description));
            Some((fits.max()?, profile.custom, profile.name.as_str()))
        });
        shelf.get(chosen.or(fitting.max().map(|(.., name)| name)).unwrap_or(FALLBACK_PROFILE))
    }
}

/// One of the device's clocks, in hundredths of a second and 32 bits.
#[derive(Default, Clone, Copy)]
struct Ticks(Option<(i64, Time)>);

impl Ticks {
    /// Whether the clock was set back, as opposed to wrapping after 497 days. No reading says nothing.
    fn restarted(&mut self, reading: Option<&Datum>, now: Time) -> bool {
        let Some(ticks) = reading.and_then(Datum::integer) else { return false };
        self.0.replace((ticks, now)).is_some_and(|(before, then)| {
            let elapsed = ((now.since(then) + CLOCK_SLACK).as_millis() / 10) as i64;
            ticks < before && ticks + (1 << 32) - before > elapsed
        })
    }
}

/// The agent's and the operating system's uptime. It outlives sessions, since a reboot ends one.
#[derive(Default)]
pub(super) struct Uptime {
    agent: Ticks,
    system: Ticks,
    /// When the device was last seen to have rebooted.
    pub(super) rebooted_at: Option<Time>,
}

impl Uptime {
    pub(super) const OIDS: &[&[u32]] = &[SYS_UPTIME, HR_SYSTEM_UPTIME];

    /// Takes the values of [`Self::OIDS`], and says whether the agent restarted. That alone is no reboot.
    pub(super) fn agent_restarted(&mut self, values: &[Datum], now: Time) -> bool {
        let restarted = self.agent.restarted(values.first(), now);
        if self.system.restarted(values.get(1), now) && restarted {
            self.rebooted_at = Some(now);
        }
        restarted
    }
}
