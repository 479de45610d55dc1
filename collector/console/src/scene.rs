//! One look at the fabric, from which a page is drawn.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use askama::filters::HtmlSafe;
use fabricscope_analysis::ranked;
use fabricscope_model::{Incident, Name, PortRef, Severity, State, Time, port_key};
use fabricscope_pipeline::{LinkView, PauseShare, PortView};
use url::form_urlencoded::byte_serialize;

use crate::Console;
use crate::draw::catalogue::is_found_by_probes;

/// A busy, healthy fabric pauses too, so less than this share of time is not marked.
const PAUSED_RATIO: f64 = 0.05;
const STALLED_RATIO: f64 = 0.5;

/// What is worth a look about a port, a link or a device, in rising order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    #[default]
    Fine,
    Unseen,
    Paused,
    Errors,
    Stalled,
    Down,
    Root,
}

impl Mark {
    pub const ALL: [Self; 7] =
        [Self::Root, Self::Stalled, Self::Paused, Self::Errors, Self::Down, Self::Unseen, Self::Fine];

    /// The style, the letter that says the same without colour, and the meaning.
    const fn looks(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Fine => ("fine", "", "no fault seen"),
            Self::Unseen => ("unseen", "?", "not observed"),
            Self::Paused => ("paused", "p", "some pause"),
            Self::Errors => ("errors", "E", "errors"),
            Self::Stalled => ("stalled", "P", "mostly paused"),
            Self::Down => ("down", "D", "link down"),
            Self::Root => ("root", "!", "root of an incident"),
        }
    }

    pub const fn class(self) -> &'static str {
        self.looks().0
    }

    pub const fn letter(self) -> &'static str {
        self.looks().1
    }

    pub const fn meaning(self) -> &'static str {
        self.looks().2
    }

    pub fn of_pause(ratio: f64) -> Self {
        match ratio {
            STALLED_RATIO.. => Self::Stalled,
            PAUSED_RATIO.. => Self::Paused,
            _ => Self::Fine,
        }
    }

    fn of_port(port: &PortView, cabled: bool) -> Self {
        let of_direction = |share: PauseShare| match Self::of_pause(share.ratio) {
            Self::Stalled if port.stalled => Self::Stalled,
            Self::Stalled if share.is_bound => Self::Paused,
            _ if share.is_bound => Self::Fine,
            measured => measured,
        };
        let pause = port.pauses().into_iter().flatten().map(of_direction).max().unwrap_or_default();
        match port.errors_per_second {
            _ if cabled && port.up == Some(false) => Self::Down,
            Some(errors) if errors > 0.0 => pause.max(Self::Errors),
            _ => pause,
        }
    }
}

/// An `href` attribute, or nothing in a report, which has no server behind it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Href(Option<String>);

impl Href {
    /// Every part that comes from outside is percent-encoded, so the result needs no escaping.
    pub fn new(path: &'static str, tail: &str, query: &[(&'static str, &str)]) -> Self {
        let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
        let pairs: Vec<_> = query.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
        let mark = if pairs.is_empty() { "" } else { "?" };
        Self(Some(format!("{path}{}{mark}{}", encode(tail), pairs.join("&amp;"))))
    }
}

impl fmt::Display for Href {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|url| write!(f, " href=\"{url}\""))
    }
}

impl HtmlSafe for Href {}

pub(crate) struct Scene<'a> {
    pub console: &'a Console,
    /// Whether a server is there to follow links to.
    pub served: bool,
    pub now: Time,
    /// The open and the most severe first, and `info` last; without those that were another's symptom.
    pub incidents: Vec<Arc<Incident>>,
    pub links: Arc<[LinkView]>,
    pub engine_answers: bool,
    /// The ports to fix, by device; `None` is the whole device.
    roots: HashMap<String, Vec<Option<String>>>,
    /// The devices at the ends of the links, once a page has asked.
    devices: OnceCell<HashSet<Name>>,
}

impl<'a> Scene<'a> {
    pub fn new(console: &'a Console, served: bool) -> Self {
        let (links, live) = (console.links(), console.past.is_none());
        let incidents = ranked(console.fabric.incidents(), live);
        let (now, engine_answers) = (console.now(), links.is_some());
        let links = links.unwrap_or_default();
        let (roots, devices) = Default::default();
        let mut scene = Self { console, served, now, incidents, links, engine_answers, roots, devices };
        let mut roots = HashMap::<_, Vec<_>>::new();
        let all = scene.current().flat_map(|incident| incident.roots());
        for root in all.filter(|root| root.ended_at.is_none() || !live) {
            roots.entry(root.device.to_string()).or_default().push(root.port.as_deref().map(port_key));
        }
        scene.roots = roots;
        scene
    }

    /// The same look at only some links, in which only these places are marked as roots.
    pub fn narrowed<'r>(
        &self,
        is_kept: impl Fn(&LinkView) -> bool,
        places: impl Iterator<Item = (&'r str, Option<&'r str>)>,
    ) -> Self {
        let mut roots = HashMap::<_, Vec<_>>::new();
        places
            .for_each(|(device, port)| roots.entry(device.to_owned()).or_default().push(port.map(port_key)));
        let links = self.links.iter().filter(|link| is_kept(link)).cloned().collect();
        Self { incidents: Vec::new(), links, roots, devices: OnceCell::new(), ..*self }
    }

    pub fn is_live(&self) -> bool {
        self.console.past.is_none()
    }

    /// No chart starts before this: a replay is about its own window.
    pub fn earliest(&self) -> Time {
        self.console.past.as_ref().map_or_else(Time::default, |past| past.from)
    }

    /// Whether its pages may offer forms that change something.
    pub fn takes_notes(&self) -> bool {
        self.served && self.is_live() && self.console.abstention().is_none()
    }

    /// What the first screen is about: the warnings and critical incidents that are open, or all of a replay.
    pub fn current(&self) -> impl Iterator<Item = &Arc<Incident>> {
        self.loud().filter(|incident| incident.state == State::Open || !self.is_live())
    }

    /// All but `info` incidents, of which a healthy, busy fabric has many.
    pub fn loud(&self) -> impl Iterator<Item = &Arc<Incident>> {
        self.incidents.iter().filter(|incident| incident.severity > Severity::Info)
    }

    /// A port, and the other end of its link.
    pub fn ends(&self, device: &str, port: &str) -> Option<(&PortView, Option<&PortView>)> {
        let key = port_key(port);
        self.ports().find(|(end, _)| *end.device == *device && port_key(&end.port) == key)
    }

    /// Every port, with the other end of its link.
    pub fn ports(&self) -> impl Iterator<Item = (&PortView, Option<&PortView>)> {
        self.links.iter().flat_map(|link| {
            let back = link.peer.as_ref().map(|peer| (peer, Some(&link.end)));
            std::iter::once((&link.end, link.peer.as_ref())).chain(back)
        })
    }

    /// Whether a device has a port that a page could show.
    pub fn knows(&self, device: &str) -> bool {
        self.devices
            .get_or_init(|| self.ports().map(|(port, _)| port.device.clone()).collect())
            .contains(device)
    }

    /// A port that stands for a whole device.
    pub fn any_port(&self, device: &str) -> Option<PortRef> {
        let own = self.ports().filter(|(port, _)| *port.device == *device);
        own.min_by_key(|(_, peer)| peer.is_none()).map(|(port, _)| port.name())
    }

    pub fn is_root_device(&self, device: &str) -> bool {
        self.roots.contains_key(device)
    }

    pub fn is_root(&self, port: &PortView) -> bool {
        self.roots.get(&*port.device).is_some_and(|ports| ports.contains(&Some(port_key(&port.port))))
    }

    /// What the readings at both ends say about a link.
    pub fn condition(end: &PortView, peer: Option<&PortView>) -> Mark {
        let seen = std::iter::once(end).chain(peer).filter(|port| port.reported);
        seen.map(|port| Mark::of_port(port, peer.is_some())).max().unwrap_or(Mark::Unseen)
    }

    /// A link's condition, unless it is the one to fix, or looks well only because an end has fallen silent.
    pub fn mark(&self, end: &PortView, peer: Option<&PortView>) -> Mark {
        let ends = || std::iter::once(end).chain(peer);
        match Self::condition(end, peer) {
            _ if ends().any(|port| self.is_root(port)) => Mark::Root,
            Mark::Fine if ends().any(|port| port.silent) => Mark::Unseen,
            condition => condition,
        }
    }

    pub fn href(&self, path: &'static str, tail: &str, query: &[(&'static str, &str)]) -> Href {
        if self.served { Href::new(path, tail, query) } else { Href::default() }
    }

    /// The page of a port's link, or with no port the list of a device's links.
    pub fn place_href(&self, device: &str, port: Option<&str>) -> Href {
        match port {
            Some(port) => self.href("/link", "", &[("device", device), ("port", port)]),
            None => self.href("/links", "", &[("device", device)]),
        }
    }

    /// The page of an incident's root. A switch that only probes know of has none, so the probes' page stands in.
    pub fn root_href(&self, Incident { kind, root, .. }: &Incident) -> Href {
        if is_found_by_probes(*kind) && !self.knows(&root.device) {
            return self.href("/latency", "", &[]);
        }
        self.place_href(&root.device, root.port.as_deref())
    }

    /// A link's page, on its last month.
    pub fn link_history_href(&self, device: &str, port: &str) -> Href {
        self.href("/link", "", &[("device", device), ("port", port), ("last", "30d")])
    }

    /// The page of the job's run that was on at this time, or next after it.
    pub fn job_href(&self, id: &str, at: Time) -> Href {
        self.href("/why", "", &[("job", id), ("run", &at.unix().to_string())])
    }

    pub fn incident_href(&self, id: &str) -> Href {
        Href::new(if self.served { "/incidents/" } else { "#" }, id, &[])
    }
}

/// Whether it is more than an empty socket.
pub(crate) fn is_in_use(link: &LinkView) -> bool {
    link.peer.is_some() || link.end.up != Some(false)
}

/// The root's port, unless the root is a whole device.
pub(crate) fn root_port(incident: &Incident) -> Option<PortRef> {
    Some(PortRef::new(incident.root.device.clone(), incident.root.port.clone()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_in_one_direction_does_not_soften_a_measure_in_the_other() {
        let port = PortView::new(PortRef::new("leaf1", "Ethernet1"), 1);
        let bound = PortView { pausing_ratio: Some(1.0), pausing_is_bound: true, ..port };
        let mark = |port: &PortView| Scene::condition(port, None);
        assert_eq!(mark(&bound), Mark::Paused);
        assert_eq!(mark(&PortView { paused_ratio: Some(1.0), ..bound.clone() }), Mark::Stalled);
        assert_eq!(mark(&PortView { stalled: true, ..bound }), Mark::Stalled);
    }
}
