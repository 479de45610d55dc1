//! Finds the terms on which a device accepts each path.

use std::time::Duration;

use tonic::Code;

use super::calls::{Call, Calls, LONGER_SECONDS, Terms};
use super::client::Refusal;
use super::dialect::{Line, Pace};
use crate::Failure;

/// A polled device cannot refuse an interval, so this stands in for its limit.
const SHORTEST_POLL: Duration = Duration::from_secs(1);

/// What came of asking for one group of paths.
#[derive(Default)]
pub(super) struct Agreement<'a> {
    pub(super) calls: Vec<Call<'a>>,
    pub(super) refused: Vec<(&'a Line, Refusal)>,
}

impl<'a> Calls<'a> {
    /// Opens as few calls as the device allows for `lines`, which share origin, target and pace.
    ///
    /// One bad path fails a whole call, so after a refusal each path is tried alone, one call at a time.
    pub(super) async fn agree(&self, lines: Vec<&'a Line>) -> Result<Agreement<'a>, Failure> {
        let pace = lines[0].every;
        let asked = Terms {
            encoding: self.encodings[0],
            interval: (pace != Pace::Change).then(|| self.first_interval(pace)),
        };
        let refusal = match self.open(&lines, asked, None).await? {
            Ok(call) => return Ok(Agreement { calls: vec![call], refused: Vec::new() }),
            Err(refusal) => refusal,
        };
        let mut verdicts = Vec::new();
        for &line in &lines {
            verdicts.push(match lines.len() == 1 || refusal.is_busy() {
                true => Err(refusal.clone()),
                false => self.open(&[line], asked, None).await?.map(|_| asked),
            });
        }
        let mut known = verdicts.iter().find_map(|verdict| verdict.as_ref().ok().copied());
        let (mut agreement, mut accepted) = (Agreement::default(), Vec::<(Terms, Vec<&Line>)>::new());
        for (line, verdict) in lines.into_iter().zip(verdicts) {
            let verdict = match verdict {
                Err(refusal) => self.other_terms(line, asked, known, refusal).await?,
                fine => fine,
            };
            match verdict {
                Ok(terms) => match accepted.iter_mut().find(|(same, _)| *same == terms) {
                    Some((_, lines)) => lines.push(line),
                    None => accepted.push((terms, vec![line])),
                },
                Err(refusal) => agreement.refused.push((line, refusal)),
            }
            known = known.or(accepted.first().map(|(terms, _)| *terms));
        }
        for (terms, lines) in accepted {
            match self.open(&lines, terms, None).await? {
                Ok(call) => agreement.calls.push(call),
                Err(refusal) => {
                    agreement.refused.extend(lines.into_iter().map(|line| (line, refusal.clone())))
                }
            }
        }
        Ok(agreement)
    }

    /// Looks for terms on which a refused path is accepted. `known` are terms that a path beside it got.
    async fn other_terms(
        &self,
        line: &'a Line,
        asked: Terms,
        known: Option<Terms>,
        refusal: Refusal,
    ) -> Result<Result<Terms, Refusal>, Failure> {
        let for_the_path = matches!(refusal.code, Code::NotFound | Code::PermissionDenied);
        if for_the_path || refusal.is_busy() || refusal.is_too_large() {
            return Ok(Err(refusal));
        }
        let wanted = self.first_interval(line.every);
        let longer = LONGER_SECONDS.map(Duration::from_secs).into_iter().filter(|&longer| longer > wanted);
        let mut intervals = vec![asked.interval];
        intervals.extend(known.map(|known| known.interval));
        intervals.extend([wanted].into_iter().chain(longer).map(Some));
        // On-change is a stream too, and costs a polled device as much as sampling does.
        if !self.dialect.polled {
            intervals.push(None);
        }
        let encodings = known.map_or_else(|| self.encodings.clone(), |known| vec![known.encoding]);
        let (mut tried, mut last) = (vec![asked], refusal.clone());
        for encoding in encodings {
            for &interval in &intervals {
                let terms = Terms { encoding, interval };
                // The specification's code for a bad interval is also what some devices say to a bad path.
                let too_fast =
                    last.mentions("interval") || (last.code == Code::InvalidArgument && known != Some(asked));
                let pointless = match interval {
                    _ if Some(terms) == known => false,
                    Some(interval) => interval > wanted && !too_fast,
                    None => known.is_some() && !last.mentions("mode"),
                };
                let same_encoding = tried.last().is_some_and(|last| last.encoding == encoding);
                if pointless || tried.contains(&terms) || (same_encoding && last.mentions("encoding")) {
                    continue;
                }
                match self.open(&[line], terms, None).await? {
                    Ok(_) => return Ok(Ok(terms)),
                    // That says nothing of these terms, and the next ones would be worse.
                    Err(busy) if busy.is_busy() => return Ok(Err(busy)),
                    Err(refusal) => last = refusal,
                }
                tried.push(terms);
            }
        }
        Ok(Err(refusal))
    }

    /// The interval to ask for first.
    fn first_interval(&self, pace: Pace) -> Duration {
        let shortest = if self.dialect.polled { SHORTEST_POLL } else { Duration::ZERO };
        self.interval(pace).max(shortest)
    }
}
