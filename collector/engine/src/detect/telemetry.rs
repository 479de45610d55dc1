//! Devices and counters that have gone from sight.

use fabricscope_model::{Kind, Time};

use crate::cause::Cause;
use crate::observe::{Device, DeviceId, Fabric};
use crate::symptom::{Detail, Symptom};
use crate::tuning::observe::LONGEST_INTERVAL_SECONDS;
use crate::tuning::telemetry::{LOST_SAMPLES, SILENT_PATIENCES, UNREACHABLE_SAMPLES};

pub(super) fn judge(fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
    for (id, device) in fabric.devices().filter(|(_, device)| device.unlisted_at.is_none()) {
        let only_twins = || !device.ports.is_empty() && fabric.ports_of(id).next().is_none();
        match blindness(fabric, device).filter(|_| !only_twins()) {
            Some((cause, since)) => symptoms.push(lost(fabric, id, cause, since)),
            None => symptoms.extend(false_pause_time(fabric, id).or_else(|| saturated(fabric, id))),
        }
    }
}

/// Why a device is out of sight, and since when.
fn blindness(fabric: &Fabric, device: &Device) -> Option<(Cause, Time)> {
    let silent_since = device.heard_at.map(|at| at.max(fabric.watching_since));
    match device.unreachable {
        Some((since, _)) if device.heard_at.is_none_or(|at| at <= since) || !device.live => {
            Some((Cause::Unreachable, silent_since.unwrap_or(since)))
        }
        _ => {
            let least = if device.period_is_a_guess() { LONGEST_INTERVAL_SECONDS } else { 0.0 };
            let wait = least.max(SILENT_PATIENCES * device.patience());
            let overdue = |&at: &Time| device.paced && fabric.age(at) > wait;
            Some((Cause::Silent, silent_since.filter(overdue)?))
        }
    }
}

fn lost(fabric: &Fabric, id: DeviceId, cause: Cause, since: Time) -> Symptom {
    let (device, settings) = (&fabric[id], fabric.device_settings(id));
    let samples = if cause == Cause::Unreachable { UNREACHABLE_SAMPLES } else { LOST_SAMPLES };
    let mut wait =
        settings.telemetry.lost_seconds.max(if device.paced { samples * device.period } else { 0.0 });
    // A silent host whose links cannot be seen may only be rebooting.
    let linked = fabric.ports_of(id).any(|(_, port)| port.peer.is_some());
    if device.is_host && linked && fabric.ports_of(id).all(|(port, _)| fabric.link_up(port) != Some(true)) {
        wait = wait.max(settings.link.reboot_seconds);
    }
    let symptom = Symptom::at_device(fabric, Kind::TelemetryLost, cause, id, Detail::Silence);
    Symptom { since, intensity: fabric.age(since), ..symptom }.graded(fabric.age(since) >= wait, false)
}

fn saturated(fabric: &Fabric, id: DeviceId) -> Option<Symptom> {
    let stuck: Vec<_> =
        fabric.ports_of(id).filter_map(|(id, port)| Some((id, port.reading.saturated?))).collect();
    (!stuck.is_empty()).then(|| {
        let (intensity, detail) = (stuck.len() as f32, Detail::Saturated(stuck));
        Symptom { intensity, ..Symptom::at_device(fabric, Kind::TelemetryLost, Cause::Saturated, id, detail) }
    })
}

fn false_pause_time(fabric: &Fabric, id: DeviceId) -> Option<Symptom> {
    let symptom =
        || Symptom::at_device(fabric, Kind::TelemetryLost, Cause::FalsePauseTime, id, Detail::FalsePauseTime);
    fabric[id].pause_time_doubts.any_distrusted().then(symptom)
}
