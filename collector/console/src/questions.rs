//! The questions about jobs, hosts and links, as a console answers them.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use fabricscope_analysis::Observed;
use fabricscope_analysis::audit::{self, Audit};
use fabricscope_analysis::drain::{self, DrainList};
use fabricscope_analysis::why::{Counted, Question, Tally, Verdict};
use fabricscope_analysis::window::Window;
use fabricscope_jobs::Footprint;
use fabricscope_model::{Name, PortRef, Time, port_key};

use crate::api::Refusal;
use crate::{Console, History};

/// How far back a running collector looks for a verdict when no start is given.
const DEFAULT_WINDOW: Duration = Duration::from_secs(3600);
/// The counters of at least this much of a window's end are read, in at most this long.
const LEAST_COUNTED: Duration = Duration::from_secs(600);
const LONGEST_READING: Duration = Duration::from_secs(15);
/// More of the window is read as far as this time is expected to reach.
const FURTHER_READING: Duration = Duration::from_secs(5);
/// A counter's growth needs a reading from either side of the window.
const MARGIN: Duration = Duration::from_secs(120);

impl Console {
    fn observed(&self) -> Observed<'_> {
        let wiring = self.wiring();
        let abstention = self.abstention().or(wiring.is_none().then_some("The engine does not answer"));
        Observed {
            fabric: &self.fabric,
            wiring: wiring.unwrap_or_default(),
            coverage: &self.coverage,
            now: self.now(),
            abstention,
        }
    }

    /// Judges the window. It ends now by default, and starts an hour before its end or when observation began.
    pub(crate) fn why(&self, question: Question) -> Result<(Verdict, Footprint), String> {
        let observed = self.observed();
        let recorded = || Some((self.history.as_ref()?.begins()?, observed.now));
        let held = self.past.as_ref().map(|past| (past.from, past.to)).or_else(recorded);
        let subject = question.subject(&self.fabric.jobs.all(), held)?;
        let Window { from, to } = subject.window;
        let window = match &self.past {
            Some(past) => past.window(from, to),
            None => {
                let to = to.unwrap_or(observed.now).min(observed.now);
                (from.unwrap_or((to - DEFAULT_WINDOW).max(self.fabric.clock.started_at().min(to))), to)
            }
        };
        observed.why(subject, window, |devices| {
            count(self.history.as_deref().ok_or("this collector does not record")?, devices, window)
        })
    }

    pub(crate) fn audit(&self, question: &audit::Question) -> Audit {
        let links = self.past.as_ref().map(|past| past.last_links.clone()).or_else(|| self.links());
        let (devices, health) = (self.fabric.table.snapshot(), self.fabric.health());
        audit::audit(
            self.now(),
            &links.unwrap_or_default(),
            &devices,
            &health.digests(self.now(), &self.fabric.notes()),
            question,
        )
    }

    /// A port as the fabric spells it, and then the other end of its link.
    pub(crate) fn ends_of(&self, device: &str, port: &str) -> Result<Vec<PortRef>, Refusal> {
        let wiring = self.wiring().unwrap_or_default();
        let unknown =
            || Refusal(StatusCode::NOT_FOUND, format!("port: no port {port:?} of {device:?} is known"));
        let mut ends: Vec<_> = wiring.ends(wiring.link(device, port).ok_or_else(unknown)?).collect();
        ends.sort_by_key(|(id, end)| {
            Some(*id) != wiring.device(device) || port_key(&end.port) != port_key(port)
        });
        Ok(ends.into_iter().map(|(_, end)| end).collect())
    }

    pub(crate) fn drain_list(&self, question: &drain::Question) -> DrainList {
        self.observed().drain_list(question)
    }
}

/// A job may have run for weeks, so its end is read first, and then as much of it as there is time for.
fn count(history: &dyn History, devices: &[Name], (from, to): (Time, Time)) -> Counted {
    let started = Instant::now();
    let end = tally(history, devices, from.max(to - LEAST_COUNTED), to)?;
    let affordable = LEAST_COUNTED.as_secs_f64() * FURTHER_READING.div_duration_f64(started.elapsed());
    let reach = to.since(from).min(Duration::try_from_secs_f64(affordable).unwrap_or(Duration::MAX));
    if reach <= LEAST_COUNTED {
        return Ok(end);
    }
    tally(history, devices, to - reach, to).or(Ok(end))
}

fn tally(history: &dyn History, devices: &[Name], from: Time, to: Time) -> Counted {
    let (mut tally, started, mut is_late) =
        (Tally::new(Window { from: Some(from), to: Some(to) }), Instant::now(), false);
    history.read(from - MARGIN, to + MARGIN, devices, &mut |entry| {
        tally.follow(entry);
        is_late = started.elapsed() > LONGEST_READING;
        if is_late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if is_late {
        Err("that takes too long here; give `why` the data folder instead".into())
    } else {
        Ok(tally)
    }
}
