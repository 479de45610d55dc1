//! Numbers, times and names as people read them.

use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) use fabricscope_analysis::window::date_time;
use fabricscope_model::{Incident, Kind, PortRef, Time, short_host_name};
use fabricscope_pipeline::ProbeFigures;

/// Stands for a value that is not known.
pub(crate) const UNKNOWN: &str = "–";

/// A share of 1. A small share is never rounded to nothing.
pub(crate) fn percent(ratio: f64) -> String {
    match ratio * 100.0 {
        ..=0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

/// Three significant digits and an SI prefix: `412 k`, or with a unit `400 Gb/s`.
pub(crate) fn scaled(value: f64, unit: &str) -> String {
    let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = scales.into_iter().find(|(scale, _)| value >= scale * 0.9995).unwrap_or((1.0, ""));
    let places = match value / scale {
        99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    let digits = format!("{:.places$}", value / scale);
    let digits = if places > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    let space = if prefix.is_empty() && (unit.is_empty() || unit.starts_with('/')) { "" } else { " " };
    format!("{digits}{space}{prefix}{unit}")
}

/// `23.4 µs`, `1.2 ms`.
pub(crate) fn round_trip(seconds: f64) -> String {
    match seconds {
        ..0.000_999_5 => scaled(seconds * 1e6, "µs"),
        ..0.999_5 => scaled(seconds * 1e3, "ms"),
        _ => scaled(seconds, "s"),
    }
}

/// The loss, the median round trip and the slowest.
pub(crate) fn probe_figures(figures: &ProbeFigures) -> [String; 3] {
    let show =
        |figure: Option<f32>, show: fn(f64) -> String| figure.map_or(UNKNOWN.into(), |one| show(one.into()));
    [
        show(figures.loss_ratio, percent),
        show(figures.rtt_seconds, round_trip),
        show(figures.worst_rtt_seconds, round_trip),
    ]
}

/// `1 link`, `8,192 links`, `2 switches`, `4 leaves`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let (noun, ending) = match noun {
        _ if number == 1 => (noun, ""),
        "leaf" => ("leaves", ""),
        _ if noun.ends_with("ch") => (noun, "es"),
        _ => (noun, "s"),
    };
    format!("{} {noun}{ending}", groups.join(","))
}

/// `14:13:52`, in UTC.
pub(crate) fn clock(time: Time) -> String {
    date_time(time).split_once(' ').map(|(_, clock)| clock.to_owned()).unwrap_or_default()
}

/// `2026-09-21`, in UTC.
pub(crate) fn date(time: Time) -> String {
    date_time(time).split_once(' ').map(|(date, _)| date.to_owned()).unwrap_or_default()
}

/// The two largest units: `45 s`, `3 min 20 s`, `2 d 4 h`.
pub(crate) fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "min"),
        (seconds % 60, "s"),
    ];
    let shown = parts.iter().skip_while(|part| part.0 == 0).take(2).filter(|part| part.0 > 0);
    let shown: Vec<_> = shown.map(|(number, unit)| format!("{number} {unit}")).collect();
    if shown.is_empty() { "0 s".into() } else { shown.join(" ") }
}

/// At most `most` characters. Both ends are kept, since the names of one fabric differ at either.
pub(crate) fn squeezed(name: &str, most: usize) -> String {
    let length = name.chars().count();
    if length <= most {
        return name.to_owned();
    }
    let start = most.saturating_sub(1) / 2;
    name.chars().take(start).chain(['…']).chain(name.chars().skip(length + 1 + start - most)).collect()
}

/// A device's name for a small space: without its domain, and in at most `most` characters.
pub(crate) fn short_device(name: &str, most: usize) -> String {
    squeezed(host(name), most)
}

/// `("leaf04", ".example.com")`. A dot in any other kind of name starts no domain.
pub(crate) fn host_and_domain(name: &str) -> (&str, &str) {
    let is_dns_name = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    name.split_at(if is_dns_name { short_host_name(name).len() } else { name.len() })
}

/// A device's name without its domain.
pub(crate) fn host(name: &str) -> &str {
    host_and_domain(name).0
}

/// A device without its domain, and its port.
pub(crate) fn short_port(PortRef { device, port }: &PortRef) -> String {
    format!("{} {port}", host(device))
}

/// One of an incident's sentences, with its devices named without their domains where that confuses none.
pub(crate) fn without_domains(sentence: &str, incident: &Incident) -> String {
    let root = &incident.root;
    let measured = incident.evidence.iter().map(|evidence| &evidence.device);
    let names: BTreeSet<_> =
        [&root.device].into_iter().chain(root.peer.iter().map(|peer| &peer.device)).chain(measured).collect();
    let is_unique = |name: &str| names.iter().filter(|other| host(other) == host(name)).count() == 1;
    names
        .iter()
        .filter(|name| is_unique(name))
        .fold(sentence.to_owned(), |text, name| text.replace(&***name, host(name)))
}

/// At most `most` characters, from the start.
pub(crate) fn head(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        None => text.to_owned(),
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
    }
}

/// `PCIe link` for `pcie_link`.
pub(crate) fn words(name: &str) -> String {
    let word = |word: &str| match word {
        "pcie" => "PCIe".to_owned(),
        "pfc" | "ecn" | "cnp" | "ecmp" | "nic" | "mtu" | "fec" => word.to_uppercase(),
        _ => word.to_owned(),
    };
    name.split('_').map(word).collect::<Vec<_>>().join(" ")
}

/// `Pause storm` for `pause_storm`.
pub(crate) fn kind(kind: Kind) -> String {
    let words = words(kind.name());
    words[..1].to_uppercase() + &words[1..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_small_ones_do_not_vanish() {
        assert_eq!([0.0, 0.0002, 0.034, 0.996].map(percent), ["0%", "<0.1%", "3.4%", "100%"]);
        let rates = [0.0, 0.017, 120.0, 999_900.0, 41_250.0].map(|rate| scaled(rate, "/s"));
        assert_eq!(rates, ["0/s", "0.017/s", "120/s", "1 M/s", "41.2 k/s"]);
        assert_eq!(count(8192, "switch"), "8,192 switches");
        assert_eq!(
            [23.44e-6, 999.9e-6, 0.0125, 1.5].map(round_trip),
            ["23.4 µs", "1 ms", "12.5 ms", "1.5 s"]
        );
        assert_eq!(span(Duration::from_secs(3620)), "1 h");
    }

    #[test]
    fn a_shortened_name_keeps_what_tells_it_from_its_like() {
        assert_eq!(short_device("leaf04.pod1.dc2.example.com", 16), "leaf04");
        assert_eq!(short_device("leaf04-backend-fabric-rail7", 16), "leaf04-…ic-rail7");
        assert_eq!(short_device("10.20.30.40", 16), "10.20.30.40");
        assert_eq!(short_device("Quantum 2.1", 16), "Quantum 2.1");
    }
}
