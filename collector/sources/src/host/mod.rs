//! This host's NICs.

/// The `host` table of a target.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// A folder to read in place of `/sys`. The running kernel is then not asked at all.
    pub sysfs: Option<std::path::PathBuf>,
    /// The ports to watch, as names or globs. With none: the physical NICs, or the virtual ones if there are none.
    pub ports: Vec<String>,
}

/// This protocol's part of a profile.
#[derive(Debug, serde::Deserialize)]
pub struct Dialect {}

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "nic";

    fn outputs(&self) -> Vec<crate::profile::Output> {
        Vec::new()
    }
}

pub(crate) async fn read(_: &crate::Feed, _: &crate::Shared) -> Result<(), crate::Failure> {
    Err(crate::Failure::new(crate::FailureKind::Setup, "this build cannot read host targets"))
}
