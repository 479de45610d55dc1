//! Gathers one check's results, and joins the places that have one complaint into one finding.

use std::collections::BTreeMap;

use fabricscope_model::natural_order;

use super::result::{Check, CheckName, Finding, Grade, Place};

pub(super) struct Checking {
    name: CheckName,
    passed: usize,
    /// By complaint.
    failed: BTreeMap<String, Vec<Place>>,
    unknown: BTreeMap<String, Vec<Place>>,
    named_elsewhere: Vec<Place>,
    /// The worst that those amount to.
    inherited: Grade,
}

impl Checking {
    pub fn new(name: CheckName) -> Self {
        let (failed, unknown, named_elsewhere) = Default::default();
        Self { name, passed: 0, failed, unknown, named_elsewhere, inherited: Grade::Passed }
    }

    pub fn pass(&mut self) {
        self.passed += 1;
    }

    pub fn fail(&mut self, complaint: impl Into<String>, place: Place) {
        self.failed.entry(complaint.into()).or_default().push(place);
    }

    pub fn unknown(&mut self, why: impl Into<String>, places: impl IntoIterator<Item = Place>) {
        self.unknown.entry(why.into()).or_default().extend(places);
    }

    /// Notes a place whose `grade` here has a cause that another check names.
    pub fn follows(&mut self, grade: Grade, place: Place) {
        self.inherited = self.inherited.max(grade);
        self.named_elsewhere.push(place);
    }

    /// `None` if there was nothing to check.
    pub fn finish(self) -> Option<Check> {
        let Self { name, passed, failed, unknown, named_elsewhere, inherited } = self;
        let own = [(Grade::Failed, &failed), (Grade::NotVerifiable, &unknown)];
        let result =
            own.iter().filter(|(_, all)| !all.is_empty()).map(|own| own.0).fold(inherited, Grade::max);
        let [failed, not_verifiable] = [failed, unknown].map(|all| all.into_iter().map(finding).collect());
        (passed > 0 || result != Grade::Passed).then_some(Check {
            name,
            result,
            passed,
            failed,
            not_verifiable,
            named_elsewhere,
        })
    }
}

fn finding((complaint, mut ports): (String, Vec<Place>)) -> Finding {
    ports.sort_by_cached_key(|place| {
        (natural_order(&place.device), natural_order(place.port.as_deref().unwrap_or_default()))
    });
    let text = match &ports[..] {
        [] => complaint,
        [one @ Place { peer: Some(peer), detail: None, .. }] => {
            format!("{complaint}: {one}, cabled to {peer}")
        }
        [one] => format!("{complaint}: {one}"),
        [one, other] => format!("{complaint}: {one} and {other}"),
        all => format!("{complaint}: {}", what_they_share(all)),
    };
    Finding { text, ports }
}

fn what_they_share(places: &[Place]) -> String {
    let (first, count) = (&places[0], places.len());
    let far = |place: &Place| place.peer.as_ref().map(|peer| peer.device.clone());
    let all = |is_alike: &dyn Fn(&Place) -> bool| places.iter().all(is_alike);
    match (&first.port, far(first)) {
        (None, _) => format!("{count} devices, such as {first}"),
        _ if all(&|place| place.device == first.device) => format!("{count} ports of {}", first.device),
        (Some(port), _) if all(&|place| place.port == first.port) => format!("{port} of {count} devices"),
        (_, Some(device)) if all(&|place| far(place).as_ref() == Some(&device)) => {
            format!("{count} links of {device}")
        }
        _ => format!("{count} ports, such as {first}"),
    }
}
