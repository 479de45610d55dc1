//! Whether like ports and like switches are set alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use fabricscope_model::FactKey;

use super::check::Checking;
use super::pod::{End, Pod};
use super::result::{CheckName, Grade, Place};

/// Platforms count headers into the MTU differently.
const MTU_SLACK_FACTOR: f64 = 1.1;

/// One port's or one device's setting.
struct Setting {
    /// What makes others comparable with it.
    class: String,
    value: Option<String>,
    place: Place,
}

pub(super) fn checks(pod: &Pod<'_>) -> [Checking; 5] {
    [pfc(pod), ecn(pod), mtu(pod), firmware(pod), software(pod)]
}

/// Fails each setting that differs from the commonest of its class, and returns those that are like it.
fn compare(check: &mut Checking, what: &str, settings: Vec<Setting>) -> Vec<Place> {
    let mut classes = BTreeMap::<String, BTreeMap<String, Vec<Place>>>::new();
    for Setting { class, value, place } in settings {
        match value {
            Some(value) => classes.entry(class).or_default().entry(value).or_default().push(place),
            None => check.unknown(format!("{what} is not reported"), [place]),
        }
    }
    let mut usual_ones = Vec::new();
    for values in classes.into_values() {
        let mut values: Vec<_> = values.into_iter().rev().collect();
        values.sort_by_key(|(_, places)| Reverse(places.len()));
        let (usual, places) = values.remove(0);
        usual_ones.extend(places);
        for (value, place) in values
            .into_iter()
            .flat_map(|(value, places)| places.into_iter().map(move |place| (value.clone(), place)))
        {
            check.fail(format!("{what} is {value}, and elsewhere {usual}"), place);
        }
    }
    usual_ones
}

fn class_of(end: &End<'_>) -> String {
    format!("{:?} {:?}", end.tiers(), end.device_fact(FactKey::Platform))
}

/// Compares a fact among like ports, and then each usual one with its peer's.
fn alike_and_matched(
    pod: &Pod<'_>,
    name: CheckName,
    what: &str,
    key: FactKey,
    clashes: fn(&str, &str) -> bool,
) -> Checking {
    let mut check = Checking::new(name);
    let ends = pod.readable(&mut check, |end| !pod.ends(end.link).iter().any(End::is_infiniband));
    let setting = |end: &End<'_>| Setting {
        class: class_of(end),
        value: end.fact(key).map(str::to_owned),
        place: end.place(),
    };
    let usual: BTreeSet<_> = compare(&mut check, what, ends.iter().map(setting).collect())
        .into_iter()
        .map(|place| (place.device, place.port))
        .collect();
    let is_usual = |end: &&End<'_>| usual.contains(&(end.view.device.clone(), Some(end.view.port.clone())));
    let values: HashMap<_, _> =
        ends.iter().filter(is_usual).filter_map(|end| Some((end.view.name(), end.fact(key)?))).collect();
    for end in ends.iter().filter(is_usual) {
        let (own, far) = (values[&end.view.name()], end.peer.and_then(|peer| values.get(&peer.name())));
        // A switch may allow more than its host uses.
        let may_exceed = !end.is_host() && end.tiers()[1] == 0;
        match far.filter(|far| !may_exceed && clashes(own, far)) {
            Some(far) => check.fail(format!("{what} is {own}, and at the other end {far}"), end.place()),
            None => check.pass(),
        }
    }
    check
}

fn pfc(pod: &Pod<'_>) -> Checking {
    let lacks_some =
        |own: &str, far: &str| !own.split(',').all(|priority| far.split(',').any(|other| other == priority));
    alike_and_matched(pod, CheckName::Pfc, "PFC", FactKey::PfcPriorities, lacks_some)
}

fn mtu(pod: &Pod<'_>) -> Checking {
    let exceeds = |own: &str, far: &str| {
        own.parse::<f64>()
            .ok()
            .zip(far.parse::<f64>().ok())
            .is_some_and(|(own, far)| own > MTU_SLACK_FACTOR * far)
    };
    alike_and_matched(pod, CheckName::Mtu, "the MTU", FactKey::Mtu, exceeds)
}

fn all_alike(mut check: Checking, what: &str, settings: Vec<Setting>) -> Checking {
    compare(&mut check, what, settings).iter().for_each(|_| check.pass());
    check
}

fn ecn_of(end: &End<'_>) -> Option<String> {
    let of_ecn = [FactKey::EcnEnabled, FactKey::EcnMinBytes, FactKey::EcnMaxBytes];
    let queues: BTreeSet<_> =
        end.facts().filter(|fact| of_ecn.contains(&fact.key)).map(|fact| fact.index).collect();
    let describe = |queue: Option<u8>| {
        let state = match of_ecn.map(|key| {
            end.facts().find(|fact| (fact.key, fact.index) == (key, queue)).map(|fact| &*fact.value)
        }) {
            [Some("false"), ..] => "off".into(),
            [_, Some(least), Some(most)] => format!("from {least} to {most} bytes"),
            _ => "on".into(),
        };
        queue.map_or(state.clone(), |queue| format!("{state} for queue {queue}"))
    };
    Some(queues.into_iter().map(describe).collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

fn ecn(pod: &Pod<'_>) -> Checking {
    let mut check = Checking::new(CheckName::Ecn);
    let ends =
        pod.readable(&mut check, |end| !end.is_host() && !pod.ends(end.link).iter().any(End::is_infiniband));
    let setting = |end: &End<'_>| Setting {
        class: format!("{} {:?}", class_of(end), end.view.speed_bps),
        value: ecn_of(end),
        place: end.place(),
    };
    all_alike(check, "ECN", ends.iter().map(setting).collect())
}

fn firmware(pod: &Pod<'_>) -> Checking {
    let mut check = Checking::new(CheckName::Firmware);
    let setting = |nic: &End<'_>| {
        let version = nic.fact(FactKey::Firmware);
        // The first part of a NIC's version names its generation.
        let class = format!(
            "{:?} {:?}",
            nic.fact(FactKey::Driver),
            version.and_then(|version| version.split('.').next())
        );
        Setting { class, value: version.map(str::to_owned), place: nic.place() }
    };
    let settings = pod.readable(&mut check, |end| end.is_host()).iter().map(setting).collect();
    all_alike(check, "the firmware", settings)
}

/// Over SNMP a switch gives a sentence, which names its model too and may spell the version in another way.
fn version_in_description(text: &str) -> Option<&str> {
    let is_version =
        |word: &&str| word.contains('.') && word.contains(|letter: char| letter.is_ascii_digit());
    let is_sentence = text.split_whitespace().count() > 2;
    text.split([' ', ',']).find(is_version).filter(|_| is_sentence)
}

fn software(pod: &Pod<'_>) -> Checking {
    let switches: BTreeMap<_, _> = pod
        .all_links()
        .flatten()
        .filter(|end| !end.is_host())
        .map(|end| (end.view.device.clone(), end))
        .collect();
    let setting = |end: &End<'_>| {
        let text = end.device_fact(FactKey::Software);
        let described = text.and_then(version_in_description);
        Setting {
            class: format!("{:?} {}", end.device_fact(FactKey::Platform), described.is_some()),
            value: described.or(text).map(str::to_owned),
            place: Place { port: None, peer: None, ..end.place() },
        }
    };
    let mut check = Checking::new(CheckName::Software);
    let (read, unread): (Vec<_>, Vec<_>) = switches.values().partition(|end| end.view.monitored);
    unread.into_iter().for_each(|end| check.follows(Grade::NotVerifiable, setting(end).place));
    all_alike(check, "the software", read.into_iter().map(setting).collect())
}

#[cfg(test)]
mod tests {
    use super::version_in_description;

    #[test]
    fn a_description_is_compared_by_its_version_and_not_its_model() {
        let eos = "Arista Networks EOS version 4.36.1F running on an Arista Networks DCS-7060X6";
        assert_eq!([eos, "4.36.1F"].map(version_in_description), [Some("4.36.1F"), None]);
    }
}
