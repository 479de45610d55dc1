//! What a platform offers over gNMI, and how it behaves.

use std::time::Duration;

use fabricscope_proto::gnmi::{Encoding, Path, PathElem};
use tonic::Code;

use crate::serve::device::{Each, RefreshSeconds};
use crate::serve::source::Source;

/// A way in which a platform departs from the plainest reading of the specification.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quirk {
    /// Subscriptions carry typed leaves, whatever encoding was asked for.
    AlwaysTyped,
    /// A value is stamped with its last change, and a notification of one value has no prefix.
    StampsLastChange,
    /// Counters at zero are left out after the first sync.
    OmitsZeros,
    /// Reals travel as `float_val`.
    Floats,
    /// Reals travel as `decimal_val`.
    Decimals,
    /// Neither Get, ONCE nor POLL.
    StreamOnly,
    /// A subscription that comes while another is being set up is cancelled.
    OneSetUpAtATime,
    /// A message over 4 MiB ends its call.
    LimitsMessages,
    /// The origin is ignored.
    AnyOrigin,
    /// Paths lead into the Redis database that the target names: rows are sent whole, with every value a string.
    Database,
}

pub(super) struct Model {
    pub version: &'static str,
    /// Name and organization.
    pub modules: Vec<(&'static str, &'static str)>,
    pub encodings: &'static [Encoding],
    pub quirks: &'static [Quirk],
    /// How a path that the platform lacks ends the call.
    pub refusal: Code,
    pub shortest_sample: Duration,
    pub most_calls: usize,
    pub groups: Vec<Group>,
}

impl Model {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

/// The leaves under one container, for each row of one kind.
pub(super) struct Group {
    pub each: Each,
    /// Its names and keys are templates for `At::fill`.
    pub container: Vec<PathElem>,
    pub leaves: Vec<(Vec<PathElem>, Source)>,
    /// The origin, or a SONiC database.
    pub space: &'static str,
    /// If set, the only path that subscribes to this group; the answer may lie elsewhere.
    pub sensor: Option<Vec<PathElem>>,
    pub refresh: RefreshSeconds,
}

pub(super) const OPENCONFIG: &str = "openconfig";

fn elems(path: &str) -> Vec<PathElem> {
    path.parse::<Path>().expect("the tables hold well-formed paths").elem
}

impl Group {
    pub fn new(each: Each, container: &str) -> Self {
        let container = elems(container);
        Self { each, container, leaves: Vec::new(), space: OPENCONFIG, sensor: None, refresh: 0 }
    }

    pub fn leaf(mut self, path: &str, source: Source) -> Self {
        self.leaves.push((elems(path), source));
        self
    }

    pub fn leaves(self, leaves: impl IntoIterator<Item = (impl AsRef<str>, Source)>) -> Self {
        leaves.into_iter().fold(self, |group, (path, source)| group.leaf(path.as_ref(), source))
    }

    pub fn within(self, space: &'static str) -> Self {
        Self { space, ..self }
    }

    pub fn sensor(self, path: &str) -> Self {
        Self { sensor: Some(elems(path)), ..self }
    }

    pub fn refreshed(self, refresh: RefreshSeconds) -> Self {
        Self { refresh, ..self }
    }
}
