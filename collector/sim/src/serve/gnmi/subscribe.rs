//! One Subscribe call.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_proto::gnmi::subscribe_request::Request;
use fabricscope_proto::gnmi::subscribe_response::Response;
use fabricscope_proto::gnmi::subscription_list::Mode;
use fabricscope_proto::gnmi::{
    Encoding, SubscribeRequest, SubscribeResponse, Subscription, SubscriptionList, SubscriptionMode,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tonic::{Status, Streaming};

use super::encoding::encoding;
use super::model::{Model, Quirk};
use super::render::{Round, Style};
use super::select::{Selection, select};
use crate::serve::device::Device;

/// How often an ON_CHANGE subscription looks for changes.
const CHANGE_INTERVAL: Duration = Duration::from_millis(250);
const TARGET_DEFINED_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps a requested interval from overflowing the clock.
const LONGEST_INTERVAL: Duration = Duration::from_secs(365 * 86_400);

const LARGEST_MESSAGE_BYTES: usize = 4 << 20;

pub(super) type Answers = mpsc::Sender<Result<SubscribeResponse, Status>>;

/// One path of a call.
struct Watch {
    selections: Vec<Selection>,
    interval: Duration,
    /// The longest that an unchanged value goes unsent; `None` for ever.
    heartbeat: Option<Duration>,
    next_look: Instant,
    last_full: Instant,
}

pub(super) struct Call {
    device: Arc<Device>,
    style: Style,
    mode: Mode,
    updates_only: bool,
    watches: Vec<Watch>,
    uptime: Duration,
}

impl Call {
    pub fn new(device: Arc<Device>, model: &'static Model, list: &SubscriptionList) -> Result<Self, Status> {
        let mode = list.mode();
        if mode != Mode::Stream && model.has(Quirk::StreamOnly) {
            return Err(Status::unimplemented("this switch supports only STREAM subscriptions"));
        }
        let prefix = list.prefix.clone().unwrap_or_default();
        let encoding = match model.has(Quirk::AlwaysTyped) {
            true => Encoding::Proto,
            false => encoding(model, list.encoding())?,
        };
        let start = Instant::now();
        let watch = |subscription: &Subscription| {
            let path = subscription.path.clone().unwrap_or_default();
            let selections = device.read(0, |at| select(model, at, &prefix, &path))?;
            let (interval, heartbeat) =
                if mode == Mode::Stream { timing(model, subscription)? } else { (Duration::ZERO, None) };
            Ok(Watch { selections, interval, heartbeat, next_look: start + interval, last_full: start })
        };
        let watches = list.subscription.iter().map(watch).collect::<Result<_, Status>>()?;
        let style = Style { model, encoding, target: prefix.target };
        let uptime = device.read(0, |at| at.state.uptime);
        Ok(Self { device, style, mode, updates_only: list.updates_only, watches, uptime })
    }

    /// Answers until the call is over.
    pub async fn run(
        mut self,
        mut requests: Streaming<SubscribeRequest>,
        out: &Answers,
    ) -> Result<(), Status> {
        self.sync(out, !self.updates_only).await?;
        match self.mode {
            Mode::Once => {}
            Mode::Poll => {
                while let Some(request) = requests.message().await? {
                    if !matches!(request.request, Some(Request::Poll(_))) {
                        return Err(Status::invalid_argument("only polls may follow the subscription list"));
                    }
                    self.still_connected().await?;
                    self.sync(out, !self.updates_only).await?;
                }
            }
            Mode::Stream => self.stream(out).await?,
        }
        Ok(())
    }

    async fn sync(&mut self, out: &Answers, with_values: bool) -> Result<(), Status> {
        for watch in &mut self.watches {
            let notifications = self.style.render(&self.device, &mut watch.selections, Round::First);
            send(
                self.style.model,
                out,
                notifications.into_iter().filter(|_| with_values).map(Response::Update),
            )
            .await?;
        }
        send(self.style.model, out, [Response::SyncResponse(true)]).await
    }

    async fn stream(&mut self, out: &Answers) -> Result<(), Status> {
        while let Some(due) = self.watches.iter().map(|watch| watch.next_look).min() {
            sleep_until(due).await;
            self.still_connected().await?;
            for watch in self.watches.iter_mut().filter(|watch| watch.next_look <= due) {
                let full = watch.heartbeat.is_some_and(|heartbeat| due - watch.last_full >= heartbeat);
                if full {
                    watch.last_full = due;
                }
                let round = if full { Round::Sample } else { Round::Changes };
                let notifications = self.style.render(&self.device, &mut watch.selections, round);
                send(self.style.model, out, notifications.into_iter().map(Response::Update)).await?;
                // A reader that fell behind loses samples; it does not get a burst of equal ones.
                watch.next_look = (due + watch.interval).max(Instant::now());
            }
        }
        Ok(())
    }

    /// A device that vanishes says nothing, and has forgotten the call when it is back.
    async fn still_connected(&mut self) -> Result<(), Status> {
        let (reachable, uptime) = self.device.read(0, |at| (at.state.reachable, at.state.uptime));
        if reachable && uptime >= std::mem::replace(&mut self.uptime, uptime) {
            return Ok(());
        }
        self.device.reached().await;
        Err(Status::unavailable("the connection was reset"))
    }
}

/// How often to look at a path, and how often to send what has not changed.
fn timing(model: &Model, subscription: &Subscription) -> Result<(Duration, Option<Duration>), Status> {
    let asked = |nanos| (nanos > 0).then(|| Duration::from_nanos(nanos).min(LONGEST_INTERVAL));
    let database = model.has(Quirk::Database);
    let heartbeat = asked(subscription.heartbeat_interval).filter(|_| !database);
    let interval = match subscription.mode() {
        SubscriptionMode::OnChange => return Ok((CHANGE_INTERVAL, heartbeat)),
        SubscriptionMode::TargetDefined if database => {
            return Err(Status::invalid_argument("unsupported subscription mode TARGET_DEFINED"));
        }
        SubscriptionMode::TargetDefined => TARGET_DEFINED_INTERVAL.max(model.shortest_sample),
        SubscriptionMode::Sample => asked(subscription.sample_interval).unwrap_or(model.shortest_sample),
    };
    if interval < model.shortest_sample {
        let shortest = model.shortest_sample;
        return Err(Status::invalid_argument(format!(
            "sample interval {interval:?} is less than {shortest:?}"
        )));
    }
    Ok((
        interval,
        if subscription.suppress_redundant && !database { heartbeat } else { Some(Duration::ZERO) },
    ))
}

async fn send(
    model: &Model,
    out: &Answers,
    responses: impl IntoIterator<Item = Response>,
) -> Result<(), Status> {
    for response in responses {
        if model.has(Quirk::LimitsMessages) && response.encoded_len() > LARGEST_MESSAGE_BYTES {
            return Err(Status::resource_exhausted("trying to send message larger than max"));
        }
        let sent = out.send(Ok(SubscribeResponse { response: Some(response) })).await;
        sent.map_err(|_| Status::cancelled("the client left"))?;
    }
    Ok(())
}
