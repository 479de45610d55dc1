//! The `[kafka]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rdkafka::ClientConfig;
use serde::Deserialize;

use super::KafkaError;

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
    /// A file that holds the SASL password.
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
        Ok(self.client_config(&[])?.create_native_config().map(drop)?)
    }

    pub(super) fn client_config(&self, defaults: &[(&str, &str)]) -> Result<ClientConfig, KafkaError> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("client.id", "fabricscope");
        config.extend(defaults.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        for (key, value) in &self.properties {
            set_property(&mut config, key, value);
        }
        if let Some(file) = &self.password_file {
            let password = fabricscope_model::read_exact_text(file)
                .map_err(|error| KafkaError(format!("kafka.password_file {}: {error}", file.display())))?;
            config.set("sasl.password", password.trim_end_matches(['\r', '\n']));
        }
        Ok(config)
    }
}

/// TOML reads an unquoted `sasl.mechanism` as a table inside a table, so the dots are put back.
fn set_property(config: &mut ClientConfig, key: &str, value: &serde_json::Value) {
    match value {
        serde_json::Value::Object(inner) => {
            inner.iter().for_each(|(rest, value)| set_property(config, &format!("{key}.{rest}"), value));
        }
        serde_json::Value::String(text) => drop(config.set(key, text)),
        other => drop(config.set(key, other.to_string())),
    }
}
