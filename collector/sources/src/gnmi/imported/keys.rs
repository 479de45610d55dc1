//! Finds a path's keys among a point's labels, and so the one place that the point belongs to.

use super::patterns::{Fit, Pattern};
use crate::gnmi::device::Spot;
use crate::gnmi::dialect::{Captures, Hole, Template, unqualified};
use crate::points::{Point, Reason, flattened};

/// What sites rename a port's key to, and what other releases call it.
const PORT_LABELS: [&str; 9] = [
    "interface_name",
    "interface_interface_id",
    "interface_id",
    "interface",
    "ifName",
    "ifname",
    "if_name",
    "port",
    "name",
];
const INDEX_LABELS: [&str; 3] = ["priority", "queue", "lane"];
/// A label that is one of these, or ends in one, keys a list.
const LIST_KEYS: [&str; 5] = ["index", "priority", "queue", "queue_name", "queue_number"];

/// The labels of one point, and which of them have been taken for keys.
struct Keys<'p> {
    point: &'p Point,
    used: Vec<&'p str>,
}

impl<'p> Keys<'p> {
    fn take(&mut self, fits: impl Fn(&str) -> bool) -> Option<&'p str> {
        let mut unused = self.point.labels.iter().filter(|(name, _)| !self.used.contains(&name.as_str()));
        let (name, value) = unused.find(|(name, _)| fits(name))?;
        self.used.push(name);
        Some(value)
    }

    /// gnmic writes `element_key`. Telegraf writes `key`, and the whole path before a second key of that name.
    fn take_key(&mut self, element: &str, key: &str) -> Option<&'p str> {
        let (key, in_full) = (flattened(key), flattened(&format!("{element}_{key}")));
        let after_path = format!("_{in_full}");
        (self.take(|name| name == in_full))
            .or_else(|| self.take(|name| name.ends_with(&after_path)))
            .or_else(|| self.take(|name| name == key))
    }

    fn take_renamed(&mut self, hole: Hole) -> Option<&'p str> {
        let names = match hole {
            Hole::Port | Hole::Alias => &PORT_LABELS[..],
            _ if hole.is_index() => &INDEX_LABELS,
            _ => &[],
        };
        names.iter().find_map(|wanted| self.take(|name| name == *wanted))
    }

    /// Whether a label that no key has taken shows the point to be of a smaller thing, such as a subinterface.
    fn has_stray_key(&mut self) -> bool {
        let is_key =
            |name: &str, key| name.strip_suffix(key).is_some_and(|s| s.is_empty() || s.ends_with('_'));
        self.take(|name| name != "if_index" && LIST_KEYS.iter().any(|key| is_key(name, *key))).is_some()
    }
}

/// Whether a label shows the point to be of a port or of another entry of a list, and not of the whole device.
pub(super) fn is_of_an_entry(point: &Point) -> bool {
    let mut keys = Keys { point, used: Vec::new() };
    keys.take_renamed(Hole::Port).is_some() || keys.has_stray_key()
}

/// Why a point does not belong to a path.
enum Misfit {
    /// It is of something else.
    Other,
    Unsure(Reason),
}

/// Whether Telegraf's `path` label, which is where the device's message began, lies on the pattern's path.
fn lies_on(pattern: &Pattern<'_>, path: &str) -> bool {
    let names = path.split('/').filter(|name| !name.is_empty() && !name.ends_with(':'));
    let mut elements = pattern.elements.iter();
    names.map(unqualified).all(|name| {
        let template = elements.next().and_then(|element| element.name.parse::<Template>().ok());
        template.is_some_and(|template| template.matches(name))
    })
}

/// Also gives the number of labels that were used.
fn locate(fit: &Fit<'_>, point: &Point) -> Result<(Spot, usize), Misfit> {
    let Fit { pattern, is_whole, .. } = fit;
    match point.label("path").filter(|_| !is_whole) {
        Some(path) if !lies_on(pattern, path) => return Err(Misfit::Other),
        None if !fit.stands_alone => return Err(Misfit::Other),
        _ => {}
    }
    let (mut keys, mut captures) = (Keys { point, used: Vec::new() }, Captures::new());
    for element in &pattern.elements {
        for (key, template) in element.keys {
            match keys.take_key(element.name, key) {
                Some(value) if template.capture(value, &mut captures) => {}
                None if template.holes().next().is_some() => {}
                _ => return Err(Misfit::Other),
            }
        }
    }
    let mut fill = |hole: Option<Hole>, named: &Option<String>| {
        let Some(hole) = hole else { return Ok(String::new()) };
        let keyed = captures.iter().find(|(found, _)| *found == hole).map(|(_, text)| *text);
        let text = named.as_deref().or(keyed).or_else(|| keys.take_renamed(hole));
        text.map(str::to_owned).ok_or(Misfit::Unsure(Reason::NoPort))
    };
    let (owner, index) = (fill(pattern.rule.owner, &fit.owner)?, fill(pattern.rule.index, &fit.index)?);
    if !is_whole && keys.has_stray_key() {
        return Err(Misfit::Unsure(Reason::Ambiguous));
    }
    let entry = captures.iter().filter(|(hole, _)| *hole == Hole::Any).map(|(_, text)| *text).collect();
    Ok((Spot { node: pattern.node, owner, index, entry }, keys.used.len()))
}

/// The best of one profile's fits, with its place. An error with no reason means that the point is of something else.
pub(super) fn place<'f, 'a>(
    fits: &'f [Fit<'a>],
    profile: usize,
    point: &Point,
) -> Result<(&'f Fit<'a>, Spot), Option<Reason>> {
    let (mut placed, mut doubt) = (Vec::new(), None);
    for fit in fits.iter().filter(|fit| fit.pattern.profile == profile) {
        match locate(fit, point) {
            Ok((spot, keys)) => placed.push(((fit.words, keys), fit, spot)),
            Err(Misfit::Unsure(reason)) => doubt = doubt.max(Some((fit.words, reason))),
            Err(Misfit::Other) => {}
        }
    }
    placed.sort_by_key(|(merit, ..)| *merit);
    let (merit, fit, spot) = placed.pop().ok_or(doubt.map(|(_, reason)| reason))?;
    let output = |fit: &Fit<'_>| fit.pattern.rule.action.output();
    let has_rival = placed.iter().any(|(other, rival, _)| *other == merit && output(rival) != output(fit));
    match doubt.filter(|(words, _)| *words > fit.words) {
        Some((_, reason)) => Err(Some(reason)),
        None if has_rival => Err(Some(Reason::Ambiguous)),
        None => Ok((fit, spot)),
    }
}
