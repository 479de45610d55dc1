//! Tells whether a fabricscope or a node_exporter wrote a page, and hands it to that program's reader.

use fabricscope_model::Time;

use super::agent::Agent;
use super::node_exporter::NodeExporter;
use crate::profile::Shelf;
use crate::{Failure, Feed, host};

/// Reads one target's pages, whichever program wrote them.
pub(super) struct Pages {
    feed: Feed,
    agent: Agent,
    node_exporter: NodeExporter,
}

impl Pages {
    pub(super) fn new(feed: &Feed, profiles: &Shelf<host::Dialect>) -> Result<Self, Failure> {
        Ok(Self {
            feed: feed.clone(),
            agent: Agent::default(),
            node_exporter: NodeExporter::new(feed, profiles)?,
        })
    }

    /// Says whether the page held a new reading. `None` if neither program wrote it.
    pub(super) fn deliver(&mut self, page: &str, at: Time) -> Result<Option<bool>, Failure> {
        // A node_exporter's text files may add any name, `fabric_manager_up` among them.
        if NodeExporter::wrote(page) {
            self.node_exporter.deliver(page, &self.feed, at).map(|()| Some(true))
        } else if Agent::wrote(page) {
            self.agent.deliver(page, &self.feed, at).map(Some)
        } else {
            Ok(None)
        }
    }
}
