//! The result of a comparison. Its JSON form is published.

use fabricscope_model::{FactKey, Incident, Name, PortRef, Time};
use fabricscope_recording::Thinned;
use serde::Serialize;

/// One side, in brief.
#[derive(Serialize)]
pub struct Overview {
    /// The time of its first record.
    pub from: Time,
    /// The time of its last.
    pub to: Time,
    /// How many ports had a sample.
    pub ports: usize,
    /// Those of severity warning or critical.
    pub incidents: Vec<Incident>,
    /// The part of which only thinned readings were left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinned: Option<Thinned>,
}

/// A number on both sides.
#[derive(Serialize)]
pub struct Pair {
    /// What was measured.
    pub measure: String,
    /// `None` where it is not known.
    pub before: Option<f64>,
    /// `None` where it is not known.
    pub after: Option<f64>,
}

/// A number of one port that has moved by more than chance explains.
#[derive(Serialize)]
pub struct PortChange {
    /// The port.
    #[serde(flatten)]
    pub port: PortRef,
    /// The number.
    #[serde(flatten)]
    pub pair: Pair,
}

/// A fact that differs between the sides.
#[derive(Serialize)]
pub struct FactChange {
    /// The device.
    pub device: Name,
    /// `None` for a fact of the whole device.
    pub port: Option<Name>,
    /// Which fact.
    pub fact: FactKey,
    /// Its priority, queue or lane.
    pub index: Option<u8>,
    /// `None` if it was not stated.
    pub before: Option<Name>,
    /// `None` if it is not stated.
    pub after: Option<Name>,
}

/// Whether the later side is acceptable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Judgement {
    /// No port is worse, and there is no incident.
    Pass,
    /// A port is worse, or there is an incident.
    Fail,
    /// Too little was measured on both sides, or the later one is thinned.
    CannotTell,
}

/// The whole result.
#[derive(Serialize)]
pub struct Findings {
    /// The conclusion.
    pub verdict: Judgement,
    /// The earlier side.
    pub before: Overview,
    /// The later side.
    pub after: Overview,
    /// Over the ports that both sides have.
    pub measures: Vec<Pair>,
    /// What has got worse.
    pub worse: Vec<PortChange>,
    /// What has got better.
    pub better: Vec<PortChange>,
    /// The facts that have changed.
    pub facts: Vec<FactChange>,
    /// Ports that were measured before and could not be after.
    pub unobserved: Vec<PortRef>,
}
