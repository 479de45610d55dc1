//! What the probes show: of the whole fabric, of one leaf, or of the paths between two.

use askama::Template;
use fabricscope_model::{Name, PortRef};
use fabricscope_pipeline::{LeafMap, LeafPair, ProbeFigures, ProbeState, ProbedPath};
use serde::Deserialize;

use super::overview::IncidentList;
use super::page::{Drawn, MOST_ROWS, Page};
use crate::draw::catalogue::is_found_by_probes;
use crate::draw::leaf_grid::{LeafGrid, Looks, leaf_href};
use crate::draw::text;
use crate::latency::find_leaf;
use crate::scene::Scene;

const INCIDENTS_SHOWN: usize = 5;
/// The rows of each table on the page of the whole fabric.
const WORST_SHOWN: usize = 20;

#[derive(Deserialize)]
pub(super) struct Parameters {
    leaf: Option<String>,
    peer: Option<String>,
}

#[derive(Template)]
#[template(path = "latency.html")]
struct Latency<'a> {
    scene: &'a Scene<'a>,
    heading: String,
    /// None, one leaf or two.
    chosen: Vec<Name>,
    summary: String,
    incidents: IncidentList<'a>,
    grid: Option<LeafGrid>,
    pairs: Worst<LeafPair>,
    /// Each NIC with all its chosen paths; or, between two leaves, each path alone.
    nics: Worst<NicRow>,
}

#[derive(Template)]
#[template(path = "no_latency.html")]
struct NoLatency {
    /// Why this collector could not know of probes.
    why: Option<&'static str>,
}

/// The first rows of a table, and how many it would have in full.
struct Worst<T> {
    rows: Vec<T>,
    found: usize,
}

impl<T> Worst<T> {
    fn of(mut rows: Vec<T>, most: usize) -> Self {
        let found = rows.len();
        rows.truncate(most);
        Self { rows, found }
    }

    fn is_cut(&self) -> bool {
        self.found > self.rows.len()
    }
}

struct NicRow {
    nic: PortRef,
    leaf: Name,
    /// The far end, if the row is one path.
    peer: Option<PortRef>,
    figures: ProbeFigures,
}

pub(super) fn page(scene: &Scene<'_>, Parameters { leaf, peer }: Parameters) -> Drawn {
    let (map, why) = (LeafMap::new(&scene.links), scene.console.why_no_view(scene.engine_answers));
    if map.pairs.is_empty() || why.is_some() {
        return Page::of("Latency", "Latency", &NoLatency { why });
    }
    let names = leaf.into_iter().chain(peer).filter(|name| !name.trim().is_empty());
    let chosen = names.map(|name| find_leaf(&map.leaves, &name)).collect::<Result<Vec<_>, _>>()?;
    let (heading, most) = match &chosen[..] {
        [] => ("Latency and loss between leaves".into(), WORST_SHOWN),
        [leaf] => (format!("Latency and loss at {leaf}"), MOST_ROWS),
        [leaf, peer, ..] if leaf == peer => (format!("Paths under {leaf}"), MOST_ROWS),
        [leaf, peer, ..] => (format!("Paths between {leaf} and {peer}"), MOST_ROWS),
    };
    let grid = chosen.is_empty().then(|| LeafGrid::new(&map));
    let mut pairs = map.pairs;
    pairs.retain(|pair| joins(&chosen, [&pair.leaf, &pair.peer_leaf]));
    let of_probes = scene.current().filter(|incident| is_found_by_probes(incident.kind));
    let body = Latency {
        scene,
        heading,
        summary: summary(&pairs),
        incidents: IncidentList::new(scene, of_probes, INCIDENTS_SHOWN),
        grid,
        pairs: Worst::of(pairs, most),
        nics: Worst::of(nic_rows(scene, &chosen), most),
        chosen,
    };
    Page::of(&body.heading, "Latency", &body)
}

/// Whether paths between these two leaves are among the chosen.
fn joins(chosen: &[Name], [near, far]: [&str; 2]) -> bool {
    match chosen {
        [] => true,
        [leaf] => [near, far].contains(&&**leaf),
        [leaf, peer, ..] => [[near, far], [far, near]].contains(&[&**leaf, &**peer]),
    }
}

fn nic_rows(scene: &Scene<'_>, chosen: &[Name]) -> Vec<NicRow> {
    let is_by_path = chosen.len() > 1;
    let is_chosen = |path: &ProbedPath<'_>| match chosen {
        [leaf] => **leaf == *path.leaves()[0],
        _ => joins(chosen, path.leaves()),
    };
    let paths: Vec<_> = ProbedPath::all(&scene.links).filter(is_chosen).collect();
    let row = |paths: &[ProbedPath<'_>]| NicRow {
        nic: paths[0].nic.name(),
        leaf: paths[0].leaves()[0].into(),
        peer: is_by_path.then(|| paths[0].path.peer.clone()),
        figures: ProbeFigures::of(paths.iter().map(|one| one.path)),
    };
    let mut rows: Vec<_> =
        paths.chunk_by(|a, b| !is_by_path && std::ptr::eq(a.nic, b.nic)).map(row).collect();
    rows.sort_by_cached_key(|row| row.figures.rank());
    rows
}

fn summary(pairs: &[LeafPair]) -> String {
    let states =
        [(ProbeState::Lossy, "lossy"), (ProbeState::Slow, "slow"), (ProbeState::Unknown, "not answered")];
    let troubles = states.into_iter().filter_map(|(state, word)| {
        let count = pairs.iter().filter(|pair| pair.figures.state == state).count();
        (count > 0).then(|| format!("{count} {word}"))
    });
    let troubles = troubles.reduce(|first, next| format!("{first}, {next}"));
    let mut summary = match (troubles, text::count(pairs.len(), "pair")) {
        _ if pairs.is_empty() => return "No path between these leaves is probed.".into(),
        (Some(troubles), all) => format!("{all} probed: {troubles}."),
        (None, all) => format!("{all} probed: none is lossy or slow."),
    };
    let unanswered: usize = pairs.iter().map(|pair| pair.figures.unanswered_paths).sum();
    if unanswered > 0 {
        summary += &format!(" No answer comes on {}.", text::count(unanswered, "path"));
    }
    summary
}
