//! Reads one side of a comparison from its input.

use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Incident, Input, Member, Name, PortFilter, PortRef, Time};
use fabricscope_recording::{Entry, Thinned};

use super::measure::{Port, Ports};
use crate::Error;
use crate::input::Opened;
use crate::replay::Player;
use crate::window::Window;

pub(super) type Facts = BTreeMap<(Name, Option<Name>, FactKey, Option<u8>), Name>;

/// One side of the comparison.
pub struct Side {
    pub(super) span: (Time, Time),
    pub(super) ports: BTreeMap<PortRef, Port>,
    /// As they stood at the window's end.
    pub(super) facts: Facts,
    pub(super) incidents: Vec<Incident>,
    pub(super) thinned: Option<Thinned>,
}

impl Side {
    /// Measures the `chosen` ports in a window; `None` if that holds no records.
    pub fn measure(opened: Opened, window: Window, chosen: &PortFilter) -> Result<Option<Self>, Error> {
        let (mut player, mut reading) = (Player::new(window, None), opened.read(window, true)?);
        let (mut ports, mut facts) = (Ports::default(), Facts::new());
        while let Some(entry) = reading.next_entry()? {
            player.play(&entry);
            let (Entry::InForce(record) | Entry::Record(record) | Entry::Kept(record)) = &entry else {
                continue;
            };
            let Input::Batch(batch) = &record.input else { continue };
            ports.add(
                record.at,
                batch,
                !matches!(entry, Entry::InForce(_)) && window.has_begun(record.at),
                chosen,
            );
            // Peers and routes change with the mesh's list and with hashing, and would hide the rest.
            let lasting =
                batch.facts.iter().filter(|fact| !matches!(fact.key, FactKey::MeshPeer | FactKey::MeshRoute));
            for fact in lasting.filter(|fact| chosen.chooses(&batch.device, fact.port.as_deref())) {
                let key = (batch.device.clone(), fact.port.clone(), fact.key, fact.index);
                if fact.value.is_empty() {
                    facts.remove(&key);
                } else {
                    facts.insert(key, fact.value.clone());
                }
            }
        }
        let Some(span) = player.contents.span else { return Ok(None) };
        let concerns_chosen = |incident: &Incident| {
            let roots = incident.roots();
            let mut ends = roots.iter().filter(|root| root.overlaps(span.0, span.1)).flat_map(Member::ends);
            chosen.chooses_all()
                || ends.any(|(device, port)| chosen.chooses(device, port.map(|port| &**port)))
        };
        let incidents = player.finish().into_iter().filter(concerns_chosen).collect();
        let (mut ports, thinned) = (ports.into_seen(), player.contents.thinned);
        ports.values_mut().for_each(|port| port.probing.finish(thinned.is_some()));
        Ok(Some(Self { span, ports, facts, incidents, thinned }))
    }
}
