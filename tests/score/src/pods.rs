//! Puts two runs side by side, as pods of one fabric with no cable between them.

use std::sync::Arc;

use fabricscope_model::{Cable, FactKey, Input, Name, PortRef, Time};
use fabricscope_sim::Truth;

use crate::case::{Case, Labels};

const SECOND_POD: &str = "far-";

pub fn is_in_second_pod(device: &str) -> bool {
    device.starts_with(SECOND_POD)
}

/// `second` gets other names, and is moved by whole seconds to start with `first`.
pub fn side_by_side(first: Case, second: Case) -> Case {
    let whole_seconds = (first.labels.start.seconds() - second.labels.start.seconds()).round() as i64;
    let shift = move |at: Time| Time::from_nanos(at.nanos() + Time::from_secs(whole_seconds).nanos());
    let far_cables = second.labels.cables.iter().map(|cable| rename_cable(cable, &far_name));
    let cables: Arc<[Cable]> = first.labels.cables.iter().cloned().chain(far_cables).collect();
    let far_truths = second.labels.truths.into_iter().map(|truth| move_truth(truth, shift));
    let truths = first.labels.truths.into_iter().chain(far_truths).collect();
    let start = first.labels.start.min(shift(second.labels.start));

    let mut near = first.inputs.filter(|(_, input)| !matches!(input, Input::Cabling(_))).peekable();
    let far =
        second.inputs.filter(|(_, input)| matches!(input, Input::Batch(_) | Input::Reach(_) | Input::Tick));
    let mut far = far.map(move |(at, input)| (shift(at), move_input(input, shift))).peekable();
    let merged = std::iter::from_fn(move || match (near.peek(), far.peek()) {
        (Some((near_at, _)), Some((far_at, _))) if far_at < near_at => far.next(),
        _ => near.next().or_else(|| far.next()),
    });
    let mut last_tick = None;
    let merged = merged
        .filter(move |(at, input)| !matches!(input, Input::Tick) || last_tick.replace(*at) != Some(*at));
    Case {
        inputs: Box::new(std::iter::once((start, Input::Cabling(cables.clone()))).chain(merged)),
        labels: Labels {
            name: format!("{} beside {}", first.labels.name, second.labels.name),
            start,
            cables,
            truths,
        },
    }
}

fn far_name(name: &str) -> Name {
    format!("{SECOND_POD}{name}").into()
}

fn move_truth(mut truth: Truth, shift: impl Fn(Time) -> Time) -> Truth {
    for place in truth.other_roots.iter_mut().chain(&mut truth.cycle).chain([&mut truth.root]) {
        place.device = far_name(&place.device);
    }
    Truth { started_at: shift(truth.started_at), ended_at: truth.ended_at.map(shift), ..truth }
}

fn move_input(mut input: Input, shift: impl Fn(Time) -> Time) -> Input {
    rename(&mut input, &far_name);
    match &mut input {
        Input::Reach(reach) => reach.target = far_name(&reach.target),
        Input::Batch(batch) => {
            batch.device_time = batch.device_time.map(shift);
            // Two simulations hand out the same addresses and serial numbers.
            for fact in batch.facts.iter_mut().filter(|fact| !fact.value.is_empty()) {
                fact.value = match fact.key {
                    FactKey::ChassisId | FactKey::NeighborChassisId | FactKey::Mac | FactKey::Guid => {
                        fact.value.replacen("02", "06", 1).into()
                    }
                    FactKey::Description => fact.value.replacen("to ", &format!("to {SECOND_POD}"), 1).into(),
                    FactKey::ModuleSerial => far_name(&fact.value),
                    _ => continue,
                };
            }
        }
        _ => {}
    }
    input
}

/// Gives every device that the input mentions another name.
pub fn rename(input: &mut Input, name: &impl Fn(&str) -> Name) {
    match input {
        Input::Batch(batch) => {
            batch.device = name(&batch.device);
            for fact in batch.facts.iter_mut().filter(|fact| !fact.value.is_empty()) {
                fact.value = match (fact.key, fact.value.split_once(' ')) {
                    (FactKey::NeighborName | FactKey::MeshGateway, _) => name(&fact.value),
                    (FactKey::MeshName | FactKey::MeshPeer, Some((host, port))) => {
                        format!("{} {port}", name(host)).into()
                    }
                    (FactKey::MeshRoute, _) => {
                        Vec::from_iter(fact.value.split(' ').map(name)).join(" ").into()
                    }
                    _ => continue,
                };
            }
        }
        Input::Reach(reach) => reach.device = name(&reach.device),
        Input::Cabling(cables) => *cables = cables.iter().map(|cable| rename_cable(cable, name)).collect(),
        _ => {}
    }
}

fn rename_cable(cable: &Cable, name: &impl Fn(&str) -> Name) -> Cable {
    let end = |end: &PortRef| PortRef::new(name(&end.device), end.port.clone());
    Cable { end: end(&cable.end), peer: end(&cable.peer), ..cable.clone() }
}
