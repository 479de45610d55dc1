//! The lines that make gnmic or Telegraf subscribe to the rest of a profile.

use std::collections::BTreeMap;

use crate::gnmi::dialect::{Dialect, Line, Pace};
use crate::gnmi::identify::FALLBACK;
use crate::points::Point;
use crate::profile::Profile;

const FAST_INTERVAL: &str = "5s";
const SLOW_INTERVAL: &str = "30s";

fabricscope_model::words! {
    /// The programs that pass gNMI on.
    pub(super) enum Collector as "collector" {
        Gnmic = "gnmic", "It names a point's subscription.";
        Telegraf = "Telegraf", "It gives its own host, or the path.";
    }
}

impl Collector {
    pub(super) fn of(point: &Point) -> Self {
        let is_telegraf =
            point.label("subscription_name").is_none() && point.any_label(&["path", "host"]).is_some();
        if is_telegraf { Self::Telegraf } else { Self::Gnmic }
    }

    /// Link state is sampled too, since a page forgets a value that came only once.
    pub(super) fn advice(self, profile: &Profile<Dialect>, is_collected: impl Fn(&Line) -> bool) -> String {
        // One refused path ends its whole subscription, so those that some releases lack must stand apart. Only
        // counters are worth that.
        let is_worth_adding =
            |line: &&Line| !line.by_object() && (!line.optional || line.every == Pace::Fast);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for line in profile.dialect.lines.iter().filter(is_worth_adding).filter(|line| !is_collected(line)) {
            groups
                .entry((line.optional.then_some(&line.text), interval(line), &line.target))
                .or_default()
                .push(line);
        }
        let mut text = String::new();
        if profile.name == FALLBACK {
            text += "# The standard models have no PFC counters. Probe again with --profile for the vendor's paths.\n";
        }
        if groups.is_empty() {
            return text;
        }
        if profile.dialect.polled {
            text += "# Streaming counters loads this platform heavily; see docs/platforms.md before you add them.\n";
        }
        match self {
            Self::Gnmic => {
                text += "# A prometheus output needs strings-as-labels: true and export-timestamps: true.\n";
                text += "subscriptions:\n";
                text.extend(
                    (1..).zip(groups.values()).map(|(number, lines)| gnmic_subscription(number, lines)),
                );
            }
            Self::Telegraf => {
                text += "# In a second [[inputs.gnmi]] with the same addresses, since a refused path stops an input.\n";
                text += "canonical_field_names = true\n";
                text.extend(groups.values().flatten().map(|line| telegraf_subscription(line)));
            }
        }
        text
    }
}

fn interval(line: &Line) -> &'static str {
    if matches!(line.every, Pace::Slow | Pace::Start) { SLOW_INTERVAL } else { FAST_INTERVAL }
}

fn with_origin(line: &Line) -> String {
    let colon = if line.path.origin.is_empty() { "" } else { ":" };
    format!("{}{colon}{}", line.path.origin, line.text)
}

fn gnmic_subscription(number: usize, lines: &[&Line]) -> String {
    let remark = if lines[0].optional { "  # Not every release has this one.\n" } else { "" };
    let mut text = format!("{remark}  fabric{number}:\n    stream-mode: sample\n");
    text += &format!("    sample-interval: {}\n", interval(lines[0]));
    text.extend(lines[0].target.iter().map(|target| format!("    target: {target}\n")));
    text += "    paths:\n";
    text.extend(lines.iter().map(|line| format!("      - {}\n", with_origin(line))));
    text
}

fn telegraf_subscription(line: &Line) -> String {
    let target = line.target.as_ref().map(|target| format!(", with target = {target:?}")).unwrap_or_default();
    if line.optional {
        return format!("# If the release has it, in an input of its own{target}: {}\n", with_origin(line));
    }
    let mut text = format!("[[inputs.gnmi.subscription]]\nname = \"fabric\"\npath = {:?}\n", line.text);
    if !line.path.origin.is_empty() {
        text += &format!("origin = {:?}\n", line.path.origin);
    }
    if !target.is_empty() {
        text += &format!("# In an input of its own{target}.\n");
    }
    text + &format!("subscription_mode = \"sample\"\nsample_interval = {:?}\n", interval(line))
}
