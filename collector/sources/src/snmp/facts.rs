//! The facts that a survey gathers.

use std::collections::BTreeMap;

use fabricscope_model::FactKey;

/// Facts by ifIndex, which is `None` for those of the device. The first value stated for each stands.
#[derive(Default)]
pub(super) struct Facts(pub(super) BTreeMap<(Option<u32>, FactKey, Option<u8>), String>);

impl Facts {
    pub(super) fn device(&mut self, key: FactKey, value: Option<String>) {
        self.0.extend(value.map(|value| ((None, key, None), value)));
    }

    pub(super) fn port(&mut self, if_index: u32, key: FactKey, value: Option<String>) {
        if let Some(value) = value {
            self.0.entry((Some(if_index), key, None)).or_insert(value);
        }
    }

    /// Drops each pair of limits whose low is not below its high, and all of a module's if most are like that.
    pub(super) fn drop_false_limits(&mut self, port: Option<u32>) {
        let number = |key| self.0.get(&(port, key, None))?.parse::<f64>().ok();
        let sane = FactKey::LIMIT_PAIRS.map(|(low, high)| Some(number(low)? < number(high)?));
        let count = |verdict| sane.iter().filter(|&&sane| sane == Some(verdict)).count();
        for (&(low, high), sane) in FactKey::LIMIT_PAIRS.iter().zip(sane) {
            if sane == Some(false) || count(false) > count(true) {
                self.0.remove(&(port, low, None));
                self.0.remove(&(port, high, None));
            }
        }
    }
}
