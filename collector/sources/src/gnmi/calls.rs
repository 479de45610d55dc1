//! Subscribe calls: opening one, and listening to what it sends.

use std::time::Duration;

use fabricscope_model::Name;
use fabricscope_proto::gnmi::lean::Response;
use fabricscope_proto::gnmi::subscription_list::Mode;
use fabricscope_proto::gnmi::{
    self, CapabilityResponse, Path, Subscription, SubscriptionList, SubscriptionMode,
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Status};

use super::client::{Client, Refusal, Responses};
use super::device::Device;
use super::dialect::{Dialect, Line, Pace};
use crate::options::gnmi::Encoding;
use crate::profile::Profile;
use crate::{Failure, Feed};

/// Tried in turn on a device that refuses an interval. The last is the longest minimum of any known platform.
pub(super) const LONGER_SECONDS: [u64; 4] = [2, 5, 10, 30];
/// A device counts a cancelled call against its limit for a moment.
const FULL_PAUSES_MILLIS: &[u64] = &[100, 500];
/// Another client's set-up, or the end of our own last call, may take seconds.
const OVERLAP_PAUSES_MILLIS: &[u64] = &[100, 200, 400, 800, 1600, 3200];

/// How a call asks for its paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) encoding: Encoding,
    /// `None` asks for changes.
    pub(super) interval: Option<Duration>,
}

/// A call that the device accepted.
pub(super) struct Call<'a> {
    pub(super) lines: Vec<&'a Line>,
    pub(super) terms: Terms,
    responses: Responses,
    pub(super) messages: u64,
    /// The values in those messages, mapped or not.
    values: u64,
    /// Whether any message held a value that the profile maps.
    pub(super) gave_values: bool,
    /// Whether the last round that was asked for is complete.
    pub(super) synced: bool,
    pub(super) closed: bool,
}

impl Call<'_> {
    /// The pace at which its values really come.
    pub(super) fn pace(&self) -> Pace {
        match (self.terms.interval, self.lines[0].every) {
            (None, _) => Pace::Change,
            (Some(_), Pace::Slow) => Pace::Slow,
            (Some(_), _) => Pace::Fast,
        }
    }

    /// Asks a polled call for its next round.
    pub(super) fn poll(&mut self) {
        self.synced = false;
        self.responses.poll();
    }

    /// What the device will send, if each round is like the first and that is all that has been heard.
    pub(super) fn values_per_second(&self) -> f64 {
        self.terms.interval.map_or(0.0, |interval| self.values as f64 / interval.as_secs_f64())
    }
}

/// What all calls of one session share. They run on one task, so the lock is never contended.
pub(super) struct Calls<'a> {
    client: &'a Client<'a>,
    pub(super) feed: &'a Feed,
    pub(super) dialect: &'a Dialect,
    /// Best first; never empty.
    pub(super) encodings: Vec<Encoding>,
    pub(super) device: Mutex<Device<'a>>,
    /// Rung by the first message of each batch.
    pub(super) arrived: Notify,
    /// Held while a call is set up, on a device that takes one at a time.
    turn: tokio::sync::Mutex<()>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(
        client: &'a Client<'a>,
        offer: &CapabilityResponse,
        feed: &'a Feed,
        profile: &'a Profile<Dialect>,
        name: Name,
    ) -> Self {
        let dialect = &profile.dialect;
        let mut encodings =
            feed.target().gnmi.encoding.map_or_else(|| dialect.encodings.clone(), |only| vec![only]);
        encodings.sort_by_key(|encoding| !offer.supported_encodings.contains(&encoding.number()));
        let device = Mutex::new(Device::new(profile, name, feed));
        Self { client, feed, dialect, encodings, device, arrived: Notify::new(), turn: Default::default() }
    }

    pub(super) fn slow_interval(&self) -> Duration {
        let interval = self.feed.target().interval;
        let usual = interval.saturating_mul(10).clamp(Duration::from_secs(10), Duration::from_secs(60));
        self.feed.target().gnmi.slow_interval.unwrap_or(usual.max(interval))
    }

    /// The interval that a pace asks for.
    pub(super) fn interval(&self, pace: Pace) -> Duration {
        if pace == Pace::Slow { self.slow_interval() } else { self.feed.target().interval }
    }

    /// Reads one path once, and gives what `find` sees in the device afterwards.
    pub(super) async fn glance<T>(
        &self,
        line: &'a Line,
        find: impl Fn(&Device<'_>) -> Option<T> + Sync,
    ) -> Result<Option<T>, Failure> {
        let interval = LONGER_SECONDS.last().copied().map(Duration::from_secs);
        for &encoding in &self.encodings {
            let enough = |device: &Device<'_>| find(device).is_some();
            match self.open(&[line], Terms { encoding, interval }, Some(&enough)).await? {
                Ok(_) => break,
                // Going on without the answer would give the device another name or profile than last time.
                Err(refusal) if refusal.is_busy() => {
                    return Err(refusal.into_failure("the device takes no more calls"));
                }
                Err(refusal) if refusal.code == Code::NotFound => break,
                Err(_) => {}
            }
        }
        Ok(find(&self.device.lock()))
    }

    /// Makes a call and reads its first round of values.
    pub(super) async fn open(
        &self,
        lines: &[&'a Line],
        terms: Terms,
        enough: Option<&(dyn Fn(&Device<'_>) -> bool + Sync)>,
    ) -> Result<Result<Call<'a>, Refusal>, Failure> {
        let _turn = if self.dialect.opens_in_turn { Some(self.turn.lock().await) } else { None };
        let mut retries = 0;
        loop {
            let list = self.request(lines, terms);
            let mut call = Call {
                lines: lines.to_vec(),
                terms,
                responses: self.client.subscribe(list).await?,
                messages: 0,
                values: 0,
                gave_values: false,
                synced: false,
                closed: false,
            };
            let Err(refusal) = self.first_round(&mut call, enough).await? else { return Ok(Ok(call)) };
            let pauses = if refusal.is_overlap() { OVERLAP_PAUSES_MILLIS } else { FULL_PAUSES_MILLIS };
            match pauses.get(retries).filter(|_| refusal.is_busy()) {
                Some(&millis) => sleep(Duration::from_millis(millis)).await,
                None => return Ok(Err(refusal)),
            }
            retries += 1;
        }
    }

    /// The round ends with the sync, or failing that when the timeout passes with no value that is new.
    async fn first_round(
        &self,
        call: &mut Call<'a>,
        enough: Option<&(dyn Fn(&Device<'_>) -> bool + Sync)>,
    ) -> Result<Result<(), Refusal>, Failure> {
        let patience = self.feed.target().timeout;
        let (mut deadline, mut known) = (Instant::now() + patience, self.device.lock().known_values());
        while !call.synced && !call.closed && Instant::now() < deadline {
            let Ok(heard) = timeout_at(deadline, self.listen(call)).await else { break };
            if let Err(refusal) = heard? {
                return Ok(Err(refusal));
            }
            let device = self.device.lock();
            if std::mem::replace(&mut known, device.known_values()) != known {
                deadline = Instant::now() + patience;
                if enough.is_some_and(|enough| enough(&device)) {
                    break;
                }
            }
        }
        Ok(Ok(()))
    }

    /// Takes the next message of a call. Nothing is lost if this is cancelled.
    pub(super) async fn listen(&self, call: &mut Call<'a>) -> Result<Result<(), Refusal>, Failure> {
        // A device that never pauses must not keep the thread from other devices, or from this one's batches.
        tokio::task::consume_budget().await;
        let message = match call.responses.messages.next().await {
            Some(Ok(message)) => message,
            Some(Err(status)) => return self.client.explain(&status).map(Err),
            None => {
                call.closed = true;
                return Ok(Ok(()));
            }
        };
        call.messages += 1;
        let mut device = self.device.lock();
        if device.heard() {
            self.arrived.notify_one();
        }
        match Response::decode(&message) {
            Ok(Response::Notification(notification)) => {
                call.gave_values |= device.apply(&notification, call.pace())?;
                call.values += device.values_applied();
            }
            Ok(Response::Sync) => call.synced = true,
            Ok(Response::Empty) => {}
            Ok(Response::Error(error)) => {
                let error = gnmi::Error::decode(error).unwrap_or_default();
                return self.client.explain(&Status::new((error.code as i32).into(), error.message)).map(Err);
            }
            Err(_) => self.feed.count_bad(1),
        }
        Ok(Ok(()))
    }

    /// Whether a call on these terms has to ask for each round.
    pub(super) fn is_polled(&self, terms: Terms) -> bool {
        self.dialect.polled && terms.interval.is_some()
    }

    /// Always the whole state, since Junos never repeats a zero.
    fn request(&self, lines: &[&Line], terms: Terms) -> SubscriptionList {
        let list_mode = if self.is_polled(terms) { Mode::Poll } else { Mode::Stream };
        let mode =
            if terms.interval.is_some() { SubscriptionMode::Sample } else { SubscriptionMode::OnChange };
        let device = self.device.lock();
        let subscription = lines.iter().flat_map(|line| device.paths_of(line)).map(|path| Subscription {
            path: Some(path),
            mode: mode.into(),
            sample_interval: terms.interval.map_or(0, |interval| interval.as_nanos() as u64),
            ..Subscription::default()
        });
        let target = lines[0].target.clone().or_else(|| self.feed.target().gnmi.target.clone());
        SubscriptionList {
            prefix: target.map(|target| Path { target, ..Path::default() }),
            subscription: subscription.collect(),
            encoding: terms.encoding.number(),
            mode: list_mode.into(),
            ..SubscriptionList::default()
        }
    }
}
