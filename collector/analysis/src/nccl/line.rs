//! What one of NCCL's messages says, in the forms of versions 2.3 to 2.30 and of its network plugins.

use std::net::Ipv6Addr;
use std::sync::LazyLock;

use fabricscope_model::Time;
use jiff::civil;
use jiff::tz::TimeZone;
use regex::Regex;

use super::End;

/// A pattern that is compiled once.
macro_rules! pattern {
    ($name:ident = $text:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("the pattern is sound"));
    };
}
pub(super) use pattern;

pattern!(COLOUR = r"\x1b\[[0-9;]*[A-Za-z]");
pattern!(SPEAKER = r"([A-Za-z0-9][A-Za-z0-9._-]*):[0-9]+:[0-9]+ \[[0-9]+\] ");
pattern!(
    STAMP =
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?"
);
pattern!(
    STATUS =
        r"Got completion (?:from peer (\S+?)(?:<[0-9]+>)? )?with (?:error |status=(?:[A-Za-z_]+\()?)([0-9]+)"
);
pattern!(LOCAL_GID = r"localGid ([0-9a-f:.]+)");
pattern!(REMOTE_GID = r"remoteGids? ?([0-9a-f:.]+)");
pattern!(HCA = r" hca ([a-z][a-z0-9]*_[a-z_]*[0-9]+|[A-Za-z0-9_-]+)");
pattern!(SOCKET = r"(?:OOB |Bootstrap ?: Using (?:\[0\])?)[A-Za-z0-9._-]+:(\S+?)<[0-9]+>");

/// One message, with the host and the time that stand before it.
pub(super) struct Message {
    pub host: Option<String>,
    pub at: Option<Time>,
    text: String,
}

/// A failed work request.
pub(super) struct Completion {
    pub status: u32,
    pub local: End,
    pub remote: End,
}

/// The messages on one line. Ranks that write at once may share a line.
pub(super) fn messages(line: &str, zone: &TimeZone) -> Vec<Message> {
    let line = COLOUR.replace_all(line, "");
    let speakers: Vec<_> = SPEAKER.captures_iter(&line).collect();
    let time = |before: &str| STAMP.find_iter(before).filter_map(|stamp| time(stamp.as_str(), zone)).next();
    if speakers.is_empty() {
        return vec![Message { host: None, at: time(&line), text: line.to_string() }];
    }
    let starts = speakers.iter().map(|speaker| speaker.get_match().start());
    let ends = starts.skip(1).chain([line.len()]);
    let mut prefix_start = 0;
    let message = |(speaker, end): (&regex::Captures<'_>, usize)| {
        let whole = speaker.get_match();
        let before = &line[std::mem::replace(&mut prefix_start, whole.end())..whole.start()];
        Message {
            host: Some(speaker[1].to_owned()),
            at: time(before),
            text: line[whole.end()..end].to_owned(),
        }
    };
    speakers.iter().zip(ends).map(message).collect()
}

/// NCCL writes local time. A container runtime may put a time with its zone before that.
fn time(text: &str, zone: &TimeZone) -> Option<Time> {
    let local = || zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    text.parse().ok().or_else(|| Some(Time::from_secs(local()?.as_second())))
}

impl Message {
    fn field(&self, pattern: &Regex) -> Option<String> {
        pattern.captures(&self.text).map(|found| found[1].to_owned())
    }

    pub fn completion(&self) -> Option<Completion> {
        let found = STATUS.captures(&self.text)?;
        let gid = |pattern| Some(self.field(pattern)?.parse::<Ipv6Addr>().ok()?.to_string());
        Some(Completion {
            status: found[2].parse().ok()?,
            local: End {
                host: self.host.clone(),
                hca: self.field(&HCA),
                gid: gid(&LOCAL_GID),
                address: None,
            },
            remote: End {
                gid: gid(&REMOTE_GID),
                address: found.get(1).map(|peer| peer.as_str().to_owned()),
                ..End::default()
            },
        })
    }

    /// The address of the host's own TCP socket.
    pub fn socket(&self) -> Option<String> {
        self.field(&SOCKET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let [message] = &messages(line, &TimeZone::UTC)[..] else { panic!("{line}") };
        let Completion { status, local, remote } = message.completion().unwrap();
        let at = message.at.map(|at| at.to_string());
        let fields = [local.host, local.hca, local.gid, remote.gid, remote.address, at];
        format!("{status} {}", fields.map(|field| field.unwrap_or("-".into())).join(" "))
    }

    #[test]
    fn each_version_s_form_gives_its_fields() {
        let gids = "::ffff:10.1.0.1 ::ffff:10.1.0.2 10.9.0.2 -";
        for (text, fields) in [
            (" : Got completion with error 12, opcode 0, len 0, vendor err 129", "- - - - -".to_owned()),
            (
                " : Got completion from peer 10.9.0.2<41892> with error 12, opcode 0, len 0, vendor err 129",
                "- - - 10.9.0.2 -".into(),
            ),
            (
                " : Got completion from peer 10.9.0.2<41892> with error 12, opcode 0, len 0, vendor err 129 (Recv) localGid ::ffff:10.1.0.1 remoteGid ::ffff:10.1.0.2",
                format!("- {gids}"),
            ),
            (
                " : Got completion from peer 10.9.0.2<41892> with status=12 opcode=1 len=0 vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2",
                format!("- {gids}"),
            ),
            (
                ": Got completion from peer 10.9.0.2<41892> with status=12 opcode=1 len=0 vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_3",
                format!("mlx5_3 {gids}"),
            ),
            (
                ": Got completion from peer gpu2<41892> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) reqSize=64 vendor_err=129 req_type=Send hca mlx5_bond_0",
                "mlx5_bond_0 - - gpu2 -".into(),
            ),
            (
                ": Got completion from peer fd00::9<41892> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129  localGid fd00:0::1 remoteGidsfd00::2 hca ibp24s0",
                "ibp24s0 fd00::1 fd00::2 fd00::9 -".into(),
            ),
            (
                "P:Got completion from peer 10.9.0.2<41892> with status=12 opcode=32698 len=32696 vendor err 129 (Send)",
                "- - - 10.9.0.2 -".into(),
            ),
        ] {
            let line = format!("gpu1:4101:4111 [3] transport/net_ib.cc:1615 NCCL WARN NET/IB{text}");
            assert_eq!(read(&line), format!("12 gpu1 {fields}"), "{text}");
        }
    }

    #[test]
    fn prefixes_and_colours_are_passed_over_and_a_time_is_kept() {
        let message =
            "gpu-1.dc:41:42 [3] net_ib.cc:9 (ncclIbTest) NCCL WARN NET/IB: Got completion with error 5";
        for (prefix, at) in [
            (" 17: ", "-"),
            ("\x1b[36m[default3]:\x1b[0m", "-"),
            ("[rank3]:[2026-09-21 14:13:52] ", "2026-09-21T14:13:52Z"),
            ("2026-09-21T16:13:52.5+02:00 [2026-09-21 16:13:52] ", "2026-09-21T14:13:52.5Z"),
        ] {
            assert_eq!(read(&format!("{prefix}{message}")), format!("5 gpu-1.dc - - - - {at}"));
        }
    }
}
