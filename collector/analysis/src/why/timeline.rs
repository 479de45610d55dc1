//! What happened, set against the end of the job.

use fabricscope_model::Time;

use super::weigh::Weighed;
use super::{Moment, Subject, Verdict};

/// The most incidents, and the most suffering NICs, that the timeline follows.
const MOST_FOLLOWED: usize = 3;

pub(super) fn timeline(subject: &Subject, verdict: &Verdict, causes: &[Weighed]) -> Vec<Moment> {
    let mut events = Vec::<(Time, String)>::new();
    if let Some(job) = &subject.job {
        events.push((job.started_at, format!("job {} started", job.id)));
    }
    for Weighed { incident, touch, .. } in causes.iter().take(MOST_FOLLOWED) {
        events.push((touch.root.started_at, format!("{} began at {}", incident.kind, touch.root)));
        events.extend(
            touch.root.ended_at.map(|end| (end, format!("last sign of {} at {}", incident.kind, touch.root))),
        );
    }
    for one in verdict.suffering.iter().take(MOST_FOLLOWED) {
        events.push((one.started_at, format!("{} {} {} from here on", one.host, one.port, one.text)));
    }
    if let Some((at, failure)) = verdict.failure.as_ref().and_then(|failure| Some((failure.at?, failure))) {
        let host = failure.local.host.as_deref().unwrap_or("a host");
        events.push((at, format!("NCCL logged error {} on {host}", failure.status)));
    }
    let ending = subject
        .job
        .as_ref()
        .and_then(|job| Some((job.ended_at?, format!("job {} ended: {}", job.id, job.state))));
    let end = ending.as_ref().map(|ending| ending.0).or(subject.death()).unwrap_or(verdict.to);
    events.extend(ending);
    events.sort_by_key(|event| event.0);
    let moment = |(at, text): (Time, String)| Moment {
        at,
        seconds_from_end: (at.seconds().floor() - end.seconds().floor()) as i64,
        text,
    };
    events.into_iter().map(moment).collect()
}
