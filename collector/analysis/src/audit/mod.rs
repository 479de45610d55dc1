//! Is a pod fit to hand over? Each check passes, fails, or cannot be made; what was not seen is never a pass.

mod cabling;
mod check;
mod physical;
mod pod;
mod probes;
mod result;
mod settings;

use std::collections::HashSet;

use fabricscope_engine::LinkView;
use fabricscope_history::Digests;
use fabricscope_model::Time;
use fabricscope_pipeline::DeviceSnapshot;
use serde::Deserialize;

use self::pod::Pod;
pub use self::result::{Audit, Check, CheckName, Finding, Grade, Place};

/// Which part of the fabric is audited.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// The links of these devices: names with commas between them, in which `*` stands for any text. All if empty.
    pub devices: String,
}

/// Audits the links as they are `at` one time.
pub fn audit(
    at: Time,
    links: &[LinkView],
    devices: &[DeviceSnapshot],
    digests: &Digests,
    question: &Question,
) -> Audit {
    let mut pod = Pod::new(links, devices, question);
    let mut checks = Vec::from(cabling::checks(&mut pod));
    let mut blamed = HashSet::new();
    checks.extend(physical::checks(&pod, digests, &mut blamed));
    checks.extend(settings::checks(&pod));
    checks.extend(probes::checks(&pod, &blamed));
    let checks: Vec<_> = checks.into_iter().filter_map(check::Checking::finish).collect();
    let result = checks.iter().map(|check| check.result).max().unwrap_or(Grade::NotVerifiable);
    Audit { at, result, links: pod.links.len(), checks }
}
