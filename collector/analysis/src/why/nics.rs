//! What the hosts' NICs counted, and which of them suffered.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use fabricscope_jobs::{Effect, Footprint, Nic};
use fabricscope_model::Time;

use super::Suffering;
use super::amounts::amount;
use super::outsiders::Outsiders;
use super::probe_pains::ProbeJudge;
use super::tally::*;

/// Retransmissions are suffering from this many in this time, and this many for each byte sent: one in ten million
/// full packets. A healthy NIC retransmits now and then.
const FEWEST_RETRANSMISSIONS: f64 = 100.0;
const LOSS_TIME: Duration = Duration::from_secs(10);
const FEWEST_RETRANSMISSIONS_A_BYTE: f64 = 1e-7 / 4096.0;
/// Each timeout stalls its connection for a second or more.
const FEWEST_TIMEOUTS: f64 = 3.0;
/// Pause is suffering when it holds a NIC for either share of its time. Healthy collectives pause too.
const TOO_MUCH_PAUSE: [(f64, Duration); 2] = [(0.8, Duration::from_secs(10)), (0.2, Duration::from_secs(60))];
/// Less than this in a step is a spread reading's rounding, and no event.
const TRACE: f64 = 1e-3;

/// One NIC's counts. What its host does not report is taken from the port that faces it, where that can tell.
pub(super) struct NicCounts {
    pub nic: Nic,
    pub sent_bytes: Option<Counts>,
    pub paused_seconds: Option<Counts>,
    pub paused_count: Option<Counts>,
    pub marks: Option<Counts>,
    pub cnps: Option<Counts>,
    pub retransmissions: Option<Counts>,
    pub timeouts: Option<Counts>,
    pub retries_exceeded: Option<Counts>,
    pub downs: Option<Counts>,
    pub lost_probes: Option<Counts>,
    pub tail_seconds: Option<Counts>,
}

/// One way in which a NIC suffered.
pub(super) struct Ache {
    pub effect: Effect,
    /// When it did, in order.
    pub steps: Vec<usize>,
    pub amount: f64,
    pub text: String,
}

/// One NIC's suffering.
pub(super) struct Pain {
    pub host: usize,
    pub effect: Effect,
    pub steps: Vec<usize>,
    pub amount: f64,
    pub told: Suffering,
}

/// The NICs of a footprint.
pub(super) struct Nics {
    pub grid: Grid,
    pub all: Vec<NicCounts>,
    /// The worst first.
    pub pains: Vec<Pain>,
}

impl NicCounts {
    fn new(nic: Nic, tally: &Tally) -> Self {
        let own = |measure| tally.of(&nic.port, measure);
        let far = |measure| tally.of(nic.peer.as_ref()?, measure);
        Self {
            sent_bytes: own(SENT_BYTES).or_else(|| far(RECEIVED_BYTES)),
            paused_seconds: own(PAUSED_SECONDS)
                .or_else(|| far(PAUSING_SECONDS))
                .or_else(|| tally.waited_seconds(&nic.port)),
            paused_count: own(PAUSED_COUNT).or_else(|| far(PAUSING_COUNT)),
            marks: own(MARKS_RECEIVED).or_else(|| far(MARKS_MADE)),
            cnps: own(CNPS),
            retransmissions: own(RETRANSMISSIONS),
            timeouts: own(TIMEOUTS),
            retries_exceeded: own(RETRIES_EXCEEDED),
            downs: own(DOWNS)
                .into_iter()
                .chain(far(DOWNS))
                .max_by(|one, other| one.total().total_cmp(&other.total())),
            lost_probes: own(PROBES_LOST),
            tail_seconds: own(TAIL_SECONDS),
            nic,
        }
    }

    /// Whether it would count a packet that was lost on its way.
    pub fn sees_loss(&self) -> bool {
        self.retransmissions.is_some() || self.timeouts.is_some()
    }

    fn pains(&self, grid: &Grid, host: &str, probes: &ProbeJudge<'_>) -> Vec<Pain> {
        let grew = |counts: &Counts| grid.steps().filter(|&step| counts.steps[step] > TRACE).collect();
        let lossy =
            |counts: &Counts| grid.steps().filter(|&step| self.is_lossy(counts, grid, step)).collect();
        let held = |counts: &Counts| held_steps(counts, grid);
        let tell = |Ache { effect, steps, amount, text }| {
            let started_at = grid.time_of(*steps.first()?);
            let told = Suffering { host: host.into(), port: self.nic.port.port.clone(), started_at, text };
            Some(Pain { host: self.nic.host, effect, steps, amount, told })
        };
        let pain = |counts: Option<&Counts>, effect, (verb, noun), when: &dyn Fn(&Counts) -> Vec<usize>| {
            let (steps, total) = (when(counts?), counts?.total());
            tell(Ache { effect, steps, amount: total, text: format!("{verb} {}", amount(total, noun)) })
        };
        let timeouts = self.timeouts.as_ref().filter(|timeouts| timeouts.total().round() >= FEWEST_TIMEOUTS);
        let pains = [
            pain(self.downs.as_ref(), Effect::Outage, ("lost its link", "time"), &grew),
            pain(self.retries_exceeded.as_ref(), Effect::Outage, ("ran out of retries on", "request"), &grew),
            pain(timeouts, Effect::Loss, ("counted", "timeout"), &grew),
            pain(self.retransmissions.as_ref(), Effect::Loss, ("counted", "retransmission"), &lossy),
            pain(self.paused_seconds.as_ref(), Effect::Stall, ("was paused for", "second"), &held),
        ];
        pains.into_iter().chain(probes.aches(&self.nic.port).into_iter().map(tell)).flatten().collect()
    }

    /// Judged over the step and the time just before it, so that a short window's steps do not hide a steady loss.
    fn is_lossy(&self, resent: &Counts, grid: &Grid, step: usize) -> bool {
        let recent = (step + 1).saturating_sub(steps_for(LOSS_TIME, grid))..step + 1;
        let sent = self.sent_bytes.as_ref().map_or(0.0, |sent| sent.within(recent.clone()));
        resent.steps[step] > TRACE
            && resent.within(recent) >= FEWEST_RETRANSMISSIONS.max(sent * FEWEST_RETRANSMISSIONS_A_BYTE)
    }
}

fn steps_for(time: Duration, grid: &Grid) -> usize {
    time.div_duration_f64(grid.step).ceil() as usize
}

/// The steps with pause that lie in a stretch in which the NIC was held too much.
fn held_steps(paused: &Counts, grid: &Grid) -> Vec<usize> {
    let mut steps = BTreeSet::new();
    for (ratio, time) in TOO_MUCH_PAUSE {
        let length = steps_for(time, grid);
        let least = ratio * length as f64 * grid.step.as_secs_f64();
        let stretches = paused.steps.windows(length).enumerate();
        let held = stretches.filter(|(_, stretch)| stretch.iter().sum::<f64>() >= least);
        let is_paused = |&step: &usize| paused.steps[step] >= ratio * grid.step.as_secs_f64();
        steps.extend(held.flat_map(|(first, _)| first..first + length).filter(is_paused));
    }
    steps.into_iter().collect()
}

impl Nics {
    /// `None` if the tally counted nothing.
    pub fn new(footprint: &Footprint, tally: &Tally, outsiders: &Outsiders<'_>) -> Option<Self> {
        let grid = tally.grid()?;
        let probes = ProbeJudge { tally, grid, outsiders, usual: tally.soundings.usual() };
        let all: Vec<_> = footprint.nics().map(|nic| NicCounts::new(nic, tally)).collect();
        let host = |counts: &NicCounts| &footprint.hosts[counts.nic.host].seat.host;
        let mut pains: Vec<_> =
            all.iter().flat_map(|counts| counts.pains(&grid, host(counts), &probes)).collect();
        pains.sort_by(|one, other| other.effect.cmp(&one.effect).then(other.amount.total_cmp(&one.amount)));
        Some(Self { grid, all, pains })
    }

    /// Whether every host has a NIC that would count loss.
    pub fn see_loss(&self, hosts: usize) -> bool {
        let seeing = self.all.iter().filter(|counts| counts.sees_loss());
        seeing.map(|counts| counts.nic.host).collect::<BTreeSet<_>>().len() == hosts
    }

    /// Whether the pause of every NIC in use is counted, at one end of its link or the other.
    pub fn see_pause(&self) -> bool {
        self.all
            .iter()
            .filter(|counts| counts.nic.peer.is_some())
            .all(|counts| counts.paused_seconds.is_some() || counts.paused_count.is_some())
    }

    /// The steps between two times; `None` if that is all before the tally.
    pub fn steps_in(&self, from: Time, to: Time) -> Option<Range<usize>> {
        (to >= self.grid.from).then(|| self.grid.steps_in(from, to))
    }

    /// The hosts that suffered in these steps as a fault of this effect would make them.
    pub fn suffered(&self, effect: Effect, steps: &Range<usize>) -> BTreeSet<usize> {
        let fits = |pain: &&Pain| {
            is_sign_of(pain.effect, effect) && pain.steps.iter().any(|step| steps.contains(step))
        };
        self.pains.iter().filter(fits).map(|pain| pain.host).collect()
    }

    /// For each NIC whose pause is timed, the share of these steps and of all others for which it was paused.
    pub fn paused_ratios(&self, steps: &Range<usize>) -> Vec<(f64, f64)> {
        let (all, step) = (self.grid.steps().end, self.grid.step.as_secs_f64());
        let inside = steps.end.min(all).saturating_sub(steps.start);
        let ratio = |seconds: f64, steps: usize| seconds / (steps.max(1) as f64 * step);
        let ratios = |paused: &Counts| {
            let during = paused.within(steps.clone());
            (ratio(during, inside), ratio(paused.total() - during, all - inside))
        };
        self.all.iter().filter_map(|nic| nic.paused_seconds.as_ref()).map(ratios).collect()
    }

    /// Whether a NIC counted anything at all in these steps that a fault of this effect would cause.
    pub fn noticed(&self, effect: Effect, steps: &Range<usize>) -> bool {
        self.all.iter().any(|nic| {
            let signs: &[&Option<Counts>] = match effect {
                Effect::Risk | Effect::Loss | Effect::Outage => {
                    &[&nic.retransmissions, &nic.timeouts, &nic.retries_exceeded]
                }
                Effect::Stall => &[&nic.paused_seconds, &nic.paused_count, &nic.timeouts],
                Effect::Slowdown => &[&nic.paused_seconds, &nic.paused_count, &nic.cnps, &nic.marks],
            };
            signs.iter().copied().flatten().any(|counts| counts.within(steps.clone()) > TRACE)
        })
    }
}

/// Whether a NIC's pain is of a kind that a fault of this effect causes. A long stall ends in timeouts.
fn is_sign_of(pain: Effect, fault: Effect) -> bool {
    match fault {
        Effect::Stall => true,
        Effect::Slowdown => matches!(pain, Effect::Stall | Effect::Slowdown),
        Effect::Risk | Effect::Loss | Effect::Outage => matches!(pain, Effect::Loss | Effect::Outage),
    }
}
