//! gnmic's `proto` format: the device's own SubscribeResponse.

use base64::Engine;
use fabricscope_model::Labels;
use fabricscope_proto::gnmi::subscribe_response::Response;
use fabricscope_proto::gnmi::typed_value::Value;
use fabricscope_proto::gnmi::{Decimal64, SubscribeResponse};
use prost::Message;

use super::path::Branch;
use super::stamp;
use crate::points::Point;

fn text(value: &Value) -> Option<String> {
    Some(match value {
        Value::StringVal(text) | Value::AsciiVal(text) => text.clone(),
        Value::IntVal(number) => number.to_string(),
        Value::UintVal(number) => number.to_string(),
        Value::BoolVal(flag) => flag.to_string(),
        Value::FloatVal(number) => number.to_string(),
        Value::DoubleVal(number) => number.to_string(),
        Value::DecimalVal(Decimal64 { digits, precision }) => format!("{digits}e-{precision}"),
        Value::BytesVal(bytes) => base64::engine::general_purpose::STANDARD.encode(bytes),
        Value::LeaflistVal(list) => {
            let items = list.element.iter().filter_map(|item| text(item.value.as_ref()?));
            items.collect::<Vec<_>>().join(",")
        }
        Value::JsonVal(_) | Value::JsonIetfVal(_) => return None,
    })
}

/// `None` if the payload is no response. A response does not name its device, so that is taken from the message's
/// key, `source:::subscription`, or else from the target that gnmic has put in the prefix.
pub(super) fn points(payload: &[u8], key: &[u8]) -> Option<Vec<Point>> {
    let notification = match SubscribeResponse::decode(payload).ok()?.response? {
        Response::Update(notification) => notification,
        Response::SyncResponse(_) | Response::Error(_) => return Some(Vec::new()),
    };
    let prefix = notification.prefix.unwrap_or_default();
    let keyed = str::from_utf8(key).ok().and_then(|key| key.split_once(":::")).map(|(source, _)| source);
    // SONiC's own targets are its databases.
    let source =
        keyed.or(Some(&*prefix.target).filter(|target| !target.is_empty() && !target.ends_with("_DB")));
    let labels = Labels::from_iter(source.map(|source| ("source".into(), source.into())));
    let (prefix, mut points) =
        (Branch::root(labels, stamp(notification.timestamp)).follow(&prefix.elem), Vec::new());
    for update in notification.update {
        let branch = prefix.follow(&update.path.unwrap_or_default().elem);
        match update.val.and_then(|typed| typed.value) {
            Some(Value::JsonVal(json) | Value::JsonIetfVal(json)) => {
                serde_json::from_slice(&json).iter().for_each(|value| branch.add(value, &mut points));
            }
            other => points.extend(other.as_ref().and_then(text).map(|text| branch.point(text.into()))),
        }
    }
    Some(points)
}
