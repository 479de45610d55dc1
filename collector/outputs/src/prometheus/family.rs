//! Writes one metric family from rows of labels and a value.

use std::fmt;

use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, EncodeLabel, EncodeLabelSet, LabelSetEncoder,
    MetricEncoder, NoLabelSet,
};
use prometheus_client::metrics::MetricType;

/// Label names with their values. A label with no value is left out.
pub(super) struct Labels<'a>(pub(super) &'a [(&'a str, Option<&'a str>)]);

impl EncodeLabelSet for Labels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> fmt::Result {
        let mut present = self.0.iter().filter_map(|&(name, value)| Some((name, value?)));
        present.try_for_each(|label| label.encode(encoder.encode_label()))
    }
}

/// A family whose header has been written.
pub(super) struct Family<'a> {
    encoder: MetricEncoder<'a>,
    counter: bool,
}

impl<'a> Family<'a> {
    /// Starts a family. Counters gain `_total` and infos `_info`.
    pub(super) fn start(
        encoder: &'a mut DescriptorEncoder<'_>,
        kind: MetricType,
        name: &'a str,
        help: &str,
    ) -> Result<Self, fmt::Error> {
        let counter = matches!(kind, MetricType::Counter);
        Ok(Self { encoder: encoder.encode_descriptor(name, help, None, kind)?, counter })
    }

    pub(super) fn row(
        &mut self,
        labels: &[(&str, Option<&str>)],
        value: impl EncodeCounterValue + EncodeGaugeValue,
    ) -> fmt::Result {
        let labels = Labels(labels);
        let mut row = self.encoder.encode_family(&labels)?;
        if self.counter {
            row.encode_counter::<NoLabelSet, _, u64>(&value, None)
        } else {
            row.encode_gauge(&value)
        }
    }

    pub(super) fn info(&mut self, labels: &[(&str, Option<&str>)]) -> fmt::Result {
        self.encoder.encode_info(&Labels(labels))
    }
}
