//! What gives way when the segments outgrow `max_size`: first the detail that is least missed, and last whole segments.

use std::time::Duration;

use fabricscope_model::{Severity, Time};

use crate::folder::Segment;
use crate::retention::INCIDENT_MARGIN;
use crate::thin::incidents::{MINUTES, Mark};
use crate::{Retention, Step};

/// How much of the latest time stays in full.
const RECENT: Duration = Duration::from_secs(2 * 3600);
/// The parts of the room that are safe from the rest: for the latest time, for incidents' minutes, and for what
/// incidents keep past `max_age`. Each may take more while nothing else needs it.
const RECENT_PARTS: u64 = 3;
const INCIDENT_PARTS: u64 = 6;
const OVERDUE_PARTS: u64 = 20;

/// One way to make room.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Relief<'a> {
    pub(crate) segment: &'a Segment,
    /// What to thin it to; `None` to remove it.
    pub(crate) step: Option<Step>,
    /// It leaves less than `max_age` at a minute.
    pub(crate) falls_short: bool,
}

/// A finished segment, and why it may be missed.
#[derive(Clone, Copy)]
struct Weighed<'a> {
    segment: &'a Segment,
    is_recent: bool,
    /// Only an incident keeps it past `max_age`.
    is_overdue: bool,
    is_near_incident: bool,
    /// The gravest incident whose minutes it holds.
    incident: Option<Severity>,
}

impl<'a> Weighed<'a> {
    /// The next thing that can be done to it.
    fn relief(&self) -> Relief<'a> {
        let step = match self.segment.thinned {
            None => Some(Step::Minute),
            Some(Step::Minute) => Some(Step::TenMinutes),
            Some(Step::TenMinutes) => None,
        };
        Relief {
            segment: self.segment,
            step,
            falls_short: self.segment.thinned.is_some() && !self.is_overdue,
        }
    }
}

fn bytes(segments: &[&Weighed<'_>]) -> u64 {
    segments.iter().map(|one| one.segment.bytes).sum()
}

/// The finest of these, and of those the oldest.
fn finest<'a, 'b>(segments: &[&'b Weighed<'a>]) -> Option<&'b Weighed<'a>> {
    segments.iter().copied().min_by_key(|one| one.segment.thinned)
}

impl Retention {
    /// The next thing to do, if the `finished` segments take more than their room. `marks` are in order.
    pub(crate) fn relief<'a>(
        &self,
        finished: &'a [Segment],
        now: Time,
        marks: &[Mark],
    ) -> Option<Relief<'a>> {
        let room = self.room();
        if finished.iter().map(|segment| segment.bytes).sum::<u64>() <= room {
            return None;
        }
        let all = self.weigh(finished, now, marks);
        let those =
            |wanted: fn(&Weighed<'_>) -> bool| all.iter().filter(|one| wanted(one)).collect::<Vec<_>>();

        let plain = those(|one| one.segment.thinned.is_none() && !one.is_recent && one.incident.is_none());
        let plain = plain.into_iter().min_by_key(|one| one.is_near_incident);

        let overdue = those(|one| one.segment.thinned.is_some() && one.is_overdue);
        let overdue = finest(&overdue).filter(|_| bytes(&overdue) > room / OVERDUE_PARTS);

        let minutes = those(|one| one.segment.thinned.is_none() && !one.is_recent && one.incident.is_some());
        let least = minutes.iter().copied().min_by_key(|one| (!one.is_overdue, one.incident));
        let minutes = least.filter(|_| bytes(&minutes) > room / INCIDENT_PARTS);

        let thinned = those(|one| one.segment.thinned.is_some());
        let spared = those(|one| one.segment.thinned.is_some() && one.incident.is_some());
        let spares_incidents = bytes(&spared) <= room / INCIDENT_PARTS;
        let thinned = (thinned.into_iter())
            .min_by_key(|one| (one.segment.thinned, spares_incidents && one.incident.is_some()));

        plain.or(overdue).or(minutes).or(thinned).or(all.first()).map(Weighed::relief)
    }

    fn weigh<'a>(&self, finished: &'a [Segment], now: Time, marks: &[Mark]) -> Vec<Weighed<'a>> {
        let mut from_here_on: u64 = finished.iter().map(|segment| segment.bytes).sum();
        let weigh = |segment: &'a Segment| {
            let end = segment.end.unwrap_or(now);
            let gravest_within = |margin| {
                let later = &marks[marks.partition_point(|mark| mark.0 < segment.start - margin)..];
                later.iter().take_while(|mark| mark.0 < end + margin).map(|mark| mark.1).max()
            };
            let is_recent = end > now - RECENT && from_here_on <= self.room() / RECENT_PARTS;
            from_here_on -= segment.bytes;
            Weighed {
                segment,
                is_recent,
                is_overdue: end < now - self.max_age,
                is_near_incident: gravest_within(INCIDENT_MARGIN).is_some(),
                incident: gravest_within(MINUTES),
            }
        };
        finished.iter().map(weigh).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lookback;

    const SEGMENT: Duration = Duration::from_secs(600);
    const HOUR: Duration = Duration::from_secs(3600);
    const A_DAY: u32 = 144;

    fn start(number: u32) -> Time {
        Time::from_secs(1_790_000_000) + number * SEGMENT
    }

    /// What the default settings leave after eight days of segments that take so many megabytes in full and at each
    /// step, with an incident in the middle of some of them.
    fn after_eight_days(megabytes: [u64; 3], incidents: &[(u32, Severity)]) -> (Vec<Segment>, [Duration; 3]) {
        let (retention, mut segments) = (Retention::default(), Vec::new());
        let marks: Vec<Mark> =
            incidents.iter().map(|&(n, severity)| (start(n) + SEGMENT / 2, severity)).collect();
        let times: Vec<Time> = marks.iter().map(|mark| mark.0).collect();
        for number in 0..8 * A_DAY {
            let now = start(number + 1);
            segments.push(Segment::sealed(number, start(number), now, megabytes[0] * 1_000_000));
            segments.retain(|segment| !retention.is_expired(segment, now, &times));
            while let Some(Relief { segment, step, .. }) = retention.relief(&segments, now, &marks) {
                let place = segments.partition_point(|other| other.number < segment.number);
                let Some(step) = step else {
                    segments.remove(place);
                    continue;
                };
                (segments[place].thinned, segments[place].bytes) =
                    (Some(step), megabytes[1 + step as usize] * 1_000_000);
            }
            assert!(segments.iter().map(|segment| segment.bytes).sum::<u64>() <= retention.room());
        }
        let reach = Lookback::of(&segments).reach(start(8 * A_DAY));
        (segments, reach)
    }

    fn is_full(segments: &[Segment], number: u32) -> bool {
        segments.iter().any(|segment| segment.number == u64::from(number) && segment.thinned.is_none())
    }

    #[test]
    fn what_fits_is_not_thinned() {
        let (segments, [full, ..]) = after_eight_days([8, 1, 1], &[]);
        assert!(full >= 168 * HOUR && segments.iter().all(|segment| segment.thinned.is_none()));
    }

    #[test]
    fn a_week_stays_at_a_minute_beside_two_hours_and_the_incidents_in_full() {
        let incidents: Vec<_> = (0..16).map(|n| (n * A_DAY / 2 + 5, Severity::Warning)).collect();
        let (segments, [full, minute, _]) = after_eight_days([100, 5, 1], &incidents);
        assert!(full >= 2 * HOUR && minute >= 168 * HOUR, "{full:?} {minute:?}");
        assert!(incidents.iter().all(|&(number, _)| is_full(&segments, number)));
    }

    #[test]
    fn a_flood_of_slight_incidents_crowds_out_neither_the_week_nor_a_grave_one() {
        let severity = |number| if number == 2 * A_DAY { Severity::Critical } else { Severity::Info };
        let incidents: Vec<_> = (0..8 * A_DAY).map(|number| (number, severity(number))).collect();
        let (segments, [full, minute, _]) = after_eight_days([100, 5, 1], &incidents);
        assert!(full >= 2 * HOUR && minute >= 168 * HOUR, "{full:?} {minute:?}");
        assert!(is_full(&segments, 2 * A_DAY) && !is_full(&segments, 2 * A_DAY + 1));
    }

    #[test]
    fn a_large_fabric_goes_to_ten_minutes_before_the_oldest_is_removed() {
        let (segments, [full, minute, kept]) =
            after_eight_days([200, 70, 12], &[(2 * A_DAY, Severity::Warning)]);
        assert!(full >= 2 * HOUR && minute < 3 * HOUR, "{full:?} {minute:?}");
        assert!((80 * HOUR..100 * HOUR).contains(&kept), "{kept:?}");
        assert!(is_full(&segments, 2 * A_DAY));
    }

    #[test]
    fn a_fabric_whose_two_hours_do_not_fit_keeps_less_in_full() {
        let (_, [full, _, kept]) = after_eight_days([1000, 400, 70], &[]);
        assert!(full == 2 * SEGMENT && kept > 12 * HOUR, "{full:?} {kept:?}");
    }
}
