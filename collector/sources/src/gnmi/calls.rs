//! Subscribe calls: agreeing terms that the device accepts, and listening to what it sends.

use std::time::Duration;

use fabricscope_model::Name;
use fabricscope_proto::gnmi::lean::Response;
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
const LONGER_SECONDS: [u64; 4] = [2, 5, 10, 30];
/// A device counts a cancelled call against its limit for a moment.
const BUSY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];

/// How a call asks for its paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    encoding: Encoding,
    /// `None` asks for changes.
    pub(super) interval: Option<Duration>,
}

/// A call that the device accepted.
pub(super) struct Call<'a> {
    pub(super) lines: Vec<&'a Line>,
    pub(super) terms: Terms,
    responses: Responses,
    pub(super) messages: u64,
    /// Whether any message held a value that the profile maps.
    pub(super) gave_values: bool,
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
}

/// What came of asking for one group of paths.
#[derive(Default)]
pub(super) struct Agreement<'a> {
    pub(super) calls: Vec<Call<'a>>,
    pub(super) refused: Vec<(&'a Line, Refusal)>,
}

/// What all calls of one session share. They run on one task, so the lock is never contended.
pub(super) struct Calls<'a> {
    client: &'a Client<'a>,
    pub(super) feed: &'a Feed,
    pub(super) dialect: &'a Dialect,
    /// Best first; never empty.
    encodings: Vec<Encoding>,
    pub(super) device: Mutex<Device<'a>>,
    /// Rung by the first message of each batch.
    pub(super) arrived: Notify,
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
        Self { client, feed, dialect, encodings, device, arrived: Notify::new() }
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

    /// Opens as few calls as the device allows for `lines`, which share origin, target and pace.
    ///
    /// One bad path fails a whole call, so after a refusal each path is tried alone, one call at a time.
    pub(super) async fn agree(&self, lines: Vec<&'a Line>) -> Result<Agreement<'a>, Failure> {
        let pace = lines[0].every;
        let asked = Terms {
            encoding: self.encodings[0],
            interval: (pace != Pace::Change).then(|| self.interval(pace)),
        };
        let refusal = match self.open(&lines, asked, None).await? {
            Ok(call) => return Ok(Agreement { calls: vec![call], refused: Vec::new() }),
            Err(refusal) => refusal,
        };
        let mut verdicts = Vec::new();
        for &line in &lines {
            verdicts.push(match lines.len() == 1 || refusal.is_busy() {
                true => Err(refusal.clone()),
                false => self.open(&[line], asked, None).await?.map(|_| asked),
            });
        }
        let mut known = verdicts.iter().find_map(|verdict| verdict.as_ref().ok().copied());
        let (mut agreement, mut accepted) = (Agreement::default(), Vec::<(Terms, Vec<&Line>)>::new());
        for (line, verdict) in lines.into_iter().zip(verdicts) {
            let verdict = match verdict {
                Err(refusal) => self.other_terms(line, asked, known, &refusal).await?.ok_or(refusal),
                fine => fine,
            };
            match verdict {
                Ok(terms) => match accepted.iter_mut().find(|(same, _)| *same == terms) {
                    Some((_, lines)) => lines.push(line),
                    None => accepted.push((terms, vec![line])),
                },
                Err(refusal) => agreement.refused.push((line, refusal)),
            }
            known = known.or(accepted.first().map(|(terms, _)| *terms));
        }
        for (terms, lines) in accepted {
            match self.open(&lines, terms, None).await? {
                Ok(call) => agreement.calls.push(call),
                Err(refusal) => {
                    agreement.refused.extend(lines.into_iter().map(|line| (line, refusal.clone())))
                }
            }
        }
        Ok(agreement)
    }

    /// Looks for terms on which a refused path is accepted. `known` are terms that a path beside it got.
    async fn other_terms(
        &self,
        line: &'a Line,
        asked: Terms,
        known: Option<Terms>,
        refusal: &Refusal,
    ) -> Result<Option<Terms>, Failure> {
        if refusal.is_busy() || matches!(refusal.code, Code::NotFound | Code::PermissionDenied) {
            return Ok(None);
        }
        let wanted = self.interval(line.every);
        let longer = LONGER_SECONDS.map(Duration::from_secs).into_iter().filter(|&longer| longer > wanted);
        let mut intervals = vec![asked.interval];
        intervals.extend(known.map(|known| known.interval));
        intervals.extend([wanted].into_iter().chain(longer).map(Some));
        intervals.push(None);
        let encodings = known.map_or_else(|| self.encodings.clone(), |known| vec![known.encoding]);
        let (mut tried, mut last) = (vec![asked], refusal.clone());
        for encoding in encodings {
            for &interval in &intervals {
                let terms = Terms { encoding, interval };
                // The specification's code for a bad interval is also what some devices say to a bad path.
                let too_fast =
                    last.mentions("interval") || (last.code == Code::InvalidArgument && known != Some(asked));
                let pointless = match interval {
                    _ if Some(terms) == known => false,
                    Some(interval) => interval > wanted && !too_fast,
                    None => known.is_some() && !last.mentions("mode"),
                };
                let same_encoding = tried.last().is_some_and(|last| last.encoding == encoding);
                if pointless || tried.contains(&terms) || (same_encoding && last.mentions("encoding")) {
                    continue;
                }
                match self.open(&[line], terms, None).await? {
                    Ok(_) => return Ok(Some(terms)),
                    Err(refusal) => last = refusal,
                }
                tried.push(terms);
            }
        }
        Ok(None)
    }

    /// Makes a call and reads its first round of values.
    async fn open(
        &self,
        lines: &[&'a Line],
        terms: Terms,
        enough: Option<&(dyn Fn(&Device<'_>) -> bool + Sync)>,
    ) -> Result<Result<Call<'a>, Refusal>, Failure> {
        let mut pauses = BUSY_PAUSES.into_iter();
        loop {
            let list = self.request(lines, terms);
            let mut call = Call {
                lines: lines.to_vec(),
                terms,
                responses: self.client.subscribe(list).await?,
                messages: 0,
                gave_values: false,
                synced: false,
                closed: false,
            };
            match (self.first_round(&mut call, enough).await?, pauses.next()) {
                (Err(refusal), Some(pause)) if refusal.is_busy() => sleep(pause).await,
                (verdict, _) => return Ok(verdict.map(|()| call)),
            }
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

    /// Always a stream, which every platform has, and always the whole state, since Junos never repeats a zero.
    fn request(&self, lines: &[&Line], terms: Terms) -> SubscriptionList {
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
            ..SubscriptionList::default()
        }
    }
}
