//! The flags and the `[mesh]` table that turn on the probe mesh.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use fabricscope_model::mesh::PATHS;
use fabricscope_sources::Target;
use fabricscope_sources::mesh::Settings;
use serde::Deserialize;

use crate::read_mesh_list;

/// What most sites give RoCE.
const USUAL_DSCP: Dscp = Dscp(26);
const USUAL_FIRST_PORT: FirstPort = FirstPort(9781);
const ROCE_PORT: u16 = 4791;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// The mesh's settings, from the flags or from the file.
#[derive(Debug, Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct MeshOptions {
    /// Exchange latency probes with the NICs in this CSV list of device, port and address.
    #[arg(id = "mesh", long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The probes' DSCP, which should be that of RoCE [default: 26].
    #[arg(id = "mesh-dscp", long, value_name = "DSCP")]
    dscp: Option<Dscp>,
    /// The first of the probes' 16 UDP ports, the same on every host [default: 9781].
    #[arg(id = "mesh-port", long, value_name = "PORT")]
    port: Option<FirstPort>,
}

impl MeshOptions {
    /// Makes its path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.file = self.file.as_ref().map(|file| folder.join(file));
    }

    /// Lays these flags over the file's `keys`, and reads the list. `host` is this host's target.
    pub fn read(&self, keys: &Self, host: &Target) -> Result<Option<Settings>, String> {
        let (dscp, port) = (self.dscp.or(keys.dscp), self.port.or(keys.port));
        let Some(file) = self.file.as_ref().or(keys.file.as_ref()) else {
            return match dscp.is_some() || port.is_some() {
                true => {
                    Err("the mesh has a DSCP or a port but no list; give --mesh FILE, or `file` in [mesh]"
                        .into())
                }
                false => Ok(None),
            };
        };
        Ok(Some(Settings {
            list: Arc::new(read_mesh_list(file).map_err(|error| error.to_string())?),
            dscp: dscp.unwrap_or(USUAL_DSCP).0,
            first_port: port.unwrap_or(USUAL_FIRST_PORT).0,
            name: host.name.clone(),
            interval: host.interval,
            labels: host.labels.clone(),
        }))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
struct Dscp(u8);

impl FromStr for Dscp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<u8>() {
            Ok(dscp @ 0..64) => Ok(Self(dscp)),
            Ok(class) => {
                Err(format!("a DSCP is from 0 to 63; the traffic class {class} has DSCP {}", class >> 2))
            }
            Err(_) => Err("a DSCP is a number from 0 to 63".into()),
        }
    }
}

impl TryFrom<i64> for Dscp {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        number.to_string().parse()
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
struct FirstPort(u16);

impl FromStr for FirstPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let further = PATHS as u16 - 1;
        let (least, most) = (FIRST_UNPRIVILEGED_PORT, u16::MAX - further);
        match text.parse().ok().filter(|first| (least..=most).contains(first)) {
            Some(first) if (first..=first + further).contains(&ROCE_PORT) => {
                Err(format!("the {PATHS} ports from {first} include {ROCE_PORT}, which NICs keep for RoCE"))
            }
            Some(first) => Ok(Self(first)),
            None => Err(format!("the first of the {PATHS} ports is a number from {least} to {most}")),
        }
    }
}

impl TryFrom<i64> for FirstPort {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        number.to_string().parse()
    }
}
