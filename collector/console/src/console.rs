//! What the pages and the API look at: a live fabric, or what a replay left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabricscope_analysis::Coverage;
use fabricscope_analysis::hosts::{HostVerdict, Observed};
use fabricscope_analysis::replay::{Past, Reviewed};
use fabricscope_model::{HostList, TargetStatus, Time};
use fabricscope_pipeline::{Duty, Fabric, LinkView};
use parking_lot::Mutex;

use crate::History;

/// The engine's thread builds the links, so however many people watch, it is asked at most this often.
const LINKS_FRESH: Duration = Duration::from_secs(1);
/// How far back a running collector looks for a verdict when no start is given.
const DEFAULT_WINDOW: Duration = Duration::from_secs(3600);

/// One fabric as the pages, the API and the report see it.
pub struct Console {
    pub(crate) fabric: Arc<Fabric>,
    pub(crate) duty: Duty,
    pub(crate) coverage: Arc<Coverage>,
    pub(crate) history: Option<Arc<dyn History>>,
    pub(crate) past: Option<Past>,
    /// Names a replay's input.
    pub(crate) input: String,
    pub(crate) latest_links: Mutex<Option<(Instant, Arc<[LinkView]>)>>,
}

impl Console {
    /// The console of a running collector. `coverage` must be one of the fabric's outlets.
    pub fn live(
        fabric: Arc<Fabric>,
        duty: Duty,
        coverage: Arc<Coverage>,
        history: Option<Arc<dyn History>>,
    ) -> Self {
        Self {
            fabric,
            duty,
            coverage,
            history,
            past: None,
            input: String::new(),
            latest_links: Mutex::default(),
        }
    }

    /// The console on a replay of `input`.
    pub fn replayed(input: String, reviewed: Reviewed, history: Option<Arc<dyn History>>) -> Self {
        let Reviewed { fabric, coverage, past } = reviewed;
        Self {
            past: Some(past),
            input,
            ..Self::live(Arc::new(fabric), Duty::Standalone, Arc::new(coverage), history)
        }
    }

    /// Judges the window. It ends now by default, and starts an hour before its end or when observation began.
    pub(crate) fn verdict(
        &self,
        hosts: &HostList,
        from: Option<Time>,
        to: Option<Time>,
    ) -> Result<HostVerdict, String> {
        let (links, now) = (self.links().unwrap_or_default(), self.now());
        let window = match &self.past {
            Some(past) => past.window(from, to),
            None => {
                let to = to.unwrap_or(now).min(now);
                (from.unwrap_or((to - DEFAULT_WINDOW).max(self.fabric.clock.started_at().min(to))), to)
            }
        };
        let (live, abstention) = (self.past.is_none(), self.abstention());
        Observed { fabric: &self.fabric, links: &links, coverage: &self.coverage, now, live, abstention }
            .verdict(hosts, window)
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
