//! The lines that make gnmic or Telegraf subscribe to the rest of a profile.

use std::collections::BTreeMap;

use fabricscope_proto::gnmi::PathElem;

use crate::gnmi::dialect::{Dialect, Line, Pace};
use crate::gnmi::identify::FALLBACK;
use crate::options::gnmi::Encoding;
use crate::points::Point;
use crate::profile::{Output, Profile};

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
        let lines = profile.dialect.lines.iter().filter(is_worth_adding);
        let lines: Vec<_> = lines.flat_map(|line| with_its_lists(line, &profile.dialect)).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for line in lines.iter().filter(|line| !is_collected(line)) {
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

/// Collectors number the entries of a list inside a JSON value, and lose their keys. So where values are JSON, each
/// list is subscribed to by itself, and the path above it only if that has signals of its own.
fn with_its_lists(line: &Line, dialect: &Dialect) -> Vec<Line> {
    if dialect.encodings.first() == Some(&Encoding::Proto) {
        return vec![line.clone()];
    }
    let (mut lists, mut has_own_signals) = (BTreeMap::new(), false);
    for (node, rule) in dialect.tree.rules().filter(|(node, _)| dialect.tree.is_under(*node, &line.path)) {
        let elements = dialect.tree.elements(node);
        let list = elements.iter().rposition(|element| !element.keys.is_empty());
        let Some(list) = list.filter(|&at| at >= line.path.elem.len()) else {
            has_own_signals |= matches!(rule.action.output(), Some(Output::Signal(_)));
            continue;
        };
        let mut deeper = line.clone();
        for element in &elements[line.path.elem.len()..=list] {
            deeper.text += &format!("/{}", element.name);
            deeper.path.elem.push(PathElem { name: element.name.into(), ..PathElem::default() });
        }
        lists.insert(deeper.text.clone(), deeper);
    }
    if lists.is_empty() {
        return vec![line.clone()];
    }
    has_own_signals.then(|| line.clone()).into_iter().chain(lists.into_values()).collect()
}

fn interval(line: &Line) -> &'static str {
    if matches!(line.every, Pace::Slow | Pace::Start) { SLOW_INTERVAL } else { FAST_INTERVAL }
}

fn with_origin(line: &Line) -> String {
    let colon = if line.path.origin.is_empty() { "" } else { ":" };
    format!("{}{colon}{}", line.path.origin, line.text)
}

fn gnmic_subscription(number: usize, lines: &[&Line]) -> String {
    let remark = if lines[0].optional {
        "  # Not every release has this one. Remove it if the switch refuses it.\n"
    } else {
        ""
    };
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
