//! Numbers as a verdict writes them.

/// Three digits or so: `7`, `1,240`, `1.8 million`, and below ten `0.35`.
pub(super) fn number(value: f64) -> String {
    match value {
        1e9.. => format!("{:.1} billion", value / 1e9),
        1e6.. => format!("{:.1} million", value / 1e6),
        999.5.. => format!("{},{:03}", value.round() as u64 / 1000, value.round() as u64 % 1000),
        9.95.. => format!("{value:.0}"),
        _ => format!("{value:.2}").trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

/// A count with its noun.
pub(super) fn amount(count: f64, noun: &str) -> String {
    let ending = match count.round() {
        1.0 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", number(count.round()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_short() {
        let counts = [0.0, 1.0, 999.4, 1040.0, 1_840_000.0].map(|count| super::amount(count, "switch"));
        assert_eq!(
            counts,
            ["0 switches", "1 switch", "999 switches", "1,040 switches", "1.8 million switches"]
        );
    }
}
