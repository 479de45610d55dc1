//! The configuration: a TOML file, with the flags laid over it.

mod dns;
mod flags;
mod inventory;
pub mod links;
mod notify;
mod paths;
mod service_discovery;
mod shard;
mod target;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use fabricscope_console::{HttpOptions, Tls};
use fabricscope_engine::Rules;
use fabricscope_model::{Cable, Name};
use fabricscope_outputs::notify::{Receiver, Site};
use fabricscope_outputs::prometheus::Filter;
use fabricscope_pipeline::Duty;
use fabricscope_recording::Retention;
use fabricscope_schedulers::{kubernetes, slurm};
use fabricscope_settings::{DEFAULT_LISTEN, MeshOptions, Period, fabric_name, listen_address};
use fabricscope_sources::Profiles;
use fabricscope_sources::dial_in::{self, Listener};
use fabricscope_sources::snmp::TrapOptions;
use fabricscope_sources::{Address, Secret, Target, TomlFile, mesh};
use serde::Deserialize;
use toml::Value;

pub use fabricscope_settings::{parse_listen, token};
pub use flags::{OwnerPortFlags, RunFlags, TargetFlags};
pub use inventory::Inventory;
pub use paths::named_files;
pub use shard::Shard;
use target::{Settings, Template};

/// The file's top level.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    fabric: Option<String>,
    collector: Option<String>,
    shard: Option<Shard>,
    correlate: bool,
    #[serde(deserialize_with = "listen_address")]
    listen: Option<SocketAddr>,
    token_file: Option<PathBuf>,
    http: HttpOptions,
    data_dir: Option<PathBuf>,
    interval: Option<Period>,
    links: Option<PathBuf>,
    rules: Option<PathBuf>,
    profiles: Option<PathBuf>,
    defaults: Settings,
    target: Vec<Settings>,
    inventory: Vec<inventory::Keys>,
    recording: Retention,
    history: fabricscope_history::Options,
    metrics: Filter,
    mesh: MeshOptions,
    traps: Option<TrapOptions>,
    otlp: Option<Listener>,
    tunnel: Option<Listener>,
    console_url: Option<String>,
    notify: Vec<notify::Keys>,
    slurm: Option<slurm::Options>,
    kubernetes: Option<kubernetes::Options>,
    #[cfg(feature = "kafka")]
    kafka: fabricscope_outputs::kafka::Options,
}

/// Everything that a collector needs, read and checked.
pub struct Config {
    /// The fabric's name.
    pub fabric: Name,
    /// The id in this collector's records.
    pub collector: Name,
    /// Whether it collects, diagnoses or both.
    pub duty: Duty,
    /// Its share of the targets; all if `None`.
    pub shard: Option<Shard>,
    /// Where HTTP is served.
    pub listen: SocketAddr,
    /// A second port, which leads to the correlator that owns the fabric.
    pub owner_port: OwnerPortFlags,
    /// The certificate to serve HTTPS with.
    pub tls: Option<Tls>,
    /// The token that HTTP requires.
    pub token: Option<Secret>,
    /// The recording's folder, if the user chose one.
    pub data_dir: Option<PathBuf>,
    /// Where to record otherwise.
    pub default_data_dir: PathBuf,
    /// How much to keep.
    pub retention: Retention,
    /// How the links' history is kept.
    pub history: fabricscope_history::Options,
    /// What `/metrics` shows.
    pub metrics: Filter,
    /// The SNMP trap receiver, if it is on.
    pub traps: Option<TrapOptions>,
    /// Where gRPC tunnels are accepted, if they are.
    pub tunnel: Option<Listener>,
    /// The cabling plan. One in a NetBox is empty until [`Config::fetch_cabling`].
    pub cabling: Arc<[Cable]>,
    /// That NetBox's address.
    pub netbox: Option<PathBuf>,
    /// The text of the rules file.
    pub rules: Arc<str>,
    /// The built-in and the user's profiles.
    pub profiles: Arc<Profiles>,
    /// The targets from the command line and the file.
    pub targets: Vec<Target>,
    /// Lists of further targets.
    pub inventories: Vec<Inventory>,
    /// The Kafka output, if brokers are set.
    #[cfg(feature = "kafka")]
    pub kafka: Option<fabricscope_outputs::kafka::Options>,
    /// The `[kafka]` table with or without brokers, for topics that are read.
    #[cfg(feature = "kafka")]
    pub kafka_access: fabricscope_outputs::kafka::Options,
    /// Who is paged.
    pub receivers: Vec<Receiver>,
    /// How Slurm is followed, if it is.
    pub slurm: Option<slurm::Options>,
    /// The same for Kubernetes.
    pub kubernetes: Option<kubernetes::Options>,
    /// The probe mesh, if it is on. It is off until [`Config::read_mesh`].
    pub mesh: Option<mesh::Settings>,
    mesh_keys: MeshOptions,
    console_url: Option<String>,
    template: Template,
}

impl Config {
    /// Reads the file that `flags` name, if any, and every file that it names.
    pub fn load(flags: &RunFlags, addresses: &[Address]) -> Result<Self> {
        let (file, keys) = read(flags.target.config.as_deref())?;
        let under = |key: &'static str, flag: bool| {
            let file = &file;
            move |error: anyhow::Error| {
                if flag { error } else { file.error(&[key], &format!("{error:#}")).into() }
            }
        };
        let profiles = flags.target.profiles.as_ref().or(keys.profiles.as_ref());
        let profiles = Arc::new(Profiles::load(profiles.map(PathBuf::as_path))?);
        let mut template = Template::new(&file, keys.interval, keys.defaults, flags, profiles.clone())?;
        let links = flags.links.clone().or(keys.links);
        let plan = links.as_deref().filter(|links| !links::is_remote(links)).map(links::read).transpose();
        let plan = plan.map_err(under("links", flags.links.is_some()))?.unwrap_or_default();
        template.node_names = Arc::new(plan.node_names);
        for (key, listener) in [("otlp", &keys.otlp), ("tunnel", &keys.tunnel)] {
            listener.iter().try_for_each(dial_in::check).map_err(|why| file.error(&[key], &why.detail))?;
        }

        let mut targets = Vec::<Target>::new();
        for (position, settings) in keys.target.into_iter().enumerate() {
            let position = position.to_string();
            let refuse = |key, why: &str| file.error(&["target", &position, key], why);
            let target = template.target(settings).map_err(|(key, why)| refuse(key, &why))?;
            if targets.iter().any(|other| other.address == target.address) {
                return Err(refuse("address", &format!("{} is listed twice", target.address)).into());
            }
            targets.push(target);
        }
        let from_flags = flags.inventory.iter().map(|place| Inventory::from_flag(place, &template));
        let from_file = keys.inventory.into_iter().enumerate().map(|(position, keys)| {
            let refuse =
                |(key, why): target::Refusal| file.error(&["inventory", &position.to_string(), key], &why);
            Ok(Inventory::new(keys, &template).map_err(refuse)?)
        });

        let rules = flags.rules.as_ref().or(keys.rules.as_ref()).map(|path| read_rules(path)).transpose();
        let token = token(keys.token_file.as_deref(), "FABRICSCOPE_TOKEN");
        let fabric = fabric_name(flags.fabric.clone().or(keys.fabric))
            .map_err(|why| under("fabric", flags.fabric.is_some())(anyhow!(why)))?;
        keys.traps
            .iter()
            .try_for_each(TrapOptions::check)
            .map_err(|why| file.error(&["traps"], &why.detail))?;
        keys.slurm.iter().try_for_each(slurm::Options::check).map_err(under("slurm", false))?;
        keys.kubernetes
            .iter()
            .try_for_each(kubernetes::Options::check)
            .map_err(under("kubernetes", false))?;
        let shard = flags.shard.or(keys.shard);
        let mut config = Self {
            fabric,
            collector: flags.collector.clone().or(keys.collector).unwrap_or_else(|| default_id(shard)).into(),
            duty: Duty::Standalone,
            shard,
            listen: flags.listen.or(keys.listen).unwrap_or(DEFAULT_LISTEN),
            owner_port: flags.owner_port.clone(),
            tls: keys.http.tls(fabricscope_sources::crypto()).map_err(|why| file.error(&["http"], &why))?,
            token: token.map_err(|why| file.error(&["token_file"], &why))?,
            data_dir: flags.data_dir.clone().or(keys.data_dir),
            default_data_dir: "fabricscope-data".into(),
            retention: keys.recording,
            history: keys.history,
            metrics: keys.metrics,
            traps: keys.traps,
            tunnel: keys.tunnel,
            cabling: plan.cables.into(),
            netbox: links.filter(|links| links::is_remote(links)),
            rules: rules.map_err(under("rules", flags.rules.is_some()))?.unwrap_or_default(),
            profiles,
            targets,
            inventories: from_flags.chain(from_file).collect::<Result<_>>()?,
            #[cfg(feature = "kafka")]
            kafka_access: keys.kafka.clone(),
            #[cfg(feature = "kafka")]
            kafka: kafka(keys.kafka, flags).map_err(under("kafka", false))?,
            receivers: receivers(&file, keys.notify, flags)?,
            slurm: keys.slurm,
            kubernetes: keys.kubernetes,
            mesh: None,
            mesh_keys: keys.mesh,
            console_url: flags.console_url.clone().or(keys.console_url),
            template,
        };
        config.owner_port.check(config.listen)?;
        let correlate = flags.correlate || (keys.correlate && flags.shard.is_none());
        config.duty = match (correlate, shard, config.uses_kafka()) {
            (true, _, false) => {
                return Err(under("correlate", flags.correlate)(anyhow!("a correlator needs Kafka brokers")));
            }
            (true, _, true) => Duty::Correlate,
            (false, Some(_), true) => Duty::Publish,
            (false, ..) => Duty::Standalone,
        };
        let otlp = keys.otlp.map(|listener| Address::Otlp(Box::new(listener)));
        for address in addresses.iter().chain(&otlp) {
            if config.targets.iter().all(|target| target.address != *address) {
                config.targets.push(config.target_at(address)?);
            }
        }
        Ok(config)
    }

    /// Reads the cabling plan from its NetBox, if it is in one.
    pub fn fetch_cabling(&mut self) -> Result<()> {
        if let Some(netbox) = &self.netbox {
            self.cabling = links::read(netbox)?.cables.into();
        }
        Ok(())
    }

    /// Reads the mesh's list, if `flags` or the file name one.
    pub fn read_mesh(&mut self, flags: &MeshOptions) -> Result<()> {
        let own = self.targets.iter().find(|target| target.address == Address::Host).cloned();
        let host = own.map_or_else(|| self.target_at(&Address::Host), Ok)?;
        self.mesh = flags.read(&self.mesh_keys, &host).map_err(anyhow::Error::msg)?;
        Ok(())
    }

    /// The same, for targets whose InfiniBand nodes a cabling plan names by their GUIDs.
    pub fn with_node_names(mut self, names: BTreeMap<String, String>) -> Self {
        self.template.node_names = Arc::new(names);
        self
    }

    fn uses_kafka(&self) -> bool {
        #[cfg(feature = "kafka")]
        return self.kafka.is_some();
        #[cfg(not(feature = "kafka"))]
        false
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// The collector as pages name it, given the address that it listens on.
    pub fn site(&self, listen: SocketAddr) -> Site {
        let scheme = self.scheme();
        let own = match listen.ip().is_unspecified() {
            true => {
                format!(
                    "{scheme}://{}:{}",
                    rustix::system::uname().nodename().to_string_lossy(),
                    listen.port()
                )
            }
            false => format!("{scheme}://{listen}"),
        };
        let console_url = self.console_url.as_ref().unwrap_or(&own).trim_end_matches('/').to_owned();
        Site { fabric: self.fabric.clone(), collector: self.collector.clone(), console_url }
    }

    /// A target that has only an address, with the defaults and the flags applied.
    pub fn target_at(&self, address: &Address) -> Result<Target> {
        self.template
            .target(Settings::at(address.clone()))
            .map_err(|(key, why)| anyhow!("{address}: {key}: {why}"))
    }
}

fn read(path: Option<&Path>) -> Result<(TomlFile, Keys)> {
    let Some(path) = path else { return Ok(Default::default()) };
    let file = TomlFile::read(path)?;
    let mut table = file.table()?;
    paths::anchor(&mut table, path);
    let keys = file.decode(&[], Value::Table(table.clone()))?;
    target::check_source_options(&file, &table)?;
    Ok((file, keys))
}

/// The text of a rules file that the engine accepts.
pub fn read_rules(path: &Path) -> Result<Arc<str>> {
    let file = TomlFile::read(path)?;
    Rules::parse(file.text()).with_context(|| path.display().to_string())?;
    Ok(file.text().into())
}

fn receivers(file: &TomlFile, mut all: Vec<notify::Keys>, flags: &RunFlags) -> Result<Vec<Receiver>> {
    let in_file = all.len();
    notify::Keys::apply_flag(&mut all, &flags.alertmanager);
    let mut receivers = Vec::<Receiver>::new();
    for (position, keys) in all.into_iter().enumerate() {
        let refuse = |(key, why): target::Refusal| match position < in_file {
            true => file.error(&["notify", &position.to_string(), key], &why).into(),
            false => anyhow!("--alertmanager: {why}"),
        };
        let receiver = keys.receiver().map_err(refuse)?;
        if receivers.iter().any(|other| other.name == receiver.name) {
            return Err(refuse((
                "name",
                format!("two receivers are called {}; give each a name", receiver.name),
            )));
        }
        receivers.push(receiver);
    }
    Ok(receivers)
}

/// The host's name; with the shard's number, since several shards may share a host.
fn default_id(shard: Option<Shard>) -> String {
    let mut id =
        fabricscope_model::short_host_name(&rustix::system::uname().nodename().to_string_lossy()).to_owned();
    id.extend(shard.map(|shard| format!("-{}", shard.number)));
    id
}

#[cfg(feature = "kafka")]
fn kafka(
    mut options: fabricscope_outputs::kafka::Options,
    flags: &RunFlags,
) -> Result<Option<fabricscope_outputs::kafka::Options>> {
    options.brokers = flags.kafka.clone().unwrap_or(options.brokers);
    options.check()?;
    Ok((!options.brokers.is_empty()).then_some(options))
}
