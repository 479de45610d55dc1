//! What the light and temperature at both ends of a link say, and which end to service.

use fabricscope_model::{Evidence, FactKey, Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, evidence, link_name};
use crate::fabric::{DARK_DBM, Fabric, PortId, Series, Standing};

/// Trouble this soon after a module was fitted puts it under suspicion.
const NEW_MODULE_SECONDS: f32 = 3600.0;

/// A link that fell this recently may be starting to flap, which would be the better name for the fault.
const FLAP_WAIT_SECONDS: f32 = 30.0;

/// A case against one end of a link.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Accusation {
    cause: Cause,
    /// Whether it is against the end that does not lead the link.
    against_peer: bool,
    lane: Option<u8>,
    evidence: Vec<Evidence>,
}

impl Accusation {
    /// The accused end of `link`.
    pub fn port(&self, fabric: &Fabric, link: PortId) -> PortId {
        if self.against_peer == fabric.leads_link(link) { fabric[link].peer.unwrap_or(link) } else { link }
    }

    fn is_one_sided(&self) -> bool {
        matches!(self.cause, Cause::DirtyConnector | Cause::LowLight)
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }

    pub fn summary(&self) -> String {
        let lane = self.lane.map(|lane| format!(" on lane {lane}")).unwrap_or_default();
        match self.cause {
            Cause::DyingLaser => format!("its laser is weak{lane}"),
            Cause::DirtyConnector => format!("light is lost on the way in{lane}"),
            Cause::Fibre => "light is lost both ways".into(),
            Cause::Overheating => "its module is too hot".into(),
            Cause::SuspectedMiscoding => "its module is new or unlike the rest".into(),
            _ => format!("it receives little light{lane}"),
        }
    }

    pub fn testify(&self, finding: &mut Finding) {
        finding.evidence.extend(self.evidence.iter().cloned());
    }
}

/// The last accusation from a link's readings, kept at the end that leads it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Light {
    accusation: Accusation,
    since: Time,
    last: Time,
    /// Whether the latest readings still bear it out.
    standing: bool,
}

/// One lane's light against what it should be.
#[derive(Clone, Copy)]
struct Lane {
    port: PortId,
    number: Option<u8>,
    dbm: f32,
    /// How far it is below its baseline or the module's best lane, where 1 is the threshold.
    shortfall: f32,
    /// The same in decibels, by the larger of the two.
    loss_db: f32,
    past_limit: bool,
}

impl Lane {
    fn is_low(&self) -> bool {
        self.past_limit || self.shortfall >= 1.0
    }
}

fn readings(fabric: &Fabric, port: PortId, signal: Signal) -> impl Iterator<Item = &Series> + Clone {
    let live = fabric.device_of(port).live;
    fabric[port].series.iter().filter(move |s| s.signal == signal && s.standing != Standing::Gone && live)
}

/// The lanes of one direction. A module that is wholly dark says only that the link was down, and a lane that
/// never had light is not in use.
fn lanes(fabric: &Fabric, port: PortId, signal: Signal) -> Vec<Lane> {
    let (limits, facts) = (&fabric.settings(port).optic, &fabric[port].facts);
    let all = readings(fabric, port, signal).filter(|series| series.baseline().is_some());
    let Some(best) = all.clone().map(Series::gauge).reduce(f32::max).filter(|&best| best > DARK_DBM) else {
        return Vec::new();
    };
    let keys = if signal == Signal::OpticRxPowerDbm {
        [FactKey::RxPowerLowWarning, FactKey::RxPowerLowAlarm]
    } else {
        [FactKey::TxPowerLowWarning, FactKey::TxPowerLowAlarm]
    };
    let limit = keys.into_iter().find_map(|key| facts.number(key));
    let lane = |series: &Series| {
        let dbm = series.gauge();
        let (fall, spread) = (series.baseline().unwrap_or(dbm) - dbm, best - dbm);
        let shortfall = (fall / limits.fall_db).max(spread / limits.spread_db);
        let past_limit = limit.is_some_and(|limit| dbm < limit);
        Lane { port, number: series.index, dbm, shortfall, loss_db: fall.max(spread), past_limit }
    };
    let mut lanes: Vec<_> = all.map(lane).collect();
    lanes.sort_by(|a, b| {
        b.is_low().cmp(&a.is_low()).then(b.shortfall.total_cmp(&a.shortfall)).then(a.number.cmp(&b.number))
    });
    lanes
}

fn accuse(fabric: &Fabric, link: PortId) -> Option<Accusation> {
    let against =
        |cause, port, lane, evidence| Some(Accusation { cause, against_peer: port != link, lane, evidence });
    let quote = |lane: &Lane, sent: bool| {
        let (measure, verb) = if sent { ("tx_power_dbm", "sends") } else { ("rx_power_dbm", "receives") };
        let number = lane.number.map(|number| format!(" on lane {number}")).unwrap_or_default();
        let note = match (lane.past_limit, lane.loss_db >= 0.5) {
            (true, _) => ", past the module's limit".into(),
            (false, true) => format!(", {:.1} dB below its baseline or best lane", lane.loss_db),
            (false, false) => String::new(),
        };
        let text = format!("{} {verb} {:.1} dBm{number}{note}", fabric.name(lane.port), lane.dbm);
        evidence(fabric, fabric[lane.port].device, Some(lane.port), measure, lane.dbm, text)
    };

    for port in fabric.ends(link) {
        let celsius = readings(fabric, port, Signal::OpticTemperatureCelsius).map(Series::gauge).next();
        let Some(celsius) = celsius.filter(|&celsius| celsius > 30.0) else { continue };
        let stated = [FactKey::TemperatureHighWarning, FactKey::TemperatureHighAlarm];
        let stated = stated.into_iter().find_map(|key| fabric[port].facts.number(key));
        let limit = stated.unwrap_or(fabric.settings(port).optic.hot_celsius);
        if celsius >= limit {
            let text = format!(
                "The module of {} is at {celsius:.0} °C; its limit is {limit:.0} °C",
                fabric.name(port)
            );
            let heat =
                evidence(fabric, fabric[port].device, Some(port), "temperature_celsius", celsius, text);
            return against(Cause::Overheating, port, None, vec![heat]);
        }
    }

    let worst = |signal| {
        let mut lanes: Vec<_> =
            fabric.ends(link).filter_map(|end| lanes(fabric, end, signal).first().copied()).collect();
        lanes.sort_by(|a, b| b.is_low().cmp(&a.is_low()).then(b.shortfall.total_cmp(&a.shortfall)));
        lanes
    };
    let (received, sent) = (worst(Signal::OpticRxPowerDbm), worst(Signal::OpticTxPowerDbm));
    let dim = received.first().filter(|lane| lane.is_low());
    let far_lanes =
        dim.and_then(|dim| fabric[dim.port].peer).map(|far| lanes(fabric, far, Signal::OpticTxPowerDbm));
    let far_lanes = far_lanes.unwrap_or_default();
    let source =
        dim.and_then(|dim| far_lanes.iter().find(|lane| lane.number == dim.number).or(far_lanes.first()));
    // Both readings fall together, and the receiver's may cross the threshold first.
    let fading = source.filter(|lane| dim.is_some_and(|dim| lane.loss_db >= (dim.loss_db / 2.0).max(1.0)));
    if let Some(laser) = sent.first().filter(|lane| lane.is_low()).or(fading) {
        let mut proof: Vec<_> =
            [quote(laser, true)].into_iter().chain(dim.map(|dim| quote(dim, false))).collect();
        let bias = readings(fabric, laser.port, Signal::OpticBiasAmperes)
            .find(|series| series.index == laser.number);
        if let Some((now, usual)) = bias.and_then(|series| Some((series.gauge(), series.baseline()?))) {
            let text = format!("That laser draws {:.1} mA; it first drew {:.1} mA", now * 1e3, usual * 1e3);
            proof.push(evidence(
                fabric,
                fabric[laser.port].device,
                Some(laser.port),
                "bias_amperes",
                now,
                text,
            ));
        }
        return against(Cause::DyingLaser, laser.port, laser.number, proof);
    }
    let dim = dim?;
    let mut proof: Vec<_> = received.iter().map(|lane| quote(lane, false)).collect();
    proof.extend(source.map(|lane| quote(lane, true)));
    let both_ways =
        received.get(1).is_some_and(|other| other.is_low() || other.loss_db >= (dim.loss_db / 2.0).max(1.0));
    let cause = match (both_ways, source) {
        (true, _) => Cause::Fibre,
        (false, Some(_)) => Cause::DirtyConnector,
        (false, None) => Cause::LowLight,
    };
    against(cause, dim.port, dim.number, proof)
}

/// The module to blame for flaps or errors on a link: by its recent readings, or else for being new or unusual.
pub(super) fn suspect(fabric: &Fabric, memories: &Memories, port: PortId) -> Option<Accusation> {
    let link = fabric.ends(port).find(|&end| fabric.leads_link(end))?;
    let recent = |light: &&Light| fabric.age(light.last) < fabric.settings(link).link.quiet_seconds;
    if let Some(light) = memories[link].light.as_deref().filter(recent) {
        return Some(light.accusation.clone());
    }
    fabric.ends(link).find_map(|end| {
        let (name, part) = (fabric.name(end), fabric[end].facts.get(FactKey::ModulePart));
        let age =
            fabric[end].module_changed_at.map(|at| fabric.age(at)).filter(|&age| age < NEW_MODULE_SECONDS);
        let (measure, value, text) = if let Some(age) = age {
            ("module_age_seconds", age.round(), format!("The module of {name} was fitted {age:.0} s ago"))
        } else {
            let siblings = fabric.ports_of(fabric[end].device).filter(|&(other, _)| other != end);
            let parts: Vec<_> =
                siblings.filter_map(|(_, port)| port.facts.get(FactKey::ModulePart)).collect();
            let part = part.filter(|part| parts.len() >= 3 && !parts.contains(part))?;
            ("like_modules", 0.0, format!("{name} holds a {part}, which no other port of its device does"))
        };
        let evidence = vec![evidence(fabric, fabric[end].device, Some(end), measure, value, text)];
        Some(Accusation { cause: Cause::SuspectedMiscoding, against_peer: end != link, lane: None, evidence })
    })
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, _) in fabric.ports() {
        let news = fabric.ends(id).any(|end| fabric[end].reading.new_optics);
        let fell_at = memories[id].history.fell_at;
        let memory = &mut memories[id].light;
        if !news && memory.is_none() {
            continue;
        }
        let swapped =
            |light: &Light| fabric.ends(id).any(|end| fabric[end].module_changed_at > Some(light.last));
        if !fabric.leads_link(id) || memory.as_deref().is_some_and(swapped) {
            *memory = None;
            continue;
        }
        if news {
            match (accuse(fabric, id), memory.as_deref_mut()) {
                // The two ends report a recovery at different times, which must not shift the blame.
                (Some(new), Some(old))
                    if old.standing && new.is_one_sided() && !old.accusation.is_one_sided() =>
                {
                    old.last = fabric.now;
                }
                (Some(accusation), old) => {
                    let since = old.filter(|old| old.standing).map_or(fabric.now, |old| old.since);
                    *memory = Some(Box::new(Light { accusation, since, last: fabric.now, standing: true }));
                }
                (None, Some(old)) if fabric.link_up(id) != Some(false) => old.standing = false,
                (None, _) => {}
            }
        }
        let watched = fabric.ends(id).any(|end| fabric.device_of(end).live && !fabric[end].reading.shut);
        if let Some(light) = memory.as_deref().filter(|light| light.standing && watched) {
            findings.push(degraded(fabric, id, light, fell_at));
        }
    }
}

fn degraded(fabric: &Fabric, link: PortId, light: &Light, fell_at: Option<Time>) -> Finding {
    let Light { accusation, since, .. } = light;
    let root = accusation.port(fabric, link);
    // The root is fixed by a ticket, so both ends get the time to report first.
    let gaps = fabric
        .ends(link)
        .flat_map(|end| readings(fabric, end, Signal::OpticRxPowerDbm))
        .map(|series| series.gap);
    let settled = fabric.age(*since) >= 3.0 + 1.2 * gaps.fold(fabric.link_pace(link), f32::max).min(120.0)
        && fell_at.is_none_or(|at| {
            fabric.age(at.min(*since + crate::duration(FLAP_WAIT_SECONDS))) >= FLAP_WAIT_SECONDS
        });
    let mut finding =
        Finding::at_port(fabric, Kind::OpticDegraded, accusation.cause, root).graded(settled, false);
    (finding.since, finding.linger) =
        (*since, if settled { fabric.settings(link).errors.quiet_seconds } else { 0.0 });
    finding.headline = format!("{} needs service: {}", link_name(fabric, root), accusation.summary());
    accusation.testify(&mut finding);
    if let Some(far) = fabric[root].peer.filter(|_| accusation.cause == Cause::LowLight) {
        finding.lacks(fabric, far, Signal::OpticTxPowerDbm, "its laser cannot be told from the fibre");
    }
    finding
}
