//! The probes' round trips and loss between each two leaves, for `/metrics` and the console alike.

use std::cmp::Reverse;

use fabricscope_engine::{LinkView, PathView, PortView};
use fabricscope_model::{Name, PortRef, natural_order};
use hashbrown::HashMap;
use serde::Serialize;

/// Stands for the leaf of a NIC that neither the cabling nor a first hop places.
pub const UNKNOWN_LEAF: &str = "(unknown)";

/// Paths are lossy if together they lose what the rules call loss, or if one of them loses this share.
const LOSSY_PATH_RATIO: f32 = 0.2;
/// One lost probe proves nothing. Counts fade with age, so they are not whole numbers.
const FEWEST_LOST: f32 = 1.5;
/// Less than this is only the fading trace of earlier probes.
const FEWEST_PROBES: f32 = 0.5;

/// How some paths fare, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeState {
    /// Those that are answered are quick, and lose next to nothing.
    Fine,
    /// None of them has a recent answer, or a probe that is known to be lost.
    Unknown,
    /// One of them is slow.
    Slow,
    /// They lose probes.
    Lossy,
}

/// What the probes of some paths show. What is not known is `None`, never zero.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct ProbeFigures {
    /// The verdict.
    pub state: ProbeState,
    /// The paths, each counted by the NIC that probes it.
    pub paths: usize,
    /// Those without a recent answer, as when their peer's agent is not running.
    pub unanswered_paths: usize,
    /// The share of the probes that were lost.
    pub loss_ratio: Option<f32>,
    /// The median of the paths' round trips.
    pub rtt_seconds: Option<f32>,
    /// The round trip of the slowest path.
    pub worst_rtt_seconds: Option<f32>,
}

impl ProbeFigures {
    /// The figures of these paths together.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a PathView>) -> Self {
        let loses = |lost: f32, allowed: f32| lost >= FEWEST_LOST.max(allowed);
        let (mut count, mut probes, mut lost, mut allowed) = (0, 0.0, 0.0, 0.0);
        let (mut has_lossy_path, mut has_slow_path) = (false, false);
        let mut round_trips = Vec::new();
        for path in paths {
            (count, probes, lost) = (count + 1, probes + path.probes, lost + path.lost);
            allowed += path.lossy_ratio * path.probes;
            has_lossy_path |= loses(path.lost, LOSSY_PATH_RATIO * path.probes);
            has_slow_path |= path.rtt_seconds >= Some(path.slow_seconds);
            round_trips.extend(path.rtt_seconds);
        }
        round_trips.sort_unstable_by(f32::total_cmp);
        let worst_rtt_seconds = round_trips.last().copied();
        let state = match worst_rtt_seconds {
            _ if has_lossy_path || loses(lost, allowed) => ProbeState::Lossy,
            _ if has_slow_path => ProbeState::Slow,
            Some(_) => ProbeState::Fine,
            None => ProbeState::Unknown,
        };
        let is_loss_known = probes >= FEWEST_PROBES && state != ProbeState::Unknown;
        Self {
            state,
            paths: count,
            unanswered_paths: count - round_trips.len(),
            loss_ratio: is_loss_known.then(|| lost / probes),
            rtt_seconds: round_trips.get(round_trips.len() / 2).copied(),
            worst_rtt_seconds,
        }
    }

    /// A key that sorts the worst first.
    pub fn rank(&self) -> impl Ord + use<> {
        // The bits of a float that is not negative sort as the float does.
        let bits = |figure: Option<f32>| figure.map(f32::to_bits);
        let loss = self.loss_ratio.filter(|_| self.state == ProbeState::Lossy);
        let is_partly_unanswered = self.state == ProbeState::Fine && self.unanswered_paths > 0;
        Reverse((self.state, bits(loss), is_partly_unanswered, bits(self.worst_rtt_seconds)))
    }
}

/// One path, with the NIC that probes it.
#[derive(Debug, Clone, Copy)]
pub struct ProbedPath<'a> {
    /// The NIC.
    pub nic: &'a PortView,
    /// The path.
    pub path: &'a PathView,
}

impl<'a> ProbedPath<'a> {
    /// Every probed path. Those of one NIC come together.
    pub fn all(links: &'a [LinkView]) -> impl Iterator<Item = Self> {
        let nics = links.iter().flat_map(LinkView::ends).filter_map(|nic| Some((nic, nic.probes.as_ref()?)));
        nics.flat_map(|(nic, paths)| paths.iter().map(move |path| Self { nic, path }))
    }

    /// The leaf of the NIC, and that of its peer.
    pub fn leaves(&self) -> [&'a str; 2] {
        [&self.path.leaf, &self.path.peer_leaf].map(|leaf| leaf.as_deref().unwrap_or(UNKNOWN_LEAF))
    }
}

/// The paths between two leaves, or under one. A round trip has no direction, so both leaves' probes count together.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LeafPair {
    /// The leaf whose name comes first.
    pub leaf: Name,
    /// The other, or the same again.
    pub peer_leaf: Name,
    /// What its probes show.
    #[serde(flatten)]
    pub figures: ProbeFigures,
    /// The NICs at the ends of its worst path.
    pub worst_path: [PortRef; 2],
}

impl LeafPair {
    /// Whether `leaf` is one of the two.
    pub fn has(&self, leaf: &str) -> bool {
        *self.leaf == *leaf || *self.peer_leaf == *leaf
    }

    fn new([leaf, peer_leaf]: [Name; 2], paths: &[ProbedPath<'_>]) -> Option<Self> {
        let worst = paths.iter().min_by_key(|one| ProbeFigures::of([one.path]).rank())?;
        let figures = ProbeFigures::of(paths.iter().map(|one| one.path));
        Some(Self { leaf, peer_leaf, figures, worst_path: [worst.nic.name(), worst.path.peer.clone()] })
    }
}

/// The whole mesh. It is empty where no NIC probes.
#[derive(Debug, Clone, PartialEq)]
pub struct LeafMap {
    /// The NICs that report their probes.
    pub nics: usize,
    /// Every leaf at the end of a path, in order of name.
    pub leaves: Vec<Name>,
    /// Every pair that is probed, the worst first.
    pub pairs: Vec<LeafPair>,
}

impl LeafMap {
    /// The map of the engine's view.
    pub fn new(links: &[LinkView]) -> Self {
        let mut paths: Vec<_> = ProbedPath::all(links).collect();
        let nics = paths.chunk_by(|a, b| std::ptr::eq(a.nic, b.nic)).count();
        let mut places: HashMap<_, _> =
            paths.iter().flat_map(ProbedPath::leaves).map(|leaf| (leaf, 0)).collect();
        let mut names: Vec<_> = places.keys().copied().collect();
        names.sort_by_cached_key(|&name| (natural_order(name), name));
        places.extend(names.iter().copied().zip(0..));
        let leaves: Vec<Name> = names.into_iter().map(Name::from).collect();

        let ends = |path: &ProbedPath<'_>| {
            let [near, far]: [usize; 2] = path.leaves().map(|leaf| places[leaf]);
            [near.min(far), near.max(far)]
        };
        paths.sort_by_cached_key(ends);
        let pair =
            |paths: &[ProbedPath<'_>]| LeafPair::new(ends(&paths[0]).map(|at| leaves[at].clone()), paths);
        let mut pairs: Vec<_> = paths.chunk_by(|a, b| ends(a) == ends(b)).filter_map(pair).collect();
        pairs.sort_by_cached_key(|pair| pair.figures.rank());
        Self { nics, leaves, pairs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path of thirty probes from `leaf` to `peer_leaf`.
    fn path(leaf: &str, peer_leaf: Option<&str>, lost: f32, microseconds: f32) -> PathView {
        PathView {
            peer: PortRef::new(format!("lost{lost}"), "eth0"),
            leaf: Some(leaf.into()),
            peer_leaf: peer_leaf.map(Into::into),
            probes: 30.0,
            lost,
            rtt_seconds: Some(microseconds / 1e6),
            lossy_ratio: 0.005,
            slow_seconds: 0.0005,
        }
    }

    fn map(paths: Vec<PathView>) -> LeafMap {
        let nic = PortView { probes: Some(paths.into()), ..PortView::new(PortRef::new("gpu1", "eth0"), 0) };
        LeafMap::new(&[LinkView::new(nic, None)])
    }

    #[test]
    fn both_directions_make_one_pair_and_the_worst_pair_comes_first() {
        let map = map(vec![
            path("leaf2", Some("leaf2"), 0.0, 10.0),
            path("leaf2", None, 0.0, 900.0),
            path("leaf2", Some("leaf10"), 0.0, 20.0),
            path("leaf10", Some("leaf2"), 3.0, 30.0),
        ]);
        let pairs = map.pairs.iter().map(|pair| (&*pair.leaf, &*pair.peer_leaf, pair.figures.state));
        let expected = [
            ("leaf2", "leaf10", ProbeState::Lossy),
            (UNKNOWN_LEAF, "leaf2", ProbeState::Slow),
            ("leaf2", "leaf2", ProbeState::Fine),
        ];
        assert_eq!(Vec::from_iter(pairs), expected);
        assert_eq!(
            (map.pairs[0].figures.loss_ratio, &*map.pairs[0].worst_path[1].device),
            (Some(0.05), "lost3")
        );
    }

    #[test]
    fn one_bad_path_shows_among_a_thousand_and_one_lost_probe_does_not() {
        let state = |lost, microseconds| {
            let mut paths = vec![path("a", Some("b"), 0.0, 20.0); 1000];
            paths.push(path("a", Some("b"), lost, microseconds));
            ProbeFigures::of(&paths).state
        };
        assert_eq!([state(9.0, 20.0), state(0.0, 800.0)], [ProbeState::Lossy, ProbeState::Slow]);
        assert_eq!(ProbeFigures::of([&path("a", Some("b"), 1.0, 20.0)]).state, ProbeState::Fine);
    }

    #[test]
    fn paths_are_marked_by_their_own_rules() {
        let state = |lossy_ratio, slow_seconds| {
            let one = PathView { lossy_ratio, slow_seconds, ..path("a", Some("b"), 0.1, 300.0) };
            ProbeFigures::of(&vec![one; 100]).state
        };
        assert_eq!(
            [state(0.005, 0.0005), state(0.005, 0.0002), state(0.002, 0.0005)],
            [ProbeState::Fine, ProbeState::Slow, ProbeState::Lossy]
        );
    }

    #[test]
    fn a_path_to_a_stopped_agent_is_unknown_and_not_lossless() {
        let stopped = PathView { probes: 4.0, rtt_seconds: None, ..path("a", Some("b"), 0.0, 0.0) };
        let figures = ProbeFigures::of([&stopped]);
        assert_eq!(
            (figures.state, figures.loss_ratio, figures.unanswered_paths),
            (ProbeState::Unknown, None, 1)
        );
    }
}
