//! Where each box lies, and the line that leads to it.

use super::node::Node;

pub(super) const BOX_WIDTH: usize = 152;
pub(super) const BOX_HEIGHT: usize = 56;
const COLUMN: usize = 184;
const ROW: usize = 66;
/// A ring's rows leave room for an arrow.
const RING_ROW: usize = 88;
const INDENT: usize = 26;
const MARGIN: usize = 10;

type Point = (usize, usize);

pub(super) struct Layout {
    pub width: usize,
    pub height: usize,
    pub corners: Vec<Point>,
    pub edges: Vec<Option<String>>,
}

impl Layout {
    fn new(corners: Vec<Point>, edge: impl Fn(&[Point], usize) -> Option<String>) -> Self {
        let (right, bottom) = corners.iter().fold((0, 0), |far, &(x, y)| (x.max(far.0), y.max(far.1)));
        let edges = (0..corners.len()).map(|position| edge(&corners, position)).collect();
        Self { width: right + BOX_WIDTH + MARGIN, height: bottom + BOX_HEIGHT + MARGIN, corners, edges }
    }

    /// A tree that spreads to the right.
    pub fn spread(nodes: &[Node]) -> Self {
        let corners = nodes.iter().map(|node| (node.column * COLUMN, node.row * ROW)).collect();
        Self::new(corners, |corners, position| {
            let ((left, top), (x, y)) = (corners[nodes[position].parent?], corners[position]);
            let (bend, middle) = ((COLUMN - BOX_WIDTH) / 2, BOX_HEIGHT / 2);
            Some(format!("M{} {}h{bend}V{}H{x}", left + BOX_WIDTH, top + middle, y + middle))
        })
    }

    /// A tree as an indented list.
    pub fn indented(nodes: &[Node]) -> Self {
        let corners = nodes.iter().zip(0..).map(|(node, row)| (node.column * INDENT, row * ROW)).collect();
        Self::new(corners, |corners, position| {
            let ((left, top), (x, y)) = (corners[nodes[position].parent?], corners[position]);
            Some(format!("M{} {}V{}H{x}", left + INDENT / 2, top + BOX_HEIGHT, y + BOX_HEIGHT / 2))
        })
    }

    /// Clockwise from the top left, in two columns, with an arrow from each box to the next.
    pub fn ring(count: usize) -> Self {
        let down_the_right = count.div_ceil(2);
        let corner = |position: usize| match position {
            0 => (0, 0),
            _ if position <= down_the_right => (COLUMN, (position - 1) * RING_ROW),
            _ => (0, (count - position) * RING_ROW),
        };
        Self::new((0..count).map(corner).collect(), |corners, position| {
            // Two switches that wait for each other need two lines.
            let shift = if count == 2 { BOX_HEIGHT / 3 * (1 + position) } else { BOX_HEIGHT / 2 };
            Some(arrow(corners[position], corners[(position + 1) % count], shift))
        })
    }
}

/// From one box of a ring to the next. A level line runs `shift` below the boxes' tops.
fn arrow((x, y): Point, (to_x, to_y): Point, shift: usize) -> String {
    const RIGHT: &str = "m-8 -6l8 6l-8 6";
    const LEFT: &str = "m8 -6l-8 6l8 6";
    const DOWN: &str = "m-6 -8l6 8l6 -8";
    const UP: &str = "m-6 8l6 -8l6 8";
    const CLEARANCE: usize = 4;
    let (centre, level) = (to_x + BOX_WIDTH / 2, y + shift);
    let below = to_y + BOX_HEIGHT + CLEARANCE;
    match () {
        () if to_x > x => format!("M{} {level}H{}{RIGHT}", x + BOX_WIDTH, to_x - CLEARANCE),
        () if to_y > y => format!("M{centre} {}V{}{DOWN}", y + BOX_HEIGHT, to_y - CLEARANCE),
        () if to_y == y => format!("M{x} {level}H{}{LEFT}", to_x + BOX_WIDTH + CLEARANCE),
        () if to_x == x => format!("M{centre} {y}V{below}{UP}"),
        () => format!("M{x} {level}H{centre}V{below}{UP}"),
    }
}
