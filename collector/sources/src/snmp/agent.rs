//! What the reader needs of an SNMP agent. Only `client.rs` and `traps.rs` know which crate speaks the protocol.

use bytes::Bytes;

use crate::Failure;

/// Every agent answers this.
pub(super) const SYS_UPTIME: &[u32] = &[1, 3, 6, 1, 2, 1, 1, 3, 0];

/// A value as the agent gave it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Datum {
    /// An integer, a gauge or ticks.
    Integer(i64),
    Counter32(u32),
    Counter64(u64),
    Octets(Bytes),
    Oid(Vec<u32>),
    /// No such object or instance.
    Absent,
    /// Nothing follows in the agent's view.
    End,
    /// A type that no table here uses.
    Other,
}

impl Datum {
    pub(super) fn integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(number) => Some(number),
            Self::Counter32(count) => Some(count.into()),
            Self::Counter64(count) => count.try_into().ok(),
            _ => None,
        }
    }

    pub(super) fn octets(&self) -> Option<&[u8]> {
        if let Self::Octets(bytes) = self { Some(bytes) } else { None }
    }

    /// One line of text, without the padding and the stray bytes that agents leave in it.
    pub(super) fn text(&self) -> Option<String> {
        let text = String::from_utf8_lossy(self.octets()?).replace(char::is_control, " ");
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A MAC address, whether it came as six bytes or as text.
    pub(super) fn mac(&self) -> Option<String> {
        let bytes = match self.octets()? {
            bytes if bytes.len() == 6 => bytes.to_vec(),
            _ => {
                let digits = self.text()?.replace([':', '-', '.', ' '], "");
                let number = u64::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 12)?;
                number.to_be_bytes()[2..].to_vec()
            }
        };
        Some(hex(&bytes))
    }
}

/// Bytes as `aa:bb:cc`.
pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

/// Why a request brought no values.
#[derive(Debug)]
pub(super) enum Unanswered {
    /// No usable reply, though the request was repeated.
    Timeout,
    /// The reply would not fit in a datagram.
    TooBig,
    /// An error status. `position` counts the request's OIDs from 0, where the agent blames one.
    Error { status: String, position: Option<usize> },
    /// No other request would do better.
    Fatal(Failure),
}

/// One device's agent.
pub(super) trait Agent: Sync {
    /// GET: one value for each OID.
    fn get(&self, oids: &[&[u32]]) -> impl Future<Output = Result<Vec<Datum>, Unanswered>> + Send;

    /// GETBULK: hands `each` the reply's values in order, which is row by row.
    fn get_bulk(
        &self,
        after: &[Vec<u32>],
        repetitions: usize,
        each: impl FnMut(&[u32], Datum) + Send,
    ) -> impl Future<Output = Result<(), Unanswered>> + Send;

    /// Whether a walk of this table would bring new readings. A device's agent always has them.
    fn has_news(&self, _entry: &[u32]) -> bool {
        true
    }
}
