//! What NetBox's API says of interfaces, cables and devices.

use std::path::Path;

use fabricscope_model::{CableDetails, Name, PortRef, Role};
use hashbrown::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::Value;

use super::{SEVERAL_ENDS, THROUGH_A_PANEL};
use crate::Result;
use crate::cabling::own::role;
use crate::cabling::plan::{Draft, Plan, given};
use crate::error::InFile;

const INTERFACE: &str = "dcim.interface";
const PANEL_PORTS: [&str; 2] = ["dcim.frontport", "dcim.rearport"];
const NAMELESS: &str = "since a device has no name";

/// Anything that the API refers to.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Reference {
    id: u64,
    name: Option<String>,
    slug: String,
    label: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct End {
    device: Reference,
    name: String,
}

impl End {
    fn port(&self) -> Option<PortRef> {
        Some(PortRef::new(given(self.device.name.as_deref()?.trim())?, self.name.trim()))
    }

    fn describe(&self) -> String {
        self.port()
            .map_or_else(|| format!("{} of device {}", self.name, self.device.id), |port| port.to_string())
    }
}

/// One of `/api/dcim/interfaces/`. Its endpoints are at the far end of all the patch panels between.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    #[serde(flatten)]
    end: End,
    /// In kbit/s.
    speed: Option<u64>,
    mgmt_only: bool,
    cable: Option<Reference>,
    connected_endpoints: Option<Vec<End>>,
    connected_endpoints_type: Option<String>,
    /// False if a cable on the way is only planned.
    connected_endpoints_reachable: Option<bool>,
}

impl Interface {
    /// The fields to ask for.
    pub const FIELDS: &str = "device,name,speed,mgmt_only,cable,connected_endpoints,connected_endpoints_type,connected_endpoints_reachable";

    fn peers(&self) -> &[End] {
        let is_link = self.connected_endpoints_type.as_deref() == Some(INTERFACE);
        let peers = self.connected_endpoints.as_deref();
        peers.filter(|_| is_link && self.connected_endpoints_reachable != Some(false)).unwrap_or_default()
    }

    /// The ids of the devices at its ends.
    pub fn device_ids(&self) -> impl Iterator<Item = u64> {
        self.peers().iter().chain([&self.end]).map(|end| end.device.id)
    }
}

/// One of `/api/dcim/devices/`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Device {
    id: u64,
    rack: Option<Reference>,
    role: Option<Reference>,
}

impl Device {
    /// The fields to ask for.
    pub const FIELDS: &str = "id,rack,role";

    fn rack(&self) -> Option<Name> {
        given(self.rack.as_ref()?.name.as_deref()?)
    }

    /// Sites name their own roles, as `leaf-switch` or `gpu-server`. The last word that tells decides.
    fn role(&self) -> Option<Role> {
        self.role.as_ref()?.slug.rsplit(['-', '_']).find_map(|word| role(word).ok())
    }
}

fn draft<'a>(place: &'a Path, interfaces: &[Interface], devices: &[Device]) -> Result<Draft<'a>> {
    let (mut plan, devices) =
        (Draft::new(place), HashMap::<_, _>::from_iter(devices.iter().map(|it| (it.id, it))));
    let key = |end: &End| (end.device.id, end.name.clone());
    let unfit = interfaces.iter().filter(|interface| interface.mgmt_only || interface.peers().len() > 1);
    let unfit: HashSet<_> = unfit.map(|interface| key(&interface.end)).collect();
    // Of a link's two interfaces, the first to be listed counts, so let that be one with a speed.
    let (with_speed, others): (Vec<_>, Vec<_>) =
        interfaces.iter().partition(|interface| interface.speed.is_some());
    for interface @ Interface { end, speed, cable, .. } in with_speed.into_iter().chain(others) {
        let peer = match interface.peers() {
            [peer] if [end, peer].iter().all(|end| !unfit.contains(&key(end))) => peer,
            [] | [_] => continue,
            _ => {
                plan.leave_out(SEVERAL_ENDS, || end.describe());
                continue;
            }
        };
        let [Some(near), Some(far)] = [end, peer].map(End::port) else {
            end.port().inspect(|_| plan.leave_out(NAMELESS, || end.describe()));
            continue;
        };
        let [own, other] = [end, peer].map(|end| devices.get(&end.device.id));
        for (port, device) in [(&near, own), (&far, other)] {
            device
                .and_then(|device| device.role())
                .map(|role| plan.set_role(None, &port.device, role))
                .transpose()?;
        }
        let details = CableDetails {
            label: cable.as_ref().and_then(|cable| given(&cable.label)),
            rack: own.and_then(|device| device.rack()),
            peer_rack: other.and_then(|device| device.rack()),
            speed_bps: speed.map(|kilobits| kilobits.saturating_mul(1000)).filter(|&bps| bps > 0),
        };
        plan.connect(None, [near, far], details)?;
    }
    Ok(plan)
}

/// The plan in the API's answers. `place` names the server in messages.
pub fn plan(place: &Path, interfaces: &[Interface], devices: &[Device]) -> Result<Plan> {
    draft(place, interfaces, devices)?.finish()
}

#[derive(Deserialize)]
struct Termination {
    object_type: String,
    object: End,
}

#[derive(Deserialize)]
struct Status {
    value: String,
}

/// One of `/api/dcim/cables/`.
#[derive(Deserialize)]
struct Cable {
    a_terminations: Vec<Termination>,
    b_terminations: Vec<Termination>,
    status: Status,
    #[serde(default)]
    label: String,
}

fn of_cables<'a>(path: &'a Path, cables: &[Cable]) -> Result<Draft<'a>> {
    let mut plan = Draft::new(path);
    for Cable { a_terminations: a, b_terminations: b, label, .. } in
        cables.iter().filter(|it| it.status.value != "planned")
    {
        let ([first, ..], [second, ..]) = (&a[..], &b[..]) else { continue };
        let (types, example) = ([&*first.object_type, &*second.object_type], || first.object.describe());
        match (first.object.port(), second.object.port()) {
            _ if types.iter().any(|kind| PANEL_PORTS.contains(kind)) => {
                plan.leave_out(THROUGH_A_PANEL, example)
            }
            _ if types != [INTERFACE; 2] => {}
            _ if a.len() + b.len() > 2 => plan.leave_out(SEVERAL_ENDS, example),
            (Some(end), Some(peer)) => {
                plan.connect(
                    None,
                    [end, peer],
                    CableDetails { label: given(label), ..CableDetails::default() },
                )?;
            }
            _ => plan.leave_out(NAMELESS, example),
        }
    }
    Ok(plan)
}

pub(in crate::cabling) fn is_json(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with('{') || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
}

/// A saved answer for interfaces or for cables, or its `results` alone.
pub(in crate::cabling) fn read_json<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    let mut answer: Value = serde_json::from_str(text).in_file(path)?;
    if answer["next"].is_string() {
        return Err("this is one page of several; give --links NetBox's address, or join the results")
            .in_file(path);
    }
    let results = answer.get_mut("results").map(Value::take).unwrap_or(answer);
    match &results[0] {
        first if first.get("a_terminations").is_some() => {
            of_cables(path, &Vec::deserialize(&results).in_file(path)?)
        }
        first if first.get("connected_endpoints").is_some() => {
            draft(path, &Vec::deserialize(&results).in_file(path)?, &[])
        }
        _ => Err("this JSON is not NetBox's list of interfaces or of cables").in_file(path),
    }
}
