//! The map of the tiers: a wiring diagram while that stays legible, and tiles at any size.

use std::collections::{BTreeMap, HashMap, HashSet};

use askama::Template;
use fabricscope_model::{Name, Role, TargetStatus, natural_order};

use super::text;
use crate::scene::{Href, Mark, Scene};

const WIDTH: usize = 1120;
const ROW: usize = 96;
const BOX_HEIGHT: usize = 28;
/// The side of a host's square, with its gap.
const SQUARE: usize = 16;
const MOST_WIRED: usize = 16;
const MOST_HOST_LINKS_WIRED: usize = 640;
/// A tier with more devices than this has tiles without names.
const MOST_NAMED: usize = 24;
/// A tier with more devices than this shows only the worst of those that are troubled.
const MOST_TILES: usize = 1024;
const MOST_TROUBLED_TILES: usize = 256;
/// Of a larger tier, a phone shows the counts, and tiles only for what is worse than pause.
const MOST_ON_A_PHONE: usize = 128;

#[derive(Template)]
#[template(path = "map.html")]
pub(crate) struct Map {
    /// The top of the fabric first.
    tiers: Vec<Tier>,
    wiring: Option<Wiring>,
}

struct Tier {
    level: u8,
    name: &'static str,
    size: usize,
    /// How many devices have each mark, in words.
    summary: String,
    tiles: Vec<Tile>,
}

#[derive(Clone)]
struct Tile {
    name: Name,
    /// Without the domain.
    short_name: String,
    mark: Mark,
    href: Href,
}

struct Wiring {
    height: usize,
    /// Both ends' x and y; the worst last, so that they lie on top.
    wires: Vec<(Mark, [usize; 4])>,
    /// With x, y and width.
    switches: Vec<(Tile, [usize; 3])>,
    /// One for each link to a host, with x and y.
    hosts: Vec<(Tile, [usize; 2])>,
    /// The names of roots that are hosts, with x and y.
    callouts: Vec<(String, [usize; 2])>,
}

impl Map {
    pub fn new(scene: &Scene<'_>, targets: &[TargetStatus]) -> Self {
        let targets: HashSet<_> = targets.iter().map(|target| &target.device).collect();
        let mut devices = HashMap::<&Name, (u8, Mark)>::new();
        for (port, peer) in scene.ports() {
            // Many fabrics run no agent on their hosts, which are then seen well enough from the switch.
            let missed = !port.monitored && (port.role == Role::Switch || targets.contains(&port.device));
            let mark = match Scene::condition(port, peer) {
                _ if scene.is_root_device(&port.device) => Mark::Root,
                _ if missed => Mark::Unseen,
                condition => condition,
            };
            let level = if port.role == Role::Host { 0 } else { port.tier.max(1) };
            let device = devices.entry(&port.device).or_insert((level, mark));
            device.1 = device.1.max(mark);
        }
        let mut levels = BTreeMap::<u8, Vec<Tile>>::new();
        for (name, (level, mark)) in devices {
            let tile = Tile {
                name: name.clone(),
                short_name: text::host(name).into(),
                mark,
                href: scene.place_href(name, None),
            };
            levels.entry(level.min(4)).or_default().push(tile);
        }
        let tiers: Vec<_> = levels.into_iter().rev().map(|(level, tiles)| Tier::new(level, tiles)).collect();
        Self { wiring: Wiring::new(scene, &tiers), tiers }
    }

    pub fn is_empty(&self) -> bool {
        self.tiers.is_empty()
    }
}

impl Tier {
    fn new(level: u8, mut tiles: Vec<Tile>) -> Self {
        let size = tiles.len();
        let counts = Mark::ALL.map(|mark| (mark, tiles.iter().filter(|tile| tile.mark == mark).count()));
        let counts = counts.iter().filter(|(mark, count)| *mark != Mark::Fine && *count > 0);
        let mut summary: Vec<_> =
            counts.map(|(mark, count)| format!("{}: {count}", mark.meaning())).collect();
        tiles.sort_by_cached_key(|tile| natural_order(&tile.name));
        if size > MOST_TILES {
            tiles.retain(|tile| tile.mark != Mark::Fine);
            tiles.sort_by_key(|tile| std::cmp::Reverse(tile.mark));
            tiles.truncate(MOST_TROUBLED_TILES);
            summary.push("only the worst are drawn".into());
        }
        if tiles.iter().all(|tile| tile.mark == Mark::Fine) && size > MOST_NAMED {
            summary = vec![Mark::Fine.meaning().into()];
        }
        let name = ["Hosts", "Leaves", "Spines", "Cores", "Above"][usize::from(level)];
        Self { level, name, size, summary: summary.join(" · "), tiles }
    }

    fn is_named(&self, tile: &Tile) -> bool {
        self.tiles.len() <= MOST_NAMED || tile.mark == Mark::Root
    }
}

impl Wiring {
    /// `None` for a fabric too large to wire, or with no switch.
    fn new(scene: &Scene<'_>, tiers: &[Tier]) -> Option<Self> {
        let rows: Vec<_> = tiers.iter().filter(|tier| tier.level > 0).collect();
        if rows.iter().map(|tier| tier.size).max()? > MOST_WIRED {
            return None;
        }
        let mut switches = Vec::new();
        for (row, tier) in rows.iter().enumerate() {
            let pitch = WIDTH / tier.size;
            let width = (pitch - 6).min(8 * SQUARE);
            let place = |column| [column * pitch + (pitch - width) / 2, row * ROW + 2, width];
            switches.extend(tier.tiles.iter().cloned().zip((0..).map(place)));
        }
        let places: HashMap<_, _> =
            switches.iter().map(|(tile, place)| (tile.name.clone(), *place)).collect();

        let mut wires = BTreeMap::<[usize; 4], Mark>::new();
        let mut below = BTreeMap::<[usize; 3], Vec<Tile>>::new();
        for (port, peer) in scene.ports().filter_map(|(port, peer)| Some((port, peer?))) {
            let Some(&[x, y, width]) = places.get(&port.device) else { continue };
            let mark = scene.mark(port, Some(peer));
            match places.get(&peer.device) {
                Some(&[peer_x, peer_y, peer_width]) if (y, x) < (peer_y, peer_x) => {
                    let drop = if y == peer_y { BOX_HEIGHT / 2 } else { BOX_HEIGHT };
                    let ends = [x + width / 2, y + drop, peer_x + peer_width / 2, peer_y + BOX_HEIGHT - drop];
                    wires.entry(ends).and_modify(|worst| *worst = mark.max(*worst)).or_insert(mark);
                }
                Some(_) => {}
                None => below.entry([x, y, width]).or_default().push(Tile {
                    name: format!("{} {}", peer.device, peer.port).into(),
                    short_name: text::short_port(&peer.name()),
                    mark,
                    href: scene.place_href(&peer.device, Some(&peer.port)),
                }),
            }
        }
        if below.values().map(Vec::len).sum::<usize>() > MOST_HOST_LINKS_WIRED {
            return None;
        }

        let (mut hosts, mut callouts) = (Vec::new(), Vec::new());
        let mut height = (rows.len() - 1) * ROW + BOX_HEIGHT + 8;
        for ([x, y, width], mut tiles) in below {
            tiles.sort_by_cached_key(|tile| natural_order(&tile.name));
            let across = (width / SQUARE).min(tiles.len());
            let (left, top) = (x + (width - across * SQUARE) / 2 + 1, y + BOX_HEIGHT + 6);
            let mut bottom = top + tiles.len().div_ceil(across) * SQUARE;
            for root in tiles.iter().filter(|tile| tile.mark == Mark::Root).take(3) {
                bottom += SQUARE;
                callouts.push((
                    text::squeezed(&root.short_name, 24),
                    [(x + width / 2).clamp(80, WIDTH - 80), bottom - 2],
                ));
            }
            height = height.max(bottom + 4);
            hosts.extend(
                tiles.into_iter().zip((0..).map(|n| [left + n % across * SQUARE, top + n / across * SQUARE])),
            );
        }
        let mut wires: Vec<_> = wires.into_iter().map(|(ends, mark)| (mark, ends)).collect();
        wires.sort_unstable();
        Some(Self { height, wires, switches, hosts, callouts })
    }
}

impl Tile {
    /// The mark's letter and as much of the name as fits `width`.
    fn label(&self, width: &usize) -> String {
        let letter = self.mark.letter();
        format!("{letter} {}", text::squeezed(&self.short_name, width / 7 - 2 * letter.len()))
            .trim_start()
            .to_owned()
    }
}
