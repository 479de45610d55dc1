//! The leaves against each other, with each pair's round trip or loss in its cell.

use std::collections::{HashMap, HashSet};

use askama::Template;
use fabricscope_model::Name;
use fabricscope_pipeline::{LeafMap, ProbeFigures, ProbeState};

use super::text;
use crate::scene::Href;

/// More leaves than this do not fit a screen.
const MOST_LEAVES: usize = 32;
/// With more than this, a cell has room for only a number or a letter.
const MOST_ROOMY_LEAVES: usize = 12;
const NAME_CHARACTERS: usize = 20;

/// How a state is drawn.
pub(crate) struct Looks {
    pub class: &'static str,
    /// Says the same without colour.
    pub letter: &'static str,
    pub meaning: &'static str,
}

impl Looks {
    pub fn of(state: ProbeState) -> Self {
        let (class, letter, meaning) = match state {
            ProbeState::Lossy => ("critical", "L", "loses probes"),
            ProbeState::Slow => ("warning", "S", "slow"),
            ProbeState::Unknown => ("unseen", "?", "not answered"),
            ProbeState::Fine => ("fine", "", "no fault seen"),
        };
        Self { class, letter, meaning }
    }

    pub fn all() -> [Self; 4] {
        [ProbeState::Lossy, ProbeState::Slow, ProbeState::Unknown, ProbeState::Fine].map(Self::of)
    }
}

/// The page of one leaf, or of the paths between two.
pub(crate) fn leaf_href(leaf: &str, peer: Option<&str>) -> Href {
    let query: Vec<_> = [("leaf", leaf)].into_iter().chain(peer.map(|peer| ("peer", peer))).collect();
    Href::new("/latency", "", &query)
}

#[derive(Template)]
#[template(path = "leaf_grid.html")]
pub(crate) struct LeafGrid {
    /// Each leaf that is drawn, with a cell for each of them; `None` where no path joins the two.
    rows: Vec<(Name, Vec<Option<Cell>>)>,
    left_out: usize,
    is_dense: bool,
}

struct Cell {
    looks: Looks,
    text: String,
    /// The whole of it in words.
    title: String,
    href: Href,
}

impl LeafGrid {
    pub fn new(map: &LeafMap) -> Self {
        let troubled = map.pairs.iter().take_while(|pair| pair.figures.state != ProbeState::Fine);
        let mut chosen = HashSet::new();
        for leaf in troubled.flat_map(|pair| [&pair.leaf, &pair.peer_leaf]).chain(&map.leaves) {
            if chosen.len() < MOST_LEAVES {
                chosen.insert(leaf);
            }
        }
        let leaves: Vec<_> = map.leaves.iter().filter(|leaf| chosen.contains(leaf)).collect();
        let drawn =
            map.pairs.iter().filter(|pair| chosen.contains(&pair.leaf) && chosen.contains(&pair.peer_leaf));
        let figures: HashMap<_, _> =
            drawn.map(|pair| ((&pair.leaf, &pair.peer_leaf), &pair.figures)).collect();
        let is_dense = leaves.len() > MOST_ROOMY_LEAVES;
        let row = |&leaf: &&Name| {
            let cells = leaves.iter().map(|&peer| {
                let figures = figures.get(&(leaf, peer)).or(figures.get(&(peer, leaf)))?;
                Some(Cell::new(leaf, peer, figures, is_dense))
            });
            (leaf.clone(), cells.collect())
        };
        Self { rows: leaves.iter().map(row).collect(), left_out: map.leaves.len() - leaves.len(), is_dense }
    }
}

impl Cell {
    fn new(leaf: &str, peer: &str, figures: &ProbeFigures, is_dense: bool) -> Self {
        let looks = Looks::of(figures.state);
        let [loss, _, slowest] = text::probe_figures(figures);
        let text = match (figures.state, figures.worst_rtt_seconds) {
            (ProbeState::Fine, Some(seconds)) if is_dense => format!("{:.0}", seconds * 1e6),
            (ProbeState::Fine, _) => slowest.clone(),
            (ProbeState::Slow, _) if !is_dense => format!("{} {slowest}", looks.letter),
            (ProbeState::Lossy, _) if !is_dense => format!("{} {loss}", looks.letter),
            _ => looks.letter.into(),
        };
        let title = format!("{leaf} and {peer}: {}; loss {loss}; slowest path {slowest}", looks.meaning);
        Self { looks, text, title, href: leaf_href(leaf, Some(peer)) }
    }
}
