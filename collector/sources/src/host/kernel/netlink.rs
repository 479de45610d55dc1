//! One netlink request and its replies.

use std::io;

use netlink_packet_core::{
    NLA_F_NESTED, NLA_HEADER_SIZE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkBuffer, NlasIterator,
};
use netlink_sys::{Socket, SocketAddr};

const HEADER_BYTES: usize = 16;
/// The kernel fills no datagram of a dump past this, unless one message is larger.
const DATAGRAM_BYTES: usize = 32 << 10;

/// An attribute, ready to be joined to others.
pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = NLA_HEADER_SIZE + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

pub(super) fn number(kind: u16, value: u32) -> Vec<u8> {
    attribute(kind, &value.to_ne_bytes())
}

pub(super) fn nest(kind: u16, inner: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NLA_F_NESTED, &inner.concat())
}

/// A list of attributes, or the value of one.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a>(pub(super) &'a [u8]);

impl<'a> Bytes<'a> {
    pub(super) fn all(self, kind: u16) -> impl Iterator<Item = Self> {
        let list = NlasIterator::new(self.0).into_iter().flatten();
        list.filter(move |attribute| attribute.kind_bare() == kind).map(|attribute| Self(attribute.value()))
    }

    pub(super) fn get(self, kind: u16) -> Option<Self> {
        self.all(kind).next()
    }

    pub(super) fn u32(self) -> Option<u32> {
        self.0.first_chunk().copied().map(u32::from_ne_bytes)
    }

    /// The 64-bit number at `position` of an array of them.
    pub(super) fn u64(self, position: usize) -> Option<u64> {
        self.0.as_chunks().0.get(position).copied().map(u64::from_ne_bytes)
    }

    /// The bytes before the first NUL.
    pub(super) fn name(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub(super) fn text(self) -> String {
        String::from_utf8_lossy(self.name()).into_owned()
    }
}

/// Sends one request, and calls `each` with the payload of every reply.
///
/// A dump during which the list changed fails as `Interrupted`.
pub(super) fn ask(
    protocol: isize,
    kind: u16,
    dump: bool,
    payload: &[u8],
    mut each: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut request = [&[0; HEADER_BYTES], payload].concat();
    request[..4].copy_from_slice(&((HEADER_BYTES + payload.len()) as u32).to_ne_bytes());
    let mut header = NetlinkBuffer::new(&mut request[..]).map_err(io::Error::other)?;
    header.set_message_type(kind);
    header.set_flags(NLM_F_REQUEST | if dump { NLM_F_DUMP } else { 0 });
    // A connected socket takes messages from the kernel only.
    let socket = Socket::new(protocol)?;
    socket.connect(&SocketAddr::new(0, 0))?;
    socket.send(&request, 0)?;

    let mut datagram = Vec::with_capacity(DATAGRAM_BYTES);
    loop {
        datagram.clear();
        socket.recv(&mut datagram, 0)?;
        let mut rest = &datagram[..];
        while !rest.is_empty() {
            let message = NetlinkBuffer::new(rest).map_err(io::Error::other)?;
            let (length, kind) = (message.length() as usize, i32::from(message.message_type()));
            let body = &rest[HEADER_BYTES..length];
            if message.flags() & NLM_F_DUMP_INTR != 0 {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if kind == libc::NLMSG_ERROR || kind == libc::NLMSG_DONE {
                let code = Bytes(body).u32().unwrap_or_default().wrapping_neg() as i32;
                return if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
            }
            each(body);
            if !dump {
                return Ok(());
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// The attributes of the one reply to a command. Generic netlink and DCB both put four bytes before them.
pub(super) fn command(
    protocol: isize,
    kind: u16,
    head: [u8; 4],
    attributes: &[Vec<u8>],
) -> io::Result<Vec<u8>> {
    let (mut reply, payload) = (Vec::new(), [&head, &attributes.concat()[..]].concat());
    ask(protocol, kind, false, &payload, |body| reply.extend(body.iter().skip(head.len())))?;
    Ok(reply)
}
