//! The questions about hosts and links that a replay answers.

use std::path::Path;
use std::sync::Arc;

use fabricscope_engine::LinkView;
use fabricscope_history::{Health, Options};
use fabricscope_jobs::{Jobs, Wiring};
use fabricscope_model::{Cable, Incident};
use fabricscope_recording::Entry;

use super::chronicle::Chronicle;
use super::player::Player;
use super::question::play_past;
use super::review::{Review, Reviewed};
use crate::audit::{self, Audit};
use crate::drain::{self, DrainList};
use crate::input::Opened;
use crate::why::{Question, Tally, Verdict};
use crate::window::Window;
use crate::{BadInput, Error, Observed};

/// Did the network hurt this job, or these hosts?
pub fn why(opened: Opened, question: Question) -> Result<Verdict, Error> {
    let jobs = Jobs::default();
    jobs.update(opened.jobs.iter().cloned());
    let subject = question.subject(&jobs.all(), opened.span).map_err(anyhow::Error::msg).bad_input()?;
    // A window that the input does not hold is no mistake here: the answer is "cannot tell".
    let window = opened.fill(subject.window);
    let mut tally = Tally::new(window);
    let reviewed = review(opened, window, |entry| tally.follow(entry))?;
    let window = reviewed.past.window(window.from, window.to);
    let (verdict, _) =
        reviewed.observed().why(subject, window, |_| Ok(tally)).map_err(anyhow::Error::msg).bad_input()?;
    Ok(verdict)
}

/// Which hosts are at fault at the end of the window?
pub fn drain_list(opened: Opened, window: Window, question: &drain::Question) -> Result<DrainList, Error> {
    if let Some(why) = opened.thinned_end(window) {
        return Ok(DrainList {
            refusal: Some(format!("It cannot be told, since {why}")),
            ..DrainList::default()
        });
    }
    Ok(review(opened, window, |_| {})?.observed().drain_list(question))
}

/// Which port is cabled to which at the end of the window?
pub fn cabling(opened: Opened, window: Window) -> Result<Vec<Cable>, Error> {
    Ok(review(opened, window, |_| {})?.past.last_links.iter().filter_map(LinkView::cable).collect())
}

/// Which links should be serviced at the end of the window? `keep_in` is a data folder whose history is added to.
pub fn repairs(
    opened: Opened,
    window: Window,
    options: Options,
    keep_in: Option<&Path>,
) -> Result<Health, Error> {
    refuse_thinned_end(&opened, window)?;
    let chronicle = Chronicle::new(&opened, window, options, keep_in)?;
    Ok(chronicled(opened, chronicle, |_, _, _| {})?.0)
}

/// Is the fabric fit to hand over at the end of the window?
pub fn audit(opened: Opened, window: Window, question: &audit::Question) -> Result<Audit, Error> {
    refuse_thinned_end(&opened, window)?;
    let (chronicle, mut review) =
        (Chronicle::new(&opened, window, Options::default(), None)?, Review::new(window));
    let (health, player) =
        chronicled(opened, chronicle, |entry, _, player| review.follow(entry, &[], player))?;
    let Reviewed { fabric, past, .. } = review.finish(&player, Vec::new());
    Ok(audit::audit(past.to, &past.links, &fabric.table.snapshot(), &health.finished, question))
}

fn refuse_thinned_end(opened: &Opened, window: Window) -> Result<(), Error> {
    let refusal = |why| Err(anyhow::anyhow!("{why}; give a later --to")).bad_input();
    opened.thinned_end(window).map_or(Ok(()), refusal)
}

/// Plays as much as the chronicle needs. `observe` is shown each entry once it is played.
fn chronicled(
    mut opened: Opened,
    mut chronicle: Chronicle,
    mut observe: impl FnMut(&Entry, &[Incident], &Player),
) -> Result<(Health, Player), Error> {
    let mut player = Player::new(chronicle.to_play, None).with_jobs(std::mem::take(&mut opened.jobs));
    let mut reading = opened.read(chronicle.to_play, true)?;
    while let Some(entry) = reading.next_entry()? {
        let changes = player.play(&entry);
        chronicle.follow(&entry, &changes, &player)?;
        observe(&entry, &changes, &player);
    }
    let incidents = player.finish();
    Ok((chronicle.finish(&player, &incidents)?.0, player))
}

/// The fabric as a replay of the window leaves it. `observe` is shown the entries of that fabric.
fn review(opened: Opened, window: Window, mut observe: impl FnMut(&Entry)) -> Result<Reviewed, Error> {
    let mut review = Review::new(window);
    let mut player = play_past(opened, window, |entry, changes, player| {
        review.follow(entry, changes, player);
        if !matches!(entry, Entry::Record(record) | Entry::InForce(record) if review.fabric() != Some(&record.origin.fabric))
        {
            observe(entry);
        }
    })?;
    let incidents = player.finish();
    Ok(review.finish(&player, incidents))
}

impl Reviewed {
    fn observed(&self) -> Observed<'_> {
        let Self { fabric, coverage, past } = self;
        Observed {
            fabric,
            wiring: Arc::new(Wiring::new(&past.links)),
            coverage,
            now: past.to,
            abstention: None,
        }
    }
}
