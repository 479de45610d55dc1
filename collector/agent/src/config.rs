//! The configuration: the keys of `fabricscope run` that concern this host, with the flags laid over them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use fabricscope_console::{HttpOptions, Tls};
use fabricscope_model::Name;
use fabricscope_outputs::prometheus::Filter;
use fabricscope_settings::{DEFAULT_LISTEN, MeshOptions, Period, fabric_name, listen_address, token};
use fabricscope_sources::profile::Shelf;
use fabricscope_sources::{Secret, Target, TomlFile, crypto, host, mesh};
use serde::Deserialize;
use toml::Value;

use crate::flags::{Flags, SCOPE};
use crate::target::{self, Layer};

/// The file's top level.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    fabric: Option<String>,
    #[serde(deserialize_with = "listen_address")]
    listen: Option<SocketAddr>,
    token_file: Option<PathBuf>,
    http: HttpOptions,
    interval: Option<Period>,
    profiles: Option<PathBuf>,
    defaults: Layer,
    target: Vec<Layer>,
    metrics: Filter,
    mesh: MeshOptions,
}

/// Everything that the agent needs, read and checked.
pub struct Config {
    pub fabric: Name,
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    pub token: Option<Secret>,
    pub metrics: Filter,
    pub profiles: Arc<Shelf<host::Dialect>>,
    pub host: Target,
    pub mesh: Option<mesh::Settings>,
}

impl Config {
    /// Reads the file that `flags` name, if any, and every file that it names.
    pub fn load(flags: &Flags) -> Result<Self> {
        let (file, keys) = flags.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let profiles = host::profiles(flags.profiles.as_deref().or(keys.profiles.as_deref()))?;
        let defaults = keys.defaults.or_interval(keys.interval);
        let host = target::build(&file, defaults, keys.target, flags, &profiles)?;
        let fabric = fabric_name(flags.fabric.clone().or(keys.fabric)).map_err(|why| match flags.fabric {
            Some(_) => anyhow!("--fabric: {why}"),
            None => file.error(&["fabric"], &why).into(),
        })?;
        Ok(Self {
            fabric,
            listen: flags.listen.or(keys.listen).unwrap_or(DEFAULT_LISTEN),
            tls: keys.http.tls(crypto()).map_err(|why| file.error(&["http"], &why))?,
            token: token(keys.token_file.as_deref(), "FABRICSCOPE_TOKEN")
                .map_err(|why| file.error(&["token_file"], &why))?,
            metrics: keys.metrics,
            profiles: Arc::new(profiles),
            mesh: flags.mesh.read(&keys.mesh, &host).map_err(anyhow::Error::msg)?,
            host,
        })
    }
}

fn read(path: &Path) -> Result<(TomlFile, Keys)> {
    let file = TomlFile::read(path)?;
    let mut keys: Keys = match file.decode(&[], Value::Table(file.table()?)) {
        Err(error) if error.to_string().contains("unknown key") => bail!("{error}; {SCOPE}"),
        decoded => decoded?,
    };
    // Paths are relative to the file, wherever the process was started.
    let folder = path.parent().unwrap_or(Path::new(""));
    let paths = [&mut keys.token_file, &mut keys.http.cert_file, &mut keys.http.key_file, &mut keys.profiles];
    paths.into_iter().flatten().for_each(|path| *path = folder.join(&*path));
    keys.target.iter_mut().chain([&mut keys.defaults]).for_each(|layer| layer.anchor(folder));
    keys.mesh.anchor(folder);
    Ok((file, keys))
}
