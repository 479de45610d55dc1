//! What a datagram holds. Every kind has one size, so an answer is never larger than its probe.
//!
//! | Bytes | Big-endian field |
//! |---|---|
//! | 0 to 3 | `fsm` and the version, 1 |
//! | 4 | the kind: 1 probe, 2 answer, 3 trace |
//! | 8 to 15 | sequence |
//! | 16 to 27 | the sequence of the last probe that was answered, and its hold in nanoseconds, or 0 for none |
//! | 28 to 35 | `attentive` and `behind`, in milliseconds |
//! | 36 to 43 | `list` and `working` |
//!
//! The other bytes are sent as 0 and are not read.

use std::time::Duration;

use bytes::{Buf, BufMut};

pub(super) const SIZE: usize = 48;
const START: &[u8] = b"fsm\x01";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Probe = 1,
    /// It has its probe's sequence.
    Answer = 2,
    /// It is meant to expire on the way, and its sequence is its TTL. Nobody answers it.
    Trace = 3,
}

/// The time from a probe's arrival until its answer left, by the stamps of the responder's kernel. It is known only
/// once the answer has gone, so it travels in the messages after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Hold {
    pub sequence: u64,
    pub time: Duration,
}

/// The sender's word that it has answered every probe that reached it between `attentive` ago and `behind` ago.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Claim {
    pub attentive: Duration,
    pub behind: Duration,
    /// The digest of its list.
    pub list: u32,
    /// The bits of its NICs for which that holds, besides the one that sends this.
    pub working: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Message {
    pub kind: Kind,
    pub sequence: u64,
    pub hold: Option<Hold>,
    pub claim: Claim,
}

impl Message {
    pub fn encode(&self) -> [u8; SIZE] {
        let millis = |time: Duration| u32::try_from(time.as_millis()).unwrap_or(u32::MAX);
        let hold =
            self.hold.and_then(|hold| Some((hold.sequence, u32::try_from(hold.time.as_nanos()).ok()?)));
        let (held_sequence, held_nanos) = hold.unwrap_or_default();
        let Claim { attentive, behind, list, working } = self.claim;
        let mut bytes = [0; SIZE];
        let mut out = &mut bytes[..];
        out.put_slice(START);
        out.put_slice(&[self.kind as u8, 0, 0, 0]);
        out.put_u64(self.sequence);
        out.put_u64(held_sequence);
        for word in [held_nanos, millis(attentive), millis(behind), list, working] {
            out.put_u32(word);
        }
        bytes
    }

    /// `None` for any other size, version or kind.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(START).filter(|_| bytes.len() == SIZE)?;
        let code = rest.get_u8();
        let kind = [Kind::Probe, Kind::Answer, Kind::Trace].into_iter().find(|&kind| kind as u8 == code)?;
        rest.advance(3);
        let sequence = rest.get_u64();
        let hold = Hold { sequence: rest.get_u64(), time: Duration::from_nanos(rest.get_u32().into()) };
        let [attentive, behind] = [(); 2].map(|()| Duration::from_millis(rest.get_u32().into()));
        let claim = Claim { attentive, behind, list: rest.get_u32(), working: rest.get_u32() };
        Some(Self { kind, sequence, hold: (!hold.time.is_zero()).then_some(hold), claim })
    }
}

/// Decodes a datagram and encodes it again, for fuzzing.
#[cfg(feature = "fuzz")]
pub fn fuzz_message(bytes: &[u8]) -> Option<Vec<u8>> {
    Message::decode(bytes).map(|message| message.encode().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Agents of different releases run side by side, so these bytes must keep their meaning.
    const VERSION_1: &[u8; SIZE] = b"fsm\x01\x02\0\0\0\0\0\0\0\0\0\x01\x02\0\0\0\0\0\0\x01\x01\
        \0\0\x03\xe8\0\0\xea\x60\0\0\0\x3e\xaa\xbb\xcc\xdd\0\0\0\x05\0\0\0\0";

    #[test]
    fn the_first_version_keeps_its_bytes() {
        let (attentive, behind) = (Duration::from_secs(60), Duration::from_millis(62));
        let message = Message {
            kind: Kind::Answer,
            sequence: 258,
            hold: Some(Hold { sequence: 257, time: Duration::from_micros(1) }),
            claim: Claim { attentive, behind, list: 0xaabb_ccdd, working: 0b101 },
        };
        assert_eq!((Message::decode(VERSION_1), &message.encode()), (Some(message), VERSION_1));
    }

    #[test]
    fn another_size_version_or_kind_is_no_message() {
        let with = |at: usize, byte| [&VERSION_1[..at], &[byte], &VERSION_1[at + 1..]].concat();
        for bytes in [VERSION_1[..SIZE - 1].to_vec(), [VERSION_1, &[0][..]].concat(), with(3, 2), with(4, 4)]
        {
            assert_eq!(Message::decode(&bytes), None);
        }
    }
}
