//! Whether each link is as fast, as bright and as clean as it should be.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use fabricscope_history::Digests;
use fabricscope_model::{FactKey, Signal};
use fabricscope_rates::is_possible_reading;

use super::check::Checking;
use super::pod::{End, Pod};
use super::result::{CheckName, Grade, Place};

/// A speed is due on like links if this share of them run at it.
const DUE_SPEED_RATIO: f64 = 0.1;
/// A lane fails this far below its module's best, or below the median of like ports.
const DIM_DB: f64 = 3.0;
const FEWEST_ALIKE: usize = 4;
/// A lane with less light on a link that is up is not in use.
const DARK_DBM: f64 = -30.0;
/// For a module that states no limit.
const HOT_CELSIUS: f64 = 70.0;
/// A new link should be well inside what FEC can repair, which is about 2.4e-4.
const HIGHEST_BER: f32 = 1e-5;
/// A link counts a few errors as it trains, and falls a few times as its devices boot.
const MOST_ERRORS: RangeInclusive<f64> = 10.0..=1000.0;
const MOST_DOWNS: RangeInclusive<f64> = 5.0..=20.0;
/// Within those bounds, a port may have counted this many times the pod's median.
const USUAL_FACTOR: f64 = 4.0;

/// Adds the links that have a defect to `blamed`.
pub(super) fn checks(pod: &Pod<'_>, digests: &Digests, blamed: &mut HashSet<usize>) -> [Checking; 5] {
    // Poor light raises the error ratio, and that makes errors: only the first is a finding.
    [speed(pod), pcie(pod), light(pod, blamed), ber(pod, digests, blamed), errors(pod, digests, blamed)]
}

fn fail_once(check: &mut Checking, blamed: &mut HashSet<usize>, failures: Vec<(usize, &'static str, Place)>) {
    let links: Vec<_> = failures.iter().map(|failure| failure.0).collect();
    for (link, complaint, place) in failures {
        if blamed.contains(&link) {
            check.follows(Grade::Failed, place)
        } else {
            check.fail(complaint, place)
        }
    }
    blamed.extend(links);
}

fn speed(pod: &Pod<'_>) -> Checking {
    let mut check = Checking::new(CheckName::Speed);
    let speed_of = |ends: &[End<'_>]| ends.iter().filter_map(|end| end.view.speed_bps).reduce(f64::min);
    let class_of = |ends: &[End<'_>]| {
        (
            ends[0].tiers(),
            ends.iter().map(|end| end.fact(FactKey::ModulePart).map(str::to_owned)).collect::<Vec<_>>(),
        )
    };
    let mut alike = HashMap::<_, Vec<f64>>::new();
    for ends in pod.all_links().filter(|ends| !pod.dead.contains(&ends[0].link)) {
        alike.entry(class_of(&ends)).or_default().extend(speed_of(&ends));
    }
    alike.values_mut().for_each(|speeds| speeds.sort_by(|a, b| b.total_cmp(a)));
    for ends in pod.all_links() {
        let (first, speed) = (ends[0], speed_of(&ends));
        let of_like_links = alike
            .get(&class_of(&ends))
            .and_then(|all| all.get((DUE_SPEED_RATIO * all.len() as f64) as usize));
        let enabled = ends.iter().filter_map(|end| end.number(FactKey::MaxSpeedBps)).reduce(f64::min);
        let due = match pod.links[first.link].planned_bps {
            Some(planned) => Some((planned as f64, "the plan has")),
            None => [
                enabled.map(|bps| (bps, "both ends are enabled for")),
                of_like_links.map(|&bps| (bps, "like links run at")),
            ]
            .into_iter()
            .flatten()
            .max_by(|a, b| a.0.total_cmp(&b.0)),
        };
        match (speed, due) {
            _ if pod.dead.contains(&first.link) => check.follows(Grade::NotVerifiable, first.place()),
            (None, _) => check.unknown("neither end reports its speed", [first.place()]),
            (Some(bps), Some((due, proof))) if bps < due => {
                check.fail(
                    format!("the link runs at {} Gb/s and {proof} {} Gb/s", bps / 1e9, due / 1e9),
                    first.place(),
                );
            }
            _ => check.pass(),
        }
    }
    check
}

fn pcie(pod: &Pod<'_>) -> Checking {
    let mut check = Checking::new(CheckName::Pcie);
    for nic in pod.readable(&mut check, |end| end.is_host()) {
        let stated = |key, bps: f64| nic.fact(key).map_or(format!("{:.0} Gb/s", bps / 1e9), str::to_owned);
        match nic.reading(Signal::PcieSpeedBps).zip(nic.reading(Signal::PcieMaxSpeedBps)) {
            None => check.unknown("the PCIe link is not reported", [nic.place()]),
            Some((bps, most)) if bps < most => {
                let (has, can) = (stated(FactKey::PcieLink, bps), stated(FactKey::PcieMaxLink, most));
                check.fail(format!("PCIe runs at {has} and the NIC supports {can}"), nic.place());
            }
            Some(_) => check.pass(),
        }
    }
    check
}

fn lit_lanes(end: &End<'_>, signal: Signal) -> Vec<(Option<u8>, f64)> {
    end.readings(signal).filter(|&(_, dbm)| dbm > DARK_DBM && is_possible_reading(signal, dbm)).collect()
}

/// The worst lane of one direction, if it is under the module's limit, its best lane, or what is `usual`.
fn dim_lane(end: &End<'_>, signal: Signal, usual: Option<f64>) -> Option<String> {
    let keys = match signal {
        Signal::OpticRxPowerDbm => [FactKey::RxPowerLowWarning, FactKey::RxPowerLowAlarm],
        _ => [FactKey::TxPowerLowWarning, FactKey::TxPowerLowAlarm],
    };
    let lanes = lit_lanes(end, signal);
    let &(lane, dbm) = lanes.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let best = lanes.iter().map(|lane| lane.1).chain(usual).fold(dbm, f64::max);
    let limit = keys.into_iter().find_map(|key| end.number(key)).unwrap_or(f64::MIN).max(best - DIM_DB);
    (dbm < limit).then(|| format!("{dbm:.1} dBm on lane {}, under {limit:.1} dBm", lane.unwrap_or(1)))
}

fn heat(end: &End<'_>) -> Option<String> {
    let celsius = end
        .reading(Signal::OpticTemperatureCelsius)
        .filter(|&one| is_possible_reading(Signal::OpticTemperatureCelsius, one))?;
    let limit =
        end.number(FactKey::TemperatureHighWarning).filter(|&limit| limit > 0.0).unwrap_or(HOT_CELSIUS);
    (celsius >= limit).then(|| format!("{celsius:.0} °C"))
}

fn light(pod: &Pod<'_>, blamed: &mut HashSet<usize>) -> Checking {
    let mut check = Checking::new(CheckName::Light);
    // The two ends of a copper cable have one serial number, and no light.
    let is_copper = |end: &End<'_>| {
        let serials: Vec<_> =
            pod.ends(end.link).iter().filter_map(|end| end.fact(FactKey::ModuleSerial)).collect();
        matches!(serials[..], [one, other] if one == other) && end.reading(Signal::OpticRxPowerDbm).is_none()
    };
    let ends = pod.readable(&mut check, |end| !is_copper(end));
    let mut alike = HashMap::<_, Vec<f64>>::new();
    for (end, signal) in
        ends.iter().flat_map(|end| [(end, Signal::OpticRxPowerDbm), (end, Signal::OpticTxPowerDbm)])
    {
        let lanes = lit_lanes(end, signal).into_iter().map(|lane| lane.1);
        alike
            .entry((signal, end.tiers(), end.fact(FactKey::ModulePart)))
            .or_default()
            .extend(lanes.reduce(f64::min));
    }
    alike.values_mut().for_each(|all| all.sort_by(f64::total_cmp));
    let usual = |end: &End<'_>, signal| {
        let all = alike.get(&(signal, end.tiers(), end.fact(FactKey::ModulePart)))?;
        (all.len() >= FEWEST_ALIKE).then(|| all[all.len() / 2])
    };
    let dim = |end: &End<'_>, signal| dim_lane(end, signal, usual(end, signal));
    let (mut at_the_source, mut on_the_way) = (Vec::new(), Vec::new());
    for end in &ends {
        let has_limit =
            end.number(FactKey::RxPowerLowWarning).or(end.number(FactKey::RxPowerLowAlarm)).is_some();
        let failure = |complaint, detail| (end.link, complaint, end.place_with(detail));
        match (heat(end), dim(end, Signal::OpticTxPowerDbm), dim(end, Signal::OpticRxPowerDbm)) {
            (Some(detail), ..) => at_the_source.push(failure("the module is too hot", detail)),
            (_, Some(detail), _) => at_the_source.push(failure("the module sends too little light", detail)),
            (_, _, Some(detail)) => on_the_way.push(failure("too little light arrives", detail)),
            _ if lit_lanes(end, Signal::OpticRxPowerDbm).is_empty() => {
                check.unknown("no light is reported", [end.place()])
            }
            _ if !has_limit && usual(end, Signal::OpticRxPowerDbm).is_none() => {
                check.unknown("the module states no limits, and too few are like it", [end.place()]);
            }
            _ => check.pass(),
        }
    }
    fail_once(&mut check, blamed, at_the_source);
    fail_once(&mut check, blamed, on_the_way);
    check
}

fn ber(pod: &Pod<'_>, digests: &Digests, blamed: &mut HashSet<usize>) -> Checking {
    let (mut check, mut failures) = (Checking::new(CheckName::Ber), Vec::new());
    for end in pod.readable(&mut check, |_| true) {
        let counts_repairs =
            end.reading(Signal::FecBitCorrections).or(end.reading(Signal::FecCorrectedCodewords)).is_some();
        match digests.get(&end.view.name()).and_then(|past| past.levels.any_ber()) {
            None if counts_repairs => check.unknown("FEC has not been read for long enough", [end.place()]),
            None => check.unknown("FEC's repairs are not reported", [end.place()]),
            Some(ber) if ber >= HIGHEST_BER => {
                failures.push((
                    end.link,
                    "the bit error ratio before FEC is too high",
                    end.place_with(format!("{ber:.1e}")),
                ));
            }
            Some(_) => check.pass(),
        }
    }
    fail_once(&mut check, blamed, failures);
    check
}

/// The highest of a port's error counters. InfiniBand resends what FEC loses, and counts a symbol error if that fails.
fn errors_since_boot(end: &End<'_>) -> Option<f64> {
    let lost = (!end.is_infiniband()).then_some(Signal::FecUncorrectedCodewords);
    let signals = [Signal::CrcErrors, Signal::SymbolErrors].into_iter().chain(lost);
    signals.filter_map(|signal| end.reading(signal)).reduce(f64::max)
}

/// The most that a port may have counted: more where the pod's other ports have a past too.
fn allowance(counts: impl Iterator<Item = f64>, bounds: RangeInclusive<f64>) -> f64 {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_by(f64::total_cmp);
    let median = counts.get(counts.len() / 2).filter(|_| counts.len() >= FEWEST_ALIKE).unwrap_or(&0.0);
    (USUAL_FACTOR * median).clamp(*bounds.start(), *bounds.end())
}

fn errors(pod: &Pod<'_>, digests: &Digests, blamed: &mut HashSet<usize>) -> Checking {
    let (mut check, mut failures) = (Checking::new(CheckName::Errors), Vec::new());
    let ends = pod.readable(&mut check, |_| true);
    let most_errors = allowance(ends.iter().filter_map(errors_since_boot), MOST_ERRORS);
    let most_downs = allowance(ends.iter().filter_map(|end| end.reading(Signal::LinkDowns)), MOST_DOWNS);
    for end in &ends {
        let failure = |complaint, count: f64| (end.link, complaint, end.place_with(format!("{count:.0}")));
        let downs = end.reading(Signal::LinkDowns).filter(|&downs| downs > most_downs);
        let watched = digests.get(&end.view.name()).map_or(0.0, |past| past.error_count() as f64);
        match (downs, errors_since_boot(end)) {
            (Some(downs), _) => failures.push(failure("the link has gone down many times since boot", downs)),
            (_, Some(count)) if count > most_errors || watched.min(count) > *MOST_ERRORS.start() => {
                failures.push(failure("errors have been counted since boot", count));
            }
            (_, Some(_)) => check.pass(),
            (_, None) => check.unknown("no error counter is reported", [end.place()]),
        }
    }
    fail_once(&mut check, blamed, failures);
    check
}
