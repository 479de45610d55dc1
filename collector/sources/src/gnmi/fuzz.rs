//! The way in for fuzzing.

use std::time::Duration;

use fabricscope_model::Batch;
use fabricscope_proto::gnmi::lean::Response;

use super::Dialect;
use super::device::Device;
use super::dialect::Pace;
use crate::Failure;
use crate::batch_buffer::BatchBuffer;
use crate::profile::Profile;

/// Reads encoded Subscribe responses as a session would. Each one's length picks its pace and the time that passes.
pub fn read<'a>(
    profile: &Profile<Dialect>,
    responses: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<Batch>, Failure> {
    let (feed, buffer) = BatchBuffer::feed(false);
    let mut device = Device::new(profile, "leaf01".into(), &feed);
    for response in responses {
        if let Ok(Response::Notification(notification)) = Response::decode(response) {
            device.heard();
            device.apply(&notification, [Pace::Fast, Pace::Change, Pace::Slow][response.len() % 3])?;
        }
        match response.len() % 8 {
            0 => device.settle()?,
            1 => drop(device.sweep(Duration::from_secs(response.len() as u64 / 8))?),
            _ => {}
        }
    }
    device.settle().map(|()| buffer.take())
}
