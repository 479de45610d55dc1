//! Faults of cables and modules in words.

use fabricscope_model::{FactKey, Signal};

use super::page::Page;
use super::words::{counted, gigabits, link_name, on_lane};
use crate::cause::Cause;
use crate::explain::{Finding, Suspect};
use crate::observe::{Count, PortId};
use crate::symptom::{Detail, Lane, OpticCase, SpeedProof, Symptom};
use crate::time::seconds;
use crate::tuning::chronic::MOST_OCCASIONS;
use crate::tuning::incidents::{NOTABLE_LOSS_DB, PORTS_QUOTED};
use crate::tuning::link::DAY_SECONDS;

/// The measure and the noun for each count of [`Detail::Errors`].
const ERRORS: [(&str, &str); 4] = [
    ("crc_errors", "CRC errors"),
    ("symbol_errors", "symbol errors"),
    ("fec_uncorrected_codewords", "uncorrectable codewords"),
    ("ib_link_recoveries", "link recoveries"),
];

fn complaint(cause: Cause, lane: Option<u8>) -> String {
    match cause {
        Cause::DyingLaser => format!("its laser is weak{}", on_lane(lane)),
        Cause::DirtyConnector => format!("light is lost on the way in{}", on_lane(lane)),
        Cause::Fibre => "light is lost both ways".into(),
        Cause::Overheating => "its module is too hot".into(),
        _ => format!("it receives little light{}", on_lane(lane)),
    }
}

fn went_down(downs: usize, window_seconds: f32) -> String {
    let window = if window_seconds < DAY_SECONDS {
        format!("{} min", (window_seconds / 60.0).ceil())
    } else {
        "24 h".into()
    };
    let times = if downs == 1 { "once".into() } else { counted(downs, "time") };
    format!("went down {times} in {window}")
}

impl Page<'_> {
    pub(super) fn flaps(&mut self, port: PortId, downs: usize, window_seconds: f32) {
        let fabric = self.fabric;
        self.headline = format!("{} {}", link_name(fabric, port), went_down(downs, window_seconds));
        self.measure(port, "link_downs", downs as f32, self.headline.clone());
        for end in fabric.ends(port).filter(|&end| !fabric[end].has(Signal::OpticRxPowerDbm)) {
            self.lacks(end, Signal::OpticRxPowerDbm, "its module, if it has one, cannot be judged");
        }
    }

    pub(super) fn chronic(
        &mut self,
        chronic: &Symptom,
        port: PortId,
        episodes: usize,
        falls: usize,
        proof_seconds: f32,
    ) {
        let trouble = match falls {
            0 => "corrupting frames",
            _ if falls == episodes => "going down",
            _ => "going down and corrupting frames",
        };
        let at_least = if episodes >= MOST_OCCASIONS { "at least " } else { "" };
        let days =
            counted((seconds(chronic.since, chronic.last) / DAY_SECONDS).ceil().max(1.0) as usize, "day");
        let link = link_name(self.fabric, port);
        self.headline = format!("{link} keeps {trouble}: {at_least}{episodes} episodes in {days}");
        self.measure(port, "episodes", episodes as f32, self.headline.clone());
        let text = format!(
            "This ticket ends once the link has been up and clean for {:.0} h",
            proof_seconds / 3600.0
        );
        self.measure(port, "proof_seconds", proof_seconds, text);
    }

    /// Names the module that is suspected of a link's flaps or errors.
    pub(super) fn suspected_module(&mut self, finding: &Finding, suspect: Suspect) {
        let fabric = self.fabric;
        let (port, complaint) = match suspect {
            Suspect::ByReadings(position) => match &finding.parts[position] {
                Symptom { port: Some(port), cause, detail: Detail::Optic(case), .. } => {
                    (*port, complaint(*cause, case.lane))
                }
                _ => return,
            },
            Suspect::NewModule(port) => {
                let age = fabric[port].module_changed_at.map_or(0.0, |at| fabric.age(at)).round();
                let text = format!("The module of {} was fitted {age:.0} s ago", fabric.name(port));
                self.measure(port, "module_age_seconds", age, text);
                (port, "its module is new".into())
            }
            Suspect::OddModule(port) => {
                let part = fabric[port].facts.get(FactKey::ModulePart).cloned().unwrap_or_default();
                let text =
                    format!("{} holds a {part}, which no other port of its device does", fabric.name(port));
                self.measure(port, "like_modules", 0.0, text);
                (port, "its module is unlike the rest".into())
            }
            Suspect::SilentHost => return,
        };
        let name = fabric.name(port);
        self.headline = match finding.sign.detail {
            Detail::Flaps { downs, window_seconds } => {
                format!(
                    "{name} has a flapping optic ({complaint}); its link {}",
                    went_down(downs, window_seconds)
                )
            }
            _ => format!("{}; at {name}, {complaint}", self.headline),
        };
    }

    pub(super) fn outage(&mut self, outage: &Symptom, port: PortId, is_over: bool) {
        let (fabric, seconds) = (self.fabric, outage.intensity.round());
        if outage.cause == Cause::NicMissing {
            return self.missing_nic(port, seconds, is_over);
        }
        let state = if outage.cause == Cause::StuckInInit { "stuck in INIT" } else { "down" };
        let described = fabric[port].facts.get(FactKey::Description).filter(|_| fabric[port].peer.is_none());
        let link = link_name(fabric, port) + &described.map(|text| format!(" ({text})")).unwrap_or_default();
        self.headline = if is_over {
            format!("{link} was {state} for {seconds:.0} s")
        } else {
            format!("{link} is {state}")
        };
        let text = format!("The link was seen {state} for {seconds:.0} s, and neither end is shut down");
        self.measure(port, "down_seconds", seconds, text);
        for end in fabric.ends(port).filter(|&end| !fabric.device_of(end).live) {
            self.lacks(end, Signal::AdminUp, "a shutdown at that end cannot be ruled out");
        }
    }

    pub(super) fn errors(&mut self, errors: &Symptom, port: PortId, totals: [f32; 4]) {
        let (fabric, name) = (self.fabric, self.fabric.name(port));
        let from = fabric[port].peer.map(|peer| format!(" from {}", fabric.name(peer))).unwrap_or_default();
        self.headline = format!("{name} receives damaged data{from}");
        if errors.cause == Cause::Upstream {
            self.headline += "; FEC is clean, so the damage is done before this link";
        }
        for ((measure, noun), total) in ERRORS.into_iter().zip(totals).filter(|&(_, total)| total > 0.0) {
            let text =
                format!("{name} counted {total:.0} {noun} in {:.0} s", seconds(errors.since, errors.last));
            self.measure(port, measure, total, text);
        }
        if let Some(peer) = fabric[port].peer {
            match fabric[peer].reading.rate(Count::Crc).or(fabric[peer].reading.rate(Count::Symbol)) {
                Some(rate) => {
                    let text =
                        format!("{} counts {rate:.0} errors a second the other way", fabric.name(peer));
                    self.measure(peer, "errors_per_second", rate, text);
                }
                None => self.lacks(peer, Signal::CrcErrors, "the other direction is unknown"),
            }
        }
        self.measure_nics(fabric.ends(port));
    }

    pub(super) fn damage(&mut self, damage: &Symptom, ports: &[(PortId, f32)]) {
        let (fabric, switch) = (self.fabric, &self.fabric[damage.device].name);
        self.headline = format!("{switch} sends damaged frames on {}", counted(ports.len(), "link"));
        let text =
            format!("{} behind {switch} began to count CRC errors together", counted(ports.len(), "port"));
        self.measure_device(damage.device, "damaged_links", ports.len() as f32, text);
        for &(port, count) in ports.iter().take(PORTS_QUOTED) {
            self.measure(
                port,
                "crc_errors",
                count,
                format!("{} counted {count:.0} CRC errors", fabric.name(port)),
            );
        }
        let unread = fabric
            .ports_of(damage.device)
            .find(|(_, port)| port.peer.is_some() && port.reading[Count::Crc].is_none());
        if let Some((port, _)) = unread {
            self.lacks(port, Signal::CrcErrors, "the frames may arrive there damaged");
        }
    }

    pub(super) fn bit_errors(&mut self, port: PortId, ber: f32, usual: f32) {
        self.headline =
            format!("{} has a bit error rate of {ber:.1e} before FEC", link_name(self.fabric, port));
        let text = format!(
            "FEC at {} repairs {ber:.1e} of the bits; its baseline is {usual:.1e}",
            self.fabric.name(port)
        );
        self.measure(port, "pre_fec_ber", ber, text);
    }

    pub(super) fn optic(&mut self, port: PortId, cause: Cause, case: &OpticCase) {
        let fabric = self.fabric;
        self.headline = format!("{} needs service: {}", link_name(fabric, port), complaint(cause, case.lane));
        case.lanes.iter().for_each(|lane| self.lane(lane));
        if let Some([celsius, limit]) = case.celsius {
            let text = format!(
                "The module of {} is at {celsius:.0} °C; its limit is {limit:.0} °C",
                fabric.name(port)
            );
            self.measure(port, "temperature_celsius", celsius, text);
        }
        if let Some([now, first]) = case.bias_amperes {
            let text = format!("That laser draws {:.1} mA; it first drew {:.1} mA", now * 1e3, first * 1e3);
            self.measure(port, "bias_amperes", now, text);
        }
        if let Some(far) = fabric[port].peer.filter(|_| cause == Cause::LowLight) {
            self.lacks(far, Signal::OpticTxPowerDbm, "its laser cannot be told from the fibre");
        }
    }

    fn lane(&mut self, lane: &Lane) {
        let (measure, verb) =
            if lane.is_sent { ("tx_power_dbm", "sends") } else { ("rx_power_dbm", "receives") };
        let note = match (lane.past_limit, lane.loss_db >= NOTABLE_LOSS_DB) {
            (true, _) => ", past the module's limit".into(),
            (false, true) => format!(", {:.1} dB below its baseline or best lane", lane.loss_db),
            (false, false) => String::new(),
        };
        let text = format!(
            "{} {verb} {:.1} dBm{}{note}",
            self.fabric.name(lane.port),
            lane.dbm,
            on_lane(lane.number)
        );
        self.measure(lane.port, measure, lane.dbm, text);
    }

    pub(super) fn speed(&mut self, port: PortId, bps: f32, due_bps: f32, proof: SpeedProof) {
        let fabric = self.fabric;
        let proof = match proof {
            SpeedProof::Enabled => "both ends are enabled for",
            SpeedProof::Past => "it ran at",
            SpeedProof::LikeModules => "like ports run at",
        };
        self.headline =
            format!("{} runs at {}; {proof} {}", link_name(fabric, port), gigabits(bps), gigabits(due_bps));
        for (end, bps) in fabric.ends(port).filter_map(|end| Some((end, fabric[end].reading.speed_bps?))) {
            self.measure(end, "speed_bps", bps, format!("{} runs at {}", fabric.name(end), gigabits(bps)));
        }
        self.measure(port, "due_speed_bps", due_bps, format!("Its due speed is {}", gigabits(due_bps)));
    }
}
