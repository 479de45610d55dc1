//! One device's points, read through the profile that explains the most of their names.

use std::sync::Arc;

use fabricscope_model::{Name, Signal};
use hashbrown::HashMap;

use super::advice::Collector;
use super::keys::{is_of_an_entry, place};
use super::patterns::{Fit, Pattern};
use crate::gnmi::device::{Device, Place};
use crate::gnmi::dialect::{Action, Dialect, Hole, Join, Rule};
use crate::gnmi::identify::FALLBACK;
use crate::points::{Known, LeftOut, Point, Reason, Round, Vocabulary, flattened};
use crate::profile::{Output, Profile, Raw, Shelf};
use crate::{Failure, Feed};

/// Labels can change without end, so what is remembered of a device's series is forgotten at this many.
const MOST_SERIES: usize = 1_000_000;

type Fits<'a> = Arc<[Fit<'a>]>;

/// The names that gnmic and Telegraf make of gNMI paths.
pub(crate) struct GnmiNames<'a> {
    feed: &'a Feed,
    /// Of two that explain as much, the later is chosen.
    profiles: Vec<&'a Profile<Dialect>>,
    patterns: Vec<Arc<Pattern<'a>>>,
}

impl<'a> GnmiNames<'a> {
    pub(crate) fn new(shelf: &'a Shelf<Dialect>, feed: &'a Feed) -> Self {
        let mut profiles: Vec<_> = shelf.allowed(feed.target().profile.as_deref()).collect();
        profiles.sort_by_key(|profile| (profile.custom, profile.name == FALLBACK));
        Self { feed, patterns: Pattern::all(&profiles), profiles }
    }

    /// Credits each profile that puts the point on one of its ports with the words that it explains.
    fn vote(&self, words_explained: &mut [usize], known: &Known<Fits<'a>>) {
        for (profile, words) in words_explained.iter_mut().enumerate().filter(|(_, words)| **words == 0) {
            let Ok((fit, spot)) = place(&known.meaning, profile, &known.point) else { continue };
            let names_a_port = fit.pattern.rule.owner == Some(Hole::Port);
            if !names_a_port || self.profiles[profile].dialect.ports.name(&spot.owner).is_some() {
                *words = fit.words;
            }
        }
    }

    fn best_profile(&self, reader: &Reader<'a>) -> Option<usize> {
        let score = |profile: &usize| reader.votes.values().map(|words| words[*profile]).sum::<usize>();
        (0..self.profiles.len()).max_by_key(score).filter(|best| score(best) > 0)
    }
}

/// Where a series' values go.
#[derive(Clone, Copy)]
struct Route<'a> {
    place: Place,
    rule: &'a Rule,
    leaf: &'a str,
}

/// A device under one profile.
struct Chosen<'a> {
    profile: usize,
    device: Device<'a>,
    routes: HashMap<u64, Result<Route<'a>, Option<Reason>>>,
}

impl<'a> Chosen<'a> {
    fn route(&mut self, known: &Known<Fits<'a>>) -> Result<Route<'a>, Option<Reason>> {
        if self.routes.len() >= MOST_SERIES {
            self.routes.clear();
        }
        *self.routes.entry(known.series).or_insert_with(|| {
            let (Fit { pattern, .. }, spot) = place(&known.meaning, self.profile, &known.point)?;
            let leaf = pattern.elements.last().map_or("", |element| element.name);
            Ok(Route { place: self.device.place_of(&spot), rule: pattern.rule, leaf })
        })
    }
}

pub(crate) struct Reader<'a> {
    name: Name,
    collector: Option<Collector>,
    /// For each name, how many of its words each profile explains.
    votes: HashMap<Name, Vec<usize>>,
    chosen: Option<Chosen<'a>>,
    /// A stream's texts. They may never come again, and another profile would need them.
    texts: HashMap<u64, Known<Fits<'a>>>,
}

/// A page has only numbers, so gnmic gives a text as 1, with the text in a label named after the leaf.
fn value<'p>(point: &'p Point, leaf: &str) -> &'p str {
    let labelled = || {
        let (name, leaf) = (flattened(&point.name), flattened(leaf));
        let is_its_text = |label: &String| label.ends_with(&leaf) && name.ends_with(label);
        point.labels.iter().rfind(|(label, _)| is_its_text(label)).map(|(_, text)| text.as_str())
    };
    (&*point.value == "1").then(labelled).flatten().unwrap_or(&point.value)
}

/// Sites turn a link's state into a number. That goes back to the word which the profile maps to the same number.
fn reworded<'v>(rule: &'v Rule, value: &'v str) -> Result<&'v str, Reason> {
    let Action::Map(mapping) = &rule.action else { return Ok(value) };
    let is_state = matches!(mapping.to, Output::Signal(Signal::LinkUp | Signal::AdminUp));
    let is_worded = is_state && !mapping.values.is_empty() && !mapping.values.contains_key(value);
    let Some(code) = value.parse::<i64>().ok().filter(|_| is_worded) else { return Ok(value) };
    let word = mapping.values.iter().find(|(_, meant)| meant.as_integer() == Some(code));
    word.map(|(word, _)| word.as_str()).ok_or(Reason::Code)
}

type Routed<'a, 'p> = (Route<'a>, &'p Point, &'p str);

/// A page may list one place several times: for two subscriptions, or under labels that have since changed.
fn one_value_a_place<'a, 'p>(all: Vec<Routed<'a, 'p>>, left_out: &mut LeftOut<'_>) -> Vec<Routed<'a, 'p>> {
    let (mut kept, mut positions) = (Vec::<Routed<'_, '_>>::new(), HashMap::new());
    for new @ (route, point, value) in all {
        let position = *positions.entry(route.place).or_insert(kept.len());
        let Some((_, old_point, old_value)) = kept.get_mut(position) else {
            kept.push(new);
            continue;
        };
        let count = |value| Raw::Text(value).count().filter(|_| route.rule.is_cumulative());
        // Of two leaves that end alike, the shorter is the profile's.
        let merit = |point: &Point, value| (std::cmp::Reverse(point.name.len()), point.stamp, count(value));
        let is_state = route.rule.is_lasting() && *old_value != value;
        match merit(point, value).cmp(&merit(old_point, old_value)) {
            std::cmp::Ordering::Greater => kept[position] = new,
            std::cmp::Ordering::Equal if is_state => {
                left_out.add(Reason::Conflict, point);
                *old_value = "";
            }
            _ => {}
        }
    }
    kept
}

impl<'a> Vocabulary for GnmiNames<'a> {
    type Meaning = Fits<'a>;
    type Reader = Reader<'a>;

    fn meaning(&self, name: &str) -> Option<Fits<'a>> {
        let flat = flattened(name).to_lowercase();
        let fits: Fits<'a> = self.patterns.iter().filter_map(|pattern| pattern.fit(name, &flat)).collect();
        // On a page, a last word such as `mtu` or `bytes` would claim the metrics of any program.
        fits.iter().any(|fit| fit.stands_alone || name.contains('/')).then_some(fits)
    }

    fn is_counter(&self, fits: &Fits<'a>) -> bool {
        fits.iter().max_by_key(|fit| fit.words).is_some_and(|fit| fit.pattern.rule.is_cumulative())
    }

    fn names_device(&self, fits: &Fits<'a>) -> bool {
        host_name(fits).is_some()
    }

    fn device<'p>(&self, point: &'p Point) -> Option<&'p str> {
        point.any_label(&["source", "device", "device_name", "switch", "hostname", "target"])
    }

    fn reported_name<'p>(&self, fits: &Fits<'a>, point: &'p Point) -> Option<&'p str> {
        let leaf = host_name(fits).filter(|_| !is_of_an_entry(point))?.pattern.elements.last()?.name;
        Some(value(point, leaf)).filter(|name| Raw::Text(name).number().is_none())
    }

    fn reader(&self, name: Name, _: &str) -> Reader<'a> {
        Reader { name, collector: None, votes: HashMap::new(), chosen: None, texts: HashMap::new() }
    }

    fn read(
        &self,
        reader: &mut Reader<'a>,
        Round { mut points, stamp, is_page }: Round<Fits<'a>>,
        left_out: &mut LeftOut<'_>,
    ) -> Result<(), Failure> {
        let mut has_new_series = false;
        for known in &points {
            if reader.chosen.as_ref().is_none_or(|chosen| !chosen.routes.contains_key(&known.series)) {
                let votes = reader.votes.entry(known.point.name.clone());
                self.vote(votes.or_insert_with(|| vec![0; self.profiles.len()]), known);
                reader.collector.get_or_insert_with(|| Collector::of(&known.point));
                has_new_series = true;
            }
            let is_text = !is_page && Raw::Text(&known.point.value).number().is_none();
            if is_text && reader.texts.len() < MOST_SERIES {
                reader.texts.insert(known.series, known.clone());
            }
        }
        let best = has_new_series.then(|| self.best_profile(reader)).flatten();
        if let Some(profile) =
            best.filter(|&best| reader.chosen.as_ref().is_none_or(|old| old.profile != best))
        {
            let device = Device::imported(self.profiles[profile], reader.name.clone(), self.feed);
            let old = reader.chosen.replace(Chosen { profile, device, routes: HashMap::new() });
            old.map(|old| old.device.retire()).transpose()?;
            let mut earlier: Vec<_> = reader.texts.values().cloned().collect();
            earlier.retain(|text| points.iter().all(|known| known.series != text.series));
            earlier.sort_by(|a, b| (a.point.stamp, &a.point.labels).cmp(&(b.point.stamp, &b.point.labels)));
            points.splice(..0, earlier);
        }
        let Some(chosen) = &mut reader.chosen else {
            for Known { point, meaning, .. } in &points {
                let mut reasons =
                    (0..self.profiles.len()).filter_map(|at| place(meaning, at, point).err()?);
                reasons.next().map_or_else(|| (), |reason| left_out.add(reason, point));
            }
            return Ok(());
        };
        let mut routed = Vec::with_capacity(points.len());
        for known @ Known { point, .. } in &points {
            match chosen.route(known) {
                Ok(route) => {
                    let value = reworded(route.rule, value(point, route.leaf));
                    routed.push((route, point, value.map_err(|why| left_out.add(why, point)).unwrap_or("")));
                }
                Err(Some(reason)) => left_out.add(reason, point),
                Err(None) => left_out.pass_over(),
            }
        }
        let routed = if is_page { one_value_a_place(routed, left_out) } else { routed };
        chosen.device.import(routed.into_iter().map(|(route, _, value)| (route.place, value)), stamp)
    }

    fn kind<'r>(&'r self, reader: &'r Reader<'a>) -> Option<(&'r str, &'r str)> {
        Some((reader.collector?.name(), &self.profiles[reader.chosen.as_ref()?.profile].name))
    }

    fn advice(&self, reader: &Reader<'a>) -> Option<String> {
        let Chosen { profile, device, .. } = reader.chosen.as_ref()?;
        Some(reader.collector?.advice(self.profiles[*profile], |line| device.has_value_under(&line.path)))
    }
}

/// On a page, a neighbour's `system-name` ends as NX-OS's `/System/name` does, so only the best fit counts.
fn host_name<'f, 'a>(fits: &'f [Fit<'a>]) -> Option<&'f Fit<'a>> {
    let best = fits.iter().max_by_key(|fit| fit.words)?;
    (best.stands_alone && matches!(best.pattern.rule.action, Action::Join(Join::Hostname))).then_some(best)
}
