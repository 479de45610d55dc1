//! What the pages and the API look at: a live fabric, or what a replay left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabricscope_analysis::Coverage;
use fabricscope_analysis::replay::{Past, Reviewed};
use fabricscope_jobs::Wiring;
use fabricscope_model::{TargetStatus, Time};
use fabricscope_pipeline::{Duty, Fabric, LinkView};
use parking_lot::Mutex;

use crate::History;
use crate::catching_up::CATCHING_UP;

/// The engine's thread builds the links, so however many people watch, it is asked at most this often.
const LINKS_FRESH: Duration = Duration::from_secs(1);

type Links = Arc<[LinkView]>;

/// One fabric as the pages, the API and the report see it.
pub struct Console {
    pub(crate) fabric: Arc<Fabric>,
    pub(crate) duty: Duty,
    pub(crate) coverage: Arc<Coverage>,
    pub(crate) history: Option<Arc<dyn History>>,
    pub(crate) past: Option<Past>,
    /// Names a replay's input.
    pub(crate) input: String,
    pub(crate) latest_links: Mutex<Option<(Instant, Links)>>,
    pub(crate) latest_wiring: Mutex<Option<(Links, Arc<Wiring>)>>,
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
            latest_wiring: Mutex::default(),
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

    /// Why this collector gives no verdict on the fabric, if it gives none.
    pub(crate) fn abstention(&self) -> Option<&'static str> {
        if self.fabric.counts().catching_up {
            return Some(CATCHING_UP);
        }
        let standby =
            self.fabric.counts().standby.then_some("Standing by: another correlator owns this fabric");
        standby.or((self.duty == Duty::Publish)
            .then_some("This shard only collects: the correlator judges the fabric"))
    }

    /// Why the engine's view of the links is missing or says nothing, given whether the engine `answers`.
    pub(crate) fn why_no_view(&self, answers: bool) -> Option<&'static str> {
        self.abstention().or((!answers).then_some("The engine does not answer"))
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

    /// The same as a graph. Every host of a cluster may ask at once, so it is built once for each view.
    pub(crate) fn wiring(&self) -> Option<Arc<Wiring>> {
        let (links, latest) = (self.links()?, &mut *self.latest_wiring.lock());
        if latest.as_ref().is_none_or(|(of, _)| !Arc::ptr_eq(of, &links)) {
            *latest = Some((links.clone(), Arc::new(Wiring::new(&links))));
        }
        latest.as_ref().map(|(_, wiring)| wiring.clone())
    }
}
