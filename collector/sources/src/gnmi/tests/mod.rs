//! The rules of the protocol and the quirks of devices, each as a test.

mod formats;
mod limits;
mod platforms;
mod sessions;
mod switch;
mod values;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fabricscope_model::{FactKey, Quality, Signal, TargetCounts};
use fabricscope_proto::gnmi::typed_value::Value as Typed;
use fabricscope_proto::gnmi::{
    Notification, SubscribeResponse, TypedValue, Update, lean, subscribe_response,
};
use prost::Message;

use super::device::Device;
use super::dialect::Pace;
use crate::Profiles;
use crate::feed::testing::Capture;
use crate::{Failure, Feed, Target};

static PROFILES: LazyLock<Arc<Profiles>> = LazyLock::new(|| Arc::new(Profiles::load(None).unwrap()));

const PORT: &str = "/interfaces/interface[name=Ethernet1]";

fn text(text: &str) -> Typed {
    Typed::StringVal(text.into())
}

fn json(text: &str) -> Typed {
    Typed::JsonIetfVal(text.into())
}

fn update(path: &str, value: Typed) -> Update {
    Update { path: Some(path.parse().unwrap()), val: Some(TypedValue { value: Some(value) }), duplicates: 0 }
}

/// A notification with one update and no prefix.
fn one(path: &str, value: Typed) -> Notification {
    Notification { update: vec![update(path, value)], ..Notification::default() }
}

fn under(prefix: &str, notification: Notification) -> Notification {
    Notification { prefix: Some(prefix.parse().unwrap()), ..notification }
}

fn delete(path: &str) -> Notification {
    Notification { delete: vec![path.parse().unwrap()], ..Notification::default() }
}

fn response(notification: Notification) -> SubscribeResponse {
    SubscribeResponse { response: Some(subscribe_response::Response::Update(notification)) }
}

/// Every sample of one signal so far, in order.
fn history(capture: &Capture, signal: Signal) -> Vec<(f64, Quality)> {
    let batches = capture.0.lock();
    let samples =
        batches.iter().flat_map(|batch| batch.named()).filter(|(series, _)| series.signal == signal);
    samples.map(|(_, sample)| (sample.value.to_f64(signal.kind()), sample.quality)).collect()
}

/// A device that is handed its notifications with no connection. Each look at it sends what it holds.
struct Bench {
    device: Device<'static>,
    feed: &'static Feed,
    capture: Arc<Capture>,
}

impl Bench {
    fn new(profile: &str) -> Self {
        let (feed, capture) = Capture::feed(Target::new("gnmi://127.0.0.1".parse().unwrap()), false);
        let feed = Box::leak(Box::new(feed));
        Self {
            device: Device::new(PROFILES.gnmi.get(profile).unwrap(), "leaf01".into(), feed),
            feed,
            capture,
        }
    }

    fn offer(&mut self, pace: Pace, notification: Notification) -> Result<bool, Failure> {
        let bytes = response(notification).encode_to_vec();
        let Ok(lean::Response::Notification(view)) = lean::Response::decode(&bytes) else { unreachable!() };
        self.device.heard();
        self.device.apply(&view, pace)
    }

    fn take(&mut self, notification: Notification) -> &mut Self {
        self.offer(Pace::Fast, notification).unwrap();
        self
    }

    fn set(&mut self, path: &str, value: Typed) -> &mut Self {
        self.take(one(path, value))
    }

    fn pass(&mut self, seconds: u64) -> &mut Self {
        self.device.sweep(Duration::from_secs(seconds)).unwrap();
        self
    }

    fn sent(&mut self) -> &Capture {
        self.device.settle().unwrap();
        &self.capture
    }

    fn value(&mut self, port: &str, signal: Signal, index: impl Into<Option<u8>>) -> Option<f64> {
        self.sent().value(port, signal, index.into())
    }

    fn fact(&mut self, port: &str, key: FactKey) -> Option<String> {
        self.sent().fact(Some(port).filter(|port| !port.is_empty()), key)
    }

    fn counts(&mut self) -> TargetCounts {
        self.sent();
        self.feed.status().counts
    }
}
