//! Where the cabling plan is: in a file, or in a NetBox.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fabricscope_recording::cabling::netbox::{self, Device, Interface};
use fabricscope_recording::cabling::{self, Plan};
use fabricscope_settings::token;
use fabricscope_sources::{Failure, Secret, TlsOptions};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const TOKEN_VARIABLE: &str = "FABRICSCOPE_NETBOX_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(120);
/// The most that NetBox gives at once unless it is set otherwise.
const PAGE: usize = 1000;
const MOST_OBJECTS: usize = 2_000_000;
/// As many ids as an address has room for.
const IDS_A_REQUEST: usize = 200;

/// Whether `links` is an address, and no file.
pub fn is_remote(links: &Path) -> bool {
    links.to_str().is_some_and(|text| text.starts_with("http://") || text.starts_with("https://"))
}

/// Reads the plan from a file in any format, or from a NetBox's address.
pub fn read(links: &Path) -> Result<Plan> {
    if !is_remote(links) {
        return Ok(cabling::read_plan(links)?);
    }
    // The client has a runtime of its own, which cannot start inside the collector's.
    let fetch = || NetBox::new(&links.to_string_lossy())?.plan();
    std::thread::scope(|scope| scope.spawn(fetch).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[derive(Deserialize)]
struct Page<T> {
    next: Option<String>,
    results: Vec<T>,
}

struct NetBox {
    client: Client,
    /// Up to `/api`.
    base: String,
    /// The address's query, which chooses among the interfaces.
    filters: Vec<(String, String)>,
    token: Option<Secret>,
}

impl NetBox {
    fn new(address: &str) -> Result<Self> {
        let url = Url::parse(address).context("NetBox's address is malformed")?;
        ensure!(!url.authority().contains('@'), "put NetBox's token in {TOKEN_VARIABLE}, not in the address");
        let path = format!("{}/", url.path().trim_end_matches('/'));
        let prefix =
            ["/api/", "/dcim/"].iter().find_map(|rest| path.split_once(rest)).map_or(&*path, |it| it.0);
        // A redirect would take the token somewhere that the user did not name.
        let client =
            Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy().timeout(TIMEOUT);
        Ok(Self {
            client: client.tls_backend_preconfigured(TlsOptions::default().client_config()?).build()?,
            base: format!("{}{}/api", url.origin().ascii_serialization(), prefix.trim_end_matches('/')),
            filters: url.query_pairs().into_owned().collect(),
            token: token(None, TOKEN_VARIABLE).map_err(anyhow::Error::msg)?,
        })
    }

    fn plan(&self) -> Result<Plan> {
        let filters = self.filters.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let query: Vec<_> = filters.chain([("connected", "true".into())]).collect();
        let interfaces: Vec<Interface> = self.list("interfaces", Interface::FIELDS, &query)?;
        let ids = Vec::from_iter(interfaces.iter().flat_map(Interface::device_ids).collect::<BTreeSet<_>>());
        let mut devices = Vec::new();
        for ids in ids.chunks(IDS_A_REQUEST) {
            let query: Vec<_> = ids.iter().map(|id| ("id", id.to_string())).collect();
            devices.extend(self.list::<Device>("devices", Device::FIELDS, &query)?);
        }
        Ok(netbox::plan(Path::new(&self.base), &interfaces, &devices)?)
    }

    /// The pages are counted here: behind a proxy, the address of the next one may name another host.
    fn list<T: DeserializeOwned>(
        &self,
        what: &str,
        fields: &str,
        query: &[(&str, String)],
    ) -> Result<Vec<T>> {
        let (address, mut all) = (format!("{}/dcim/{what}/", self.base), Vec::new());
        loop {
            let request = self.client.get(&address).query(query).query(&[("fields", fields)]);
            let mut request = request.query(&[("limit", PAGE), ("offset", all.len())]);
            if let Some(token) = self.token.as_ref().map(Secret::expose) {
                let scheme = if token.starts_with("nbt_") { "Bearer" } else { "Token" };
                request = request.header("authorization", format!("{scheme} {token}"));
            }
            let reply = request.send().map_err(|error| Failure::from_transport(&error.without_url()));
            let page: Page<T> = match reply.context(address.clone())? {
                reply if reply.status().is_success() => {
                    reply.json().with_context(|| format!("{address} is no NetBox"))?
                }
                reply if matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    bail!(
                        "{address}: HTTP {}; set {TOKEN_VARIABLE} to a token that may read {what}",
                        reply.status()
                    )
                }
                reply => bail!("{address}: HTTP {}; check the address and its filters", reply.status()),
            };
            let is_last = page.next.is_none() || page.results.is_empty();
            all.extend(page.results);
            ensure!(
                all.len() <= MOST_OBJECTS,
                "{address} lists more than {MOST_OBJECTS}; add a filter such as ?site="
            );
            if is_last {
                return Ok(all);
            }
        }
    }
}
