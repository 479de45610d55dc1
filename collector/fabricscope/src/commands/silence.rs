//! `fabricscope silence`: maintenance windows on a running collector.

use std::io::Write;

use fabricscope_analysis::window::{Anchor, When};
use fabricscope_model::{Labels, Silence, printable};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::{clock, columns};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON, one window a line.
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the present and future windows. This is the default.
    List,
    /// Set a window. It covers both ends of each link; incidents in it are recorded, and send no new page.
    Add {
        /// The devices, as leaf03,gpu[001-004],spine*. Case and domains do not matter.
        #[arg(long, value_name = "NAMES", required_unless_present = "label")]
        device: Option<String>,
        /// Only these ports, in any spelling, as et6,Ethernet[1-4],swp*.
        #[arg(long, value_name = "NAMES")]
        port: Option<String>,
        /// Only devices with this inventory label.
        #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
        label: Vec<(String, String)>,
        /// How long it lasts.
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        duration: String,
        /// When it starts: +2h, the next 14:13, "2026-09-21 14:13" (both local), RFC 3339 or Unix seconds [default: now].
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        from: Option<When>,
        /// Why it is set.
        #[arg(long, default_value = "")]
        comment: String,
    },
    /// End a window early.
    End {
        /// The window's id.
        id: String,
    },
}

/// A window as the collector tells it. An older one does not say what is covered.
#[derive(Deserialize, Serialize)]
struct Covered {
    #[serde(flatten)]
    window: Silence,
    covered_devices: Option<String>,
    covered_ports: Option<u64>,
    warning: Option<String>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

/// Runs the command.
pub fn run(Args { action, json, client }: Args) -> Outcome {
    let has_ended = matches!(action, Some(Action::End { .. }));
    let windows: Vec<Covered> = match action.unwrap_or(Action::List) {
        Action::List => client.call(Method::GET, "silences", None)?,
        Action::End { id } => vec![client.call(Method::DELETE, &format!("silences/{id}"), None)?],
        Action::Add { device, port, label, duration, from, comment } => {
            let from = from.map(|when| Anchor::new(None).planned(when)).transpose().bad_input()?;
            let body = serde_json::json!({
                "device": device, "port": port, "labels": Labels::from_iter(label),
                "starts_at": from, "duration": duration, "comment": comment,
            });
            vec![client.call(Method::POST, "silences", Some(&body))?]
        }
    };
    for Covered { window, warning, .. } in windows.iter().filter(|_| !has_ended) {
        warning
            .iter()
            .for_each(|warning| tracing::warn!("window {}: {}", printable(&window.id), printable(warning)));
    }
    if has_ended {
        tracing::info!("this window has been ended, and holds back no more pages");
    }
    let mut out = std::io::stdout().lock();
    if json {
        windows.iter().try_for_each(|window| writeln!(out, "{}", serde_json::to_string(window)?))?;
    } else {
        let header = ["id", "covers", "ports", "from", "until", "comment"].map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(header).chain(windows.into_iter().map(row)).collect();
        write!(out, "{}", columns("", &rows))?;
    }
    Ok(Verdict::Done)
}

fn row(Covered { window, covered_ports, .. }: Covered) -> Vec<String> {
    let (subject, ports) = (window.subject(), covered_ports.map_or("?".into(), |ports| ports.to_string()));
    let Silence { id, starts_at, ends_at, comment, .. } = window;
    vec![id, subject, ports, clock(starts_at).to_string(), clock(ends_at).to_string(), comment]
}
