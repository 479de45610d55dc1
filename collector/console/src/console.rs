//! What the pages and the API look at: a live fabric, or what a replay left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabricscope_model::{TargetStatus, Time};
use fabricscope_pipeline::{Duty, Fabric, LinkView};
use parking_lot::Mutex;

use crate::{Coverage, History};

/// The engine's thread builds the links, so however many people watch, it is asked at most this often.
const LINKS_FRESH: Duration = Duration::from_secs(1);

/// One fabric as the pages, the API and the report see it.
pub struct Console {
    pub(crate) fabric: Arc<Fabric>,
    pub(crate) duty: Duty,
    pub(crate) coverage: Arc<Coverage>,
    pub(crate) history: Option<Arc<dyn History>>,
    pub(crate) past: Option<Past>,
    pub(crate) latest_links: Mutex<Option<(Instant, Arc<[LinkView]>)>>,
}

/// What a replay has in place of a running pipeline.
pub(crate) struct Past {
    /// Names the input.
    pub input: String,
    pub from: Time,
    pub to: Time,
    /// The instant that `links` describe.
    pub moment: Time,
    pub links: Arc<[LinkView]>,
    pub targets: Vec<TargetStatus>,
}

impl Console {
    /// The console of a running collector. `coverage` must be one of the fabric's outlets.
    pub fn live(
        fabric: Arc<Fabric>,
        duty: Duty,
        coverage: Arc<Coverage>,
        history: Option<Arc<dyn History>>,
    ) -> Self {
        Self { fabric, duty, coverage, history, past: None, latest_links: Mutex::default() }
    }

    /// Why this collector gives no verdict on the fabric, if another does.
    pub(crate) fn abstention(&self) -> Option<&'static str> {
        let standby =
            self.fabric.counts().standby.then_some("Standing by: another correlator owns this fabric");
        standby.or((self.duty == Duty::Publish)
            .then_some("This shard only collects: the correlator judges the fabric"))
    }

    /// The clock, or the end of the replay.
    pub(crate) fn now(&self) -> Time {
        self.past.as_ref().map_or_else(|| self.fabric.clock.now(), |past| past.to)
    }

    pub(crate) fn targets(&self) -> Vec<TargetStatus> {
        self.past.as_ref().map_or_else(|| self.fabric.targets(), |past| past.targets.clone())
    }

    /// Blocks until the engine's next tick; `None` if it does not answer.
    pub(crate) fn links(&self) -> Option<Arc<[LinkView]>> {
        if let Some(past) = &self.past {
            return Some(past.links.clone());
        }
        let latest = &mut *self.latest_links.lock();
        if latest.as_ref().is_none_or(|(asked, _)| asked.elapsed() > LINKS_FRESH) {
            *latest = self.fabric.links().map(|links| (Instant::now(), links));
        }
        latest.as_ref().map(|(_, links)| links.clone())
    }
}
