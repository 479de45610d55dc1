//! The questions that one pass of the engine over an input answers.

use std::sync::Arc;

use anyhow::anyhow;
use fabricscope_engine::Listing;
use fabricscope_history::Options;
use fabricscope_model::{Incident, State};
use fabricscope_recording::Entry;

use super::chronicle::Chronicle;
use super::player::{Player, bring_up_to_date, find};
use crate::input::Opened;
use crate::window::{Bounds, INCIDENT_MARGIN, Window};
use crate::{BadInput, Error};

/// A replay that is ready to run.
pub struct Replay {
    opened: Opened,
    rules: Option<Arc<str>>,
    listings: Arc<[Listing]>,
    /// The start of the id of the one incident that is wanted.
    wanted: Option<String>,
    /// That incident, if the input lists it.
    chosen: Option<Incident>,
    /// Whether the window ends when that incident has.
    open_ended: bool,
    /// The window that it reports on.
    pub window: Window,
}

/// The incidents that other rules are set against.
pub enum Baseline {
    /// As the collector raised them.
    Raised(Vec<Incident>),
    /// As the input's own rules give them, where no collector left its verdicts.
    RulesInForce(Vec<Incident>),
}

/// What a replay found.
pub struct Replayed {
    /// The player, at the end of the window.
    pub player: Player,
    /// The last state of each incident, in order of detection.
    pub incidents: Vec<Incident>,
    /// `None` unless other rules were given.
    pub baseline: Option<Baseline>,
}

impl Replay {
    /// A replay of `bounds`, or of the minutes around the `incident` whose id starts so, under other `rules` if any.
    pub fn new(
        opened: Opened,
        bounds: Bounds,
        incident: Option<&str>,
        rules: Option<Arc<str>>,
    ) -> Result<Self, Error> {
        let chosen =
            incident.zip(opened.raised.as_ref()).map(|(id, raised)| find(&raised.named(id), id).cloned());
        let chosen = chosen.transpose().bad_input()?;
        let window = opened.window(bounds.around(chosen.as_ref()))?;
        Ok(Self {
            opened,
            rules,
            listings: Arc::default(),
            wanted: incident.map(str::to_owned),
            chosen,
            open_ended: bounds.to.is_none(),
            window,
        })
    }

    /// The same, with these labels in place of those that the input gives the listed devices.
    pub fn with_listings(self, listings: Arc<[Listing]>) -> Self {
        Self { listings, ..self }
    }

    /// A chronicle that can follow it.
    pub fn chronicle(&self, options: Options) -> Result<Chronicle, Error> {
        Chronicle::new(&self.opened, self.window, options, None)
    }

    /// Plays it. `observe` is shown each entry once it is played, with the incidents that it changed.
    pub fn run(
        self,
        mut observe: impl FnMut(&Entry, &[Incident], &Player) -> Result<(), Error>,
    ) -> Result<Replayed, Error> {
        let Self { mut opened, rules, listings, wanted, chosen, open_ended, window } = self;
        let (raised, other_rules) = (opened.raised.take(), rules.is_some());
        let player_of = |rules| Player::new(window, rules).with_listings(listings.clone());
        let mut player = player_of(rules).with_jobs(std::mem::take(&mut opened.jobs));
        let mut in_force = (other_rules && raised.is_none()).then(|| player_of(None));
        let (mut reading, mut has_judged) = (opened.read(window, !other_rules)?, false);
        while let Some(entry) = reading.next_entry()? {
            has_judged |= matches!(&entry, Entry::Record(record) if window.has_begun(record.at));
            let changes = player.play(&entry);
            in_force.iter_mut().for_each(|in_force| drop(in_force.play(&entry)));
            observe(&entry, &changes, &player)?;
            if open_ended && chosen.as_ref().is_some_and(|incident| player.is_past(&incident.id)) {
                break;
            }
        }
        drop(reading);
        let mut incidents = player.finish();
        let Some((first, last)) = player.contents.span else {
            return Err(anyhow!("the input holds no records of this window and fabric")).bad_input();
        };
        if other_rules && !has_judged {
            return Err(anyhow!("other rules cannot be tried on this window, since all of it is thinned"))
                .bad_input();
        }

        let played = Window { from: Some(first), to: Some(last) };
        let mut before = match &mut in_force {
            Some(in_force) => in_force.finish(),
            None => raised
                .filter(|_| other_rules)
                .map(|raised| raised.during(played.from, played.to))
                .unwrap_or_default(),
        };
        if let Some(id) = &wanted {
            let known = if other_rules { &before } else { &incidents };
            let chosen = chosen.map_or_else(|| find(known, id).cloned(), Ok).bad_input()?;
            let its_time = Window { from: Some(chosen.started_at), to: chosen.ended_at };
            // Other rules or cabling may name the same fault otherwise, so all that shares its time is shown.
            let exact = !other_rules && incidents.iter().any(|incident| incident.id == chosen.id);
            for list in [&mut incidents, &mut before] {
                list.retain(
                    |incident| if exact { incident.id == chosen.id } else { its_time.touches(incident) },
                );
            }
        }
        let baseline =
            if in_force.is_some() { Baseline::RulesInForce(before) } else { Baseline::Raised(before) };
        Ok(Replayed { player, incidents, baseline: other_rules.then_some(baseline) })
    }
}

/// The incidents in and near a window: as a collector raised them, or else as a replay does.
pub fn incidents(mut opened: Opened, window: Window) -> Result<Vec<Incident>, Error> {
    let raised = opened.take_valid_raised();
    let replay = || Ok::<_, Error>(play_past(opened, window, |_, _, _| {})?.finish());
    let Some(mut raised) = raised.map(|raised| raised.during(window.from, window.to)) else {
        return replay();
    };
    if raised.iter().any(|incident| incident.state == State::Open && window.touches(incident)) {
        bring_up_to_date(&mut raised, &replay()?);
    }
    Ok(raised)
}

/// Plays a little past the window, since a fault that starts at its end is found only later.
pub(super) fn play_past(
    mut opened: Opened,
    window: Window,
    mut observe: impl FnMut(&Entry, &[Incident], &Player),
) -> Result<Player, Error> {
    let window = Window { to: window.to.map(|to| to + INCIDENT_MARGIN), ..window };
    let mut player = Player::new(window, None).with_jobs(std::mem::take(&mut opened.jobs));
    let mut reading = opened.read(window, true)?;
    while let Some(entry) = reading.next_entry()? {
        let changes = player.play(&entry);
        observe(&entry, &changes, &player);
    }
    Ok(player)
}
