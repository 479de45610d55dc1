//! Names as people write, match and sort them.

use std::borrow::Cow;

/// A sort key that puts `Ethernet2` before `Ethernet10`.
pub fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

/// Text with each accent in one character. macOS writes them in two, and the names would not compare equal.
pub fn composed(text: &str) -> Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

/// Whether `name` fits one of `patterns`. With no pattern, every name does.
pub fn matches_any_glob(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| matches_glob(pattern.trim(), name))
}

/// Text from a device, with its control characters made harmless.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_parts_do_not_overlap() {
        assert!(
            ["*", "leaf*", "*03", "l*a*3", "leaf03"].iter().all(|pattern| matches_glob(pattern, "leaf03"))
        );
        assert!(
            !["leaf", "spine*", "leaf0*03", "*3*0*"].iter().any(|pattern| matches_glob(pattern, "leaf03"))
        );
    }

    #[test]
    fn numbers_sort_by_value() {
        assert!(natural_order("Ethernet2/1") < natural_order("Ethernet10/1"));
    }
}
