//! The `[[notify]]` tables.

use std::path::PathBuf;
use std::time::Duration;

use fabricscope_model::{Labels, Severity};
use fabricscope_outputs::notify::{Channel, Receiver};
use fabricscope_settings::{Period, read_secret};
use fabricscope_sources::TlsOptions;
use reqwest::Url;
use serde::Deserialize;

use super::target::Refusal;

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";
/// Longer than Alertmanager's default `group_interval` of 5 min, which an alert waits if it joins an existing group.
const DEFAULT_HOLD: Duration = Duration::from_secs(330);

fabricscope_model::words! {
    enum Service as "type" {
        Alertmanager = "alertmanager", "Alertmanager's API v2.";
        PagerDuty = "pagerduty", "PagerDuty's Events API v2.";
        Slack = "slack", "A Slack incoming webhook.";
        Webhook = "webhook", "Any address that takes a JSON POST.";
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    r#type: Option<Service>,
    name: Option<String>,
    url: Option<String>,
    urls: Vec<String>,
    url_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
    tls: TlsOptions,
    min_severity: Option<Severity>,
    labels: Labels,
    max_per_minute: Option<std::num::NonZeroUsize>,
    hold: Option<Period>,
    heartbeat: Option<bool>,
}

impl Keys {
    /// Lays `--alertmanager` over the file: it gives the members of the first Alertmanager, or adds one.
    pub(super) fn apply_flag(all: &mut Vec<Self>, urls: &[String]) {
        if urls.is_empty() {
            return;
        }
        let (r#type, urls) = (Some(Service::Alertmanager), urls.to_vec());
        match all.iter_mut().find(|keys| keys.r#type == r#type) {
            Some(keys) => (keys.url, keys.url_file, keys.urls) = (None, None, urls),
            None => all.push(Self { r#type, urls, ..Self::default() }),
        }
    }

    pub(super) fn receiver(self) -> Result<Receiver, Refusal> {
        let service = self
            .r#type
            .ok_or(("type", "it is missing; use alertmanager, pagerduty, slack or webhook".to_owned()))?;
        let name = self.name.clone().unwrap_or_else(|| service.name().into());
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(("name", "use only letters, digits, - and _".into()));
        }
        Ok(Receiver {
            name,
            channel: self.channel(service)?,
            token: read("token_file", &self.token_file)?,
            tls: self.tls.client_config().map_err(|failure| ("tls", failure.detail))?,
            min_severity: self.min_severity.unwrap_or(match service {
                Service::PagerDuty => Severity::Critical,
                _ => Severity::Warning,
            }),
            labels: self.labels,
            max_per_minute: self.max_per_minute.map_or(10, Into::into),
        })
    }

    fn channel(&self, service: Service) -> Result<Channel, Refusal> {
        for (key, given, owner) in [
            ("hold", self.hold.is_some(), Service::Alertmanager),
            ("heartbeat", self.heartbeat.is_some(), Service::Alertmanager),
            ("urls", !self.urls.is_empty(), Service::Alertmanager),
            ("key_file", self.key_file.is_some(), Service::PagerDuty),
        ] {
            if given && service != owner {
                return Err((key, format!("only type {owner} takes it")));
            }
        }
        let mut texts: Vec<_> =
            self.urls.iter().chain(&self.url).cloned().chain(read("url_file", &self.url_file)?).collect();
        if service == Service::PagerDuty && texts.is_empty() {
            texts.push(PAGERDUTY_URL.into());
        }
        // The text is not quoted, since a webhook's address is its secret.
        let parse = |text: &String| {
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
        };
        let urls: Option<Vec<_>> = texts.iter().map(parse).collect();
        let urls = urls.ok_or(("url", "write an address that starts with http:// or https://".to_owned()))?;
        match (service, &urls[..]) {
            (Service::Alertmanager, [_, ..]) => Ok(Channel::Alertmanager {
                members: urls,
                hold: self.hold.map_or(DEFAULT_HOLD, |period| period.0),
                heartbeat: self.heartbeat.unwrap_or(true),
            }),
            (Service::PagerDuty, [url]) => match read("key_file", &self.key_file)? {
                Some(routing_key) if routing_key.len() == 32 => {
                    Ok(Channel::PagerDuty { url: url.clone(), routing_key })
                }
                _ => Err(("key_file", "name a file that holds the 32-character integration key".into())),
            },
            (Service::Slack, [url]) => Ok(Channel::Slack(url.clone())),
            (Service::Webhook, [url]) => Ok(Channel::Webhook(url.clone())),
            _ => Err(("url", "give either url or url_file".into())),
        }
    }
}

fn read(key: &'static str, file: &Option<PathBuf>) -> Result<Option<String>, Refusal> {
    file.as_deref().map(read_secret).transpose().map_err(|why| (key, why))
}
