//! The map of round trips and loss between leaves, with a bounded number of series for each leaf.

use std::collections::BTreeMap;
use std::fmt;

use fabricscope_pipeline::{LeafMap, ProbeFigures, ProbeState};

use super::family::MetricType::Gauge;
use super::family::{Encoder, Family};

/// The most pairs of one leaf that have series of their own.
const MOST_PEERS: usize = 32;
/// Stands for the rest, and has the worst of their figures.
const OTHER_LEAVES: &str = "(other)";

/// A metric's name and help, how to read it, and how to join the values of several pairs.
type Metric = (&'static str, &'static str, fn(&ProbeFigures) -> Option<f32>, fn(f32, f32) -> f32);

const METRICS: [Metric; 4] = [
    (
        "fabricscope_leaf_pair_loss_ratio",
        "The share of the probes between two leaves that were lost.",
        |figures| figures.loss_ratio,
        f32::max,
    ),
    (
        "fabricscope_leaf_pair_rtt_seconds",
        "The median round trip of the paths between two leaves.",
        |figures| figures.rtt_seconds,
        f32::max,
    ),
    (
        "fabricscope_leaf_pair_worst_rtt_seconds",
        "The round trip of the slowest path between two leaves.",
        |figures| figures.worst_rtt_seconds,
        f32::max,
    ),
    (
        "fabricscope_leaf_pair_unanswered_paths",
        "Paths between two leaves that have no recent answer.",
        |figures| Some(figures.unanswered_paths as f32),
        |a, b| a + b,
    ),
];

/// One leaf's pairs, the worst first, each with the name of the other leaf.
type Peers<'a> = Vec<(&'a str, &'a ProbeFigures)>;

pub(super) fn encode(encoder: &mut Encoder<'_>, map: &LeafMap) -> fmt::Result {
    let mut leaves = BTreeMap::<&str, Peers<'_>>::new();
    for pair in &map.pairs {
        leaves.entry(&pair.leaf).or_default().push((&pair.peer_leaf, &pair.figures));
        if pair.leaf != pair.peer_leaf {
            leaves.entry(&pair.peer_leaf).or_default().push((&pair.leaf, &pair.figures));
        }
    }
    for (name, help, read, join) in METRICS {
        let mut family = Family::unless_empty(encoder, Gauge, name, help);
        for (&leaf, peers) in &leaves {
            let (named, rest) = peers.split_at(number_named(peers));
            let other = rest.iter().filter_map(|(_, figures)| read(figures)).reduce(join);
            let values = named.iter().map(|&(peer, figures)| (peer, read(figures)));
            for (peer, value) in values.chain([(OTHER_LEAVES, other)]) {
                let labels = [("leaf", Some(leaf)), ("peer_leaf", Some(peer))];
                value.into_iter().try_for_each(|value| family.row(&labels, value))?;
            }
        }
    }
    Ok(())
}

/// Where not all fit, no fine pair is named: the slowest of those would be others at each scrape, and Prometheus would
/// end up holding every pair.
fn number_named(peers: &Peers<'_>) -> usize {
    if peers.len() <= MOST_PEERS {
        return peers.len();
    }
    peers.iter().take(MOST_PEERS).take_while(|(_, figures)| figures.state != ProbeState::Fine).count()
}
