//! A verdict in words.

use fabricscope_jobs::{Effect, Way};

use super::felt::{Pause, Signs};
use super::weigh::Weighed;
use super::{Answer, Subject, Verdict, Weight};
use crate::nccl::{Failure, Stage};

/// Why an incident is listed.
pub(super) fn reason(one: &Weighed, window_end: fabricscope_model::Time) -> String {
    let place = match one.touch.way {
        Way::Own => "It is on these hosts, their links or their switch",
        Way::Spread => "It spread to these hosts' links",
        Way::Path => "It is on a path between these hosts",
        Way::Elsewhere => "It is on no known path between these hosts",
    };
    let felt = match (one.felt.signs, one.effect) {
        (Signs::Suffering, _) => ", and their NICs suffered meanwhile",
        _ if one.reached_only_as_slight_pause() => ", though their NICs were paused little more than usual",
        _ if one.felt.pause >= Pause::Risen => ", and their NICs were paused more meanwhile",
        (Signs::None, _) => ", though their NICs counted no sign of it",
        (_, Effect::Risk) => ", and is not known to have lost a packet",
        _ => "",
    };
    let timing = match one.near_death {
        _ if one.touch.root.started_at > window_end => {
            " It was first seen at the reading after the end, and may have begun before it."
        }
        false => " It was over long before the job was, and does not explain its end.",
        true => "",
    };
    format!("{place}{felt}.{timing}")
}

/// The answer, in a sentence or two.
pub(super) fn summary(subject: &Subject, verdict: &Verdict, likeliest: Option<&Weighed>) -> String {
    let whom = subject.job.as_ref().map_or("these hosts".to_owned(), |job| format!("job {}", job.id));
    let place = likeliest.map(|one| one.touch.root.to_string()).unwrap_or_default();
    let log_shows_loss = verdict.failure.as_ref().is_some_and(Failure::is_loss);
    let lacks_nics = verdict.figures.as_ref().is_none_or(|figures| figures.nics_reporting < figures.hosts);
    match (verdict.answer, likeliest.filter(|one| one.weight == Weight::Possible)) {
        (Answer::Yes, _) => format!("Yes: the network hurt {whom}. The likeliest cause is at {place}."),
        (Answer::No, _) if lacks_nics => format!(
            "No, as far as the switches show: the network did not hurt {whom}. Loss that only a NIC counts would not show."
        ),
        (Answer::No, _) => format!(
            "No: the network did not hurt {whom}. The hosts and the paths between them were observed and clean."
        ),
        (_, Some(_)) => format!("Cannot tell: an incident at {place} may have hurt {whom}."),
        _ if !verdict.suffering.is_empty() => {
            format!("Cannot tell: NICs of {whom} suffered, and no cause is in sight.")
        }
        _ if log_shows_loss => {
            "Cannot tell: the log shows that packets went unanswered, and no cause is in sight.".into()
        }
        _ => format!("Cannot tell: not all that {whom} used was observed throughout."),
    }
}

/// What a log's error suggests, where no incident explains it.
pub(super) fn advice(failure: &Failure) -> Option<&'static str> {
    failure.is_loss().then_some(match failure.stage {
        Stage::Launch => {
            "The log shows no training step before the error. A failure at launch suggests routing between the two \
             NICs or a wrong GID index (NCCL_IB_GID_INDEX), which no counter shows."
        }
        Stage::MidRun => {
            "The job failed in mid-run. A far process that dies gives the same error, so read the far host's part of \
             the log, and its kernel's."
        }
        Stage::Unknown => {
            "The log does not show how far the job had come. At launch this error suggests routing or a wrong GID \
             index; in mid-run, a far process that died."
        }
    })
}
