//! Switches over gNMI.

/// The `gnmi` table of a target.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {}

/// This protocol's part of a profile.
#[derive(Debug, serde::Deserialize)]
pub struct Dialect {}

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "gnmi";

    fn outputs(&self) -> Vec<crate::profile::Output> {
        Vec::new()
    }
}

pub(crate) async fn read(
    _: &crate::Endpoint,
    _tls: bool,
    _: &crate::Feed,
    _: &crate::Shared,
) -> Result<(), crate::Failure> {
    Err(crate::Failure::new(crate::FailureKind::Setup, "this build cannot read gnmi targets"))
}
