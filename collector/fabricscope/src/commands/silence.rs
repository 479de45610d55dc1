//! `fabricscope silence`: maintenance windows on a running collector.

use std::io::Write;

use fabricscope_model::{Labels, Silence, Time};
use reqwest::Method;

use crate::client::Client;
use crate::outcome::{Outcome, Verdict};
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
    /// Set a window. It covers both ends of each link; incidents in it are recorded but page nobody.
    Add {
        /// The device.
        #[arg(long, required_unless_present = "label")]
        device: Option<String>,
        /// Only this port.
        #[arg(long)]
        port: Option<String>,
        /// Only devices with this inventory label.
        #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
        label: Vec<(String, String)>,
        /// How long it lasts.
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        duration: String,
        /// When it starts, in RFC 3339 [default: now].
        #[arg(long, value_name = "TIME")]
        from: Option<Time>,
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

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

/// Runs the command.
pub fn run(Args { action, json, client }: Args) -> Outcome {
    let windows: Vec<Silence> = match action.unwrap_or(Action::List) {
        Action::List => client.call(Method::GET, "silences", None)?,
        Action::End { id } => vec![client.call(Method::DELETE, &format!("silences/{id}"), None)?],
        Action::Add { device, port, label, duration, from, comment } => {
            let body = serde_json::json!({
                "device": device, "port": port, "labels": Labels::from_iter(label),
                "starts_at": from, "duration": duration, "comment": comment,
            });
            vec![client.call(Method::POST, "silences", Some(&body))?]
        }
    };
    let mut out = std::io::stdout().lock();
    if json {
        windows.iter().try_for_each(|window| writeln!(out, "{}", serde_json::to_string(window)?))?;
    } else {
        let header = ["id", "covers", "from", "until", "comment"].map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(header).chain(windows.into_iter().map(row)).collect();
        write!(out, "{}", columns("", &rows))?;
    }
    Ok(Verdict::Done)
}

fn row(Silence { id, device, port, labels, starts_at, ends_at, comment }: Silence) -> Vec<String> {
    let labels = labels.iter().map(|(name, value)| format!("{name}={value}"));
    let covers: Vec<_> = device.into_iter().chain(port).chain(labels).collect();
    vec![id, covers.join(" "), clock(starts_at).to_string(), clock(ends_at).to_string(), comment]
}
