//! A switch's SNMP agent: v2c, read-only.

mod mib;
mod optics;
mod standard;
#[cfg(test)]
mod tests;
mod vendors;

use std::collections::HashMap;
use std::sync::Arc;

use async_snmp::message::CommunityMessage;
use async_snmp::{DecodeConfig, Oid, Pdu, PduType, ResponsePdu, Value, VarBind, Version};
use bytes::Bytes;
use tokio::net::UdpSocket;

use self::mib::Mib;
use super::device::{Device, Each, Row};
use super::dialect::Platform;

/// The community that every simulated switch answers to.
pub const COMMUNITY: &str = "public";

const LARGEST_REQUEST_BYTES: usize = 8192;
/// A GETBULK reply is cut short near this size, as a real agent cuts it.
const LARGEST_BULK_BYTES: usize = 8192;

/// The object lists built so far, by platform and rows.
#[derive(Default)]
pub(super) struct Mibs(HashMap<(Platform, [Vec<Row>; 4]), Arc<Mib>>);

impl Mibs {
    pub fn of(&mut self, device: &Device) -> Arc<Mib> {
        device.read(0, |at| {
            let rows = [Each::Port, Each::Priority, Each::Queue, Each::Lane].map(|each| each.rows(at.state));
            let build = || Arc::new(Mib::new(vendors::tables(device.platform), at));
            self.0.entry((device.platform, rows)).or_insert_with(build).clone()
        })
    }
}

pub(super) async fn serve(socket: UdpSocket, mib: Arc<Mib>, device: Arc<Device>) {
    let mut datagram = vec![0; LARGEST_REQUEST_BYTES];
    loop {
        let Ok((length, manager)) = socket.recv_from(&mut datagram).await else { continue };
        if let Some(reply) = answer(&mib, &device, &datagram[..length]) {
            let _lost_like_any_datagram = socket.send_to(&reply, manager).await;
        }
    }
}

/// An agent is silent about whatever it does not accept.
fn answer(mib: &Mib, device: &Device, datagram: &[u8]) -> Option<Bytes> {
    let message =
        CommunityMessage::decode(Bytes::copy_from_slice(datagram), DecodeConfig::default()).ok()?.value;
    if !device.is_reachable() || message.version() != Version::V2c || !message.community().matches(COMMUNITY)
    {
        return None;
    }
    let request = message.into_pdu()?;
    let varbinds = match request.pdu_type() {
        PduType::GetRequest => {
            let get = |asked: &VarBind| VarBind::new(asked.oid.clone(), mib.get(device, &asked.oid));
            request.varbinds().iter().map(get).collect()
        }
        PduType::GetNextRequest | PduType::GetBulkRequest => successors(mib, device, &request),
        _ => return None,
    };
    let response = ResponsePdu::success(Version::V2c, request.request_id(), varbinds).ok()?;
    CommunityMessage::v2c(COMMUNITY, response).ok()?.encode().ok()
}

/// GETNEXT is a GETBULK in which nothing repeats.
fn successors(mib: &Mib, device: &Device, request: &Pdu) -> Vec<VarBind> {
    let (singles, repetitions) = request.get_bulk_fields().unwrap_or((u32::MAX, 0));
    let walk = |asked: &VarBind| (asked.oid.clone(), mib.after(device, &asked.oid));
    let mut walks: Vec<_> = request.varbinds().iter().map(walk).collect();
    let (singles, repeated) = walks.split_at_mut(request.varbinds().len().min(singles as usize));

    let mut varbinds: Vec<VarBind> = singles.iter_mut().map(step).collect();
    let mut bytes = 0;
    for _ in 0..repetitions {
        let row: Vec<VarBind> = repeated.iter_mut().map(step).collect();
        let ended = row.iter().all(|varbind| varbind.value == Value::EndOfMibView);
        bytes += row.iter().map(VarBind::encoded_size).sum::<usize>();
        varbinds.extend(row);
        if ended || bytes > LARGEST_BULK_BYTES {
            break;
        }
    }
    varbinds
}

fn step<'a>((last, later): &mut (Oid, impl Iterator<Item = (&'a Oid, Value)>)) -> VarBind {
    let value = later.next().map_or(Value::EndOfMibView, |(oid, value)| {
        last.clone_from(oid);
        value
    });
    VarBind::new(last.clone(), value)
}
