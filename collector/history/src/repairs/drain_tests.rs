//! The drain advice, held against fabrics whose traffic is known and is routed again after the drains.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::PortRef;
use proptest::prelude::*;
use proptest::sample::Index;

use super::drain::Drains;
use super::list::Drainable::{self, No, Unknown, Yes};
use crate::Traffic;

const SPEED_BPS: f64 = 400e9;

/// Its tier, and its pod or plane, and its number there.
type Node = (u8, usize, usize);

/// Each leaf has one host. With several pods, each spine's plane has its own cores.
#[derive(Debug, Clone)]
struct Clos {
    /// The lower end first.
    cables: Vec<[Node; 2]>,
    leaves: Vec<Node>,
}

impl Clos {
    fn new(pods: usize, leaves: usize, spines: usize, cores: usize, parallel: usize) -> Self {
        let leaves: Vec<_> = (0..pods).flat_map(|pod| (0..leaves).map(move |leaf| (1, pod, leaf))).collect();
        let mut cables = Vec::new();
        for _ in 0..parallel {
            cables.extend(
                leaves.iter().flat_map(|&leaf| (0..spines).map(move |spine| [leaf, (2, leaf.1, spine)])),
            );
        }
        for (pod, spine) in (0..pods).flat_map(|pod| (0..spines).map(move |spine| (pod, spine))) {
            cables.extend((0..cores).filter(|_| pods > 1).map(|core| [(2, pod, spine), (3, spine, core)]));
        }
        cables.extend(leaves.iter().map(|&leaf| [(0, leaf.1, leaf.2), leaf]));
        Self { cables, leaves }
    }

    /// Each cable's load upwards and downwards under ECMP, with one demand for each pair of leaves in turn.
    /// `None` if two leaves have no path that goes up and then down.
    fn route(&self, demands: &[f64], out: &BTreeSet<usize>) -> Option<Vec<[f64; 2]>> {
        let mut exits = BTreeMap::<Node, Vec<(usize, usize, Node)>>::new();
        for (cable, &[lower, upper]) in
            self.cables.iter().enumerate().filter(|(cable, _)| !out.contains(cable))
        {
            exits.entry(lower).or_default().push((cable, 0, upper));
            exits.entry(upper).or_default().push((cable, 1, lower));
        }
        let (mut loads, mut demands) = (vec![[0.0; 2]; self.cables.len()], demands.iter().cycle());
        for &to in &self.leaves {
            let (mut hops, mut queue, mut nearest_first) =
                (BTreeMap::from([(to, 0)]), VecDeque::from([to]), vec![]);
            while let Some(node) = queue.pop_front() {
                nearest_first.push(node);
                for &(.., next) in exits.get(&node)? {
                    if !hops.contains_key(&next) {
                        hops.insert(next, hops[&node] + 1);
                        queue.push_back(next);
                    }
                }
            }
            let mut waiting = BTreeMap::<Node, f64>::new();
            for &from in self.leaves.iter().filter(|&&from| from != to) {
                hops.get(&from).filter(|&&count| count == if from.1 == to.1 { 2 } else { 4 })?;
                waiting.insert(from, *demands.next()?);
            }
            hops.get(&(0, to.1, to.2))?;
            for node in nearest_first.into_iter().rev() {
                let onward: Vec<_> = exits[&node].iter().filter(|exit| hops[&exit.2] < hops[&node]).collect();
                let share = waiting.remove(&node).unwrap_or(0.0) / onward.len() as f64;
                for &(cable, direction, next) in onward {
                    loads[cable][direction] += share;
                    *waiting.entry(next).or_default() += share;
                }
            }
        }
        Some(loads)
    }

    fn views(&self, down: &BTreeSet<usize>) -> Vec<LinkView> {
        let view = |cable: usize, node: Node| PortView {
            up: Some(!down.contains(&cable)),
            speed_bps: Some(SPEED_BPS),
            ..PortView::new(PortRef::new(format!("{node:?}"), cable.to_string()), node.0)
        };
        let link = |(cable, &[lower, upper]): (_, &[Node; 2])| {
            LinkView::new(view(cable, lower), Some(view(cable, upper)))
        };
        self.cables.iter().enumerate().map(link).collect()
    }

    /// The answers for `listed`, where only the lower ends report.
    fn advice(&self, loads: &[[f64; 2]], down: &BTreeSet<usize>, listed: &[usize]) -> Vec<Drainable> {
        let links = self.views(down);
        let traffic: Traffic = links
            .iter()
            .zip(loads)
            .map(|(link, load)| (link.end.name(), load.map(|bps| bps as f32)))
            .collect();
        let mut drains = Drains::new(&links, &traffic, listed.iter().copied());
        listed.iter().map(|&cable| drains.try_draining(cable).0).collect()
    }

    fn at_even_load(&self, share: f64, listed: &[usize]) -> Vec<Drainable> {
        self.advice(&vec![[share * SPEED_BPS; 2]; self.cables.len()], &BTreeSet::new(), listed)
    }
}

fn highest(loads: &[[f64; 2]]) -> f64 {
    loads.as_flattened().iter().copied().fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn draining_all_that_is_safe_cuts_nobody_off_and_overloads_nothing(
        (pods, leaves, spines, cores, parallel) in (1..=3_usize, 1..=4_usize, 1..=5_usize, 1..=3_usize, 1..=2_usize),
        demands in prop::collection::vec(prop_oneof![Just(0.0), 0.0..1.0, Just(10.0)], 1..60),
        fullness in 0.05..0.95,
        down in prop::collection::vec(any::<Index>(), 0..3),
        listed in prop::collection::vec(any::<Index>(), 1..14),
    ) {
        let clos = Clos::new(pods, leaves.max(3 - pods.min(2)), spines, cores, parallel);
        let pick = |index: &Index| index.index(clos.cables.len());
        let down = Some(down.iter().map(pick).collect()).filter(|down| clos.route(&demands, down).is_some());
        let down: BTreeSet<_> = down.unwrap_or_default();
        let scale = fullness * SPEED_BPS / highest(&clos.route(&demands, &down).unwrap()).max(1e-3);
        let demands: Vec<_> = demands.iter().map(|demand| demand * scale).collect();
        let mut seen = BTreeSet::new();
        let listed: Vec<_> = listed.iter().map(pick).filter(|&cable| seen.insert(cable)).collect();

        let advice = clos.advice(&clos.route(&demands, &down).unwrap(), &down, &listed);
        let safe = listed.iter().zip(advice).filter(|(_, answer)| *answer == Yes).map(|(&cable, _)| cable);
        let after = clos.route(&demands, &safe.chain(down).collect());
        prop_assert!(after.is_some(), "somebody is cut off");
        prop_assert!(highest(&after.unwrap()) <= SPEED_BPS);
    }
}

#[test]
fn the_links_above_on_the_list_are_counted() {
    let clos = Clos::new(1, 2, 4, 0, 1);
    assert_eq!(clos.at_even_load(0.2, &[0, 1, 2]), [Yes, Yes, Yes]);
    assert_eq!(clos.at_even_load(0.6, &[0, 1, 2]), [Yes, No, No]);
    assert_eq!(clos.at_even_load(0.9, &[0]), [No]);
}

#[test]
fn two_leaves_must_keep_a_spine_in_common() {
    assert_eq!(Clos::new(1, 2, 2, 0, 1).at_even_load(0.01, &[0, 3]), [Yes, No]);
}

#[test]
fn a_host_s_link_is_never_safe_and_an_unknown_load_is_no_yes() {
    let clos = Clos::new(1, 2, 4, 0, 1);
    assert_eq!(clos.at_even_load(0.0, &[8]), [No]);
    assert_eq!(clos.advice(&[], &BTreeSet::new(), &[0]), [Unknown]);
}
