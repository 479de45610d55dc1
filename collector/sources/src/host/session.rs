//! One reading of the host after another.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{FactKey, Protocol, Time};
use hashbrown::HashMap;
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use super::choice::Choice;
use super::dialect::{Dialect, Source};
use super::kernel::Kernel;
use super::ledger::Ledger;
use super::port::LinkState;
use super::readers::{NetReader, RdmaReader, details};
use super::reading::Reading;
use super::roll::Roll;
use super::round::{Reader, Round, SpareThread};
use super::survey::Surveyor;
use super::sysfs::is_handed_over;
use super::watched::{Catalog, Watched};
use crate::profile::Shelf;
use crate::{Failure, FailureKind, Feed, Target};

/// Reading a module holds the kernel's RTNL lock for tens of milliseconds, so ports take turns over this period.
const DETAILS_EVERY: Duration = Duration::from_secs(30);
/// A port whose link changed goes next, but no more often than this.
const DETAILS_AFTER_FLAP: Duration = Duration::from_secs(3);
/// Optic and PCIe readings that could not be renewed for this long are unknown.
const DETAILS_EXPIRE: Duration = Duration::from_secs(120);
/// Even a short interval gives a busy host this long to answer.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// A port's slow details, which are repeated until they are read again.
#[derive(Default)]
struct Details {
    reader: Reader<()>,
    asked: Option<(Time, Receiver<Reading>)>,
    last: Option<(Time, Reading)>,
    link_changed: bool,
}

impl Details {
    /// When they are next due; `None` while they are being read.
    fn due(&self) -> Option<Time> {
        let wait = if self.link_changed { DETAILS_AFTER_FLAP } else { DETAILS_EVERY };
        self.asked.is_none().then(|| self.last.as_ref().map_or(Time::default(), |(at, _)| *at + wait))
    }

    fn collect(&mut self, feed: &Feed) {
        match self.asked.as_mut().map(|(at, answer)| (*at, answer.try_recv())) {
            Some((at, Ok(reading))) => (self.asked, self.last) = (None, Some((at, report(feed, reading)))),
            Some((_, Err(TryRecvError::Closed))) => self.asked = None,
            Some((at, Err(TryRecvError::Empty))) if feed.now().since(at) > DETAILS_EXPIRE => {
                self.last.iter_mut().for_each(|(_, reading)| reading.gauges.clear());
            }
            _ => {}
        }
    }
}

struct Nic {
    watched: Arc<Watched>,
    state: Option<LinkState>,
    net: Reader<NetReader>,
    rdma: Reader<RdmaReader>,
    details: Details,
    driver_counts_traffic: bool,
}

type Answer = Option<Receiver<(Time, Reading)>>;

pub(super) struct Session {
    feed: Feed,
    kernel: Arc<dyn Kernel>,
    surveyor: Reader<Surveyor>,
    spare: SpareThread,
    nics: Option<Vec<Nic>>,
    ledger: Ledger,
    roll: Roll,
    software: String,
    boot_id: String,
}

impl Session {
    pub(super) fn new(feed: &Feed, kernel: Arc<dyn Kernel>, shelf: &Shelf<Dialect>) -> Result<Self, Failure> {
        let (target, system) = (feed.target(), rustix::system::uname());
        let (choice, catalog) =
            (Choice::new(&target.host.ports)?, Catalog::new(shelf, target.profile.as_deref())?);
        let software =
            format!("{} {}", system.sysname().to_string_lossy(), system.release().to_string_lossy());
        // What the kernel says until something gives the host a name.
        let name = system.nodename().to_str().ok().filter(|name| *name != "(none)");
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Ok(Self {
            feed: feed.clone(),
            surveyor: Reader::new(Surveyor::new(kernel.clone(), choice, catalog)),
            spare: SpareThread::default(),
            kernel,
            nics: None,
            ledger: Ledger::new(feed.name_device(name), Protocol::Host),
            roll: Roll::default(),
            software,
            boot_id,
        })
    }

    /// Reads every port once and delivers the result.
    pub(super) async fn read(&mut self) -> Result<(), Failure> {
        let (&Target { interval, timeout, .. }, first) = (self.feed.target(), self.nics.is_none());
        let limit = if first { timeout } else { interval.max(LEAST_PATIENCE).min(timeout) };
        self.survey(limit).await?;
        let mut nics = self.nics.take().unwrap_or_default();
        let (started, mut round) = (self.feed.now(), Round::default());
        // RDMA files do not wait for the RTNL lock, so they go first.
        let rdma: Vec<_> = nics.iter().map(|nic| self.ask_rdma(nic, &mut round)).collect();
        let net: Vec<_> = nics.iter().map(|nic| self.ask_net(nic, &mut round)).collect();
        round.run(self.spare.clone(), limit).await;
        let answers = nics.iter().zip(net.into_iter().zip(rdma));
        let answers: Vec<_> = answers
            .map(|(nic, (net, rdma))| {
                [self.answer(nic, "driver", net), self.answer(nic, "RDMA device", rdma)]
            })
            .collect();

        let slow = self.ask_details(&mut nics).run(self.spare.clone(), timeout);
        if self.feed.once() {
            slow.await;
        } else {
            tokio::spawn(slow);
        }
        let delivered = self.deliver(&mut nics, answers, started);
        self.nics = Some(nics);
        delivered
    }

    async fn survey(&mut self, limit: Duration) -> Result<(), Failure> {
        let mut round = Round::default();
        let mut answer = round.add(&self.surveyor, Surveyor::survey);
        round.run(self.spare.clone(), limit).await;
        let mut survey = match (answer.try_recv(), &mut self.nics) {
            (Ok(Ok(survey)), _) => survey,
            (Ok(Err(error)), None) => {
                let detail = format!("cannot list the network devices: {error}; allow AF_NETLINK sockets");
                return Err(Failure::new(FailureKind::Setup, detail));
            }
            (Err(_), None) => {
                let detail = format!("the kernel did not list the network devices in {limit:?}");
                return Err(Failure::new(FailureKind::Timeout, detail));
            }
            (_, Some(nics)) => {
                self.feed.note(
                    "the kernel was slow to list the network devices; their state is unknown meanwhile",
                );
                self.feed.count_bad(1);
                nics.iter_mut().for_each(|nic| nic.state = None);
                return Ok(());
            }
        };
        survey.notes.drain(..).for_each(|note| self.feed.note(note));
        if let Some(all) = &survey.all {
            self.roll.call(all, |port, _| port.device.as_deref().is_some_and(is_handed_over));
        }
        let identity = |Watched { port, .. }: &Watched| {
            (port.name.clone(), port.instance(Source::Netdev), port.instance(Source::Counters))
        };
        let mut known: HashMap<_, _> =
            self.nics.take().into_iter().flatten().map(|nic| (identity(&nic.watched), nic)).collect();
        let follow = |watched: Arc<Watched>| {
            let state = watched.port.link.as_ref().and_then(|link| survey.states.remove(&link.name));
            let Some(mut nic) = known.remove(&identity(&watched)) else {
                let (net, rdma, details) = Default::default();
                return Nic { watched, state, net, rdma, details, driver_counts_traffic: false };
            };
            nic.details.link_changed |=
                nic.state.as_ref().map(LinkState::epoch) != state.as_ref().map(LinkState::epoch);
            Nic { watched, state, ..nic }
        };
        self.nics = Some(survey.ports.into_iter().map(follow).collect());
        Ok(())
    }

    fn ask_net(&self, nic: &Nic, round: &mut Round) -> Answer {
        let (state, watched) = (nic.state.clone()?, nic.watched.clone());
        let (kernel, feed) = (self.kernel.clone(), self.feed.clone());
        Some(round.add(&nic.net, move |reader| stamp(reader.read(&*kernel, &watched, &state), &feed)))
    }

    fn ask_rdma(&self, nic: &Nic, round: &mut Round) -> Answer {
        nic.watched.port.rdma.as_ref()?;
        let (watched, with_counters) = (nic.watched.clone(), !nic.driver_counts_traffic);
        let (kernel, feed) = (self.kernel.clone(), self.feed.clone());
        Some(round.add(&nic.rdma, move |reader| stamp(reader.read(&*kernel, &watched, with_counters), &feed)))
    }

    fn answer(&self, nic: &Nic, from: &str, answer: Answer) -> Option<(Time, Reading)> {
        let Ok((at, reading)) = answer?.try_recv() else {
            let port = &nic.watched.port.name;
            self.feed
                .note(format!("{port}: its {from} was slow to answer; those counters are unknown meanwhile"));
            self.feed.count_bad(1);
            return None;
        };
        Some((at, report(&self.feed, reading)))
    }

    /// Asks every new port for its details, and of the others as many as keeps each to its period.
    fn ask_details(&self, nics: &mut [Nic]) -> Round {
        let (now, mut round) = (self.feed.now(), Round::default());
        let share = self.feed.target().interval.div_duration_f64(DETAILS_EVERY);
        let turns = (nics.len() as f64 * share).ceil() as usize;
        let mut due: Vec<_> =
            nics.iter_mut().filter(|nic| nic.details.due().is_some_and(|at| at <= now)).collect();
        due.sort_by_key(|nic| nic.details.due());
        for (turn, Nic { watched, details: slow, .. }) in due.into_iter().enumerate() {
            if turn < turns || slow.last.is_none() {
                let (kernel, watched) = (self.kernel.clone(), watched.clone());
                slow.asked = Some((now, round.add(&slow.reader, move |()| details(&*kernel, &watched))));
                slow.link_changed = false;
            }
        }
        round
    }

    fn deliver(
        &mut self,
        nics: &mut [Nic],
        answers: Vec<[Option<(Time, Reading)>; 2]>,
        started: Time,
    ) -> Result<(), Failure> {
        self.feed
            .set_platform(self.ledger.describe_host(&self.software, nics.iter().map(|nic| &*nic.watched)));
        self.ledger.writer.fact(None, FactKey::BootId, None, &self.boot_id);
        let read_at =
            |answers: &[Option<(Time, Reading)>; 2]| answers.iter().flatten().next().map(|(at, _)| *at);
        let mut ports: Vec<_> = nics.iter_mut().zip(answers).collect();
        ports.sort_by_key(|(_, answers)| read_at(answers));
        let mut batch_at = started;
        for (nic, answers) in ports {
            // A port that had to wait gets a batch with its own time, or its rates would be too high.
            if let Some(at) =
                read_at(&answers).filter(|at| at.since(batch_at) > self.feed.target().interval / 4)
            {
                self.feed.deliver(&mut self.ledger.writer, batch_at, None)?;
                batch_at = at;
            }
            if let Some((_, net)) = &answers[0] {
                nic.driver_counts_traffic |= net.counts_traffic(&nic.watched);
            }
            let mut own = Reading::default();
            if let (Some(state), Some(_)) = (&nic.state, nic.watched.port.own_link()) {
                state.record(&nic.watched, &mut own);
            }
            nic.details.collect(&self.feed);
            let others = answers.iter().flatten().chain(&nic.details.last).map(|(_, reading)| reading);
            let readings: Vec<_> = others.chain([&own]).collect();
            self.roll.note(&nic.watched.port, &readings);
            self.ledger
                .write(&nic.watched, &readings, batch_at)
                .into_iter()
                .for_each(|note| self.feed.note(note));
        }
        self.roll.write(&mut self.ledger.writer);
        self.ledger.writer.retire_unseen();
        self.feed.deliver(&mut self.ledger.writer, batch_at, None)
    }
}

fn stamp(reading: Reading, feed: &Feed) -> (Time, Reading) {
    (feed.now(), reading)
}

fn report(feed: &Feed, mut reading: Reading) -> Reading {
    feed.count_bad(reading.bad_values);
    reading.notes.drain(..).for_each(|note| feed.note(note));
    reading
}
