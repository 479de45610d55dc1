//! Signs in what a link has done: its downs and its errors.

use std::time::Duration;

use fabricscope_model::Time;

use super::chance::at_least;
use super::fleet::{Fleet, Measure};
use super::link::{Link, since, total};
use super::list::Trouble;
use super::sign::{Remedy, Sign, counted, lasting, weight};
use crate::rollup::Event;
use crate::tuning::events::*;
use crate::tuning::levels::FEWEST_ALIKE;
use crate::tuning::{MONTH, WEEK};

const WINDOWS: [(Duration, usize); 2] = [(WEEK, WEEKLY_OCCASIONS), (MONTH, MONTHLY_OCCASIONS)];
/// Past this many downs, more say nothing new.
const MOST_WEIGHED_DOWNS: u64 = 100;

/// Joins the events that are close together.
pub(super) fn occasions(events: &[Event]) -> Vec<Event> {
    let runs = events.chunk_by(|earlier, later| later.at.since(earlier.at) < ONE_OCCASION);
    runs.map(|run| Event { at: run[run.len() - 1].at, count: total(run) }).collect()
}

/// The mean time between events.
pub(super) fn mean_gap(events: &[Event]) -> Option<Duration> {
    let (first, last) = events.first().zip(events.last())?;
    last.at.since(first.at).checked_div(events.len() as u32 - 1)
}

fn goes_on(events: &[Event], now: Time) -> bool {
    let quiet = (QUIET_GAPS * mean_gap(events).unwrap_or_default()).max(LEAST_QUIET);
    events.last().is_some_and(|last| now.since(last.at) <= quiet)
}

/// How many occasions a sound link of this fleet has in each of the windows.
pub(super) struct UsualDowns([f64; 2]);

impl UsualDowns {
    /// From the share of links that had none, which the bad ones cannot move far. A few links show nothing.
    pub fn of(links: &[Link<'_>], now: Time) -> Self {
        let counting =
            || links.iter().filter(|link| link.is_in_use() && link.pasts().any(|past| past.counts_downs));
        let all = counting().count();
        Self(WINDOWS.map(|(window, _)| {
            let calm = counting().filter(|link| since(&link.downs, now - window).is_empty()).count();
            if all < FEWEST_ALIKE * FEWEST_ALIKE { 0.0 } else { (all as f64 / calm.max(1) as f64).ln() }
        }))
    }
}

pub(super) fn downs(link: &Link<'_>, usual: &UsualDowns, from: Time, now: Time) -> Option<Sign> {
    let all = since(&link.downs, from);
    let occasions = occasions(all);
    let is_frequent = WINDOWS.iter().zip(usual.0).any(|(&(window, fewest), mean)| {
        let count = since(&occasions, now - window).len();
        count >= fewest && at_least(count, mean) < CHANCE
    });
    let bursts = || occasions.iter().filter(|occasion| occasion.count >= BURST_DOWNS);
    let has_bursts = bursts().count() >= 2
        || bursts().any(|burst| burst.count >= LONE_BURST_DOWNS && now.since(burst.at) <= LEAST_QUIET);
    ((is_frequent || has_bursts) && goes_on(&occasions, now)).then(|| downs_sign(all, now))
}

pub(super) fn downs_sign(downs: &[Event], now: Time) -> Sign {
    let (count, [first, last]) =
        (total(downs), [downs.first(), downs.last()].map(|one| one.map_or(now, |one| one.at)));
    let text = match count {
        1 => format!("went down once, {} ago", lasting(now.since(last))),
        _ => format!(
            "went down {count} times in {}, last {} ago",
            lasting(now.since(first)),
            lasting(now.since(last))
        ),
    };
    let weight = weight::HARM + weight::DOWN * count.min(MOST_WEIGHED_DOWNS) as f64;
    Sign { trouble: Trouble::Downs, end: None, remedy: Remedy::Anywhere, weight, text }
}

/// Adds each end's errors of the last week to what is usual.
pub(super) fn add_errors(fleet: &mut Fleet, links: &[Link<'_>], now: Time) {
    for link in links {
        for (end, past) in
            link.ends.iter().filter_map(|end| Some((end, end.past.filter(|past| past.counts_errors)?)))
        {
            fleet.add(
                link.view,
                end.view,
                past,
                Measure::WeeklyErrors,
                total(since(&end.errors, now - WEEK)) as f32,
            );
        }
    }
    fleet.settle();
}

pub(super) fn errors(link: &Link<'_>, position: usize, fleet: &Fleet, from: Time, now: Time) -> Option<Sign> {
    let end = &link.ends[position];
    let hours = since(&end.errors, from.max(now - WEEK));
    let usual = fleet.usual(link.view, end.view, end.past?, Measure::WeeklyErrors);
    let least =
        usual.map_or(LEAST_ERRORS_ALONE, |usual| LEAST_ERRORS.max(ERRORS_FACTOR * f64::from(usual.high)));
    // One bad hour among stray errors is not a link that keeps corrupting.
    let worst_hour = hours.iter().map(|hour| hour.count).max()?;
    let is_steady = hours.len() >= ERROR_HOURS && (total(hours) - worst_hour) as f64 >= least;
    (is_steady && goes_on(hours, now)).then(|| errors_sign(link, position, hours, now))
}

pub(super) fn errors_sign(link: &Link<'_>, position: usize, hours: &[Event], now: Time) -> Sign {
    let (count, first) = (total(hours), hours.first().map_or(now, |first| first.at));
    let text = format!(
        "{} counted {} in {}, the first {} ago",
        link.ends[position].view.name(),
        counted(count, "error"),
        counted(hours.len() as u64, "separate hour"),
        lasting(now.since(first)),
    );
    let weight = weight::HARM + weight::TENFOLD_ERRORS * (count as f64).log10() + hours.len() as f64;
    Sign { trouble: Trouble::Errors, end: Some(position), remedy: Remedy::Anywhere, weight, text }
}
