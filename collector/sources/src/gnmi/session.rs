//! Runs a device's calls side by side, and turns what they bring into batches.

use std::time::Duration;

use fabricscope_model::Cost;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, MissedTickBehavior, interval, interval_at, sleep, sleep_until};

use super::agreement::Agreement;
use super::calls::{Call, Calls};
use super::client::Refusal;
use super::dialect::{Line, Pace};
use crate::{Failure, FailureKind};

/// How long a batch waits for more messages.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
/// How long first values wait for the other calls, whose answers may name or outrank them.
const START_WINDOW: Duration = Duration::from_secs(2);
/// A refused path is asked for again this often, since a feature may have been turned on.
const ASK_AGAIN: Duration = Duration::from_secs(600);
/// A call is stalled after this many missed rounds, and the timeout.
const MISSED_ROUNDS: u32 = 3;

/// How a session ends, short of failing.
pub(super) enum Ending {
    /// The single reading that was wanted is complete.
    Read,
    /// The device refuses every path of the profile.
    Refused(Failure),
}

enum Event<'a> {
    /// The first answer for a group.
    Opened(Agreement<'a>),
    Reopened(Agreement<'a>),
    Ended(Call<'a>, Option<Refusal>),
}

struct Session<'s, 'a> {
    calls: &'s Calls<'a>,
    tasks: FuturesUnordered<BoxFuture<'s, Result<Event<'a>, Failure>>>,
    /// Groups that have not had their first answer.
    opening: usize,
    /// Groups whose paths are made from names that the others bring.
    waiting: Vec<Vec<&'a Line>>,
    accepted: bool,
    answered: bool,
    refusals: Vec<(&'a Line, Refusal)>,
    /// Of the calls that the first answers gave.
    cost: Cost,
    /// Held until the first reading is out, for a server that hangs up after its data.
    failure: Option<Failure>,
}

pub(super) async fn run(calls: &Calls<'_>) -> Result<Ending, Failure> {
    let mut session = Session::start(calls);
    let period = calls.feed.target().interval.max(Duration::from_secs(1));
    let mut sweeps = interval_at(Instant::now() + period, period);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (started, mut batch_due, mut settled) = (Instant::now(), None, false);
    let may_send = |settled| {
        !calls.feed.once()
            && (settled || (started.elapsed() >= START_WINDOW && calls.device.lock().known_values() > 0))
    };
    loop {
        if session.opening == 0 && !std::mem::replace(&mut settled, true) {
            if let Some(failure) = session.review()? {
                return Ok(Ending::Refused(failure));
            }
            calls.feed.set_cost(session.cost);
            calls.device.lock().settle()?;
            if calls.feed.once() {
                return Ok(Ending::Read);
            }
        }
        if let Some(failure) = session.failure.take_if(|_| settled) {
            return calls.device.lock().send().and(Err(failure));
        }
        tokio::select! {
            Some(event) = session.tasks.next() => session.handle(event?),
            () = calls.arrived.notified() => batch_due = Some(Instant::now() + BATCH_WINDOW),
            () = sleep_until(batch_due.unwrap_or(started)), if batch_due.is_some() => {
                batch_due = None;
                if may_send(settled) {
                    calls.device.lock().send()?;
                }
            }
            _ = sweeps.tick() => if may_send(settled) {
                let mut device = calls.device.lock();
                // With no sampled call to stall, this alone notices a connection that died quietly.
                if device.sweep(period)? > device.longest_lifetime() {
                    return Err(Failure::new(FailureKind::Timeout, "the device has stopped sending"));
                }
            },
        }
    }
}

impl<'s, 'a> Session<'s, 'a> {
    fn start(calls: &'s Calls<'a>) -> Self {
        let (waiting, ready): (Vec<_>, _) =
            calls.dialect.groups().into_iter().partition(|group| group[0].by_object());
        let mut session = Self {
            calls,
            tasks: FuturesUnordered::new(),
            opening: 0,
            waiting,
            accepted: false,
            answered: false,
            refusals: Vec::new(),
            cost: Cost::default(),
            failure: None,
        };
        session.open(ready);
        session
    }

    fn open(&mut self, groups: Vec<Vec<&'a Line>>) {
        for lines in groups {
            self.opening += 1;
            self.tasks.push(self.calls.agree(lines).map(|agreed| agreed.map(Event::Opened)).boxed());
        }
    }

    fn reopen(&mut self, lines: Vec<&'a Line>, after: Duration) {
        let calls = self.calls;
        let task = async move {
            sleep(after).await;
            while calls.device.lock().paths_of(lines[0]).is_empty() {
                sleep(calls.slow_interval()).await;
            }
            calls.agree(lines).await.map(Event::Reopened)
        };
        self.tasks.push(task.boxed());
    }

    fn handle(&mut self, event: Event<'a>) {
        match event {
            Event::Opened(agreement) => {
                self.refusals.extend(agreement.refused.iter().cloned());
                agreement.calls.iter().for_each(|call| self.count(call));
                self.adopt(agreement);
                self.opening -= 1;
                for lines in if self.opening == 0 { std::mem::take(&mut self.waiting) } else { Vec::new() } {
                    match self.calls.device.lock().paths_of(lines[0]).is_empty() {
                        true => self.reopen(lines, Duration::ZERO),
                        false => self.open(vec![lines]),
                    }
                }
            }
            Event::Reopened(agreement) => {
                self.revise_notes(&agreement);
                self.adopt(agreement);
            }
            // Asking again finds the path that has outgrown the limit, and keeps the rest.
            Event::Ended(call, Some(refusal)) if refusal.is_too_large() => {
                self.reopen(call.lines, self.calls.feed.target().interval);
            }
            Event::Ended(call, refusal) if call.lines[0].every == Pace::Fast && call.gave_values => {
                let what = "the device ended the subscription";
                let failure = refusal.map(|refusal| refusal.into_failure(what));
                self.failure = Some(failure.unwrap_or_else(|| Failure::new(FailureKind::Protocol, what)));
            }
            Event::Ended(call, _) => self.reopen(call.lines, self.calls.slow_interval()),
        }
    }

    fn count(&mut self, call: &Call<'_>) {
        let device = self.calls.device.lock();
        self.cost.calls += 1;
        self.cost.paths += call.lines.iter().map(|line| device.paths_of(line).len()).sum::<usize>();
        self.cost.values_per_second += call.values_per_second();
    }

    fn adopt(&mut self, Agreement { calls, refused }: Agreement<'a>) {
        for call in calls {
            self.accepted = true;
            self.answered |= call.messages > 0 || call.closed;
            self.remark_on(&call);
            if let Some(interval) = call.terms.interval {
                self.calls.device.lock().expect(call.pace(), interval);
            }
            self.tasks.push(follow(self.calls, call).boxed());
        }
        if !refused.is_empty() {
            let busy = refused.iter().any(|(_, refusal)| refusal.is_busy());
            let after = if busy { self.calls.slow_interval() } else { ASK_AGAIN };
            self.reopen(refused.into_iter().map(|(line, _)| line).collect(), after);
        }
    }

    fn revise_notes(&self, Agreement { calls, refused }: &Agreement<'_>) {
        for line in calls.iter().flat_map(|call| &call.lines) {
            self.calls.feed.withdraw_notes(&format!("{}: ", line.text));
        }
        refused.iter().for_each(|(line, refusal)| self.note_refusal(line, refusal));
    }

    fn note_refusal(&self, line: &Line, refusal: &Refusal) {
        let why = if refusal.is_too_large() {
            "not read, since its answer is larger than the device may send; raise its gNMI server's limit"
                .into()
        } else if refusal.is_busy() {
            "not read yet, since the device takes no more calls for now".into()
        } else if line.optional {
            return;
        } else {
            format!("the device refuses this path ({})", refusal.reason)
        };
        self.calls.feed.note(format!("{}: {why}", line.text));
    }

    fn remark_on(&self, call: &Call<'_>) {
        let (feed, line) = (self.calls.feed, call.lines[0]);
        let paths = format!("{}{}", line.text, if call.lines.len() > 1 { " and others" } else { "" });
        if !call.synced && !call.closed {
            feed.note(format!(
                "{paths}: no sync_response within {:?}, so values may be missing",
                feed.target().timeout
            ));
        }
        match call.terms.interval {
            Some(interval) if interval > self.calls.interval(line.every) => {
                feed.note(format!("{paths}: the device samples no faster than every {interval:?}"));
            }
            Some(_) if line.every == Pace::Change => {
                feed.note(format!("{paths}: the device refuses on-change, so it is sampled"));
            }
            _ => {}
        }
    }

    /// Judges the first answers. Gives the failure to report if every path was refused.
    fn review(&mut self) -> Result<Option<Failure>, Failure> {
        let (feed, refusals) = (self.calls.feed, std::mem::take(&mut self.refusals));
        if let Some((_, busy)) =
            refusals.iter().find(|(line, refusal)| line.every == Pace::Fast && refusal.is_busy())
        {
            return Err(busy.clone().into_failure("the device takes no more calls"));
        }
        if let Some((_, refusal)) = refusals.first().filter(|_| !self.accepted) {
            return Ok(Some(
                refusal.clone().into_failure("the device refuses every path; choose another profile"),
            ));
        }
        if !self.answered {
            let waited = feed.target().timeout;
            let detail =
                format!("the subscriptions are open, but no value or sync_response came within {waited:?}");
            return Err(Failure::new(FailureKind::Timeout, detail));
        }
        refusals.iter().for_each(|(line, refusal)| self.note_refusal(line, refusal));
        Ok(None)
    }
}

/// Listens until the call ends. Silence is judged on a coarse timer, so that a message costs no clock reading.
async fn follow<'a>(calls: &Calls<'a>, mut call: Call<'a>) -> Result<Event<'a>, Failure> {
    const CHECKS: u32 = 4;
    let round = call.terms.interval.unwrap_or_else(|| calls.slow_interval());
    let limit = round.saturating_mul(MISSED_ROUNDS).saturating_add(calls.feed.target().timeout);
    let mut checks = interval(limit / CHECKS);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // A poll waits for the last one's answer, so a slow device is asked less often.
    let mut polls = interval_at(Instant::now() + round, round);
    polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let polled = calls.is_polled(call.terms);
    let (mut counted, mut silent_checks) = (u64::MAX, 0);
    while !call.closed {
        tokio::select! {
            biased;
            heard = calls.listen(&mut call) => if let Err(refusal) = heard? {
                return Ok(Event::Ended(call, Some(refusal)));
            },
            _ = polls.tick(), if polled && call.synced => call.poll(),
            _ = checks.tick() => {
                let silent = std::mem::replace(&mut counted, call.messages) == call.messages;
                silent_checks = if silent { silent_checks + 1 } else { 0 };
                // A path with no data is rightly silent after its sync, and so is one that does not change.
                match (silent_checks >= CHECKS, call.pace(), call.gave_values) {
                    (true, Pace::Fast, true) if call.lines[0].every == Pace::Fast => {
                        let advice = "if the device cannot sample this often, raise the interval";
                        let detail = format!("the stream stalled for {limit:?}; {advice}");
                        return Err(Failure::new(FailureKind::Timeout, detail));
                    }
                    (true, Pace::Fast | Pace::Slow, true) => break,
                    (true, ..) if polled || call.messages == 0 => break,
                    _ => {}
                }
            }
        }
    }
    Ok(Event::Ended(call, None))
}
