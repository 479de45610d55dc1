//! Links that corrupt frames, or are about to.

use fabricscope_model::{Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, link_name};
use super::optic;
use super::spell::Spell;
use crate::fabric::{Count, Fabric, PortId};

/// Line bits for each bit of link speed, with RS(544,514) and 256b/257b coding.
const LINE_OVERHEAD: f32 = 1.0625;
/// This many errors at once are no stray.
const BURST: f32 = 10.0;

const ERRORS: [(Count, &str, &str); 4] = [
    (Count::Crc, "crc_errors", "CRC errors"),
    (Count::Symbol, "symbol_errors", "symbol errors"),
    (Count::Uncorrected, "fec_uncorrected_codewords", "uncorrectable codewords"),
    (Count::Recoveries, "ib_link_recoveries", "link recoveries"),
];

/// The errors of one spell.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Corruption {
    pub spell: Spell,
    /// One for each of [`ERRORS`].
    totals: [f32; 4],
    /// The latest samples with errors.
    samples: Vec<Time>,
    /// Those under load that began a new minute.
    minutes: Vec<Time>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Errors {
    pub corruption: Option<Box<Corruption>>,
    /// Weighed by the bit error rate.
    high_ber: Spell,
    usual_ber: Option<f32>,
}

impl Errors {
    /// Whether only its frames are damaged, which a cut-through switch upstream may have passed on.
    pub fn may_be_passed_on(&self) -> bool {
        self.corruption
            .as_ref()
            .is_some_and(|corruption| corruption.totals[1..].iter().all(|&total| total == 0.0))
    }
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, _) in fabric.ports().filter(|(_, port)| port.reading.fresh) {
        let unsettled_at = memories[id].history.unsettled_at;
        if unsettled_at.is_some_and(|at| fabric.age(at) <= 3.0 + fabric.link_pace(id)) {
            continue;
        }
        let errors = &mut memories[id].errors;
        let (corrupting, rising) = (corrupting(fabric, errors, id), rising_ber(fabric, errors, id));
        let Some(mut finding) = [corrupting, rising].into_iter().flatten().reduce(|mut first, second| {
            (first.severity, first.since) =
                (first.severity.max(second.severity), first.since.min(second.since));
            first.evidence.extend(second.evidence);
            first
        }) else {
            continue;
        };
        if let Some(accused) =
            optic::suspect(fabric, memories, id).filter(|_| finding.cause != Cause::Upstream)
        {
            accused.testify(&mut finding);
            finding.cause = accused.cause();
            finding.headline +=
                &format!("; at {}, {}", fabric.name(accused.port(fabric, id)), accused.summary());
        }
        if let Some(peer) = fabric[id].peer {
            match fabric[peer].reading.rate(Count::Crc).or(fabric[peer].reading.rate(Count::Symbol)) {
                Some(rate) => {
                    let text =
                        format!("{} counts {rate:.0} errors a second the other way", fabric.name(peer));
                    finding.measure(fabric, peer, "errors_per_second", rate, text);
                }
                None => finding.lacks(fabric, peer, Signal::CrcErrors, "the other direction is unknown"),
            }
        }
        finding.measure_harm(fabric, fabric.ends(id));
        findings.push(finding);
    }
}

fn corrupting(fabric: &Fabric, errors: &mut Errors, id: PortId) -> Option<Finding> {
    let (reading, limits, now) = (&fabric[id].reading, &fabric.settings(id).errors, fabric.now);
    errors.corruption.take_if(|old| fabric.age(old.spell.last) > limits.window_seconds);
    let grown = ERRORS.map(|(count, ..)| reading.grew(count));
    let count = grown.into_iter().fold(0.0, f32::max);
    if count <= 0.0 {
        return None;
    }
    let Corruption { spell, totals, samples, minutes } = &mut **errors.corruption.get_or_insert_default();
    spell.hit(now, fabric.device_of(id).pace, count);
    totals.iter_mut().zip(grown).for_each(|(total, grown)| *total += grown);
    samples.push(now);
    samples.drain(..samples.len().saturating_sub(60));
    let in_use = fabric.inflow(id).utilisation.is_some_and(|share| share >= 0.01);
    if in_use && minutes.last().is_none_or(|&at| fabric.age(at) >= 60.0) {
        minutes.push(now);
    }
    for times in [&mut *samples, &mut *minutes] {
        times.retain(|&at| fabric.age(at) <= limits.window_seconds);
    }
    if samples.len() < 2 && count < BURST {
        return None;
    }
    let heavy = samples.len() as f32 >= limits.warn_samples - 1.0 && spell.amount >= BURST * BURST;
    let warning =
        samples.len() as f32 >= limits.warn_samples || (heavy && spell.seconds >= limits.warn_samples);
    let mut finding = Finding::at_port(fabric, Kind::LinkErrors, Cause::Corruption, id)
        .during(spell, limits.quiet_seconds)
        .graded(warning, warning && minutes.len() as f32 >= limits.page_minutes);
    let from = fabric[id].peer.map(|peer| format!(" from {}", fabric.name(peer))).unwrap_or_default();
    finding.headline = format!("{} receives damaged data{from}", fabric.name(id));
    // FEC would have flagged damage done on this link, so with FEC clean it was done before the link.
    let guarded = reading[Count::Uncorrected].is_some()
        && reading.rate(Count::FecBits).or(reading.rate(Count::FecCodewords)) > Some(0.0);
    if guarded
        && totals[1..].iter().all(|&total| total == 0.0)
        && fabric.far_device(id).is_none_or(|far| !far.is_host)
    {
        finding.cause = Cause::Upstream;
        finding.headline += "; FEC is clean, so the damage is done before this link";
        finding = finding.one_a_fabric();
        finding.keys.truncate(1);
        finding = finding.graded(warning && spell.extent() >= 10.0 + 2.0 * fabric.link_pace(id), false);
    }
    for ((_, measure, noun), &total) in ERRORS.into_iter().zip(&*totals).filter(|&(_, &total)| total > 0.0) {
        let text = format!("{} counted {total:.0} {noun} in {:.0} s", fabric.name(id), spell.extent());
        finding.measure(fabric, id, measure, total, text);
    }
    Some(finding)
}

/// Where only codewords are counted, each stands for one bit, which makes the rate a lower bound.
fn rising_ber(fabric: &Fabric, errors: &mut Errors, id: PortId) -> Option<Finding> {
    let (port, limits) = (&fabric[id], &fabric.settings(id).errors);
    let repairs =
        port.reading[Count::FecBits].or(port.reading[Count::FecCodewords]).filter(|rate| rate.is_fresh())?;
    let ber = repairs.per_second / (port.flow.speed_bps? * LINE_OVERHEAD);
    if ber <= 0.0 && errors.usual_ber.is_none() {
        return None;
    }
    let usual = errors.usual_ber.get_or_insert(ber);
    let high =
        ber >= limits.pre_fec_ber.min(limits.pre_fec_floor_ber.max(*usual * limits.pre_fec_rise_factor));
    if !high && ber > 0.0 {
        // The baseline follows a fall within a minute and a rise within a day, so that decay still shows.
        *usual += (ber - *usual) * (repairs.span / if ber < *usual { 60.0 } else { 86_400.0 }).min(0.5);
    }
    let spell = &mut errors.high_ber;
    spell.judge(fabric.now, repairs.span, high.then_some(ber * repairs.span), 1.0);
    if !high || spell.samples < 2.0 || !spell.lasted(3.0) {
        return None;
    }
    let mut finding = Finding::at_port(fabric, Kind::LinkErrors, Cause::FecRising, id)
        .during(spell, limits.quiet_seconds)
        .graded(spell.lasted(limits.pre_fec_warn_seconds), false);
    finding.headline = format!("{} has a bit error rate of {ber:.1e} before FEC", link_name(fabric, id));
    let text =
        format!("FEC at {} repairs {ber:.1e} of the bits; its baseline is {usual:.1e}", fabric.name(id));
    finding.measure(fabric, id, "pre_fec_ber", ber, text);
    Some(finding)
}
