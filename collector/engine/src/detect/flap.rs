//! Links that go down, and either return or stay down.

use fabricscope_model::{FactKey, Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, link_name};
use super::optic;
use crate::fabric::{Count, Fabric, PortId};

const DAY_SECONDS: f32 = 86_400.0;
/// More than any rule can ask for.
const DOWNS_KEPT: usize = 1000;
/// A port that is shut down for this long is being worked on, and its downs are no fault.
const MAINTENANCE_SECONDS: f32 = 20.0;

/// A link's ups and downs. Each end keeps a copy, so that none is lost when a peer is first learned.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub was_up: bool,
    pub down_since: Option<Time>,
    /// When it last went down, even if that was forgiven.
    pub fell_at: Option<Time>,
    /// The last time at which it was down or was just falling.
    pub unsettled_at: Option<Time>,
    shut_since: Option<Time>,
    /// The recent downs as each witness counted them: the counter and the link state of each end. They tell
    /// of the same downs at different times, so the highest count holds.
    witnessed: [u32; 4],
    /// The last day's downs.
    downs: Vec<Time>,
    /// Whether the last down was reported as an outage.
    outage: bool,
}

impl History {
    /// Drops the downs since `since`, which had another cause, and restarts the wait for the link to return.
    pub fn forgive(&mut self, since: Time, now: Time) {
        self.downs.retain(|&at| at < since);
        self.down_since = self.down_since.map(|_| now);
    }

    fn update(&mut self, fabric: &Fabric, id: PortId) {
        let now = fabric.now;
        if self.fell_at.is_some_and(|at| fabric.age(at) > 30.0 + 3.0 * fabric.link_pace(id)) {
            self.witnessed = [0; 4];
            self.downs.retain(|&at| fabric.age(at) < DAY_SECONDS);
        }
        let before = self.witnessed.into_iter().max().unwrap_or(0);
        let (mut shut, mut initialising) = (false, false);
        for (end, witnessed) in fabric.ends(id).zip(self.witnessed.chunks_mut(2)) {
            let reading = &fabric[end].reading;
            witnessed[0] = witnessed[0].saturating_add(reading.grew(Count::Downs) as u32);
            witnessed[1] = witnessed[1].saturating_add(reading.falls);
            shut |= reading.shut;
            initialising |= reading.initialising;
        }
        let new = (self.witnessed.into_iter().max().unwrap_or(0) - before) as usize;
        if new > 0 {
            self.downs.extend(std::iter::repeat_n(now, new.min(DOWNS_KEPT)));
            self.downs.drain(..self.downs.len().saturating_sub(DOWNS_KEPT));
            (self.fell_at, self.unsettled_at, self.was_up, self.outage) = (Some(now), Some(now), true, false);
        }
        match fabric.link_up(id).map(|up| up && !initialising) {
            Some(true) => (self.was_up, self.down_since) = (true, None),
            Some(false) => {
                self.unsettled_at = Some(now);
                self.down_since = if new > 0 || shut { Some(now) } else { self.down_since.or(Some(now)) };
            }
            None => {}
        }
        self.shut_since = self.shut_since.or(Some(now)).filter(|_| shut);
        if self.shut_since.is_some_and(|at| fabric.age(at) >= MAINTENANCE_SECONDS) {
            self.downs.clear();
            self.was_up = false;
        }
    }
}

pub(super) fn update(fabric: &Fabric, memories: &mut Memories) {
    for (id, _) in fabric.ports() {
        memories[id].history.update(fabric, id);
    }
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, _) in fabric.ports() {
        let history = &memories[id].history;
        if history.downs.is_empty() && history.down_since.is_none() {
            continue;
        }
        let knows_more = |peer: PortId| memories[peer].history.downs.len().cmp(&history.downs.len());
        let defers = fabric[id]
            .peer
            .map(knows_more)
            .is_some_and(|more| more.is_gt() || (more.is_eq() && !fabric.leads_link(id)));
        if defers {
            continue;
        }
        let (flapping, down) = (flapping(fabric, memories, id), staying_down(fabric, memories, id));
        if down.as_ref().is_some_and(|down| down.severity > fabricscope_model::Severity::Info) {
            fabric.ends(id).for_each(|end| memories[end].history.outage = true);
        }
        findings.extend([flapping, down].into_iter().flatten());
    }
}

fn flapping(fabric: &Fabric, memories: &Memories, id: PortId) -> Option<Finding> {
    let (history, limits) = (&memories[id].history, &fabric.settings(id).link);
    let &last = history.downs.last().filter(|&&at| fabric.age(at) < limits.quiet_seconds)?;
    let within =
        |seconds: f32| history.downs.iter().filter(|&&at| crate::seconds(at, last) <= seconds).count();
    let (recent, today) = (within(limits.flap_seconds), within(DAY_SECONDS));
    // A ticket fixes the root, so both ends get one sample in which to accuse a module.
    let heard_both = fabric[id].peer.is_none() || fabric.age(history.downs[0]) >= fabric.link_pace(id);
    let critical = heard_both && recent as f32 >= limits.flap_downs;
    let warning = heard_both && today as f32 >= limits.daily_downs;
    // A down is a flap only once the link has returned, and a port that is shut down is no flap at all.
    let returned = recent - usize::from(history.down_since.is_some());
    let shut = history.shut_since.is_some();
    if !critical && (shut || ((history.outage || returned == 0) && !warning)) {
        return None;
    }

    let accused = optic::suspect(fabric, memories, id);
    let (cause, root) = accused.as_ref().map_or((Cause::Unknown, handier_end(fabric, id)), |accused| {
        (Cause::Optic, accused.port(fabric, id))
    });
    let mut finding = Finding::at_port(fabric, Kind::LinkFlap, cause, root).graded(warning, critical);
    let mut since = last;
    for &at in history.downs.iter().rev() {
        since = if crate::seconds(at, since) < limits.quiet_seconds { at } else { break };
    }
    (finding.since, finding.last) = (since, last);
    let (count, window) = if recent > 1 || today == 1 {
        (recent, format!("{} min", (limits.flap_seconds / 60.0).ceil()))
    } else {
        (today, "24 h".into())
    };
    let went = format!("went down {} in {window}", counted(count, "time"));
    finding.measure(fabric, root, "link_downs", count as f32, format!("{} {went}", link_name(fabric, root)));
    finding.headline = match accused {
        Some(accused) => {
            accused.testify(&mut finding);
            format!("{} has a flapping optic ({}); its link {went}", fabric.name(root), accused.summary())
        }
        None => format!("{} {went}", link_name(fabric, root)),
    };
    for end in fabric.ends(root) {
        if !fabric[end].series.iter().any(|series| series.signal == Signal::OpticRxPowerDbm) {
            finding.lacks(
                fabric,
                end,
                Signal::OpticRxPowerDbm,
                "its module, if it has one, cannot be judged",
            );
        }
    }
    Some(finding)
}

fn staying_down(fabric: &Fabric, memories: &Memories, id: PortId) -> Option<Finding> {
    let (history, limits) = (&memories[id].history, &fabric.settings(id).link);
    let since =
        history.down_since.filter(|_| history.shut_since.is_none() && fabric.link_up(id).is_some())?;
    let initialising = fabric.ends(id).find(|&end| fabric[end].reading.initialising);
    if !(history.was_up || fabric[id].planned || initialising.is_some()) {
        return None;
    }
    // Where nothing shows that the host is running, it may only be rebooting.
    let may_be_booting = |end: PortId| {
        let host = fabric.device_of(end);
        host.is_host
            && !host.live
            && !fabric.ports_of(fabric[end].device).any(|(nic, _)| fabric.link_up(nic) == Some(true))
    };
    let wait = if fabric.ends(id).any(may_be_booting) { limits.reboot_seconds } else { limits.down_seconds };
    let cause = if initialising.is_some() { Cause::StuckInInit } else { Cause::Unknown };
    let root = initialising.unwrap_or_else(|| handier_end(fabric, id));
    let seconds = Some(fabric.age(since)).filter(|&seconds| seconds >= 2.0)?;
    let mut finding = Finding::at_port(fabric, Kind::LinkDown, cause, root).graded(seconds >= wait, false);
    finding.since = since;
    let state = if initialising.is_some() { "stuck in INIT" } else { "down" };
    let described = fabric[root].facts.get(FactKey::Description).map(|text| format!(" ({text})"));
    let described = described.filter(|_| fabric[root].peer.is_none()).unwrap_or_default();
    finding.headline = format!("{}{described} is {state}", link_name(fabric, root));
    let text = format!("The link has been {state} for {seconds:.0} s, and neither end is shut down");
    finding.measure(fabric, root, "down_seconds", seconds.round(), text);
    for end in fabric.ends(root).filter(|&end| !fabric.device_of(end).live) {
        finding.lacks(fabric, end, Signal::AdminUp, "a shutdown at that end cannot be ruled out");
    }
    Some(finding)
}

/// Where either end is right: one that is monitored, and of those a switch's, which can be shut from afar.
fn handier_end(fabric: &Fabric, link: PortId) -> PortId {
    let awkward = |&end: &PortId| {
        (fabric.device_of(end).heard_at.is_none(), fabric.device_of(end).is_host, fabric[end].rank)
    };
    fabric.ends(link).min_by_key(awkward).unwrap_or(link)
}
