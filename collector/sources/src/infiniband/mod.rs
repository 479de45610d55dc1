//! InfiniBand switches, in-band.

/// The `infiniband` table of a target.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {}

pub(crate) async fn read(_: &crate::Feed) -> Result<(), crate::Failure> {
    Err(crate::Failure::new(crate::FailureKind::Setup, "this build cannot read infiniband targets"))
}
