//! The reader against an agent in memory that has the quirks of real ones.

mod counters;
mod lldp;
mod optics;
mod profiles;
mod walks;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use fabricscope_model::{Batch, FactKey, Quality, Signal};
use parking_lot::Mutex;

use super::agent::{Agent, Datum, Unanswered};
use super::outbox::Outbox;
use super::session::{Polled, Poller, Session, Surveyor};
use super::system::{Identity, Uptime};
use super::{Dialect, walk};
use crate::Profiles;
use crate::feed::testing::Capture;
use crate::profile::Profile;
use crate::{Feed, Target};

const IF: &str = "1.3.6.1.2.1.2.2.1";
const IF_X: &str = "1.3.6.1.2.1.31.1.1.1";
const UPTIME: &str = "1.3.6.1.2.1.1.3";

static PROFILES: LazyLock<Profiles> = LazyLock::new(|| Profiles::load(None).unwrap());

fn arcs(oid: &str) -> Vec<u32> {
    oid.split('.').map(|arc| arc.parse().unwrap()).collect()
}

fn text(text: impl AsRef<[u8]>) -> Datum {
    Datum::Octets(text.as_ref().to_vec().into())
}

/// What an agent does in place of answering a GETBULK properly.
#[derive(Default)]
struct Quirks {
    /// Replies of more values than this are lost.
    loses_above: Option<usize>,
    /// Requests for more values than this get tooBig.
    too_big_above: Option<usize>,
    /// Replies are cut to this many values.
    cuts_at: Option<usize>,
    /// Requests under this OID are never answered.
    hangs_at: Option<Vec<u32>>,
    /// Requests under this OID get genErr.
    fails_at: Option<Vec<u32>>,
    /// Requests that run into this OID get genErr.
    breaks_at: Option<Vec<u32>>,
    /// This OID follows itself.
    repeats: Option<Vec<u32>>,
    /// Rows under this column never end.
    endless: Option<Vec<u32>>,
    /// Each reply takes this long.
    delay: Option<std::time::Duration>,
    dead: bool,
}

#[derive(Default)]
struct Fake {
    objects: Mutex<BTreeMap<Vec<u32>, Datum>>,
    quirks: Mutex<Quirks>,
    /// The OIDs of each GETBULK.
    requests: Mutex<Vec<Vec<Vec<u32>>>>,
}

impl Fake {
    fn next(&self, oid: &[u32], quirks: &Quirks) -> (Vec<u32>, Datum) {
        if let Some(column) = quirks.endless.as_ref().filter(|column| oid.starts_with(column)) {
            let row = oid.get(column.len()).map_or(1, |row| row + 1);
            return ([column, &[row][..]].concat(), Datum::Counter64(0));
        }
        let from =
            if quirks.repeats.as_deref() == Some(oid) { Bound::Included(oid) } else { Bound::Excluded(oid) };
        let objects = self.objects.lock();
        let next = objects.range::<[u32], _>((from, Bound::Unbounded)).next();
        next.map_or((oid.to_vec(), Datum::End), |(oid, datum)| (oid.clone(), datum.clone()))
    }
}

impl Agent for Fake {
    async fn get(&self, oids: &[&[u32]]) -> Result<Vec<Datum>, Unanswered> {
        let objects = self.objects.lock();
        let values = oids.iter().map(|&oid| objects.get(oid).cloned().unwrap_or(Datum::Absent));
        if self.quirks.lock().dead { Err(Unanswered::Timeout) } else { Ok(values.collect()) }
    }

    async fn get_bulk(
        &self,
        after: &[Vec<u32>],
        repetitions: usize,
        mut each: impl FnMut(&[u32], Datum) + Send,
    ) -> Result<(), Unanswered> {
        let delay = self.quirks.lock().delay;
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        self.requests.lock().push(after.to_vec());
        let (quirks, asked) = (self.quirks.lock(), after.len() * repetitions);
        let under = |prefix: &Option<Vec<u32>>| {
            after.iter().position(|o| prefix.as_ref().is_some_and(|p| o.starts_with(p)))
        };
        if quirks.dead
            || quirks.loses_above.is_some_and(|most| asked > most)
            || under(&quirks.hangs_at).is_some()
        {
            return Err(Unanswered::Timeout);
        }
        if quirks.too_big_above.is_some_and(|most| asked > most) {
            return Err(Unanswered::TooBig);
        }
        if let position @ Some(_) = under(&quirks.fails_at) {
            return Err(Unanswered::Error { status: "genErr".into(), position });
        }
        let (mut cursors, mut reply) = (after.to_vec(), Vec::new());
        for position in (0..after.len()).cycle().take(asked.min(quirks.cuts_at.unwrap_or(asked))) {
            let (oid, datum) = self.next(&cursors[position], &quirks);
            if quirks.breaks_at.as_ref() == Some(&oid) {
                return Err(Unanswered::Error { status: "genErr".into(), position: Some(position) });
            }
            reply.push((oid.clone(), datum));
            cursors[position] = oid;
        }
        reply.into_iter().for_each(|(oid, datum)| each(&oid, datum));
        Ok(())
    }
}

/// A switch, and what was read from it.
struct Switch {
    agent: Fake,
    profile: &'static Profile<Dialect>,
    feed: Feed,
    capture: Arc<Capture>,
    uptime: Mutex<Uptime>,
}

impl Switch {
    /// A switch with these ports, each up at 100 Gbit/s.
    fn new(profile: &str, ports: &[(u32, &str)]) -> Self {
        Self::with_target(Target::new("snmp://127.0.0.1:1161".parse().unwrap()), profile, ports)
    }

    fn with_target(target: Target, profile: &str, ports: &[(u32, &str)]) -> Self {
        let (feed, capture) = Capture::feed(target, false);
        let profile = PROFILES.snmp.get(profile).unwrap();
        let switch = Self { agent: Fake::default(), profile, feed, capture, uptime: Mutex::default() };
        switch.int(UPTIME, 0, 1_000_000);
        ports.iter().for_each(|&(if_index, name)| switch.add_interface(if_index, name, 6));
        switch
    }

    fn add_interface(&self, if_index: u32, name: &str, if_type: i64) {
        self.set(IF_X, format!("1.{if_index}"), text(name));
        self.int(IF_X, format!("15.{if_index}"), 100_000);
        for (column, value) in [(3, if_type), (7, 1), (8, 1)] {
            self.int(IF, format!("{column}.{if_index}"), value);
        }
    }

    fn set(&self, entry: &str, rest: impl ToString, datum: Datum) {
        self.agent.objects.lock().insert(arcs(&format!("{entry}.{}", rest.to_string())), datum);
    }

    fn int(&self, entry: &str, rest: impl ToString, value: i64) {
        self.set(entry, rest, Datum::Integer(value));
    }

    fn count(&self, entry: &str, rest: impl ToString, count: u64) {
        self.set(entry, rest, Datum::Counter64(count));
    }

    fn remove(&self, prefix: &str) {
        self.agent.objects.lock().retain(|oid, _| !oid.starts_with(&arcs(prefix)));
    }

    fn session(&self) -> Session<'_, Fake> {
        let Self { agent, feed, profile, uptime, .. } = self;
        Session { agent, feed, profile, uptime, outbox: Outbox::new("leaf01".into(), feed) }
    }

    /// Surveys and polls once.
    async fn read(&self) {
        start(&self.session()).await;
    }

    fn value(&self, port: &str, signal: Signal, index: Option<u8>) -> Option<f64> {
        self.capture.value(port, signal, index)
    }

    fn fact(&self, port: &str, key: FactKey) -> Option<String> {
        self.capture.fact(Some(port), key)
    }

    /// Every sample of a counter without an index.
    fn history(&self, port: &str, signal: Signal) -> Vec<(u64, Quality)> {
        let batches = self.capture.0.lock();
        let samples =
            batches.iter().flat_map(Batch::named).filter(|(s, _)| (&**s.port, s.signal) == (port, signal));
        samples.map(|(_, sample)| (sample.value.as_counter(), sample.quality)).collect()
    }

    fn noted(&self, words: &str) -> bool {
        self.feed.status().notes.iter().any(|note| note.contains(words))
    }
}

/// Surveys and polls once, and gives the loops for more.
async fn start<'a>(session: &'a Session<'a, Fake>) -> (Poller<'a, Fake>, Surveyor<'a, Fake>) {
    let (mut poller, mut surveyor) = session.loops();
    poller.adopt(surveyor.first_survey().await.unwrap()).unwrap();
    assert_ne!(poller.poll().await.unwrap(), Polled::AgentRestarted);
    (poller, surveyor)
}

/// Surveys and polls again.
async fn resurvey<'a>(poller: &mut Poller<'a, Fake>, surveyor: &mut Surveyor<'a, Fake>) {
    if let Some(survey) = surveyor.survey().await.unwrap() {
        poller.adopt(survey).unwrap();
    }
    poller.poll().await.unwrap();
}
