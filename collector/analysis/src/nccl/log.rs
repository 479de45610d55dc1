//! One pass over a log, in memory that does not grow with its length.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::Duration;

use fabricscope_model::{HostList, Time, utf8_reader};
use jiff::tz::TimeZone;
use regex::Regex;

use super::line::{Completion, Message, messages, pattern};
use super::{End, FLUSHED, Failure, Stage};

const BLOCK_BYTES: u64 = 1 << 20;
/// The most hosts, addresses and GIDs that are remembered.
const MOST_NAMES: usize = 65_536;
/// A job that NCCL has logged for this long is past its launch.
const LONGEST_LAUNCH: Duration = Duration::from_secs(600);

// Only these of NCCL's many messages say anything of use.
pattern!(
    OF_USE = r"Got completion|NCCL INFO (?:NET/[A-Za-z]+ ?: Using|Bootstrap)|Init COMPLETE|NCCL version|\(SeqNum=1,"
);
// What training frameworks print for each step. The first step may be announced before it is taken.
pattern!(
    PROGRESS = r#"(?i-u)\b(?:loss['"]? ?[:=]? *[0-9]+\.[0-9]|(?:global_step|step|iter|iteration)['"]? ?[:=]?[ \[]*(?:[2-9]|[1-9][0-9]+)\b)"#
);

#[derive(Default)]
struct Log {
    first: Option<Failure>,
    hosts: BTreeSet<String>,
    host_by_socket: HashMap<String, String>,
    end_by_gid: HashMap<String, End>,
    first_time: Option<Time>,
    /// Whether NCCL's start, or the failure of its first collective, is in the log.
    shows_launch: bool,
    /// The first line that tells of a training step.
    progress_line: Option<u64>,
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

fn lines_in(text: &str) -> u64 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u64
}

/// The first transport error of a log. Its times are in `zone` unless they say otherwise.
pub fn scan(source: impl Read, zone: &TimeZone) -> io::Result<Option<Failure>> {
    let (mut source, mut log) = (utf8_reader(source)?, Log::default());
    let (mut block, mut line) = (Vec::new(), 1);
    loop {
        let is_last = source.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? == 0;
        let last_end = block.iter().rposition(|&byte| is_line_end(byte.into())).filter(|_| !is_last);
        let rest = block.split_off(last_end.map_or(block.len(), |end| end + 1));
        let text = String::from_utf8_lossy(&block);
        log.take(&text, line, zone);
        if is_last {
            return Ok(log.finish());
        }
        line += lines_in(&text);
        block = rest;
    }
}

impl Log {
    /// Takes whole lines, of which the first has the number `line`.
    fn take(&mut self, text: &str, mut line: u64, zone: &TimeZone) {
        if self.progress_line.is_none() {
            self.progress_line = PROGRESS.find(text).map(|found| line + lines_in(&text[..found.start()]));
        }
        let mut rest = text;
        while let Some(found) = OF_USE.find(rest) {
            let start = rest[..found.start()].rfind(is_line_end).map_or(0, |end| end + 1);
            let end = rest[found.end()..].find(is_line_end).map_or(rest.len(), |end| found.end() + end);
            line += lines_in(&rest[..start]);
            self.shows_launch |= found.as_str() != "Got completion";
            messages(&rest[start..end], zone).iter().for_each(|message| self.hear(message, line));
            rest = &rest[end..];
        }
    }

    fn hear(&mut self, message: &Message, line: u64) {
        self.first_time = self.first_time.or(message.at);
        let completion = message.completion();
        if let Some(host) = message.host.as_ref().filter(|_| self.has_room()) {
            self.hosts.insert(host.clone());
            self.host_by_socket.extend(message.socket().map(|socket| (socket, host.clone())));
            let own_end = completion.as_ref().map(|completion| &completion.local);
            self.end_by_gid.extend(own_end.and_then(|end| Some((end.gid.clone()?, end.clone()))));
        }
        let Some(Completion { status, local, remote }) = completion else { return };
        // A flush only follows another error, and ranks' lines may be gathered out of order.
        let comes_first = |first: &Failure| match (first.status == FLUSHED, status == FLUSHED) {
            (true, false) => true,
            (false, true) => false,
            _ => message.at.zip(first.at).is_some_and(|(ours, its)| ours < its),
        };
        if self.first.as_ref().is_none_or(comes_first) {
            self.first = Some(Failure {
                line,
                at: message.at,
                status,
                stage: Stage::Unknown,
                local,
                remote,
                hosts: None,
            });
        }
    }

    fn has_room(&self) -> bool {
        self.hosts.len().max(self.host_by_socket.len()).max(self.end_by_gid.len()) < MOST_NAMES
    }

    fn finish(mut self) -> Option<Failure> {
        let mut failure = self.first.take()?;
        let remote = &mut failure.remote;
        let its_own_word = remote.gid.as_ref().and_then(|gid| self.end_by_gid.get(gid));
        let by_socket = remote.address.as_ref().and_then(|address| self.host_by_socket.get(address));
        remote.host = its_own_word.and_then(|end| end.host.as_ref()).or(by_socket).cloned();
        remote.hca = its_own_word.and_then(|end| end.hca.clone());

        let has_stepped = self.progress_line.is_some_and(|line| line <= failure.line);
        let has_lasted =
            failure.at.zip(self.first_time).is_some_and(|(at, first)| at.since(first) > LONGEST_LAUNCH);
        failure.stage = match (has_stepped || has_lasted, self.shows_launch) {
            (true, _) => Stage::MidRun,
            (false, true) => Stage::Launch,
            (false, false) => Stage::Unknown,
        };
        failure.hosts = HostList::of(self.hosts.iter().map(String::as_str)).ok();
        Some(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAUNCH: &str = "\
0: gpu1:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eno1:10.9.0.1<0>
1: gpu2:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eno1:10.9.0.2<0>
0: config: max_steps = 5000, step 1, loss scale: 1.0
";

    fn error(host: u8, peer: u8, status: u32) -> String {
        format!(
            "gpu{host}:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 10.9.0.{peer}<5> with status={status} \
             opcode=0 len=0 vendor err 129 (Send) localGid ::ffff:10.1.0.{host} remoteGids::ffff:10.1.0.{peer} hca mlx5_{host}"
        )
    }

    fn read(text: &str) -> Option<Failure> {
        scan(text.as_bytes(), &TimeZone::UTC).unwrap()
    }

    #[test]
    fn a_flush_is_passed_over_and_the_far_host_is_found_by_its_socket() {
        let failure = read(&format!("{LAUNCH}{}\n{}\n", error(3, 1, 5), error(1, 2, 12))).unwrap();
        assert_eq!((failure.line, failure.status, failure.stage), (5, 12, Stage::Launch));
        assert_eq!(
            (failure.remote.host.as_deref(), failure.hosts.unwrap().text()),
            (Some("gpu2"), "gpu[1-3]")
        );
    }

    #[test]
    fn the_far_nic_is_found_by_its_own_error_even_on_the_same_line() {
        let failure = read(&format!("{} {}", error(1, 2, 12), error(2, 1, 12))).unwrap();
        assert_eq!(
            (failure.local.hca.as_deref(), failure.remote.hca.as_deref()),
            (Some("mlx5_1"), Some("mlx5_2"))
        );
        assert_eq!(failure.stage, Stage::Unknown);
    }

    #[test]
    fn the_earliest_time_wins_over_the_order_of_lines() {
        let text =
            format!("[2026-09-21 14:13:55] {}\n[2026-09-21 14:13:52] {}\n", error(1, 2, 12), error(3, 4, 12));
        assert_eq!(read(&text).unwrap().local.host.as_deref(), Some("gpu3"));
    }

    #[test]
    fn an_error_after_megabytes_of_progress_bars_is_found_in_mid_run() {
        let bars = " 45%|██  | step 4500/10000 loss=2.31\r".repeat(100_000);
        let failure = read(&format!("{LAUNCH}{bars}{}\n", error(1, 2, 12))).unwrap();
        assert_eq!((failure.line, failure.stage), (4, Stage::MidRun));
    }

    #[test]
    fn a_timeout_or_a_crash_is_no_transport_error() {
        assert_eq!(
            read(&format!("{LAUNCH}Watchdog caught collective operation timeout\nCUDA out of memory\n")),
            None
        );
    }
}
