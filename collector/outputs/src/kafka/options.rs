//! The `[kafka]` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rdkafka::ClientConfig;
use serde::Deserialize;

use super::KafkaError;
use super::oauth::TokenSource;

fabricscope_model::words! {
    /// How the samples topic is encoded. Incidents are always JSON.
    pub enum Format as "format" {
        Protobuf = "protobuf", "`fabricscope.v1.Batch`.";
        Json = "json", "One JSON object a message.";
    }
}

/// Where and how to reach Kafka. It has no `Debug`, since a property may be a secret.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// `host:port`, or several with commas between them. Empty turns Kafka off.
    pub brokers: String,
    /// How samples are encoded.
    pub format: Format,
    /// The topic for batches.
    pub samples_topic: String,
    /// The topic for incident changes.
    pub incidents_topic: String,
    /// A file that holds the SASL password, or for OAUTHBEARER the client's secret or the token.
    pub password_file: Option<PathBuf>,
    /// librdkafka settings, which win over ours.
    pub properties: BTreeMap<String, serde_json::Value>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            brokers: String::new(),
            format: Format::Protobuf,
            samples_topic: "fabric.samples".into(),
            incidents_topic: "fabric.incidents".into(),
            password_file: None,
            properties: BTreeMap::new(),
        }
    }
}

impl Options {
    /// Checks the properties and the password file, without connecting.
    pub fn check(&self) -> Result<(), KafkaError> {
        Ok(self.client_config(&[])?.0.create_native_config().map(drop)?)
    }

    /// The settings of a client, and where its tokens come from if it needs any.
    pub(super) fn client_config(
        &self,
        defaults: &[(&str, &str)],
    ) -> Result<(ClientConfig, Option<Arc<TokenSource>>), KafkaError> {
        let mut properties = BTreeMap::new();
        self.properties.iter().for_each(|(key, value)| flatten(&mut properties, key, value));
        let tokens = TokenSource::take(&mut properties, self.password_file.clone())?;

        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("client.id", "fabricscope");
        // The OpenSSL that is built in honours these variables, but does not know where the system keeps its CAs.
        let told_by_environment =
            ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if !told_by_environment && !properties.contains_key("ssl.ca.pem") {
            config.set("ssl.ca.location", "probe");
        }
        config.extend(defaults.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        config.extend(properties);
        if let Some(file) = &self.password_file {
            config.set("sasl.password", read_password(file)?);
        }
        Ok((config, tokens.map(Arc::new)))
    }
}

pub(super) fn read_password(file: &Path) -> Result<String, KafkaError> {
    let password = fabricscope_model::read_exact_text(file)
        .map_err(|error| KafkaError(format!("kafka.password_file {}: {error}", file.display())))?;
    Ok(password.trim_end_matches(['\r', '\n']).to_owned())
}

/// TOML reads an unquoted `sasl.mechanism` as a table inside a table, so the dots are put back.
fn flatten(properties: &mut BTreeMap<String, String>, key: &str, value: &serde_json::Value) {
    match value {
        serde_json::Value::Object(inner) => {
            inner.iter().for_each(|(rest, value)| flatten(properties, &format!("{key}.{rest}"), value));
        }
        serde_json::Value::String(text) => drop(properties.insert(key.to_owned(), text.clone())),
        other => drop(properties.insert(key.to_owned(), other.to_string())),
    }
}
