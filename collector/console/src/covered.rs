//! What a maintenance window covers, of the devices and ports that are known now.

use std::collections::BTreeMap;

use fabricscope_model::{Labels, Name, Silence, folded};
use fabricscope_pipeline::{Duty, LinkView};
use serde::Serialize;

use crate::Console;

/// A window, with what it covers.
#[derive(Serialize)]
pub(crate) struct Covered {
    #[serde(flatten)]
    pub window: Silence,
    /// As a host list; `None` while the fabric is not known here.
    pub covered_devices: Option<String>,
    /// Without the far ends of their links.
    pub covered_ports: Option<usize>,
    /// Why it may not do what was meant.
    pub warning: Option<String>,
}

#[derive(Default)]
struct Device {
    labels: Labels,
    ports: Vec<Name>,
}

/// Every known device, or why none is.
pub(crate) struct Known(Result<BTreeMap<Name, Device>, &'static str>);

impl Known {
    /// `links` is `None` if the engine does not answer.
    pub fn new(console: &Console, links: Option<&[LinkView]>) -> Self {
        Self(match links {
            _ if console.duty == Duty::Publish => {
                Err("This shard pages nobody. Set the window on the correlator.")
            }
            _ if console.fabric.counts().standby => {
                Err("This correlator stands by, so it cannot tell what is covered.")
            }
            None if console.fabric.counts().catching_up => {
                Err("The collector is catching up after a restart, so what is covered is not known yet.")
            }
            None => Err("The engine does not answer, so what is covered is not known."),
            Some(links) => Ok(devices(console, links)),
        })
    }

    pub fn cover(&self, window: Silence) -> Covered {
        let devices = match &self.0 {
            Ok(devices) => devices,
            Err(why) => {
                return Covered {
                    window,
                    covered_devices: None,
                    covered_ports: None,
                    warning: Some((*why).into()),
                };
            }
        };
        let named = devices.iter().filter(|(name, device)| window.names_device(name, &device.labels));
        let count =
            |device: &Device| device.ports.iter().filter(|port| window.names_port(Some(port))).count();
        let mut named: Vec<_> = named.map(|(name, device)| (&**name, count(device))).collect();
        let ports = named.iter().map(|(_, ports)| ports).sum();
        let warning = match (ports, named.is_empty(), &window.port) {
            (1.., ..) => None,
            (_, true, _) => Some("It covers no port: no known device matches."),
            (_, _, Some(_)) => Some("It covers no port: no known port of its devices matches."),
            (_, _, None) => Some("It covers no port yet: its devices have reported none."),
        };
        named.retain(|&(_, ports)| ports > 0 || window.port.is_none());
        Covered {
            covered_devices: Some(folded(named.into_iter().map(|(name, _)| name))),
            covered_ports: Some(ports),
            warning: warning.map(Into::into),
            window,
        }
    }
}

fn devices(console: &Console, links: &[LinkView]) -> BTreeMap<Name, Device> {
    let mut devices = BTreeMap::<_, Device>::new();
    for end in links.iter().flat_map(LinkView::ends) {
        devices.entry(end.device.clone()).or_default().ports.push(end.port.clone());
    }
    for target in console.targets() {
        devices.entry(target.device).or_default().labels.extend(target.labels);
    }
    devices
}
