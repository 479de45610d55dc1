//! The real wire: a UDP socket for each path, with the kernel's stamps and its reports of ICMP errors.
//!
//! System calls are nearly all that the mesh costs. A packet takes one to read it, or two to send it and get its stamp.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use fabricscope_model::Time;
use fabricscope_model::mesh::{PATHS, mirror};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, SockaddrIn,
    SockaddrIn6, SockaddrStorage, TimestampingFlag, bind, recvmsg, sendmsg, setsockopt, socket, sockopt,
};

use super::clock;
use super::message::{Message, SIZE};
use super::wire::{Datagram, End, Event, FULL_TTL, Wire};

/// ECN-capable, as RoCE's packets are. A congested switch then marks a probe where it would drop other packets.
const ECT_0: u8 = 0b10;
/// A packet is stamped before it queues in the host, as `ping` has it. That needs nothing of the driver.
const STAMPS: libc::c_uint = libc::SOF_TIMESTAMPING_SOFTWARE
    | libc::SOF_TIMESTAMPING_RX_SOFTWARE
    | libc::SOF_TIMESTAMPING_TX_SCHED
    | libc::SOF_TIMESTAMPING_OPT_TSONLY;
/// Room for a stamp, a TTL, a count of drops, and an error with its sender.
const CONTROL_BYTES: usize = 256;
const EVENTS_AT_ONCE: usize = 64;
/// How many errors may lie before the stamp of a send.
const MOST_BEFORE_A_STAMP: usize = 8;
/// The origin and type of ICMP's and ICMPv6's "time exceeded".
const TIME_EXCEEDED: [(u8, u8); 2] = [(libc::SO_EE_ORIGIN_ICMP, 11), (libc::SO_EE_ORIGIN_ICMP6, 3)];

struct Socket {
    descriptor: OwnedFd,
    /// The kernel's count of what it has had no room for.
    drops: u32,
}

/// What one read gave.
#[derive(Default)]
struct Packet {
    source: Option<SocketAddr>,
    message: Option<Message>,
    stamp: Option<Time>,
    ttl: Option<u8>,
    drops: Option<u32>,
    error: Option<(libc::sock_extended_err, Option<IpAddr>)>,
}

#[repr(align(8))]
struct Control([u8; CONTROL_BYTES]);

pub(super) fn socket_address(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&address| address.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&address| address.into()))
}

impl Socket {
    fn new(address: IpAddr, dscp: u8) -> nix::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let descriptor =
            socket(family, SockType::Datagram, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)?;
        let (class, ttl) = (i32::from(dscp << 2 | ECT_0), i32::from(FULL_TTL));
        setsockopt(&descriptor, sockopt::Timestamping, &TimestampingFlag::from_bits_retain(STAMPS))?;
        setsockopt(&descriptor, sockopt::RxqOvfl, &1)?;
        if address.is_ipv4() {
            setsockopt(&descriptor, sockopt::Ipv4Tos, &class)?;
            setsockopt(&descriptor, sockopt::Ipv4Ttl, &ttl)?;
            setsockopt(&descriptor, sockopt::Ipv4RecvTtl, &true)?;
            setsockopt(&descriptor, sockopt::Ipv4RecvErr, &true)?;
        } else {
            setsockopt(&descriptor, sockopt::Ipv6TClass, &class)?;
            setsockopt(&descriptor, sockopt::Ipv6Ttl, &ttl)?;
            setsockopt(&descriptor, sockopt::Ipv6RecvHopLimit, &true)?;
            setsockopt(&descriptor, sockopt::Ipv6RecvErr, &true)?;
        }
        Ok(Self { descriptor, drops: 0 })
    }

    fn read(&self, queue: MsgFlags) -> nix::Result<Packet> {
        let (mut bytes, mut control) = ([0; SIZE], Control([0; CONTROL_BYTES]));
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let read =
            recvmsg::<SockaddrStorage>(self.descriptor.as_raw_fd(), &mut parts, Some(&mut control.0), queue)?;
        let mut packet =
            Packet { source: read.address.as_ref().and_then(socket_address), ..Packet::default() };
        for control in read.cmsgs()? {
            match control {
                ControlMessageOwned::ScmTimestampsns(stamps) => {
                    packet.stamp = Some(clock::time_of(stamps.system))
                }
                ControlMessageOwned::Ipv4Ttl(ttl) | ControlMessageOwned::Ipv6HopLimit(ttl) => {
                    packet.ttl = ttl.try_into().ok();
                }
                ControlMessageOwned::RxqOvfl(drops) => packet.drops = Some(drops),
                ControlMessageOwned::Ipv4RecvErr(error, from) => {
                    packet.error = Some((error, from.map(|from| SockaddrIn::from(from).ip().into())));
                }
                ControlMessageOwned::Ipv6RecvErr(error, from) => {
                    packet.error = Some((error, from.map(|from| SockaddrIn6::from(from).ip().into())));
                }
                _ => {}
            }
        }
        // A router may pad what it quotes.
        let is_too_long = read.flags.contains(MsgFlags::MSG_TRUNC) && packet.error.is_none();
        let length = read.bytes;
        packet.message = bytes.get(..length).filter(|_| !is_too_long).and_then(Message::decode);
        Ok(packet)
    }

    fn write(&self, to: SocketAddr, message: &Message, ttl: u8) -> nix::Result<usize> {
        let (bytes, limit) = (message.encode(), i32::from(ttl));
        let short = [if to.is_ipv4() {
            ControlMessage::Ipv4Ttl(&limit)
        } else {
            ControlMessage::Ipv6HopLimit(&limit)
        }];
        let control = if ttl == FULL_TTL { &[][..] } else { &short };
        let (descriptor, to) = (self.descriptor.as_raw_fd(), SockaddrStorage::from(to));
        sendmsg(descriptor, &[IoSlice::new(&bytes)], control, MsgFlags::empty(), Some(&to))
    }
}

impl Packet {
    fn stamp_of_a_send(&self) -> Option<Time> {
        self.stamp.filter(|_| {
            self.error.is_some_and(|(error, _)| error.ee_origin == libc::SO_EE_ORIGIN_TIMESTAMPING)
        })
    }

    fn event(self, mirror_port: u16) -> Event {
        let Self { source, message, stamp, ttl, error, .. } = self;
        let Some((error, reporter)) = error else {
            let sent = source.filter(|source| source.port() == mirror_port).zip(message);
            let datagram = sent.map(|(source, message)| Datagram { from: source.ip(), message, stamp, ttl });
            return datagram.map_or(Event::Foreign, Event::Datagram);
        };
        match reporter {
            Some(router) if TIME_EXCEEDED.contains(&(error.ee_origin, error.ee_type)) => {
                Event::Expired { router, quoted: message }
            }
            Some(host) if error.ee_errno == libc::ECONNREFUSED as u32 => Event::Refused(host),
            _ => Event::Other,
        }
    }
}

/// The sockets of every NIC.
pub(super) struct Sockets {
    epoll: Epoll,
    dscp: u8,
    first_port: u16,
    of_row: BTreeMap<usize, Vec<Socket>>,
    unread: VecDeque<(End, Event)>,
}

impl Sockets {
    pub fn new(dscp: u8, first_port: u16) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Self { epoll, dscp, first_port, of_row: BTreeMap::new(), unread: VecDeque::new() })
    }

    /// Opens all of a NIC's sockets, or none. Returns false if the kernel would not tie them to the `interface`.
    pub fn open(&mut self, row: usize, address: IpAddr, interface: Option<&str>) -> Result<bool, String> {
        let (mut sockets, mut is_tied) = (Vec::new(), true);
        for (path, port) in (0..PATHS).zip(self.first_port..=u16::MAX) {
            let local = SocketAddr::new(address, port);
            let explain = |error: Errno| match error {
                Errno::EADDRINUSE => {
                    format!(
                        "another program has UDP {local}; stop it, or give every host another --mesh-port"
                    )
                }
                error => format!("cannot open UDP {local}: {}", error.desc()),
            };
            let socket = Socket::new(address, self.dscp).map_err(explain)?;
            match interface.map(|name| setsockopt(&socket.descriptor, sockopt::BindToDevice, &name.into())) {
                Some(Err(Errno::EPERM)) => is_tied = false,
                Some(Err(error)) => return Err(explain(error)),
                Some(Ok(())) | None => {}
            }
            bind(socket.descriptor.as_raw_fd(), &SockaddrStorage::from(local)).map_err(explain)?;
            let event = EpollEvent::new(EpollFlags::EPOLLIN, (row * PATHS + path) as u64);
            self.epoll.add(&socket.descriptor, event).map_err(explain)?;
            sockets.push(socket);
        }
        self.of_row.insert(row, sockets);
        Ok(is_tied)
    }

    pub fn close(&mut self, row: usize) {
        self.of_row.remove(&row);
    }

    fn mirror_port(&self, end: End) -> u16 {
        self.first_port + u16::from(mirror(end.path))
    }

    /// Reads one packet, since asking a socket whether it has more costs as much as asking them all.
    fn read_one(&mut self, ready: &EpollEvent) {
        let end = End { row: ready.data() as usize / PATHS, path: (ready.data() as usize % PATHS) as u8 };
        let (mirror_port, mut event) = (self.mirror_port(end), Event::Other);
        if let Some(socket) = self.of_row.get_mut(&end.row).map(|sockets| &mut sockets[usize::from(end.path)])
        {
            let has_error = ready.events().contains(EpollFlags::EPOLLERR);
            let error = has_error.then(|| socket.read(MsgFlags::MSG_ERRQUEUE).ok()).flatten();
            if let Some(packet) = error.or_else(|| socket.read(MsgFlags::empty()).ok()) {
                if packet.drops.is_some_and(|drops| std::mem::replace(&mut socket.drops, drops) != drops) {
                    self.unread.push_back((end, Event::Overflow));
                }
                event = packet.event(mirror_port);
            }
        }
        self.unread.push_back((end, event));
    }
}

impl Wire for Sockets {
    fn now(&self) -> Time {
        clock::steady()
    }

    fn receive(&mut self) -> Option<(End, Event)> {
        if self.unread.is_empty() {
            let mut ready = [EpollEvent::empty(); EVENTS_AT_ONCE];
            let Ok(count) = self.epoll.wait(&mut ready, EpollTimeout::ZERO) else {
                // The sockets are not known to be empty.
                return Some((End { row: 0, path: 0 }, Event::Other));
            };
            ready[..count].iter().for_each(|ready| self.read_one(ready));
        }
        self.unread.pop_front()
    }

    fn send(&mut self, end: End, to: IpAddr, message: &Message, ttl: u8) -> io::Result<Option<Time>> {
        let (to, before) = (SocketAddr::new(to, self.mirror_port(end)), clock::wall());
        let socket = &self.of_row.get(&end.row).ok_or(Errno::EBADF)?[usize::from(end.path)];
        match socket.write(to, message, ttl) {
            // This host's own queue or firewall dropped it.
            Err(error @ (Errno::ENOBUFS | Errno::EAGAIN | Errno::EPERM)) => Err(error),
            // An ICMP error that has just come, about an earlier packet, fails one call.
            Err(_) => socket.write(to, message, ttl),
            sent => sent,
        }?;
        for _ in 0..MOST_BEFORE_A_STAMP {
            // A packet that waits for ARP is stamped later, and that stamp must not pass for the next one's.
            let Ok(packet) = socket.read(MsgFlags::MSG_ERRQUEUE) else { break };
            match packet.stamp_of_a_send() {
                Some(stamp) if stamp >= before => return Ok(Some(stamp)),
                Some(_) => {}
                None => self.unread.push_back((end, packet.event(to.port()))),
            }
        }
        Ok(None)
    }
}
