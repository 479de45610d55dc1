//! One device's two loops: counters at each interval, and beside it the slow tables, which never hold them up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Cost, FactKey};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, sleep, sleep_until};

use super::agent::Agent;
use super::counters::Counters;
use super::dialect::Dialect;
use super::links::Links;
use super::optics::Optics;
use super::outbox::Outbox;
use super::ports::Ports;
use super::sensors::Sensors;
use super::survey::Survey;
use super::system::Uptime;
use super::traps::Trap;
use super::walk::{Walker, Work};
use crate::profile::Profile;
use crate::{Failure, FailureKind, Feed};

/// Modules are read no more often than this; switches refresh them every 5 to 60 s. It also spaces early surveys.
const OPTICS_INTERVAL: Duration = Duration::from_secs(10);
/// However many traps come, link state is read no more often than this.
const TRAP_SPACING: Duration = Duration::from_millis(200);

/// What both loops use.
pub(super) struct Session<'a, A> {
    pub(super) agent: &'a A,
    pub(super) feed: &'a Feed,
    pub(super) profile: &'a Profile<Dialect>,
    pub(super) uptime: &'a Mutex<Uptime>,
    pub(super) outbox: Outbox<'a>,
}

/// The state of the fast loop.
pub(super) struct Poller<'a, A> {
    session: &'a Session<'a, A>,
    walker: Walker<'a, A>,
    pub(super) links: Links,
    counters: Counters<'a>,
    last_poll: Instant,
    /// The longest poll since the last survey.
    slowest: Duration,
}

/// The state of the slow loop.
pub(super) struct Surveyor<'a, A> {
    session: &'a Session<'a, A>,
    walker: Walker<'a, A>,
    optics: Optics,
    found: Option<(Arc<Ports>, Arc<Sensors>)>,
    /// How many walks of the last survey ended early.
    faults: Option<usize>,
}

/// How a poll ended.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Polled {
    Complete,
    /// The last survey is out of date.
    RowsMissing,
    /// Nothing was read, since any ifIndex may have changed its meaning.
    AgentRestarted,
}

impl<'a, A: Agent> Session<'a, A> {
    pub(super) fn loops(&'a self) -> (Poller<'a, A>, Surveyor<'a, A>) {
        let walker = || Walker::new(self.agent, self.feed);
        let (links, counters, optics) = Default::default();
        (
            Poller {
                session: self,
                walker: walker(),
                links,
                counters,
                last_poll: Instant::now(),
                slowest: Duration::ZERO,
            },
            Surveyor { session: self, walker: walker(), optics, found: None, faults: None },
        )
    }

    pub(super) async fn run(&'a self, mut traps: mpsc::Receiver<Trap>) -> Result<(), Failure> {
        let (mut poller, mut surveyor) = self.loops();
        poller.agent_restarted().await?;
        loop {
            poller.adopt(surveyor.first_survey().await?)?;
            if self.feed.once() {
                return match poller.poll().await? {
                    Polled::AgentRestarted => Err(Failure::new(
                        FailureKind::Protocol,
                        "the agent restarted while it was being read",
                    )),
                    Polled::Complete | Polled::RowsMissing => Ok(()),
                };
            }
            let ((sender, surveys), outdated) = (mpsc::channel(1), Notify::new());
            tokio::select! {
                restarted = poller.run(surveys, &outdated, &mut traps) => restarted?,
                Err(failure) = surveyor.run(sender, &outdated) => return Err(failure),
            }
        }
    }

    /// The time between polls.
    pub(super) fn period(&self) -> Duration {
        let refresh = Duration::from_secs(self.profile.dialect.refresh_seconds.unwrap_or(0).into());
        self.feed.target().interval.max(refresh)
    }
}

impl<'a, A: Agent> Poller<'a, A> {
    /// Polls until the agent restarts. A slow poll delays the next; polls never overlap or catch up.
    async fn run(
        &mut self,
        mut surveys: mpsc::Receiver<Survey<'a>>,
        outdated: &Notify,
        traps: &mut mpsc::Receiver<Trap>,
    ) -> Result<(), Failure> {
        let Session { feed, outbox, .. } = self.session;
        let (interval, period) = (feed.target().interval, self.session.period());
        let mut polls = tokio::time::interval(period);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut link_poll = None;
        loop {
            tokio::select! {
                _ = polls.tick() => {
                    if let Ok(survey) = surveys.try_recv() {
                        self.adopt(survey)?;
                    }
                    match self.poll().await? {
                        Polled::Complete => {}
                        Polled::RowsMissing => outdated.notify_one(),
                        Polled::AgentRestarted => return Ok(()),
                    }
                }
                Some(trap) = traps.recv() => {
                    if let Some(if_index) = trap.fallen {
                        self.links.trapped(if_index, feed.now());
                    }
                    link_poll.get_or_insert(Instant::now() + TRAP_SPACING);
                }
                () = sleep_until(link_poll.unwrap_or_else(Instant::now)), if link_poll.is_some() => {
                    link_poll = None;
                    if self.agent_restarted().await? {
                        return Ok(());
                    }
                    self.poll_links().await?;
                    outbox.flush()?;
                }
                // A platform that is polled less often than the interval must not look silent.
                () = sleep(interval), if period > interval => outbox.flush()?,
            }
        }
    }

    pub(super) fn adopt(&mut self, survey: Survey<'a>) -> Result<(), Failure> {
        self.walker.bulk_size = survey.bulk_size;
        self.session.outbox.write(|writer| survey.plan(&mut self.counters, &mut self.links, writer))?;
        self.state_pace()?;
        self.slowest = Duration::ZERO;
        self.session.outbox.write(|writer| {
            if let Some(time) = self.session.uptime.lock().rebooted_at {
                writer.fact(None, FactKey::BootId, None, &time.to_string());
            }
            writer.retire_unseen();
        })
    }

    /// Says how often counters really change, where the platform or a slow walk makes that longer than the interval.
    fn state_pace(&self) -> Result<(), Failure> {
        let Session { feed, profile, outbox, .. } = self.session;
        let walk = (self.slowest > feed.target().interval).then(|| self.slowest.as_secs_f64().ceil() as u16);
        outbox.write(|writer| profile.dialect.state_pace(walk, writer))
    }

    pub(super) async fn poll(&mut self) -> Result<Polled, Failure> {
        let (started, outbox) = (Instant::now(), &self.session.outbox);
        if self.agent_restarted().await? {
            return Ok(Polled::AgentRestarted);
        }
        let elapsed = started - std::mem::replace(&mut self.last_poll, started);
        let links_complete = self.poll_links().await?;
        let complete = self.counters.poll(&mut self.walker, &self.links, elapsed, outbox).await?;
        let took = started.elapsed();
        if took > self.slowest.max(self.session.period()) && !self.session.feed.once() {
            self.slowest = took;
            self.state_pace()?;
            self.session.feed.note("a poll takes longer than the interval, so counters are read less often");
        }
        self.state_cost();
        outbox.flush()?;
        Ok(if complete && links_complete { Polled::Complete } else { Polled::RowsMissing })
    }

    fn state_cost(&mut self) {
        let Work { requests, columns, values } = std::mem::take(&mut self.walker.work);
        let values_per_second = values as f64 / self.session.period().as_secs_f64();
        // Each poll starts with a request for the uptime.
        self.session.feed.set_cost(Cost { calls: requests + 1, paths: columns, values_per_second });
    }

    /// Returns whether every port is still there.
    async fn poll_links(&mut self) -> Result<bool, Failure> {
        let changes = self.links.poll(&mut self.walker, &self.session.outbox).await?;
        if !changes.discontinuities.is_empty() {
            self.counters.restart(|port| changes.discontinuities.binary_search(&port).is_ok());
        }
        Ok(!changes.port_vanished)
    }

    async fn agent_restarted(&mut self) -> Result<bool, Failure> {
        let values = self.walker.scalars(Uptime::OIDS).await?;
        let restarted = self.session.uptime.lock().agent_restarted(&values, self.session.feed.now());
        if restarted {
            self.counters.restart(|_| true);
            self.links.restart();
        }
        Ok(restarted)
    }
}

impl<'a, A: Agent> Surveyor<'a, A> {
    async fn run(
        &mut self,
        sender: mpsc::Sender<Survey<'a>>,
        outdated: &Notify,
    ) -> Result<Infallible, Failure> {
        let slow_interval = self.session.feed.target().snmp.slow_interval.max(self.session.period());
        let pause = OPTICS_INTERVAL.clamp(self.session.period(), slow_interval);
        let mut due = Instant::now() + slow_interval;
        loop {
            sleep(pause).await;
            let early = futures_util::FutureExt::now_or_never(outdated.notified()).is_some();
            if !early && Instant::now() < due {
                self.read_optics().await?;
                self.session.outbox.flush()?;
            } else if let Ok(place) = sender.reserve().await
                && let Some(survey) = self.survey().await?
            {
                place.send(survey);
                due = Instant::now() + slow_interval;
            }
        }
    }

    /// A survey that stands however many of its walks fail.
    pub(super) async fn first_survey(&mut self) -> Result<Survey<'a>, Failure> {
        let survey = Survey::read(&mut self.walker, self.session.profile).await?;
        self.accept(survey).await
    }

    /// `None` the first time that more walks fail than before: one lost table must not withdraw all it stated.
    pub(super) async fn survey(&mut self) -> Result<Option<Survey<'a>>, Failure> {
        let most = self.session.feed.target().snmp.bulk_size.get().into();
        self.walker.bulk_size = (self.walker.bulk_size * 2).min(most);
        let survey = Survey::read(&mut self.walker, self.session.profile).await?;
        if self.faults.take().is_some_and(|faults| survey.faults > faults) {
            return Ok(None);
        }
        self.accept(survey).await.map(Some)
    }

    async fn accept(&mut self, survey: Survey<'a>) -> Result<Survey<'a>, Failure> {
        survey.note.iter().for_each(|note| self.session.feed.note(note));
        (self.found, self.faults) =
            (Some((survey.ports.clone(), survey.sensors.clone())), Some(survey.faults));
        self.read_optics().await?;
        Ok(survey)
    }

    async fn read_optics(&mut self) -> Result<(), Failure> {
        let Some((ports, sensors)) = &self.found else { return Ok(()) };
        let Session { profile, outbox, .. } = self.session;
        self.optics.poll(&mut self.walker, &profile.dialect, ports, sensors, outbox).await
    }
}
