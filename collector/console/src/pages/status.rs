//! The verdict on the whole fabric, and what that verdict cannot see.

use std::collections::HashMap;
use std::time::Duration;

use askama::Template;
use fabricscope_analysis::{BlindLinks, blind_links};
use fabricscope_model::{Role, Severity, TargetStatus};
use fabricscope_pipeline::LinkView;

use crate::draw::text;
use crate::scene::{Scene, is_in_use};

/// An engine that is this far behind the clock is not telling the present.
const LAGGING: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "status.html")]
pub(super) struct Status {
    class: &'static str,
    pub headline: String,
    tallies: Vec<Tally>,
    /// The faults that would leave no trace.
    unseen: Vec<String>,
    /// What is wrong with the collector itself.
    troubles: Vec<String>,
}

/// How many of something are seen.
#[derive(Clone, Copy)]
struct Tally {
    what: &'static str,
    seen: usize,
    all: usize,
}

impl Tally {
    fn of(what: &'static str, each_is_seen: impl Iterator<Item = bool>) -> Self {
        let (seen, all) =
            each_is_seen.fold((0, 0), |(seen, all), is_seen| (seen + usize::from(is_seen), all + 1));
        Self { what, seen, all }
    }

    fn is_short(&self) -> bool {
        self.seen < self.all
    }
}

/// How much of the fabric is observed, and how well.
struct Sight {
    targets: Tally,
    switches: Tally,
    hosts: Tally,
    links: Tally,
    /// The links that carry traffic and of which an end is read, and what some of those would not show.
    read_links: usize,
    blind: Vec<BlindLinks>,
}

fn is_reported(link: &LinkView) -> bool {
    link.ends().any(|end| end.reported)
}

impl Sight {
    fn new(scene: &Scene<'_>, targets: &[TargetStatus]) -> Self {
        let devices: HashMap<_, _> = scene.ports().map(|(port, _)| (&port.device, port)).collect();
        let of_role =
            |role| devices.values().filter(move |port| port.role == role).map(|port| port.monitored);
        let cabled = scene.links.iter().filter(|link| link.peer.is_some() || link.end.planned);
        let read = scene.links.iter().filter(|link| is_reported(link) && is_in_use(link));
        Self {
            targets: Tally::of("targets answer", targets.iter().map(|target| target.up)),
            switches: Tally::of("switches report", of_role(Role::Switch)),
            hosts: Tally::of("hosts report", of_role(Role::Host)),
            links: Tally::of("links are seen", cabled.map(is_reported)),
            read_links: read.clone().count(),
            blind: blind_links(&scene.console.fabric.table.snapshot(), read),
        }
    }

    fn reporting_devices(&self) -> usize {
        self.switches.seen + self.hosts.seen
    }

    fn has_no_links(&self) -> bool {
        self.links.all == 0 && self.reporting_devices() > 1
    }

    /// Why finding no fault does not show that there is none. Many fabrics run no agent on their hosts, and the
    /// switches see those links well enough.
    fn doubt(&self) -> Option<String> {
        if let Some(blind) = self.blind.first() {
            let place = if blind.count < self.read_links { " on some links" } else { "" };
            return Some(format!("{} cannot be seen{place}", blind.faults));
        }
        let is_partial = [self.targets, self.switches, self.links].iter().any(Tally::is_short);
        let partial = is_partial.then_some("part of the fabric is not observed");
        partial.or(self.has_no_links().then_some("no links are known")).map(str::to_owned)
    }

    fn unseen(&self) -> Vec<String> {
        let all = text::count(self.read_links, "link");
        let of_links = self.blind.iter().map(|BlindLinks { faults, counters, count }| {
            format!("{faults} on {count} of {all}, where neither end reports {counters}")
        });
        let of_hosts = self.hosts.is_short().then(|| {
            let hosts = text::count(self.hosts.all - self.hosts.seen, "host");
            format!("PCIe faults, CNP faults and uncounted loss at {hosts} whose own counters are not read")
        });
        let of_paths =
            self.has_no_links().then(|| "how a fault spreads, without LLDP or a cabling file".into());
        of_links.chain(of_hosts).chain(of_paths).collect()
    }
}

impl Status {
    pub fn new(scene: &Scene<'_>, targets: &[TargetStatus]) -> Self {
        let sight = Sight::new(scene, targets);
        // In a counter file every device counts as a target that answers, which says nothing.
        let answering = (scene.is_live() || sight.targets.is_short()).then_some(sight.targets);
        let tallies = answering.into_iter().chain([sight.switches, sight.hosts, sight.links]);
        let (class, headline) = match scene.console.abstention() {
            Some(why) => ("unknown", why.into()),
            None => faults(scene).unwrap_or_else(|| no_fault(scene, &sight)),
        };
        Self {
            class,
            headline,
            tallies: tallies.filter(|tally| tally.all > 0).collect(),
            unseen: if scene.console.abstention().is_some() { Vec::new() } else { sight.unseen() },
            troubles: if scene.is_live() { troubles(scene) } else { Vec::new() },
        }
    }
}

/// The style and the headline, if there is a fault.
fn faults(scene: &Scene<'_>) -> Option<(&'static str, String)> {
    let counted = |severity: Severity, noun| {
        let count = scene.current().filter(|incident| incident.severity == severity).count();
        (count > 0).then(|| (severity.name(), text::count(count, noun)))
    };
    let both = [counted(Severity::Critical, "critical incident"), counted(Severity::Warning, "warning")];
    both.into_iter().flatten().reduce(|(class, first), (_, second)| (class, format!("{first} and {second}")))
}

fn no_fault(scene: &Scene<'_>, sight: &Sight) -> (&'static str, String) {
    if !scene.engine_answers || lag(scene).is_some() {
        return ("unknown", "The fabric's present state is not known".into());
    }
    let thinned = scene.console.past.as_ref().and_then(|past| past.thinned);
    match thinned.map(|_| "thinned readings were not judged again".into()).or(sight.doubt()) {
        _ if sight.reporting_devices() == 0 => ("unknown", "Nothing is being observed".into()),
        Some(doubt) => ("unknown", format!("No fault found, but {doubt}")),
        None if scene.is_live() => ("healthy", "The fabric is healthy".into()),
        None => ("healthy", "No fault was found".into()),
    }
}

/// How far a live engine is behind the clock, if that matters.
fn lag(scene: &Scene<'_>) -> Option<Duration> {
    let counts = scene.console.fabric.counts();
    let judges = scene.is_live() && !counts.standby;
    counts.ticked_at.map(|tick| scene.now.since(tick)).filter(|lag| judges && *lag > LAGGING)
}

fn troubles(scene: &Scene<'_>) -> Vec<String> {
    let (fabric, counts) = (&scene.console.fabric, scene.console.fabric.counts());
    let dropped = counts.dropped_samples as usize;
    let own = [
        (!scene.engine_answers && !counts.catching_up).then(|| "The engine does not answer.".to_owned()),
        lag(scene).map(|lag| format!("The engine is {} behind.", text::span(lag))),
        (dropped > 0)
            .then(|| format!("The engine could not keep up, and lost {}.", text::count(dropped, "sample"))),
        counts
            .config_stale
            .then(|| "The last reload or inventory failed, so older settings are in force.".into()),
    ];
    let outlets = fabric.outlets().into_iter();
    let failing =
        outlets.filter_map(|outlet| Some(format!("Output {} is failing: {}", outlet.name, outlet.error?)));
    let torn = fabric.torn_files.list().into_iter().map(|path| {
        let name = path.file_name().unwrap_or_default().display();
        format!("A torn file was set aside as {name}, and what it held is not in force. Remove it to clear this note.")
    });
    own.into_iter().flatten().chain(failing).chain(torn).collect()
}
