//! The answer and its grounds. The JSON form of these types is published.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_jobs::{Part, Way};
use fabricscope_model::{Incident, Job, Name, Time, folded};
use serde::{Deserialize, Serialize};

use super::Figures;
use crate::nccl::Failure;

fabricscope_model::words! {
    /// Whether the network hurt the hosts.
    pub enum Answer as "answer" {
        Yes = "yes", "An incident on their links, or on a path between them, hurt them.";
        No = "no", "They and the paths between them were observed throughout, and were clean.";
        CannotTell = "cannot_tell", "No incident is known to have hurt them, and they cannot be cleared.";
    }
}

fabricscope_model::words! {
    /// How much an incident has to do with the hosts' trouble, in rising order.
    pub enum Weight as "weight" {
        Harmless = "harmless", "It was on their part of the fabric, and did them no harm that shows.";
        Possible = "possible", "It may have hurt them.";
        Hurt = "hurt", "It hurt them.";
    }
}

/// The answer and its grounds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// The answer.
    pub answer: Answer,
    /// The same in a sentence or two.
    #[serde(default)]
    pub summary: String,
    /// The start of the window.
    pub from: Time,
    /// Its end.
    pub to: Time,
    /// The job, if one was asked for.
    pub job: Option<Arc<Job>>,
    /// The log's first transport error, with the hosts that could be found for it.
    pub failure: Option<Failure>,
    /// The incidents that hurt the hosts or may have, the likeliest cause first.
    pub incidents: Vec<Arc<Incident>>,
    /// For each of those, why it is listed.
    #[serde(default)]
    pub causes: Vec<Cause>,
    /// Each host that one of them reached, once for each incident.
    pub touched: Vec<Touched>,
    /// Some of the incidents on the hosts' part of the fabric that did them no harm.
    #[serde(default)]
    pub harmless: Vec<Noted>,
    /// The NICs that suffered most.
    #[serde(default)]
    pub suffering: Vec<Suffering>,
    /// What was not observed throughout.
    pub unobserved: Vec<Unseen>,
    /// What the counters showed; `None` if they could not be read.
    pub figures: Option<Figures>,
    /// What happened, in order.
    #[serde(default)]
    pub timeline: Vec<Moment>,
    /// The limits of the answer, and what to look at next.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Verdict {
    /// Each reason why something was not observed, with the hosts or switches that it is given for.
    pub fn unobserved_by_reason(&self) -> Vec<(&str, String)> {
        let mut hosts = BTreeMap::<&str, Vec<&str>>::new();
        self.unobserved.iter().for_each(|one| hosts.entry(&one.text).or_default().push(&one.host));
        hosts.into_iter().map(|(why, hosts)| (why, folded(hosts))).collect()
    }
}

/// Why an incident is listed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cause {
    /// The incident's id.
    pub incident: String,
    /// How much it has to do with the trouble.
    pub weight: Weight,
    /// Where it meets the hosts.
    pub way: Way,
    /// The root that is closest to them; of a group, that need not be the incident's own.
    pub device: Name,
    /// Its port, unless it is a whole device.
    pub port: Option<Name>,
    /// The same in plain words.
    pub text: String,
}

/// An incident that did no harm.
#[derive(Debug, Serialize, Deserialize)]
pub struct Noted {
    /// Its id.
    pub incident: String,
    /// Its title.
    pub title: String,
}

/// A host that an incident reached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Touched {
    /// The host, as it was asked for.
    pub host: String,
    /// Its part.
    pub part: Part,
    /// The incident's id.
    pub incident: String,
}

/// What one NIC counted that a healthy one does not.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suffering {
    /// The host, as it was asked for.
    pub host: String,
    /// The NIC.
    pub port: Name,
    /// When it began.
    pub started_at: Time,
    /// What it counted, in plain words.
    pub text: String,
}

/// A host, or a switch between the hosts, that was not observed throughout.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unseen {
    /// The host as it was asked for, or the switch.
    pub host: String,
    /// What is missing, in plain words.
    pub text: String,
}

/// One line of the timeline.
#[derive(Debug, Serialize, Deserialize)]
pub struct Moment {
    /// When.
    pub at: Time,
    /// The same, counted from the job's end or else the window's. It is negative before that.
    pub seconds_from_end: i64,
    /// What happened.
    pub text: String,
}

impl Moment {
    /// Its time from the end, as `-12 s`, `-2 min 5 s` or `+1 h 0 min`.
    pub fn offset(&self) -> String {
        let sign = ["-", "", "+"][(self.seconds_from_end.signum() + 1) as usize];
        match self.seconds_from_end.abs() {
            seconds @ ..60 => format!("{sign}{seconds} s"),
            seconds @ ..3600 => format!("{sign}{} min {} s", seconds / 60, seconds % 60),
            seconds => format!("{sign}{} h {} min", seconds / 3600, seconds / 60 % 60),
        }
    }
}
