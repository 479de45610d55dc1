//! Asks Slurm through slurmrestd.

use std::io::BufReader;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use fabricscope_model::Time;
use fabricscope_sources::TlsOptions;
use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};

use super::json;
use super::run::Listing;
use crate::http;

/// The N of each schema `v0.0.N` that is tried, from Slurm 22.05's oldest to a few after 26.05's newest.
const VERSIONS: RangeInclusive<u32> = 36..=50;
const FIRST_WITH_UNIX_TIME: u32 = 40;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Rest {
    pub url: String,
    pub user: Option<String>,
    pub token_file: Option<PathBuf>,
    pub tls: TlsOptions,
    /// The schema that last answered.
    pub version: Option<u32>,
}

impl Rest {
    fn get(&self, client: &Client, path: &str) -> Result<Response> {
        let mut request = client.get(format!("{}/{path}", self.url));
        if let Some(user) = &self.user {
            request = request.header("X-SLURM-USER-NAME", user);
        }
        if let Some(file) = &self.token_file {
            // `scontrol token` prints it as a variable.
            request =
                request.header("X-SLURM-USER-TOKEN", http::token(file)?.trim_start_matches("SLURM_JWT="));
        }
        http::send(request)
    }

    /// The newest schema that the server has.
    fn find_version(&self, client: &Client) -> Result<u32> {
        for version in VERSIONS.rev() {
            let reply = self.get(client, &format!("slurm/v0.0.{version}/ping"))?;
            if reply.status() != StatusCode::NOT_FOUND {
                return http::accepted(reply).map(|_| version);
            }
        }
        bail!(
            "{} has none of the schemas v0.0.{} to {}; is it slurmrestd?",
            self.url,
            VERSIONS.start(),
            VERSIONS.end()
        )
    }

    fn list(&mut self, service: &str, query: impl FnOnce(u32) -> String) -> Result<Listing> {
        let client = http::client(&self.tls, PATIENCE)?;
        // After a failure it is looked for again, since Slurm may have been upgraded.
        let version = self.version.take().map_or_else(|| self.find_version(&client), Ok)?;
        let reply =
            http::accepted(self.get(&client, &format!("{service}/v0.0.{version}/jobs{}", query(version)))?)?;
        self.version = Some(version);
        json::parse(BufReader::new(reply))
    }

    /// The jobs that the controller knows.
    pub fn queue(&mut self) -> Result<Listing> {
        self.list("slurm", |_| String::new())
    }

    /// Every run that the accounting has had since a time.
    pub fn history(&mut self, since: Time, now: Time) -> Result<Listing> {
        self.list("slurmdb", |version| match version {
            // These refuse Unix time, and each parameter that they do not know.
            ..FIRST_WITH_UNIX_TIME => format!("?skip_steps=true&start_time=now-{}", now.since(since).as_secs()),
            _ => {
                let start = since.seconds() as i64;
                format!("?skip_steps=true&start_time={start}&show_duplicates=true&disable_truncate_usage_time=true")
            }
        })
    }
}
