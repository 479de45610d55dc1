//! Reads a stretch of time in pieces, each as long as keeps its answer small.

use std::time::Duration;

use fabricscope_model::Time;

use super::api::{Api, Series};
use crate::{Failure, FailureKind};

const MILLISECOND: Duration = Duration::from_millis(1);
/// Each query's length adapts to the answers, which keeps them near this many samples.
const SAMPLES_A_QUERY: usize = 400_000;
const SHORTEST_QUERY: Duration = Duration::from_secs(1);
const FIRST_QUERY: Duration = Duration::from_secs(30);
/// An answer's size says nothing of the hours after an empty stretch.
const LONGEST_QUERY: Duration = Duration::from_secs(900);

pub(super) struct Range {
    read_to: Time,
    length: Duration,
}

impl Range {
    pub(super) fn after(start: Time) -> Self {
        Self { read_to: start.floor(MILLISECOND), length: FIRST_QUERY }
    }

    pub(super) fn read_to(&self) -> Time {
        self.read_to
    }

    /// The next piece. `None` once `to` has been reached.
    pub(super) async fn next(
        &mut self,
        api: &Api,
        names: &[String],
        to: Time,
    ) -> Result<Option<Vec<Series>>, Failure> {
        let (start, to) = (self.read_to, to.floor(MILLISECOND));
        while self.read_to < to {
            let end = to.min(start + self.length);
            let mut answer = match api.samples(names, end, end.since(start)).await {
                Err(failure) if failure.kind == FailureKind::Limit && end.since(start) > SHORTEST_QUERY => {
                    self.resize(end.since(start) / 2);
                    continue;
                }
                answer => answer?,
            };
            // Before version 3, a range includes its start.
            answer.iter_mut().for_each(|series| series.samples.retain(|(at, _)| *at > start));
            let samples: usize = answer.iter().map(|series| series.samples.len()).sum();
            self.resize(if samples < SAMPLES_A_QUERY { 2 * self.length } else { self.length / 2 });
            self.read_to = end;
            return Ok(Some(answer));
        }
        Ok(None)
    }

    fn resize(&mut self, length: Duration) {
        self.length = Duration::from_secs(length.as_secs()).clamp(SHORTEST_QUERY, LONGEST_QUERY);
    }
}
