//! Finds ports by what people paste: a log line's `leaf04:Ethernet6`, NCCL's `gpu003 mlx5_0`, a module's serial.

use std::collections::{HashMap, HashSet};

use fabricscope_model::FactKey::{Alias, Description, Guid, Mac, ModuleSerial, RdmaDevice};
use fabricscope_model::{Name, PortRef, host_key, matches_glob, port_key};
use fabricscope_pipeline::{DeviceSnapshot, PortView};
use serde::Deserialize;

use super::links;
use super::page::Drawn;
use crate::scene::Scene;

/// What may stand between a device and its port.
const SEPARATORS: [char; 4] = [' ', ':', ',', '/'];
/// The most places at which a text is tried as a device and a port.
const MOST_SPLITS: usize = 8;

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(default)]
    q: String,
}

/// One way to read a text, in lower case. An empty part fits all.
struct Guess<'a> {
    device: &'a str,
    port: String,
}

impl<'a> Guess<'a> {
    /// The text as a device, as a port, and as both in either order.
    fn all(text: &'a str) -> Vec<Self> {
        let cuts =
            text.match_indices(SEPARATORS).take(MOST_SPLITS).map(|(at, _)| (&text[..at], &text[at + 1..]));
        let halves = [(text, "")].into_iter().chain(cuts);
        let guess = |device: &'a str, port: &str| Self {
            device: device.trim_matches(SEPARATORS),
            port: port_key(port.trim_matches(SEPARATORS).trim_start_matches("port ")),
        };
        let guesses = halves.flat_map(|(first, second)| [guess(first, second), guess(second, first)]);
        guesses.filter(|guess| !guess.device.is_empty() || !guess.port.is_empty()).collect()
    }

    fn fits_device(&self, device: &str) -> bool {
        let is_one_word = !self.device.contains(SEPARATORS);
        device.contains(self.device)
            || matches_glob(self.device, device)
            || is_one_word && host_key(device) == host_key(self.device)
    }

    /// `mlx5_0` fits `mlx5_0/1`, and after a device `6` fits `Ethernet6`.
    fn fits_port(&self, name: &str) -> bool {
        let key = port_key(name);
        let number = key.trim_start_matches(char::is_alphabetic);
        let unit = key.split_once(['/', ':']).map(|(unit, _)| unit);
        key == self.port || unit == Some(&self.port) || !self.device.is_empty() && number == self.port
    }
}

/// By device and port name in any spelling. Failing that, by description, module serial, MAC address or GUID.
pub(super) fn page(scene: &Scene<'_>, Search { q }: Search) -> Drawn {
    let text = q.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let devices = scene.console.fabric.table.last_known();
    let (guesses, aliases) = (Guess::all(&text), aliases(&devices));
    let is_named = |device: &str, port: &str| {
        let lower = device.to_lowercase();
        guesses.iter().filter(|guess| guess.fits_device(&lower)).any(|guess| {
            let mut others = aliases.get(device).and_then(|ports| ports.get(port)).into_iter().flatten();
            guess.port.is_empty() || guess.fits_port(port) || others.any(|alias| guess.fits_port(alias))
        })
    };
    let chosen =
        |is_chosen: &dyn Fn(&PortView) -> bool| scene.ports().filter(|(port, _)| is_chosen(port)).collect();
    let heading = format!("Search: {}", q.trim());
    let named: Vec<_> = chosen(&|port| is_named(&port.device, &port.port));
    if !named.is_empty() || text.is_empty() {
        return links::found(scene, heading, named, is_named);
    }
    let labelled = labelled(scene, &devices, &text);
    let is_wanted =
        |device: &str, port: &str| is_named(device, port) || labelled.contains(&PortRef::new(device, port));
    links::found(scene, heading, chosen(&|port| labelled.contains(&port.name())), is_wanted)
}

/// Each port's other names, by device and port.
fn aliases(devices: &[DeviceSnapshot]) -> HashMap<Name, HashMap<Name, Vec<Name>>> {
    let of_device = |device: &DeviceSnapshot| {
        let mut ports = HashMap::<_, Vec<_>>::new();
        for fact in device.facts().filter(|fact| matches!(fact.key, Alias | RdmaDevice)) {
            fact.port.into_iter().for_each(|port| ports.entry(port).or_default().push(fact.value.clone()));
        }
        (device.name.clone(), ports)
    };
    devices.iter().map(of_device).collect()
}

/// The history and the incidents remember the modules of a switch that has long been silent.
fn labelled(scene: &Scene<'_>, devices: &[DeviceSnapshot], text: &str) -> HashSet<PortRef> {
    let holds = |label: &str| label.to_lowercase().contains(text);
    let mut ports = HashSet::new();
    for device in devices {
        let labels = device
            .facts()
            .filter(|fact| matches!(fact.key, Description | Alias | ModuleSerial | Mac | Guid | RdmaDevice));
        let found = labels.filter(|fact| holds(&fact.value)).filter_map(|fact| fact.port);
        ports.extend(found.map(|port| PortRef::new(device.name.clone(), port)));
    }
    if ports.is_empty() {
        let health = scene.console.fabric.health();
        ports.extend(health.stays.iter().filter(|stay| holds(&stay.serial)).map(|stay| stay.port.clone()));
        let modules = scene.incidents.iter().flat_map(|incident| &incident.modules);
        let modules = modules.filter(|module| module.serial.as_deref().is_some_and(holds));
        ports.extend(modules.map(|module| PortRef::new(module.device.clone(), module.port.clone())));
    }
    ports
}
