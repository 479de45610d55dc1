//! What the counters showed on the hosts' part of the fabric. The JSON form of these types is published.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_jobs::Footprint;
use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use super::amounts::{amount, number};
use super::nics::{NicCounts, Nics};
use super::outsiders::Outsiders;
use super::probe_figures::ProbeFigures;
use super::tally::{Counts, DOWNS, DROPS, ERRORS, Grid, Measure, Tally};
use crate::window::date_time;

/// Totals over a window. What no port reports is `None`, never zero.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    /// The start of the time that was counted, which may be only the last part of the window.
    pub from: Time,
    /// Its end.
    pub to: Time,
    /// How many hosts.
    pub hosts: usize,
    /// Their NICs.
    pub nics: usize,
    /// Those that report retransmissions or timeouts.
    pub nics_reporting: usize,
    /// The switches that they are cabled to, and those between them.
    pub switches: usize,
    /// The links between those switches.
    pub path_links: usize,
    /// The NICs' retransmissions, or sequence errors where those are more.
    pub retransmissions: Option<f64>,
    /// Their acknowledgement timeouts.
    pub timeouts: Option<f64>,
    /// Their requests that ran out of retries.
    pub retries_exceeded: Option<f64>,
    /// The packets that reached them marked with ECN.
    pub marked_packets: Option<f64>,
    /// The share of time for which the most paused NIC was paused.
    pub paused_ratio: Option<f64>,
    /// CRC, symbol or FEC errors on all the links.
    pub link_errors: Option<f64>,
    /// The times that one of them went down.
    pub link_downs: Option<f64>,
    /// The packets that their ports dropped, of any job and any priority.
    pub drops: Option<f64>,
    /// The host that sent least.
    pub slowest_host: Option<Laggard>,
    /// The rail that sent least. A rail is the NICs of one name.
    pub slowest_rail: Option<Laggard>,
    /// What the NICs' probes showed, if they send any.
    pub probes: Option<ProbeFigures>,
    /// The NICs' counts step by step, for charts.
    #[serde(skip)]
    pub course: Course,
}

/// The host or rail that sent least.
#[derive(Debug, Serialize, Deserialize)]
pub struct Laggard {
    /// Its name.
    pub name: String,
    /// What one of its NICs sent on average.
    pub sent_bps: f64,
    /// The same for the median host or rail.
    pub median_bps: f64,
}

/// One value a step; `None` where nothing is known.
#[derive(Debug, Default)]
pub struct Course {
    /// The start of the first step.
    pub from: Time,
    /// The length of each.
    pub step: Duration,
    /// The share of time for which the most paused NIC was paused.
    pub paused_ratio: Vec<Option<f64>>,
    /// The most pause frames, or credit wait ticks, of one NIC, a second.
    pub pauses: Vec<Option<f64>>,
    /// Marked packets a second, of all NICs together.
    pub marks: Vec<Option<f64>>,
    /// Retransmissions a second.
    pub retransmissions: Vec<Option<f64>>,
    /// Bytes sent a second.
    pub sent_bytes: Vec<Option<f64>>,
    /// Probes lost a second.
    pub lost_probes: Vec<Option<f64>>,
    /// The highest 99th percentile of any NIC's round trips, in seconds.
    pub tail_seconds: Vec<Option<f64>>,
}

type Pick = fn(&NicCounts) -> &Option<Counts>;

fn rate(counts: &Counts) -> Option<f64> {
    (counts.seconds > 0.0).then(|| counts.total() / counts.seconds)
}

fn sum(values: impl Iterator<Item = f64>) -> Option<f64> {
    values.reduce(|one, other| one + other).map(f64::round)
}

impl Figures {
    pub(super) fn new(footprint: &Footprint, tally: &Tally, nics: &Nics, outsiders: &Outsiders<'_>) -> Self {
        let each = |pick: Pick| nics.all.iter().filter_map(move |nic| pick(nic).as_ref());
        let of_nics = |pick| sum(each(pick).map(Counts::total));
        let own_links = footprint.hosts.iter().flat_map(|host| &host.links);
        let of_links = |measure: Measure, of_both_ends: fn(f64, f64) -> f64| {
            let ends = |&link| footprint.wiring.ends(link).filter_map(|(_, port)| tally.of(&port, measure));
            let links = own_links.clone().chain(&footprint.path_links);
            sum(links.filter_map(|link| ends(link).map(|counts| counts.total()).reduce(of_both_ends)))
        };
        Self {
            from: nics.grid.from,
            to: nics.grid.to,
            hosts: footprint.hosts.len(),
            nics: nics.all.len(),
            nics_reporting: nics.all.iter().filter(|nic| nic.sees_loss()).count(),
            switches: footprint.switches.len(),
            path_links: footprint.path_links.len(),
            retransmissions: of_nics(|nic| &nic.retransmissions),
            timeouts: of_nics(|nic| &nic.timeouts),
            retries_exceeded: of_nics(|nic| &nic.retries_exceeded),
            marked_packets: of_nics(|nic| &nic.marks),
            paused_ratio: each(|nic| &nic.paused_seconds)
                .filter_map(rate)
                .reduce(f64::max)
                .map(|ratio| ratio.min(1.0)),
            link_errors: of_links(ERRORS, |one, other| one + other),
            link_downs: of_links(DOWNS, f64::max),
            drops: of_links(DROPS, |one, other| one + other),
            slowest_host: laggard(nics, |nic| &footprint.hosts[nic.nic.host].seat.host),
            slowest_rail: laggard(nics, |nic| &nic.nic.port.port)
                .filter(|_| nics.all.len() > footprint.hosts.len()),
            probes: ProbeFigures::new(footprint, &tally.soundings, outsiders),
            course: Course::new(nics),
        }
    }

    /// Each group of figures, with its heading.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let counts = |counts: &[(Option<f64>, &str)]| {
            let known: Vec<_> =
                counts.iter().filter_map(|(count, noun)| Some(amount((*count)?, noun))).collect();
            if known.is_empty() { "not reported".to_owned() } else { known.join(", ") }
        };
        let sizes = [(self.hosts, "host"), (self.nics, "NIC"), (self.switches, "switch")];
        let sizes = counts(&sizes.map(|(size, noun)| (Some(size as f64), noun)));
        let of_nics = [
            (self.retransmissions, "retransmission"),
            (self.timeouts, "timeout"),
            (self.retries_exceeded, "failed request"),
            (self.marked_packets, "marked packet"),
        ];
        let mut lines = vec![
            ("counted", format!("{} to {} UTC", date_time(self.from), date_time(self.to))),
            ("footprint", format!("{sizes} and {} between them", amount(self.path_links as f64, "link"))),
            ("NICs", counts(&of_nics)),
            (
                "links",
                counts(&[(self.link_errors, "error"), (self.link_downs, "down"), (self.drops, "drop")]),
            ),
        ];
        let pause = |ratio| format!("{:.1}% of the time at the most paused NIC", 100.0 * ratio);
        lines.extend(self.paused_ratio.map(|ratio| ("pause", pause(ratio))));
        for (heading, laggard) in [("slowest host", &self.slowest_host), ("slowest rail", &self.slowest_rail)]
        {
            lines.extend(laggard.as_ref().map(|Laggard { name, sent_bps, median_bps }| {
                let [sent, median] = [sent_bps, median_bps].map(|bps| number(bps / 1e9));
                (heading, format!("{name} sent {sent} Gb/s a NIC, and the median {median}"))
            }));
        }
        lines.extend(self.probes.iter().flat_map(ProbeFigures::lines));
        lines
    }
}

/// `None` with fewer than two to compare.
fn laggard<'a>(nics: &'a Nics, name: impl Fn(&'a NicCounts) -> &'a str) -> Option<Laggard> {
    let mut rates = BTreeMap::<&str, Vec<f64>>::new();
    for nic in &nics.all {
        let sent = nic.sent_bytes.as_ref().and_then(rate);
        sent.into_iter().for_each(|bytes| rates.entry(name(nic)).or_default().push(8.0 * bytes));
    }
    let mean = |rates: Vec<f64>| rates.iter().sum::<f64>() / rates.len() as f64;
    let mut means: Vec<_> = rates.into_iter().map(|(name, rates)| (mean(rates), name)).collect();
    means.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [(sent_bps, name), _, ..] = means[..] else { return None };
    Some(Laggard {
        name: name.into(),
        sent_bps: sent_bps.round(),
        median_bps: means[means.len() / 2].0.round(),
    })
}

impl Course {
    fn new(nics: &Nics) -> Self {
        let line = |pick: Pick, join| {
            let all = nics.all.iter().filter_map(|nic| pick(nic).clone());
            all.reduce(|one, other| one.join(other, join))
                .map(|counts| rates(&counts, &nics.grid))
                .unwrap_or_default()
        };
        let highest = |pick| {
            let undivided = |rate: Option<f64>| Some(rate? * nics.grid.step.as_secs_f64());
            line(pick, f64::max).into_iter().map(undivided).collect()
        };
        let together = |one, other| one + other;
        let paused = line(|nic| &nic.paused_seconds, f64::max);
        Self {
            from: nics.grid.from,
            step: nics.grid.step,
            paused_ratio: paused.into_iter().map(|ratio| ratio.map(|ratio| ratio.min(1.0))).collect(),
            pauses: line(|nic| &nic.paused_count, f64::max),
            marks: line(|nic| &nic.marks, together),
            retransmissions: line(|nic| &nic.retransmissions, together),
            sent_bytes: line(|nic| &nic.sent_bytes, together),
            lost_probes: line(|nic| &nic.lost_probes, together),
            tail_seconds: highest(|nic| &nic.tail_seconds),
        }
    }
}

/// The last step is left out, since only some of the NICs have been read to its end.
fn rates(counts: &Counts, grid: &Grid) -> Vec<Option<f64>> {
    let rate =
        |step: usize| (counts.known >> step & 1 == 1).then(|| counts.steps[step] / grid.step.as_secs_f64());
    (0..grid.steps().end.saturating_sub(1).max(1)).map(rate).collect()
}
