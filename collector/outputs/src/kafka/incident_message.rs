//! An incident as one Kafka message, which a broker with default settings accepts.

use std::collections::BTreeMap;

use fabricscope_model::Incident;
use serde::Serialize;

/// A broker takes 1 MiB by default. This leaves room for the key and the headers, even with no compression.
const LARGEST_MESSAGE: usize = 950_000;
/// A list is cut no shorter than this, so that a page's worth of each is left.
const SHORTEST_CUT: usize = 16;

#[derive(Serialize)]
struct Message {
    #[serde(flatten)]
    incident: Incident,
    /// How many items each list has lost.
    left_out: BTreeMap<&'static str, usize>,
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

/// Drops items from the end of `list` until `excess` bytes are saved, and returns how many.
fn shorten(list: &mut Vec<impl Serialize>, excess: &mut usize) -> usize {
    let before = list.len();
    while *excess > 0 && list.len() > SHORTEST_CUT {
        *excess = excess.saturating_sub(json(&list.pop()).len());
    }
    before - list.len()
}

/// The incident's JSON. If that is too long, its lists are cut, those that name ports last.
pub(super) fn encode(incident: &Incident) -> Vec<u8> {
    let whole = json(incident);
    let Some(mut excess) = whole.len().checked_sub(LARGEST_MESSAGE).filter(|&excess| excess > 0) else {
        return whole;
    };
    let mut incident = incident.clone();
    incident.members.sort_by_key(|member| member.ended_at.is_some());
    let cuts = [
        ("modules", shorten(&mut incident.modules, &mut excess)),
        ("unobserved", shorten(&mut incident.unobserved, &mut excess)),
        ("evidence", shorten(&mut incident.evidence, &mut excess)),
        ("affected", shorten(&mut incident.affected, &mut excess)),
        ("members", shorten(&mut incident.members, &mut excess)),
    ];
    json(&Message { incident, left_out: cuts.into_iter().filter(|&(_, count)| count > 0).collect() })
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{MEMBERS_LISTED, VICTIMS_LISTED};
    use serde_json::{Value, json};

    use super::*;

    /// Every list as long as it gets, with device names of `length` characters.
    fn widest(length: usize) -> Incident {
        let (device, port, time) = ("d".repeat(length), "Ethernet1/64/4", "2026-09-21T14:13:52.25Z");
        let end = json!({ "device": device, "port": port });
        let member = json!({ "device": device, "port": port, "priority": 3, "peer": end, "started_at": time, "ended_at": time });
        let victim = json!({ "device": device, "port": port, "hops": 2, "paused_by": end, "host": true });
        let module = json!({ "device": device, "port": port, "vendor": "ACME", "part": "QDD-400G-DR4", "serial": "MT2243FT01234" });
        let incident = json!({
            "id": "wide", "fabric": "pod1", "kind": "link_flap", "cause": "unknown", "severity": "critical",
            "state": "open", "title": "", "action": "", "root": end, "started_at": time, "detected_at": time,
            "evidence": [], "unobserved": [], "affected": vec![victim; VICTIMS_LISTED],
            "members": vec![member; MEMBERS_LISTED], "modules": vec![module; 2 * MEMBERS_LISTED],
        });
        serde_json::from_value(incident).unwrap()
    }

    #[test]
    fn the_widest_incident_fits_a_default_broker_and_says_what_it_left_out() {
        for (length, lists) in [(16, &["modules"][..]), (250, &["affected", "members", "modules"])] {
            let message = encode(&widest(length));
            assert!(message.len() < 1_000_000, "{}", message.len());
            let left_out = serde_json::from_slice::<Value>(&message).unwrap()["left_out"].take();
            assert_eq!(left_out.as_object().unwrap().keys().collect::<Vec<_>>(), lists);
            let read: Incident = serde_json::from_slice(&message).unwrap();
            assert_eq!(left_out["modules"], 2 * MEMBERS_LISTED - read.modules.len());
        }
    }

    #[test]
    fn an_incident_that_fits_is_sent_as_the_api_gives_it() {
        let incident = Incident { modules: Vec::new(), ..widest(16) };
        assert_eq!(encode(&incident), serde_json::to_vec(&incident).unwrap());
    }
}
