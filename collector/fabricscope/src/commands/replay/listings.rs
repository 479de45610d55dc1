//! The labels that a configuration gives its targets today.

use std::sync::Arc;

use fabricscope_engine::Listing;
use fabricscope_model::printable;

use crate::input::InputFlags;
use crate::outcome::Error;

/// Empty without `--config`. A replay can do without an inventory that cannot be read.
pub(super) fn today(flags: &InputFlags) -> Result<Arc<[Listing]>, Error> {
    if flags.config.is_none() {
        return Ok(Arc::default());
    }
    let mut config = flags.configuration()?;
    for inventory in &config.inventories {
        match inventory.read() {
            Ok(targets) => config.targets.extend(targets),
            Err(error) => {
                tracing::warn!(
                    "{}; its devices keep the labels in the input",
                    printable(&format!("{error:#}"))
                )
            }
        }
    }
    let listing = |target: fabricscope_sources::Target| Listing {
        target: target.address.to_string().into(),
        device: target.name,
        labels: target.labels,
    };
    Ok(config.targets.into_iter().map(listing).collect())
}
