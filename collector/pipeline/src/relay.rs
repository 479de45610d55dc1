//! A correlator's view of the collectors that publish to it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fabricscope_model::{Incident, Name, Protocol, Reach, TargetCounts, TargetStatus, Time};

use crate::presence::patience;

/// A collector ticks four times a second, so one that is silent this long is gone, and its twin takes over.
const SILENCE: Duration = Duration::from_secs(2);

/// The stages of a correlator's time as the owner of its fabric.
pub enum Term {
    /// It has become the owner, and these incidents were published before. What is relayed next has been
    /// judged already and only warms the engine up.
    Begins(Vec<Incident>),
    /// What is relayed from here on is new.
    CaughtUp,
    /// Another correlator owns the fabric now.
    Ends,
}

#[derive(Default)]
struct Publisher {
    heard_at: Time,
    longest_interval: Duration,
}

#[derive(Default)]
pub(crate) struct Publishers(HashMap<Name, Publisher>);

impl Publishers {
    pub(crate) fn heard(&mut self, collector: &Name, at: Time) {
        self.0.entry(collector.clone()).or_default().heard_at = at;
    }

    /// How long a device that `collector` reads may be silent.
    pub(crate) fn patience(&self, collector: &str, now: Time) -> Option<Duration> {
        let publisher = self.0.get(collector)?;
        Some(if now.since(publisher.heard_at) > SILENCE {
            Duration::ZERO
        } else {
            patience(publisher.longest_interval)
        })
    }

    /// Lists another collector's target among ours. Two collectors' views of one address stay apart.
    pub(crate) fn adopt(
        &mut self,
        collector: &Name,
        reach: Reach,
        targets: &mut BTreeMap<Name, TargetStatus>,
    ) -> Reach {
        let publisher = self.0.entry(collector.clone()).or_default();
        publisher.longest_interval = publisher.longest_interval.max(reach.interval);
        let protocol =
            Protocol::ALL.iter().copied().find(|protocol| reach.target.starts_with(protocol.name()));
        let reach = Reach { target: format!("{} via {collector}", reach.target).into(), ..reach };
        let Reach { target, device, error, removed, interval, labels } = reach.clone();
        if removed {
            targets.remove(&target);
        } else {
            let status = TargetStatus {
                target: target.clone(),
                device,
                protocol: protocol.unwrap_or(Protocol::Scrape),
                platform: None,
                up: error.is_none(),
                error,
                notes: Vec::new(),
                last_sample_at: None,
                interval,
                labels,
                counts: TargetCounts::default(),
                cost: None,
            };
            targets.insert(target, status);
        }
        reach
    }
}
