//! What the exchange needs of the machine.

use std::io;
use std::net::IpAddr;

use fabricscope_model::Time;

use super::message::Message;

/// The TTL that probes and answers start with, so that what is left of it counts the routers.
pub(super) const FULL_TTL: u8 = 64;

/// Our end of one path: one socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct End {
    /// The NIC's row in the list.
    pub row: usize,
    pub path: u8,
}

/// A message from the port that mirrors the one it came to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Datagram {
    pub from: IpAddr,
    pub message: Message,
    /// When the kernel took it in, by the wall clock.
    pub stamp: Option<Time>,
    pub ttl: Option<u8>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Event {
    Datagram(Datagram),
    /// The TTL of something that we sent ran out at `router`. Many switches quote too little of it to be read.
    Expired {
        router: IpAddr,
        quoted: Option<Message>,
    },
    /// Something that we sent reached this host, where no program has the port.
    Refused(IpAddr),
    /// The socket has dropped datagrams.
    Overflow,
    /// A datagram that is no message.
    Foreign,
    /// A late stamp, or an error that tells nothing.
    Other,
}

pub(super) trait Wire {
    /// A clock that never steps. It is not the one of the stamps.
    fn now(&self) -> Time;

    /// The next thing that has arrived; `None` once every socket is empty.
    fn receive(&mut self) -> Option<(End, Event)>;

    /// Sends to the port of `to` that mirrors ours, and gives the kernel's stamp if there is one already.
    fn send(&mut self, end: End, to: IpAddr, message: &Message, ttl: u8) -> io::Result<Option<Time>>;
}
