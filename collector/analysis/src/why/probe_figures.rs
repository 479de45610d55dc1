//! What the probes showed, against the time before and against other hosts. The JSON form of these types is published.

use fabricscope_jobs::Footprint;
use fabricscope_model::Name;
use fabricscope_model::mesh::round_trip;
use fabricscope_rates::median;
use serde::{Deserialize, Serialize};

use super::amounts::{amount, number};
use super::outsiders::Outsiders;
use super::soundings::{Soundings, Totals};
use crate::probes::Loss;

/// The probes of the hosts' NICs. They include those to peers outside the hosts.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeFigures {
    /// In the time that was counted.
    pub during: Probed,
    /// In the two minutes before it.
    pub before: Option<Probed>,
    /// The probes of other hosts, in the time that was counted.
    pub others: Option<Probed>,
    /// The NIC with the longest median round trip; `None` with fewer than two to compare.
    pub slowest_nic: Option<SlowestNic>,
}

/// The probes of some NICs over some time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Probed {
    /// How many NICs.
    pub nics: usize,
    /// The probes that were answered or lost.
    pub probes: Option<f64>,
    /// Those that were lost.
    pub lost: Option<f64>,
    /// The same as a share.
    pub loss_ratio: Option<f64>,
    /// The median round trip of the median NIC, averaged over the time.
    pub rtt_p50_seconds: Option<f64>,
    /// The highest 99th percentile of any NIC.
    pub rtt_p99_seconds: Option<f64>,
}

/// The NIC with the longest median round trip.
#[derive(Debug, Serialize, Deserialize)]
pub struct SlowestNic {
    /// The host, as it was asked for.
    pub host: String,
    /// The NIC.
    pub port: Name,
    /// Its median round trip, averaged over the time.
    pub rtt_p50_seconds: f64,
}

impl Probed {
    /// `None` if none of the NICs has a result.
    fn of<'a>(nics: impl Iterator<Item = &'a Totals>) -> Option<Self> {
        let has_results = |nic: &&Totals| {
            nic.fates.loss().is_some() || nic.mean_p50_seconds().or(nic.highest_p99_seconds).is_some()
        };
        let nics: Vec<_> = nics.filter(has_results).collect();
        let loss = Loss::together(nics.iter().filter_map(|nic| nic.fates.loss()));
        (!nics.is_empty()).then(|| Self {
            nics: nics.len(),
            probes: loss.map(|loss| loss.probes),
            lost: loss.map(|loss| loss.lost),
            loss_ratio: loss.map(Loss::ratio),
            rtt_p50_seconds: median(nics.iter().filter_map(|nic| nic.mean_p50_seconds()))
                .map(to_the_nanosecond),
            rtt_p99_seconds: nics.iter().filter_map(|nic| nic.highest_p99_seconds).reduce(f64::max),
        })
    }

    fn line(&self) -> String {
        let loss = self
            .lost
            .zip(self.probes)
            .map(|(lost, probes)| format!("{} of {} lost", number(lost), number(probes)));
        let middle = self.rtt_p50_seconds.map(|seconds| format!("median round trip {}", round_trip(seconds)));
        let tail = self.rtt_p99_seconds.map(|seconds| format!("p99 up to {}", round_trip(seconds)));
        let parts: Vec<_> = [loss, middle, tail].into_iter().flatten().collect();
        format!("{}, on {}", parts.join(", "), amount(self.nics as f64, "NIC"))
    }
}

/// Drops the noise that averaging leaves in the last digits.
fn to_the_nanosecond(seconds: f64) -> f64 {
    (seconds * 1e9).round() / 1e9
}

impl ProbeFigures {
    /// `None` if the hosts have no results.
    pub(super) fn new(
        footprint: &Footprint,
        soundings: &Soundings,
        outsiders: &Outsiders<'_>,
    ) -> Option<Self> {
        let own: Vec<_> = footprint.nics().filter_map(|nic| Some((soundings.of(&nic.port)?, nic))).collect();
        let timed: Vec<_> =
            own.iter().filter_map(|(one, nic)| Some((one.during.mean_p50_seconds()?, nic))).collect();
        let slowest = timed.iter().max_by(|one, other| one.0.total_cmp(&other.0)).filter(|_| timed.len() > 1);
        let others = soundings.iter().filter(|(device, _)| outsiders.includes(device));
        Some(Self {
            during: Probed::of(own.iter().map(|(one, _)| &one.during))?,
            before: Probed::of(own.iter().map(|(one, _)| &one.before)),
            others: Probed::of(others.map(|(_, one)| &one.during)),
            slowest_nic: slowest.map(|&(seconds, nic)| SlowestNic {
                host: footprint.hosts[nic.host].seat.host.clone(),
                port: nic.port.port.clone(),
                rtt_p50_seconds: to_the_nanosecond(seconds),
            }),
        })
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = (&'static str, String)> {
        let groups = [
            ("probes", Some(&self.during)),
            ("before that", self.before.as_ref()),
            ("other hosts", self.others.as_ref()),
        ];
        let slowest = self.slowest_nic.as_ref().map(|SlowestNic { host, port, rtt_p50_seconds }| {
            (
                "slowest NIC",
                format!("{host} {port}, with a median round trip of {}", round_trip(*rtt_p50_seconds)),
            )
        });
        groups.into_iter().filter_map(|(heading, probed)| Some((heading, probed?.line()))).chain(slowest)
    }
}
