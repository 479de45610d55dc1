//! Kubernetes: lists the pods, then watches them, and makes jobs of them by their labels.

mod pod;
mod runs;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fabricscope_model::{Job, Time};
use fabricscope_sources::TlsOptions;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use serde::Deserialize;
use serde_json::Value;

use self::pod::Pod;
use self::runs::Runs;
use crate::{Follower, http};

/// How a pod reaches its own cluster.
const OWN_CLUSTER: &str = "https://kubernetes.default.svc";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// Each poll watches for this long, so the pods of one job arrive together.
const WATCH_SECONDS: &str = "5";
const PODS_A_PAGE: &str = "500";
const PATIENCE: Duration = Duration::from_secs(60);
/// Keeps a server that ends each watch at once from being asked without pause.
const REST: Duration = Duration::from_secs(1);

/// The configuration's `[kubernetes]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The API server. Without it, the pod's own cluster is asked with its service account.
    url: Option<String>,
    token_file: Option<PathBuf>,
    tls: TlsOptions,
    namespace: Option<String>,
    /// Labels that name a job, tried before the usual ones.
    job_labels: Vec<String>,
}

impl Options {
    /// Refuses settings that cannot work, naming the key.
    pub fn check(&self) -> Result<()> {
        Kubernetes::new(self.clone(), &[]).map(drop)
    }
}

/// A Kubernetes cluster.
pub struct Kubernetes {
    options: Options,
    pods_url: String,
    runs: Runs,
    /// Where the watch goes on from; `None` when the pods have to be listed.
    version: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    metadata: Value,
    items: Vec<Pod>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Value,
}

fn version_in(metadata: &Value) -> Option<String> {
    metadata["resourceVersion"].as_str().map(str::to_owned)
}

impl Kubernetes {
    /// Goes on from the runs that are `known`.
    pub fn new(mut options: Options, known: &[Job]) -> Result<Self> {
        if options.url.is_none() {
            options.token_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("token"));
            options.tls.ca_file.get_or_insert_with(|| Path::new(SERVICE_ACCOUNT).join("ca.crt"));
        }
        let base = http::base_address(options.url.as_deref().unwrap_or(OWN_CLUSTER))?;
        let pods_url = match &options.namespace {
            Some(name) => {
                let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
                ensure!(is_name, "namespace: {name:?} is not the name of one");
                format!("{base}/api/v1/namespaces/{name}/pods")
            }
            None => format!("{base}/api/v1/pods"),
        };
        Ok(Self { runs: Runs::new(options.job_labels.clone(), known), options, pods_url, version: None })
    }

    fn get(&self, query: &[(&str, &str)]) -> Result<Response> {
        let request = http::client(&self.options.tls, PATIENCE)?.get(&self.pods_url).query(query);
        http::send(match &self.options.token_file {
            Some(file) => request.bearer_auth(http::token(file)?),
            None => request,
        })
    }

    fn list(&mut self) -> Result<()> {
        let (mut pods, mut next) = (Vec::new(), String::new());
        loop {
            let reply = http::accepted(self.get(&[("limit", PODS_A_PAGE), ("continue", &next)])?)?;
            let Page { metadata, items } = serde_json::from_reader(BufReader::new(reply))?;
            pods.extend(items);
            metadata["continue"].as_str().unwrap_or_default().clone_into(&mut next);
            if next.is_empty() {
                self.version = version_in(&metadata);
                self.runs.replace(pods);
                return Ok(());
            }
        }
    }

    fn watch(&mut self, version: &str, now: &dyn Fn() -> Time) -> Result<()> {
        let watch = [("watch", "true"), ("allowWatchBookmarks", "true"), ("timeoutSeconds", WATCH_SECONDS)];
        let reply = self.get(&[&watch[..], &[("resourceVersion", version)]].concat())?;
        if reply.status() == StatusCode::GONE {
            return self.list();
        }
        let events = serde_json::Deserializer::from_reader(BufReader::new(http::accepted(reply)?));
        for event in events.into_iter() {
            let Event { r#type, object } = event?;
            let version = version_in(&object["metadata"]);
            match r#type.as_str() {
                "ERROR" if object["code"] == StatusCode::GONE.as_u16() => return self.list(),
                "ERROR" => bail!("the watch failed: {}", object["message"]),
                "BOOKMARK" => {}
                "DELETED" => self.runs.delete(&serde_json::from_value(object)?, now()),
                _ => self.runs.put(&serde_json::from_value(object)?),
            }
            self.version = version;
        }
        Ok(())
    }
}

impl Follower for Kubernetes {
    fn poll(&mut self, now: &dyn Fn() -> Time) -> Result<Vec<Job>> {
        match self.version.clone() {
            // A server that was restored may never reach the old version, so a failure starts afresh.
            Some(version) => self.watch(&version, now).inspect_err(|_| self.version = None)?,
            None => self.list()?,
        }
        Ok(self.runs.changes(now()))
    }

    fn rest(&self) -> Duration {
        REST
    }
}
