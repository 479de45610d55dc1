//! The lines that make gnmic or Telegraf subscribe to the rest of a profile.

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
        let mut groups = profile.dialect.groups();
        groups.iter_mut().for_each(|lines| lines.retain(|line| !line.by_object() && !is_collected(line)));
        groups.retain(|lines| !lines.is_empty());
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
        text += match self {
            Self::Gnmic => {
                "# A prometheus output needs strings-as-labels: true and export-timestamps: true.\nsubscriptions:\n"
            }
            Self::Telegraf => "# In [[inputs.gnmi]], which needs canonical_field_names = true.\n",
        };
        for (number, lines) in (1..).zip(&groups) {
            let interval = if lines[0].every == Pace::Slow { SLOW_INTERVAL } else { FAST_INTERVAL };
            text += &match self {
                Self::Gnmic => gnmic_subscription(number, lines, interval),
                Self::Telegraf => lines.iter().map(|line| telegraf_subscription(line, interval)).collect(),
            };
        }
        text
    }
}

fn gnmic_subscription(number: usize, lines: &[&Line], interval: &str) -> String {
    let mut text = format!("  fabric{number}:\n    stream-mode: sample\n    sample-interval: {interval}\n");
    text.extend(lines[0].target.iter().map(|target| format!("    target: {target}\n")));
    text += "    paths:\n";
    for Line { path, text: written, .. } in lines {
        let colon = if path.origin.is_empty() { "" } else { ":" };
        text += &format!("      - {}{colon}{written}\n", path.origin);
    }
    text
}

fn telegraf_subscription(line: &Line, interval: &str) -> String {
    let mut text = format!("[[inputs.gnmi.subscription]]\nname = \"fabric\"\npath = {:?}\n", line.text);
    if !line.path.origin.is_empty() {
        text += &format!("origin = {:?}\n", line.path.origin);
    }
    text.extend(
        line.target.iter().map(|target| format!("# in an [[inputs.gnmi]] with target = {target:?}\n")),
    );
    text + &format!("subscription_mode = \"sample\"\nsample_interval = {interval:?}\n")
}
