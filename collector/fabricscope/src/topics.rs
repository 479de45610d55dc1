//! The wiring of Kafka topics as targets and as inputs.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use fabricscope_analysis::input::{Opened, Options};
use fabricscope_outputs::kafka::{self, others};
use fabricscope_sources::Address;
use fabricscope_sources::import::{self, Message, Messages, Topics};

use crate::config::Config;
use crate::outcome::{BadInput, Error};

/// The `[kafka]` table's properties and password, for any brokers.
pub struct Kafka(kafka::Options);

fn message((key, payload, at): others::Produced) -> Message {
    Message { key, payload, at }
}

impl Kafka {
    pub fn shared(config: &Config) -> Arc<dyn Topics> {
        Arc::new(Self(config.kafka_access.clone()))
    }

    fn at(&self, brokers: &str) -> anyhow::Result<kafka::Options> {
        let brokers = [brokers, &self.0.brokers].into_iter().find(|brokers| !brokers.is_empty());
        let brokers = brokers.context("name the brokers: kafka://BROKERS/TOPIC")?.to_owned();
        Ok(kafka::Options { brokers, ..self.0.clone() })
    }
}

impl Topics for Kafka {
    fn open(&self, brokers: &str, topic: &str, latest: Option<u32>) -> Result<Messages, String> {
        let options = self.at(brokers).map_err(|error| error.to_string())?;
        let messages = match latest {
            Some(count) => others::latest(&options, topic, count).map(|all| -> Messages {
                Box::new(all.map(|next| next.map(message).map(Some).map_err(|error| error.to_string())))
            }),
            None => others::follow(&options, topic).map(|all| -> Messages {
                Box::new(
                    all.map(|next| next.map(|next| next.map(message)).map_err(|error| error.to_string())),
                )
            }),
        };
        messages.map_err(|error| error.to_string())
    }
}

/// Opens `kafka://BROKERS/TOPIC`, whether a fabricscope, gnmic or Telegraf writes it.
pub fn open(input: &str, config: &Config, options: Options) -> Result<Opened, Error> {
    let address = input.trim_start_matches("kafka://");
    let (brokers, topic) = address.split_once('/').unwrap_or((address, ""));
    if brokers.contains('@') {
        return Err(anyhow!("Kafka's credentials go in the [kafka] table of --config, not in the address"))
            .bad_input();
    }
    let mut access = Kafka(config.kafka_access.clone()).at(brokers).bad_input()?;
    if !topic.is_empty() {
        topic.clone_into(&mut access.samples_topic);
    }
    let topic = &access.samples_topic;
    if !others::glance(&access, topic)?.into_iter().any(|first| import::is_stream_message(&message(first))) {
        let records = kafka::read_topic(&access)?.map(|record| Ok(record?));
        return Ok(Opened::topic(input, Box::new(records), options));
    }
    let target =
        config.target_at(&Address::Topic { brokers: brokers.into(), topic: topic.clone() }).bad_input()?;
    let partitions = others::partitions(&access, topic)?.into_iter();
    let partitions = partitions.map(|messages| messages.map(|next| Ok(message(next?)))).collect();
    let records = import::topic_records(partitions, options.fabric_name(), target, config.profiles.clone());
    Ok(Opened::imported(input, records, options))
}
