//! Whether the last work on a link has helped.

use std::time::Duration;

use fabricscope_model::Time;

use super::events::{downs_sign, errors_sign, mean_gap, occasions};
use super::link::{Link, since, total};
use super::list::{Probation, ProbationState};
use super::sign::{Sign, lasting};
use crate::rollup::Event;
use crate::tuning::MONTH;
use crate::tuning::probation::*;

pub(super) fn grace(least: Duration) -> Duration {
    GRACE.min(least / 4)
}

/// A link that failed once a week is not proved by a clean day.
fn needed(link: &Link<'_>, worked_at: Time, least: Duration) -> Duration {
    let before = |events: &[Event]| occasions(&events[..events.len() - since(events, worked_at).len()]);
    let bad_hours = |errors: &[Event]| {
        errors.iter().filter(|hour| hour.count >= STRAY_ERRORS).copied().collect::<Vec<_>>()
    };
    let troubles = link.ends.iter().map(|end| before(&bad_hours(&end.errors))).chain([before(&link.downs)]);
    let gap = troubles.filter_map(|events| mean_gap(&events)).min().unwrap_or_default();
    (GAPS * gap).min(LONGEST).max(least)
}

/// The time under load since the work, and when that reached `needed`, by the end that has seen most.
fn loaded(link: &Link<'_>, worked_at: Time, needed: Duration) -> (Duration, Option<Time>) {
    let of_end = |rows: &[(Time, Duration)]| {
        rows.iter().fold((Duration::ZERO, None), |(sum, proved_at), &(to, loaded)| {
            let sum = sum + loaded;
            (sum, proved_at.or(sum.checked_sub(needed).map(|surplus| to - surplus)))
        })
    };
    let cut_since =
        link.pasts().filter(|past| past.worked_at >= Some(worked_at.floor(Duration::from_secs(1))));
    cut_since.map(|past| of_end(&past.loaded)).max().unwrap_or_default()
}

/// Judges a link that was worked on in the last month. On probation, one down or a few errors are enough to put it
/// back on the list, and are added to its `signs`.
pub(super) fn judge(link: &Link<'_>, signs: &mut Vec<Sign>, least: Duration, now: Time) -> Option<Probation> {
    let attempt = link.attempts.last().filter(|attempt| now.since(attempt.at) <= MONTH)?.clone();
    let needed = needed(link, attempt.at, least);
    let (clean, proved_at) = loaded(link, attempt.at, needed);
    let on_probation = |events: &[Event]| -> Vec<Event> {
        let all = since(events, link.judged_from(grace(least))).iter().copied();
        all.filter(|event| proved_at.is_none_or(|proved_at| event.at <= proved_at)).collect()
    };
    // A swap on a link that had no trouble has nothing to prove against the fleet's usual noise.
    let had = |events: &[Event], least: u64| total(events) - total(since(events, attempt.at)) >= least;
    let downs = Some(on_probation(&link.downs))
        .filter(|downs| total(downs) >= if had(&link.downs, TROUBLED_DOWNS) { 1 } else { 2 });
    let errors = link.ends.iter().enumerate().filter_map(|(position, end)| {
        let hours = on_probation(&end.errors);
        hours.iter().any(|hour| hour.count >= STRAY_ERRORS).then(|| errors_sign(link, position, &hours, now))
    });
    let relapses: Vec<_> = downs.map(|downs| downs_sign(&downs, now)).into_iter().chain(errors).collect();
    for relapse in relapses {
        if signs.iter().all(|sign| sign.trouble != relapse.trouble) {
            signs.push(relapse);
        }
    }

    let is_watched =
        link.pasts().any(|past| past.counts_downs) && link.pasts().any(|past| past.counts_errors);
    let unwatched = link.ends.iter().find(|end| !end.past.is_some_and(|past| past.counts_errors));
    let caveat =
        unwatched.map(|end| format!("; the errors at {} are not read", end.view.name())).unwrap_or_default();
    let (state, text) = match (signs.first(), proved_at.filter(|_| is_watched)) {
        (Some(sign), _) => (ProbationState::Failed, format!("back on the list: {}", sign.text)),
        (None, Some(_)) => {
            (ProbationState::Verified, format!("verified: clean for {} under load{caveat}", in_hours(clean)))
        }
        (None, None) if !is_watched => (
            ProbationState::OnProbation,
            "on probation, and cannot be verified: its downs or its errors are not read".into(),
        ),
        (None, None) => {
            let text = format!(
                "on probation: clean for {} under load, of {} needed",
                in_hours(clean),
                in_hours(needed)
            );
            (ProbationState::OnProbation, text)
        }
    };
    let peer = link.ends.iter().map(|end| end.view.name()).find(|name| *name != attempt.port);
    Some(Probation {
        attempt,
        peer,
        state,
        clean_seconds: clean.as_secs(),
        needed_seconds: needed.as_secs(),
        text,
    })
}

fn in_hours(time: Duration) -> String {
    match time.as_secs() / 3600 {
        0 | 1 => lasting(time),
        hours => format!("{hours} hours"),
    }
}
