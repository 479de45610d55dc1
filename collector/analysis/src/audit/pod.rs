//! The links under audit, with what each end reports.

use std::collections::HashSet;

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{Fact, FactKey, Name, Role, Signal, matches_any_glob};
use fabricscope_pipeline::DeviceSnapshot;
use hashbrown::HashMap;

use super::Question;
use super::check::Checking;
use super::result::{Grade, Place};

/// What a device says of one port, or of itself.
#[derive(Default)]
struct Said {
    facts: Vec<Fact>,
    readings: Vec<(Signal, Option<u8>, f64)>,
}

/// One end of a link.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub view: &'a PortView,
    pub peer: Option<&'a PortView>,
    /// Its link's position in the pod.
    pub link: usize,
    own: Option<&'a Said>,
    of_device: Option<&'a Said>,
}

pub(super) struct Pod<'a> {
    pub links: Vec<&'a LinkView>,
    pub has_plan: bool,
    /// The links that are missing or down, so that nothing more can be said of them.
    pub dead: HashSet<usize>,
    said: HashMap<(Name, Option<Name>), Said>,
}

impl<'a> Pod<'a> {
    /// With a plan, the links that it does not name are not the pod's.
    pub fn new(links: &'a [LinkView], devices: &[DeviceSnapshot], question: &Question) -> Self {
        let has_plan = links.iter().flat_map(LinkView::ends).any(|end| end.planned);
        let patterns: Vec<_> = question
            .devices
            .split(',')
            .filter(|name| !name.trim().is_empty())
            .map(str::to_lowercase)
            .collect();
        let is_wanted = |link: &&LinkView| {
            let is_of_the_pod =
                if has_plan { link.ends().any(|end| end.planned) } else { link.peer.is_some() };
            is_of_the_pod && link.ends().any(|end| matches_any_glob(&patterns, &end.device.to_lowercase()))
        };
        let mut said = HashMap::<_, Said>::new();
        for device in devices {
            for fact in device.facts() {
                said.entry((device.name.clone(), fact.port.clone())).or_default().facts.push(fact);
            }
            for reading in device.readings() {
                let series = reading.series();
                let value = reading.value.to_f64(series.signal.kind());
                let own = said.entry((device.name.clone(), Some(series.port.clone()))).or_default();
                own.readings.push((series.signal, series.index, value));
            }
        }
        Self { links: links.iter().filter(is_wanted).collect(), has_plan, dead: HashSet::new(), said }
    }

    /// A link's ends, a host's first.
    pub fn ends(&self, link: usize) -> Vec<End<'_>> {
        let LinkView { end, peer, .. } = self.links[link];
        let pairs = [(end, peer.as_ref())].into_iter().chain(peer.iter().map(|peer| (peer, Some(end))));
        let mut ends: Vec<_> = pairs
            .map(|(view, peer)| {
                let said = |port: Option<Name>| {
                    self.said.get(&(view.device.clone(), port)).filter(|_| view.monitored)
                };
                End { view, peer, link, own: said(Some(view.port.clone())), of_device: said(None) }
            })
            .collect();
        ends.sort_by_key(|end| end.view.tier);
        ends
    }

    /// A signal's readings on every port, in the pod or not.
    pub fn in_all_the_fabric(&self, signal: Signal) -> impl Iterator<Item = f64> {
        let readings = self.said.values().flat_map(|said| &said.readings);
        readings.filter(move |reading| reading.0 == signal).map(|reading| reading.2)
    }

    /// Each link's ends.
    pub fn all_links(&self) -> impl Iterator<Item = Vec<End<'_>>> {
        (0..self.links.len()).map(|link| self.ends(link))
    }

    /// The ends that a check `applies` to and that can be read. The others are noted in the check.
    pub fn readable(&self, check: &mut Checking, applies: impl Fn(&End<'_>) -> bool) -> Vec<End<'_>> {
        let mut ends: Vec<_> = self.all_links().flatten().filter(applies).collect();
        for end in ends.extract_if(.., |end| self.dead.contains(&end.link) || !end.is_reported()) {
            check.follows(Grade::NotVerifiable, end.place());
        }
        ends
    }
}

impl<'a> End<'a> {
    pub fn is_reported(&self) -> bool {
        self.own.is_some()
    }

    pub fn is_host(&self) -> bool {
        self.view.role == Role::Host
    }

    pub fn is_infiniband(&self) -> bool {
        let counts_credits =
            self.readings(Signal::IbXmitWaitTicks).chain(self.readings(Signal::IbPortState)).next().is_some();
        self.fact(FactKey::LinkLayer).map_or(counts_credits, |layer| layer == "infiniband")
    }

    pub fn facts(&self) -> impl Iterator<Item = &'a Fact> + use<'a> {
        self.own.into_iter().flat_map(|said| &said.facts)
    }

    pub fn fact(&self, key: FactKey) -> Option<&'a str> {
        self.facts().find(|fact| fact.key == key).map(|fact| &*fact.value)
    }

    pub fn number(&self, key: FactKey) -> Option<f64> {
        self.fact(key)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn device_fact(&self, key: FactKey) -> Option<&'a str> {
        self.of_device?.facts.iter().find(|fact| fact.key == key).map(|fact| &*fact.value)
    }

    pub fn readings(&self, signal: Signal) -> impl Iterator<Item = (Option<u8>, f64)> + use<'a> {
        let all = self.own.into_iter().flat_map(|said| &said.readings);
        all.filter(move |reading| reading.0 == signal).map(|reading| (reading.1, reading.2))
    }

    pub fn reading(&self, signal: Signal) -> Option<f64> {
        self.readings(signal).next().map(|(_, value)| value)
    }

    /// Its own tier and its peer's.
    pub fn tiers(&self) -> [u8; 2] {
        [self.view.tier, self.peer.map_or(u8::MAX, |peer| peer.tier)]
    }

    pub fn place(&self) -> Place {
        let (device, port) = (self.view.device.clone(), Some(self.view.port.clone()));
        Place { device, port, peer: self.peer.map(PortView::name), detail: None }
    }

    pub fn place_with(&self, detail: String) -> Place {
        Place { detail: Some(detail), ..self.place() }
    }
}
