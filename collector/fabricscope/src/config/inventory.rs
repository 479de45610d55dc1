//! Lists of targets that are kept elsewhere and read again while the collector runs.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use fabricscope_model::printable;
use fabricscope_recording::table::Table;
use fabricscope_settings::{Period, token};
use fabricscope_sources::{Address, Target, TlsOptions};
use parking_lot::Mutex;
use serde::Deserialize;

use super::dns::{self, Lookup};
use super::service_discovery::{self, Endpoint, Group};
use super::target::{Refusal, Settings, Template};

/// An `[[inventory]]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    file: Option<PathBuf>,
    url: Option<String>,
    token_file: Option<PathBuf>,
    token_type: Option<String>,
    tls: TlsOptions,
    refresh: Option<Period>,
    allow_empty: bool,
    scheme: Option<String>,
    port: Option<u16>,
    defaults: Settings,
}

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Http(Box<Endpoint>),
    Dns(Lookup),
}

/// A CSV file, a Prometheus service discovery file or URL, or a name in DNS.
#[derive(Clone)]
pub struct Inventory {
    /// How often to read it again.
    pub refresh: Duration,
    /// Whether a list with no targets is meant, and no mishap.
    pub allow_empty: bool,
    place: Place,
    /// For entries that are only a host.
    scheme: String,
    port: Option<u16>,
    template: Template,
    /// The reasons for leaving an entry out that have been logged.
    warned_of: Arc<Mutex<HashSet<String>>>,
}

impl Inventory {
    pub(super) fn from_flag(place: &str, template: &Template) -> Result<Self> {
        let (url, file) =
            if place.contains("://") { (Some(place.into()), None) } else { (None, Some(place.into())) };
        Self::new(Keys { url, file, ..Keys::default() }, template)
            .map_err(|(_, why)| anyhow!("--inventory: {why}"))
    }

    pub(super) fn new(keys: Keys, template: &Template) -> Result<Self, Refusal> {
        let (place, refresh) = match (keys.file, keys.url) {
            (Some(file), None) => (Place::File(file), Duration::from_secs(5)),
            (None, Some(url)) if url.starts_with(dns::PREFIX) => {
                (Place::Dns(Lookup::new(&url[dns::PREFIX.len()..])?), Duration::from_secs(15))
            }
            (None, Some(url)) => {
                let token = token(keys.token_file.as_deref(), "FABRICSCOPE_INVENTORY_TOKEN");
                let token = token.map_err(|why| ("token_file", why))?;
                let endpoint =
                    Endpoint::new(&url, keys.token_type.as_deref().unwrap_or("Bearer"), token, keys.tls)?;
                (Place::Http(Box::new(endpoint)), Duration::from_secs(60))
            }
            _ => return Err(("file", "give either a file or a url".into())),
        };
        let scheme = keys.scheme.unwrap_or_else(|| "gnmi".into());
        if format!("{scheme}://host").parse::<Address>().is_err() {
            return Err(("scheme", "use gnmi, gnmi+plain, snmp, http or https".into()));
        }
        let template =
            template.with(keys.defaults).map_err(|(key, why)| ("defaults", format!("{key}: {why}")))?;
        Ok(Self {
            refresh: keys.refresh.map_or(refresh, |period| period.0),
            allow_empty: keys.allow_empty,
            place,
            scheme,
            port: keys.port,
            template,
            warned_of: Arc::default(),
        })
    }

    /// Whether it is fetched from a server, which may be away for a while through no fault of the user's.
    pub fn is_remote(&self) -> bool {
        !matches!(self.place, Place::File(_))
    }

    /// Its targets as they are now. This blocks.
    pub fn read(&self) -> Result<Vec<Target>> {
        let groups = match &self.place {
            Place::Http(endpoint) => endpoint.fetch(),
            Place::Dns(lookup) => lookup.addresses().map(|addresses| vec![Group::of(addresses)]),
            Place::File(path) => match service_discovery::read_file(path) {
                Some(groups) => groups,
                None => return self.read_csv(path),
            },
        };
        let mut targets = Vec::new();
        for (position, group) in groups.map_err(|error| anyhow!("{self}: {error:#}"))?.into_iter().enumerate()
        {
            for entry in &group.targets {
                let place = || format!("{self}: group {}", position + 1);
                match self.discovered(&group, entry.as_deref()) {
                    Ok(target) => targets.push(target),
                    // NetBox lists all that it has, and one odd device must not cost the rest.
                    Err(why) if group.is_from_netbox() => {
                        if self.warned_of.lock().insert(why.clone()) {
                            tracing::warn!("{} is left out: {}", place(), printable(&why));
                        }
                    }
                    Err(why) => return Err(anyhow!("{}: {why}", place())),
                }
            }
        }
        Ok(targets)
    }

    fn discovered(&self, group: &Group, entry: Option<&str>) -> Result<Target, String> {
        let (host, expected_name) = group.host(entry).ok_or("it has neither a name nor a primary address")?;
        let mut address = self.address(&host, group.scheme(), None)?;
        if let (Address::Scrape(url), Some(path)) = (&mut address, group.metrics_path()) {
            url.set_path(path);
        }
        let mut settings = group.settings(address);
        settings.expected_name = expected_name;
        self.target(settings)
    }

    /// An entry's address. One that is only a host takes its row's scheme and port, else the inventory's.
    fn address(&self, entry: &str, scheme: Option<&str>, port: Option<u16>) -> Result<Address, String> {
        if entry.contains("://") || matches!(entry, "host:" | "infiniband:") {
            return entry.parse();
        }
        let bare_ipv6 = entry.parse::<std::net::Ipv6Addr>().is_ok();
        let mut host = if bare_ipv6 { format!("[{entry}]") } else { entry.to_owned() };
        if !host.contains(':') || host.ends_with(']') {
            host.extend(port.or(self.port).map(|port| format!(":{port}")));
        }
        format!("{}://{host}", scheme.unwrap_or(&self.scheme)).parse()
    }

    fn target(&self, settings: Settings) -> Result<Target, String> {
        self.template.target(settings).map_err(|(key, why)| format!("{key}: {why}"))
    }

    fn read_csv(&self, path: &Path) -> Result<Vec<Target>> {
        let mut table = Table::open(path, &["address"])?;
        let (columns, folder) = (table.columns().to_vec(), path.parent().unwrap_or(Path::new("")));
        let (mut targets, mut seen) = (Vec::new(), HashSet::new());
        while let Some(row) = table.next_row()? {
            let cells =
                columns.iter().enumerate().map(|(position, column)| (column.as_str(), row.get(position)));
            let cells = cells.filter(|(column, cell)| !column.is_empty() && !cell.is_empty());
            let target = self.csv_target(cells, folder).map_err(|why| row.error(why))?;
            if !seen.insert(target.address.to_string()) {
                return Err(row.error(format_args!("{} is listed twice", target.address)).into());
            }
            targets.push(target);
        }
        Ok(targets)
    }

    fn csv_target<'a>(
        &self,
        cells: impl Iterator<Item = (&'a str, &'a str)>,
        folder: &Path,
    ) -> Result<Target, String> {
        let (mut settings, mut entry, mut scheme, mut port) = (Settings::default(), None, None, None);
        for (column, cell) in cells {
            match column {
                "address" => entry = Some(cell),
                "scheme" => scheme = Some(cell),
                "port" => {
                    let number = cell.strip_suffix(".0").unwrap_or(cell).parse();
                    port = Some(number.map_err(|_| format!("port: {cell:?} is not a port number"))?);
                }
                "name" | "device" => settings.name = Some(cell.into()),
                "profile" => settings.profile = Some(cell.to_lowercase()),
                "interval" => {
                    settings.interval = Some(cell.parse().map_err(|why| format!("interval: {why}"))?)
                }
                "username" => settings.username = Some(cell.into()),
                "password_file" => settings.password_file = Some(folder.join(cell)),
                "community_file" => settings.community_file = Some(folder.join(cell)),
                "token_file" => settings.token_file = Some(folder.join(cell)),
                // Any other column is exported as a label, which a secret must never be.
                _ if ["password", "community", "token", "secret"]
                    .iter()
                    .any(|word| column.contains(word)) =>
                {
                    return Err(format!(
                        "{column}: keep secrets in files: use password_file, community_file or token_file"
                    ));
                }
                _ => drop(settings.labels.insert(column.into(), cell.into())),
            }
        }
        settings.address = entry.map(|entry| self.address(entry, scheme, port)).transpose()?;
        self.target(settings)
    }
}

/// The files that the rows of a CSV inventory name.
pub(super) fn secret_files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut table = Table::open(path, &["address"])?;
    let columns = ["password_file", "community_file", "token_file"].map(|name| table.column(name));
    let mut files = Vec::new();
    while let Some(row) = table.next_row()? {
        let cells = columns.iter().map(|&column| row.get(column)).filter(|cell| !cell.is_empty());
        files.extend(cells.map(|cell| path.with_file_name(cell)));
    }
    Ok(files)
}

impl fmt::Display for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::File(path) => path.display().fmt(f),
            Place::Http(endpoint) => endpoint.address.fmt(f),
            Place::Dns(lookup) => write!(f, "{}{}", dns::PREFIX, Address::Scrape(lookup.pattern.clone())),
        }
    }
}
