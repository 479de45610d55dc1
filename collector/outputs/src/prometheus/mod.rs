//! `/metrics`. Values are read from the series table at each scrape; nothing is kept a second time.

mod family;
mod own;
mod series;

use std::fmt;
use std::sync::Arc;

use fabricscope_pipeline::Fabric;
use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::registry::Registry;

/// Renders one fabric's metrics.
#[derive(Debug)]
pub struct Exporter(Registry);

impl Exporter {
    /// An exporter of `fabric`.
    pub fn new(fabric: Arc<Fabric>) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(own::OwnMetrics(fabric.clone())));
        registry.register_collector(Box::new(series::FabricMetrics(fabric)));
        Self(registry)
    }

    /// Writes text 0.0.4, or OpenMetrics 1.0. However slow `out` is, collection is not held up.
    pub fn write(&self, openmetrics: bool, mut out: &mut dyn fmt::Write) -> fmt::Result {
        if openmetrics { text::encode(&mut out, &self.0) } else { prometheus_text::encode(&mut out, &self.0) }
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, FactKey, Protocol, Quality, Signal, Time, Value};

    use super::*;

    fn scrape(fill: impl FnOnce(&mut BatchWriter)) -> String {
        let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        fill(&mut writer);
        fabric.table.admit(&"leaf01".into(), Time::from_secs(1_790_000_000), &mut writer.take(None));
        let mut text = String::new();
        Exporter::new(fabric).write(false, &mut text).unwrap();
        text
    }

    fn fabric_lines(text: &str) -> Vec<&str> {
        text.lines().filter(|line| line.starts_with("fabric_")).collect()
    }

    #[test]
    fn signals_have_their_published_names_labels_and_units() {
        let text = scrape(|writer| {
            writer.sample("Ethernet1", Signal::OpticRxPowerDbm, Some(1), Value::gauge(-1.89));
            writer.sample("Ethernet1", Signal::PfcRxPauseSeconds, Some(3), Value::counter(1_500_000_000));
            writer.sample("Ethernet1", Signal::PfcRxFrames, None, Value::counter(u64::MAX));
        });
        let expected = [
            r#"fabric_pfc_rx_frames_total{device="leaf01",port="Ethernet1"} 18446744073709551615"#,
            r#"fabric_pfc_rx_pause_seconds_total{device="leaf01",port="Ethernet1",priority="3"} 1.5"#,
            r#"fabric_optic_rx_power_dbm{device="leaf01",port="Ethernet1",lane="1"} -1.89"#,
        ];
        assert_eq!(fabric_lines(&text), expected);
    }

    #[test]
    fn device_text_stays_inside_its_label() {
        let text =
            scrape(|writer| writer.fact(Some("Ethernet1"), FactKey::Description, None, "a \"b\"\n\\c"));
        let line =
            r#"fabric_fact_info{device="leaf01",port="Ethernet1",fact="description",value="a \"b\"\n\\c"} 1"#;
        assert_eq!(fabric_lines(&text), [line]);
    }

    #[test]
    fn a_saturated_counter_is_flagged_and_a_gone_one_is_left_out() {
        let text = scrape(|writer| {
            let downs = writer.series("mlx5_0/1", Signal::LinkDowns, None);
            writer.push_with(downs, Value::counter(255), Quality::Saturated);
            let errors = writer.series("mlx5_0/1", Signal::CrcErrors, None);
            writer.push(errors, Value::counter(1));
            writer.retire(errors);
        });
        let expected = [
            r#"fabric_link_downs_total{device="leaf01",port="mlx5_0/1"} 255"#,
            r#"fabric_saturated_info{device="leaf01",port="mlx5_0/1",signal="link_downs"} 1"#,
        ];
        assert_eq!(fabric_lines(&text), expected);
    }
}
