//! A plan as its rows build it up, whatever their format.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fabricscope_model::{Cable, CableDetails, Name, PortRef, Role, printable};
use hashbrown::{HashMap, HashSet};

use crate::{Error, Result};

/// What a cabling file says.
#[derive(Debug, Default)]
pub struct Plan {
    /// Each cable once.
    pub cables: Vec<Cable>,
    /// What each InfiniBand node is called, by its GUID.
    pub node_names: BTreeMap<String, String>,
}

/// Where in its file a claim stands, if that has lines.
pub(super) type Line = Option<u64>;

/// What the rows so far have said, each claim with its line.
pub(super) struct Draft<'a> {
    path: &'a Path,
    /// Whether a port with two peers is an error. Another program's file cannot be mended here, so its other
    /// links are kept.
    pub(super) is_strict: bool,
    contested: HashSet<PortRef>,
    first_contest: Option<Error>,
    links: Vec<([PortRef; 2], CableDetails)>,
    peers: HashMap<PortRef, (PortRef, Line)>,
    roles: HashMap<Name, (Role, Line)>,
    /// For each reason, how many rows it left out, and the first.
    left_out: BTreeMap<&'static str, (usize, String)>,
    pub(super) node_names: BTreeMap<String, String>,
}

fn elsewhere(line: Line) -> String {
    line.map_or("elsewhere".into(), |line| format!("on line {line}"))
}

/// A cell's text, unless it is empty.
pub(super) fn given(text: &str) -> Option<Name> {
    (!text.is_empty()).then(|| text.into())
}

/// Far past any link, and well within a `u64`.
const FASTEST_BPS: f64 = 1e15;

/// A speed from a number of units of `unit_bps` each. What is not above zero stands for an unknown one.
pub(super) fn speed_bps(number: f64, unit_bps: f64) -> std::result::Result<Option<u64>, String> {
    match number * unit_bps {
        bps if bps.abs() > FASTEST_BPS => Err(format!("the speed {number:e} is more than any link has")),
        bps => Ok((bps >= 1.0).then_some(bps.round() as u64)),
    }
}

impl<'a> Draft<'a> {
    pub(super) fn new(path: &'a Path) -> Self {
        Self {
            path,
            is_strict: false,
            contested: HashSet::new(),
            first_contest: None,
            links: Vec::new(),
            peers: HashMap::new(),
            roles: HashMap::new(),
            left_out: BTreeMap::new(),
            node_names: BTreeMap::new(),
        }
    }

    pub(super) fn error(&self, line: Line, cause: impl std::fmt::Display) -> Error {
        line.map_or_else(|| Error::new(self.path, &cause), |line| Error::on_line(self.path, line, &cause))
    }

    pub(super) fn set_role(&mut self, line: Line, device: &Name, role: Role) -> Result<()> {
        match *self.roles.entry(device.clone()).or_insert((role, line)) {
            (known, first) if known != role => Err(self
                .error(line, format_args!("{device} is a {role} here and a {known} {}", elsewhere(first)))),
            _ => Ok(()),
        }
    }

    /// A link may be listed from both its ends.
    pub(super) fn connect(
        &mut self,
        line: Line,
        [end, peer]: [PortRef; 2],
        details: CableDetails,
    ) -> Result<()> {
        let is_repeat = self.peers.get(&end).is_some_and(|(known, _)| *known == peer);
        if is_repeat && self.peers.get(&peer).is_some_and(|(known, _)| *known == end) {
            return Ok(());
        }
        for (near, far) in [(&end, &peer), (&peer, &end)] {
            let cause = match self.peers.entry(near.clone()).or_insert_with(|| (far.clone(), line)) {
                _ if near == far => format!("{near} is cabled to itself"),
                (known, _) if known == far => continue,
                (known, first) => {
                    format!("{near} is cabled to {far} here and to {known} {}", elsewhere(*first))
                }
            };
            if self.is_strict {
                return Err(self.error(line, cause));
            }
            self.contested.insert(near.clone());
            let contest = self.error(line, cause);
            self.first_contest.get_or_insert(contest);
        }
        self.links.push(([end, peer], details));
        Ok(())
    }

    /// Notes a row that may be a link of the fabric, and cannot be read as one.
    pub(super) fn leave_out(&mut self, why: &'static str, example: impl FnOnce() -> String) {
        self.left_out.entry(why).or_insert_with(|| (0, example())).0 += 1;
    }

    pub(super) fn finish(mut self) -> Result<Plan> {
        let listed = self.links.len();
        self.links.retain(|(ends, _)| !ends.iter().any(|end| self.contested.contains(end)));
        if let Some(first) = &self.first_contest {
            let count = listed - self.links.len();
            tracing::warn!("{}; {count} links that share a port are left out", printable(&first.to_string()));
        }
        for (why, (count, first)) in &self.left_out {
            tracing::warn!(
                "{}: {count} left out, {why}; the first is {}",
                self.path.display(),
                printable(first)
            );
        }
        if self.links.is_empty() {
            return Err(Error::new(self.path, "the file lists no links"));
        }
        let role = |end: &PortRef| self.roles.get(&end.device).map(|&(role, _)| role);
        let cable = |([end, peer], details): ([PortRef; 2], CableDetails)| {
            let details = (details != CableDetails::default()).then(|| Arc::new(details));
            Cable { role: role(&end), peer_role: role(&peer), end, peer, details }
        };
        Ok(Plan { cables: self.links.into_iter().map(cable).collect(), node_names: self.node_names })
    }
}
