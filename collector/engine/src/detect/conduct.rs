//! Wrong settings that a port's counters give away.

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::{Episode, UNBROKEN};
use crate::observe::{Count, DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Oddity, Symptom};
use crate::tuning::observe::OVERDUE_SAMPLES;
use crate::tuning::settings::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Conduct>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Conduct {
    /// Pause that its peer sent and it did not count.
    deaf: Episode,
    counted_at: Option<Time>,
    link_pause: Episode,
    other_speed: Episode,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, port) in fabric.ports_of(device) {
            let Some(peer) = port.peer else { continue };
            if port.stirred && (port.reading.fresh || fabric[peer].reading.fresh) {
                self.ports[id].take(fabric, id, peer);
            }
            symptoms.extend(self.ports[id].symptom(fabric, id));
        }
    }
}

impl Conduct {
    fn take(&mut self, fabric: &Fabric, id: PortId, peer: PortId) {
        let (now, port, device, far) = (fabric.now, &fabric[id], fabric.device_of(id), &fabric[peer].reading);
        // A device that has fallen silent counts nothing either, and what it counted meanwhile is lost with its session.
        let punctual =
            device.heard_at.is_some_and(|at| fabric.age(at) <= OVERDUE_SAMPLES * device.period.max(1.0));
        let asked = far.sent.frames.is_some_and(|frames| frames.rate.count >= ASKING_FRAMES);
        let sending = port.flow.utilisation > Some(SENDING_SHARE * fabric.duty(id));
        match port.reading.received.frames {
            None => self.deaf.end(),
            Some(counted) if counted.rate.per_second > 0.0 => {
                (self.deaf, self.counted_at) = (Episode::default(), Some(now))
            }
            // Its peer may report the same pause later.
            Some(_) if fabric.is_within(self.counted_at, LATE_COUNTER, id) => {}
            Some(_) if punctual && asked && sending => self.deaf.hit(now, fabric.link_pace(id), 0.0),
            Some(_) => {}
        }
        if port.reading.grew(Count::LinkPauseSent) > 0.0 && fabric.uses_pfc(port.device) {
            let pfc_too = port
                .reading
                .sent
                .frames
                .is_some_and(|frames| frames.index.is_some() && frames.rate.per_second > 0.0);
            self.link_pause.judge(now, device.pace, (!pfc_too).then_some(0.0), UNBROKEN);
        }
        let slower =
            port.reading.speed_bps.zip(far.speed_bps).is_some_and(|(own, far)| own < OTHER_SPEED_SHARE * far);
        let span = if port.reading.fresh { device.period.max(1.0) } else { 0.0 };
        self.other_speed.judge(
            now,
            span,
            (slower && fabric.link_up(id) == Some(true)).then_some(0.0),
            UNBROKEN,
        );
        for episode in [&mut self.deaf, &mut self.link_pause] {
            episode.expire(now, CONDUCT_RECALLED.at(fabric.link_pace(id)));
        }
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let signs = [
            (Cause::PfcIgnored, &self.deaf),
            (Cause::GlobalPause, &self.link_pause),
            (Cause::Speed, &self.other_speed),
        ];
        let (cause, episode) = signs.into_iter().find(|(_, episode)| episode.samples >= 2.0)?;
        let pace = fabric.link_pace(id);
        let late = if cause == Cause::PfcIgnored { LATE_COUNTER.at(pace) } else { 0.0 };
        let proven = episode.samples >= PROVING_SAMPLES
            && episode.seconds >= PROVEN.at(pace)
            && episode.extent() >= late;
        let symptom =
            Symptom::at_port(fabric, Kind::ConfigMismatch, cause, id, Detail::Setting(Oddity::Conduct));
        Some(symptom.during(episode).graded(episode.extent() >= ROLLOUT.at(pace), false).shown_if(proven))
    }
}
