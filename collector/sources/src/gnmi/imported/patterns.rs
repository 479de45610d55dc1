//! Fits a metric's name to the paths of the profiles, from its end backwards.
//!
//! What stands before a path is the site's prefix. A name may also hold only the path's last elements.

use std::sync::Arc;

use crate::gnmi::dialect::{Captures, Dialect, Element, Hole, NodeId, Rule, Template};
use crate::points::{flattened, words};
use crate::profile::Profile;

/// The first words of the YANG modules that a page's names may hold between two elements.
const MODULE_MAKERS: [&str; 11] =
    ["openconfig", "oc", "arista", "srl", "nvidia", "cumulus", "junos", "jnx", "cisco", "sonic", "ietf"];
const MOST_MODULE_WORDS: usize = 7;
/// A port that stands in a name may have this many more parts, as `Ethernet1/2/3` has.
const MOST_PORT_PARTS: usize = 2;
/// A part of a path with fewer words than this, such as `bytes`, ends too many other names.
const FEWEST_TELLING_WORDS: usize = 2;

/// One element of a path, as a page spells it.
struct Spelling {
    template: Template,
    words: usize,
    has_port: bool,
}

impl Spelling {
    /// `None` for an element that a name cannot be searched for.
    fn new(element: &Element<'_>) -> Option<Self> {
        let template =
            element.name.parse::<Template>().ok()?.respelled(|text| flattened(text).to_lowercase());
        if template.holes().any(|hole| matches!(hole, Hole::Object | Hole::Profile)) {
            return None;
        }
        let words = template.outline().split('_').count();
        let has_port = template.holes().any(Hole::is_owner);
        Some(Self { template, words, has_port })
    }

    /// What is left of `text` if it ends with this element.
    fn strip<'t>(&self, text: &'t str, captures: &mut Captures<'t>) -> Option<&'t str> {
        let text = text.trim_end_matches('_');
        let lengths = if self.has_port { 1 + MOST_PORT_PARTS } else { 1 };
        word_starts(text).skip(self.words - 1).take(lengths).find_map(|start| {
            let mut found = Captures::new();
            let fits = self.template.capture(&text[start..], &mut found) && found.iter().all(is_plausible);
            fits.then(|| captures.extend(found)).map(|()| &text[..start])
        })
    }

    /// The same, where a module's name may follow the element.
    fn strip_before_module<'t>(&self, text: &'t str, captures: &mut Captures<'t>) -> Option<&'t str> {
        let text = text.trim_end_matches('_');
        let is_module =
            |start: &usize| words(&text[*start..]).next().is_some_and(|w| MODULE_MAKERS.contains(&w));
        let modules = word_starts(text).take(MOST_MODULE_WORDS).filter(is_module);
        std::iter::once(text.len()).chain(modules).find_map(|end| self.strip(&text[..end], captures))
    }
}

fn is_plausible(&(hole, text): &(Hole, &str)) -> bool {
    match hole {
        Hole::Any => text.bytes().all(|byte| byte.is_ascii_digit()),
        _ if hole.is_owner() => {
            text.starts_with(char::is_alphabetic) && text.ends_with(|c: char| c.is_ascii_digit())
        }
        _ => true,
    }
}

/// Where each word starts, from the last.
fn word_starts(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    (0..bytes.len()).rev().filter(move |&at| bytes[at] != b'_' && (at == 0 || bytes[at - 1] == b'_'))
}

/// One path of one profile.
pub(super) struct Pattern<'a> {
    /// The profile's position among all.
    pub(super) profile: usize,
    pub(super) node: NodeId,
    pub(super) rule: &'a Rule,
    pub(super) elements: Vec<Element<'a>>,
    spellings: Vec<Spelling>,
}

/// How a name fits one path.
pub(crate) struct Fit<'a> {
    pub(super) pattern: Arc<Pattern<'a>>,
    /// The port, and the priority, queue or lane, where they stand in the name.
    pub(super) owner: Option<String>,
    pub(super) index: Option<String>,
    /// How many of the name's words the path explains.
    pub(super) words: usize,
    pub(super) is_whole: bool,
    /// Whether the name is enough, with no label that says what was subscribed to.
    pub(super) stands_alone: bool,
}

impl<'a> Pattern<'a> {
    pub(super) fn all(profiles: &[&'a Profile<Dialect>]) -> Vec<Arc<Self>> {
        let of_profile = |(profile, Profile { dialect, .. }): (usize, &'a Profile<Dialect>)| {
            dialect.tree.rules().filter_map(move |(node, rule)| {
                let elements = dialect.tree.elements(node);
                let spellings = elements.iter().map(Spelling::new).collect::<Option<_>>()?;
                Some(Arc::new(Self { profile, node, rule, elements, spellings }))
            })
        };
        profiles.iter().copied().enumerate().flat_map(of_profile).collect()
    }

    /// `flat` is `name`, flattened and in lower case.
    pub(super) fn fit(self: &Arc<Self>, name: &str, flat: &str) -> Option<Fit<'a>> {
        let (mut captures, mut spellings) = (Captures::new(), self.spellings.iter().rev());
        let mut last = spellings.next()?;
        let (mut head, mut matched, mut words) = (last.strip(flat, &mut captures)?, 1, last.words);
        for spelling in spellings {
            // Some servers wrap a JSON value in the name of its path's last element.
            let unwrapped = last.strip_before_module(head, &mut Captures::new());
            let mut heads = std::iter::once(head).chain(unwrapped);
            let Some(rest) = heads.find_map(|head| spelling.strip_before_module(head, &mut captures)) else {
                break;
            };
            (head, matched, words, last) = (rest, matched + 1, words + spelling.words, spelling);
        }
        let captured = |wanted: fn(Hole) -> bool| {
            let (_, text) = captures.iter().find(|(hole, _)| wanted(*hole))?;
            let start = text.as_ptr().addr() - flat.as_ptr().addr();
            name.get(start..start + text.len()).map(str::to_owned)
        };
        let (owner, index) = (captured(Hole::is_owner), captured(Hole::is_index));
        let (is_whole, prefix) = (matched == self.spellings.len(), name.get(..head.len())?);
        let cuts_an_element = name.contains('/') && !prefix.is_empty() && !prefix.ends_with('/');
        let is_other_path = name.starts_with('/') && !(is_whole && prefix == "/") && owner.is_none();
        let is_telling = words >= FEWEST_TELLING_WORDS && (owner.is_some() || !self.starts_in(head));
        let stands_alone = is_whole || is_telling;
        (!cuts_an_element && !is_other_path).then(|| Fit {
            pattern: self.clone(),
            owner,
            index,
            words,
            is_whole,
            stands_alone,
        })
    }

    /// Whether `head` holds the path's first elements. The name then took another turn on its way to the leaf.
    fn starts_in(&self, head: &str) -> bool {
        let [first, second, ..] = &self.spellings[..] else { return false };
        let mut ends = word_starts(head).chain([head.len()]);
        ends.any(|end| {
            let rest = second.strip(&head[..end], &mut Captures::new());
            rest.and_then(|rest| first.strip_before_module(rest, &mut Captures::new())).is_some()
        })
    }
}
