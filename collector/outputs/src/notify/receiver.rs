//! Where pages go, and which.

use std::time::Duration;

use fabricscope_model::{Labels, Severity};
use reqwest::Url;

/// Where a receiver is. It has no `Debug`, since keys and some addresses are secrets.
#[derive(Clone)]
pub enum Channel {
    /// Every member of an Alertmanager cluster.
    Alertmanager {
        /// The members' base addresses.
        members: Vec<Url>,
        /// How long an alert fires at least. One that ends before its group's next turn would notify nobody.
        hold: Duration,
        /// Whether to keep an alert firing for as long as the collector lives.
        heartbeat: bool,
    },
    /// The PagerDuty Events API v2.
    PagerDuty {
        /// The address of `enqueue`.
        url: Url,
        /// The integration key.
        routing_key: String,
    },
    /// A Slack incoming webhook.
    Slack(Url),
    /// Any address that takes a JSON POST.
    Webhook(Url),
}

/// One destination of pages, and which pages it gets.
#[derive(Clone)]
pub struct Receiver {
    /// Names it in metrics, logs and its state file.
    pub name: String,
    /// Where it is.
    pub channel: Channel,
    /// A bearer token for it.
    pub token: Option<String>,
    /// How to trust it.
    pub tls: rustls::ClientConfig,
    /// The lowest severity that it gets.
    pub min_severity: Severity,
    /// Labels that a page must all have.
    pub labels: Labels,
    /// Pages of one severity beyond this many a minute are folded into a summary.
    pub max_per_minute: usize,
}
