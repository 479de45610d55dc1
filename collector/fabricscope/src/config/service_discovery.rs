//! Prometheus's service discovery format, from a file or over HTTP.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fabricscope_sources::{Address, Failure, Secret, TlsOptions};
use serde::Deserialize;
use serde_json::Value;

use super::target::{Refusal, Settings};

const MAX_BYTES: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Targets that share their labels.
#[derive(Deserialize)]
pub(super) struct Group {
    /// NetBox lists a device with no name as null.
    pub(super) targets: Vec<Option<String>>,
    #[serde(default)]
    labels: Option<BTreeMap<String, Value>>,
}

impl Group {
    pub(super) fn of(targets: Vec<String>) -> Self {
        Self { targets: targets.into_iter().map(Some).collect(), labels: None }
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.labels.as_ref()?.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn scheme(&self) -> Option<&str> {
        self.label("__scheme__")
    }

    pub(super) fn metrics_path(&self) -> Option<&str> {
        self.label("__metrics_path__")
    }

    pub(super) fn is_from_netbox(&self) -> bool {
        self.labels.iter().flatten().any(|(name, _)| name.starts_with("__meta_netbox_"))
    }

    /// What to dial for an entry. NetBox lists a device by its name, which need not be in DNS, and gives its primary
    /// address beside it. The name is then given too, since a certificate is made out to that.
    pub(super) fn host(&self, entry: Option<&str>) -> Option<(String, Option<String>)> {
        let primary = self.label("__meta_netbox_primary_ip").filter(|_| self.targets.len() == 1);
        let Some(ip) = primary.and_then(|text| text.split('/').next()?.parse::<IpAddr>().ok()) else {
            return entry.map(|entry| (entry.to_owned(), None));
        };
        let entry = entry.unwrap_or_default();
        let with_port = entry.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
        let (name, host) = match with_port {
            _ if entry.contains("://") || entry.starts_with('[') || entry.parse::<IpAddr>().is_ok() => {
                return Some((entry.to_owned(), None));
            }
            Some((name, port)) => (name, SocketAddr::new(ip, port).to_string()),
            None => (entry, ip.to_string()),
        };
        let is_host_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        Some((host, is_host_name.then(|| name.to_owned())))
    }

    /// Prometheus drops `__meta_` labels unless they are relabelled. There is no relabelling here, so they are
    /// kept under their short names, and a plain label of the same name wins.
    pub(super) fn settings(&self, address: Address) -> Settings {
        let mut settings = Settings::at(address);
        let labels = self.labels.iter().flatten().filter(|(_, value)| !value.is_null());
        for (name, value) in labels {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match name.strip_prefix("__meta_netbox_").or_else(|| name.strip_prefix("__meta_")) {
                Some(short) => drop(settings.labels.entry(short.into()).or_insert(value)),
                None if name.starts_with("__") => {}
                None => drop(settings.labels.insert(name.clone(), value)),
            }
        }
        settings.profile = settings.labels.remove("profile");
        // One name on several targets would fold them into one device.
        if self.targets.len() == 1 {
            settings.name = settings.labels.remove("device").or_else(|| settings.labels.remove("name"));
        }
        settings
    }
}

/// The groups in a JSON or YAML file; `None` if the file's name says that it is neither.
pub(super) fn read_file(path: &Path) -> Option<Result<Vec<Group>>> {
    let parse: fn(&str) -> Result<Vec<Group>> = match path.extension()?.to_ascii_lowercase().to_str()? {
        "json" => from_json,
        "yaml" | "yml" => |text| Ok(serde_saphyr::from_str(text)?),
        _ => return None,
    };
    Some(std::fs::File::open(path).map_err(Into::into).and_then(text).and_then(|text| parse(&text)))
}

fn from_json(text: &str) -> Result<Vec<Group>> {
    serde_json::from_str(text).context("this is not a JSON list of target groups")
}

fn text(source: impl Read) -> Result<String> {
    let mut source = source.take(MAX_BYTES + 1);
    let text = fabricscope_model::read_text(&mut source)?;
    ensure!(source.limit() > 0, "it is larger than {} MB", MAX_BYTES >> 20);
    // A file that is being rewritten is empty for a moment, which must not remove every target.
    ensure!(!text.trim().is_empty(), "it is empty; write [] for no targets");
    Ok(text)
}

/// A server that lists targets.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// Printed without its query.
    pub(super) address: Address,
    url: reqwest::Url,
    authorization: Option<Secret>,
    tls: TlsOptions,
}

impl Endpoint {
    pub(super) fn new(
        url: &str,
        token_type: &str,
        token: Option<Secret>,
        tls: TlsOptions,
    ) -> Result<Self, Refusal> {
        let refusal = || ("url", "write an http:// or https:// address with no credentials in it".to_owned());
        let url = reqwest::Url::parse(url).map_err(|_| refusal())?;
        if !matches!(url.scheme(), "http" | "https") || url.authority().contains('@') {
            return Err(refusal());
        }
        let authorization = token.map(|token| Secret::new(format!("{token_type} {}", token.expose())));
        Ok(Self { address: Address::Scrape(url.clone()), url, authorization, tls })
    }

    pub(super) fn fetch(&self) -> Result<Vec<Group>> {
        let client =
            reqwest::blocking::Client::builder().tls_backend_preconfigured(self.tls.client_config()?);
        let mut request =
            client.timeout(TIMEOUT).build()?.get(self.url.clone()).header("accept", "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization.expose());
        }
        let reply = request.send().map_err(|error| Failure::from_transport(&error.without_url()))?;
        ensure!(reply.status().is_success(), "the server answered {}", reply.status());
        from_json(&text(reply)?)
    }
}
