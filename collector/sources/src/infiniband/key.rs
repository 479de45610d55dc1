//! The key that a subnet manager may demand of whoever reads its nodes.

use std::path::Path;

use fabricscope_model::read_exact_text;

use crate::{Failure, FailureKind};

/// The M_Key in `file`, or 0, which stands for none.
pub(super) fn load(file: Option<&Path>) -> Result<u64, Failure> {
    let Some(file) = file else { return Ok(0) };
    let bad = |why: String| {
        Failure::new(FailureKind::Setup, format!("infiniband.m_key_file {}: {why}", file.display()))
    };
    let text = read_exact_text(file).map_err(|error| bad(error.to_string()))?.trim().to_lowercase();
    let key = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    key.map_err(|_| bad("it must hold one key, as `0x` and up to 16 hex digits or in decimal".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_as_opensm_writes_it_and_is_never_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            load(Some(file.path()))
        };
        assert_eq!(["\u{feff}0x00000000000000FF\r\n", " 255"].map(read), [Ok(255), Ok(255)]);
        let refusal = read("0x0002c90300000001 0xfeedface").unwrap_err().detail;
        assert!(refusal.contains("it must hold one key") && !refusal.contains("feedface"), "{refusal}");
    }
}
