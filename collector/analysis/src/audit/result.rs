//! An audit's answer. The JSON form of these types is published.

use std::fmt;

use fabricscope_model::{Name, PortRef, Time};
use serde::{Deserialize, Serialize};

fabricscope_model::words! {
    /// How a check, or a whole audit, came out; the worst last.
    pub enum Grade as "result" {
        Passed = "passed", "Passed";
        NotVerifiable = "not_verifiable", "Not verifiable";
        Failed = "failed", "Failed";
    }
}

fabricscope_model::words! {
    /// What is checked.
    pub enum CheckName as "check" {
        Present = "present", "Every planned port exists on its device.";
        Cabling = "cabling", "Every link is cabled to plan.";
        Up = "up", "Every link is up.";
        Rails = "rails", "Every NIC is on its rail.";
        Speed = "speed", "Every link runs at its due speed.";
        Pcie = "pcie", "Every NIC has its full PCIe link.";
        Light = "light", "Light and heat are sound.";
        Ber = "ber", "The bit error ratio before FEC is sound.";
        Errors = "errors", "No port has counted more than a few errors or flaps since boot.";
        Pfc = "pfc", "PFC is set alike.";
        Ecn = "ecn", "ECN is set alike.";
        Mtu = "mtu", "The MTU is alike.";
        Firmware = "firmware", "The NICs' firmware is alike.";
        Software = "software", "The switches' software is alike.";
        Reach = "reach", "Every NIC's probes reach its peers.";
        ProbeLoss = "probe_loss", "No NIC loses more than a stray probe.";
        Latency = "latency", "No NIC's round trips are long beside its like.";
    }
}

/// A port, or a whole device, that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The device.
    pub device: Name,
    /// `None` for a whole device.
    pub port: Option<Name>,
    /// The other end of its link.
    pub peer: Option<PortRef>,
    /// Its own numbers, where those differ within the finding.
    pub detail: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.device)?;
        self.port.iter().try_for_each(|port| write!(f, " {port}"))?;
        self.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
    }
}

/// One cause, with every place that shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong or unknown, and where, in one line.
    pub text: String,
    /// The places.
    pub ports: Vec<Place>,
}

/// One check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// Which.
    pub name: CheckName,
    /// How it came out.
    pub result: Grade,
    /// How many links, ports or devices passed.
    pub passed: usize,
    /// What is wrong.
    pub failed: Vec<Finding>,
    /// What could not be checked.
    pub not_verifiable: Vec<Finding>,
    /// The ports that fail it, or could not be checked, for a cause that another check names.
    pub named_elsewhere: Vec<Place>,
}

/// A pod's acceptance test. A check that does not apply, as PFC on InfiniBand, is left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    /// The time that it holds for.
    pub at: Time,
    /// The worst result of any check.
    pub result: Grade,
    /// How many links were audited.
    pub links: usize,
    /// Each check.
    pub checks: Vec<Check>,
}

impl Audit {
    /// The answer in one sentence.
    pub fn headline(&self) -> String {
        let findings =
            |of: fn(&Check) -> &Vec<Finding>| self.checks.iter().map(|check| of(check).len()).sum::<usize>();
        let (failed, unknown) = (findings(|check| &check.failed), findings(|check| &check.not_verifiable));
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let links = format!("{} link{}", self.links, plural(self.links));
        let unchecked = format!("{unknown} thing{} could not be checked", plural(unknown));
        match self.result {
            _ if self.links == 0 => "Not verifiable: no link is known here.".into(),
            Grade::Passed => format!("Passed: all {} checks, on {links}.", self.checks.len()),
            Grade::NotVerifiable => {
                format!("Not verifiable: no defect was found on {links}, but {unchecked}.")
            }
            Grade::Failed if unknown == 0 => format!("Failed: {failed} defect{} on {links}.", plural(failed)),
            Grade::Failed => {
                format!("Failed: {failed} defect{} on {links}, and {unchecked}.", plural(failed))
            }
        }
    }
}
