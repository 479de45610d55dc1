//! Link state and speed, and a count of flaps for the ports whose device keeps none.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{BatchWriter, SeriesId, Signal, Time, Value};

use super::agent::Agent;
use super::outbox::Outbox;
use super::ports::{IF_ENTRY, IF_X_ENTRY, Ports};
use super::walk::{Rows, Span, Walker};
use crate::Failure;

const IF_SPEED: u32 = 5;
const IF_ADMIN_STATUS: u32 = 7;
pub(super) const IF_OPER_STATUS: u32 = 8;
const IF_LAST_CHANGE: u32 = 9;
const IF_HIGH_SPEED: u32 = 15;
const IF_COUNTER_DISCONTINUITY_TIME: u32 = 19;
pub(super) const UP: i64 = 1;
const UNKNOWN: i64 = 4;

/// A trap and a poll that report a fall within this time of each other report the same one.
const SAME_FALL: Duration = Duration::from_secs(15);

pub(super) const SIGNALS: [Signal; 4] =
    [Signal::LinkUp, Signal::AdminUp, Signal::SpeedBps, Signal::LinkDowns];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reporter {
    Poll,
    Trap,
}

/// What is remembered of a port, by name.
#[derive(Default)]
struct History {
    up: Option<bool>,
    last_change: Option<i64>,
    discontinuity: Option<i64>,
    downs: u64,
    /// The last fall, while only one reporter has reported it.
    unconfirmed: Option<(Reporter, Time)>,
}

impl History {
    fn fell(&mut self, reporter: Reporter, now: Time) {
        let confirmed =
            self.unconfirmed.take().is_some_and(|(by, at)| by != reporter && now.since(at) < SAME_FALL);
        if !confirmed {
            (self.downs, self.unconfirmed) = (self.downs + 1, Some((reporter, now)));
        }
    }

    fn polled(&mut self, up: bool, last_change: Option<i64>, now: Time) {
        // Some agents always give 0, which says nothing.
        let changed = last_change.zip(self.last_change).is_some_and(|(new, old)| new != old && new != 0);
        // From down to down is no flap: a module that is pulled changes the status too.
        if self.up == Some(true) && (!up || changed) {
            self.fell(Reporter::Poll, now);
        }
        // The two columns are not read in one instant. The change that brought the link up may show a poll late.
        let settling = up && self.up == Some(false) && !changed;
        (self.up, self.last_change) = (Some(up), last_change.filter(|_| !settling));
    }
}

struct Link {
    /// Of `link_up`, `admin_up` and `speed_bps`.
    gauges: [SeriesId; 3],
    /// `None` where the device counts flaps itself.
    derived_downs: Option<SeriesId>,
    speed_bps: Option<f64>,
    history: History,
}

/// Every port's link, by ifIndex.
#[derive(Default)]
pub(super) struct Links {
    links: BTreeMap<u32, Link>,
    /// The columns of ifTable and ifXTable that are still worth asking for.
    columns: [Vec<u32>; 2],
}

/// What a poll of the links showed.
#[derive(Default)]
pub(super) struct Changes {
    /// Ports whose counters the device says it has reset, in order.
    pub(super) discontinuities: Vec<u32>,
    pub(super) port_vanished: bool,
}

impl Links {
    /// Follows a new list of ports. Those that are `counted` have a flap counter on the device.
    pub(super) fn replan(&mut self, ports: &Ports, counted: impl Fn(u32) -> bool, writer: &mut BatchWriter) {
        let mut old: BTreeMap<_, _> =
            std::mem::take(&mut self.links).into_values().map(|link| (link.gauges[0], link)).collect();
        for (&if_index, port) in &ports.0 {
            let [up, admin, speed, downs] = SIGNALS.map(|signal| writer.series(&port.name, signal, None));
            let (before, derived_downs) = (old.remove(&up), (!counted(if_index)).then_some(downs));
            // The device's own count has another base, so the step to it is no flap.
            if derived_downs.is_none() && before.as_ref().is_some_and(|link| link.derived_downs.is_some()) {
                writer.retire(downs);
            }
            let history = before.map(|link| link.history).unwrap_or_default();
            self.links.insert(
                if_index,
                Link { gauges: [up, admin, speed], derived_downs, speed_bps: None, history },
            );
        }
        for link in old.into_values() {
            link.gauges.into_iter().chain(link.derived_downs).for_each(|series| writer.retire(series));
        }
        self.columns = [
            vec![IF_SPEED, IF_ADMIN_STATUS, IF_OPER_STATUS, IF_LAST_CHANGE],
            vec![IF_HIGH_SPEED, IF_COUNTER_DISCONTINUITY_TIME],
        ];
    }

    /// Forgets the times that an agent counts from its own start.
    pub(super) fn restart(&mut self) {
        for Link { history, .. } in self.links.values_mut() {
            (history.last_change, history.discontinuity) = (None, None);
        }
    }

    pub(super) fn speed_bps(&self, if_index: u32) -> Option<f64> {
        self.links.get(&if_index)?.speed_bps
    }

    /// Counts a linkDown trap.
    pub(super) fn trapped(&mut self, if_index: u32, now: Time) {
        if let Some(link) = self.links.get_mut(&if_index) {
            link.history.fell(Reporter::Trap, now);
        }
    }

    pub(super) async fn poll(
        &mut self,
        walker: &mut Walker<'_, impl Agent>,
        outbox: &Outbox<'_>,
    ) -> Result<Changes, Failure> {
        let state = walker.spans("ifTable", IF_ENTRY, &self.spans(0)).await?;
        let extended = walker.spans("ifXTable", IF_X_ENTRY, &self.spans(1)).await?;
        for (columns, rows) in self.columns.iter_mut().zip([&state, &extended]) {
            columns.retain(|&column| column == IF_OPER_STATUS || rows.column(column).next().is_some());
        }
        if self.links.keys().all(|&if_index| extended.get(IF_HIGH_SPEED, if_index).is_some()) {
            self.columns[0].retain(|&column| column != IF_SPEED);
        }
        let (mut changes, now) = (Changes::default(), walker.feed.now());
        outbox.write(|writer| {
            for (&if_index, link) in &mut self.links {
                let status = state.integer(IF_OPER_STATUS, if_index);
                changes.port_vanished |= status.is_none() && link.history.up.is_some();
                let up = status.filter(|&status| status != UNKNOWN).map(|status| status == UP);
                if let Some(up) = up {
                    link.history.polled(up, state.integer(IF_LAST_CHANGE, if_index), now);
                }
                if let Some(time) = extended.integer(IF_COUNTER_DISCONTINUITY_TIME, if_index)
                    && link.history.discontinuity.replace(time).is_some_and(|before| before != time)
                {
                    changes.discontinuities.push(if_index);
                }
                link.speed_bps = speed_bps(&state, &extended, if_index);
                let admin_up = state.integer(IF_ADMIN_STATUS, if_index).map(|status| f64::from(status == UP));
                for (series, reading) in
                    link.gauges.into_iter().zip([up.map(f64::from), admin_up, link.speed_bps])
                {
                    match reading {
                        Some(reading) => writer.push(series, Value::gauge(reading)),
                        None => writer.retire(series),
                    }
                }
                match (link.derived_downs, up) {
                    (Some(series), Some(_)) => writer.push(series, Value::counter(link.history.downs)),
                    (Some(series), None) => writer.retire(series),
                    (None, _) => {}
                }
            }
        })?;
        Ok(changes)
    }

    fn spans(&self, table: usize) -> Vec<Span> {
        let (Some(first), Some(&last)) = (self.links.keys().next(), self.links.keys().next_back()) else {
            return Vec::new();
        };
        let after = first.checked_sub(1).map(Into::into).unwrap_or_default();
        let until = Some((last.into(), self.links.len()));
        self.columns[table].iter().map(|&column| Span { column, after, until }).collect()
    }
}

/// ifSpeed sticks at its maximum above 4 Gbit/s, and either column reads 0 for a speed that is unknown.
fn speed_bps(state: &Rows, extended: &Rows, if_index: u32) -> Option<f64> {
    let high = extended.integer(IF_HIGH_SPEED, if_index).map(|megabits| megabits as f64 * 1e6);
    let low =
        || state.integer(IF_SPEED, if_index).filter(|&bits| bits < u32::MAX.into()).map(|bits| bits as f64);
    high.or_else(low).filter(|&bps| bps > 0.0)
}
