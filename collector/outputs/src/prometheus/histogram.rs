//! The probes' round trips as one Prometheus histogram.

use std::collections::BTreeMap;
use std::fmt;

use fabricscope_model::mesh::RTT_BOUNDS;
use fabricscope_model::{Name, Signal, SignalKind, Value};
use fabricscope_pipeline::BySignal;

use super::family::{Encoder, Family, MetricType};
use super::filter::Filter;

/// The signals that it is made of, which have no metric of their own.
pub(super) const SIGNALS: [Signal; 2] = [Signal::MeshRttProbes, Signal::MeshRttSumSeconds];

#[derive(Default)]
struct Histogram {
    /// The probes of each bucket alone.
    buckets: [u64; RTT_BOUNDS.len() + 1],
    sum: Option<Value>,
}

pub(super) fn encode<'a>(
    encoder: &mut Encoder<'_>,
    devices: impl Iterator<Item = (&'a Name, &'a BySignal<'a>)>,
    filter: &Filter,
) -> fmt::Result {
    let (name, help) = ("fabric_mesh_rtt_seconds", "The round trips of the probes that were answered.");
    let mut family = Family::unless_empty(encoder, MetricType::Histogram, name, help);
    let bounds: Vec<_> = RTT_BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).collect();
    for (device, signals) in devices {
        for (port, Histogram { buckets, sum }) in by_port(signals, filter) {
            let (labels, mut count) = ([("device", &**device), ("port", &**port)], 0_u64);
            family.share_labels_of_part("_bucket", labels);
            for (bound, probes) in bounds.iter().zip(buckets) {
                count = count.saturating_add(probes);
                family.sharing_row(Some(("le", bound)), count)?;
            }
            // OpenMetrics allows a count only beside a sum.
            if let Some(sum) = sum {
                family.share_labels_of_part("_count", labels);
                family.sharing_row(None, count)?;
                family.share_labels_of_part("_sum", labels);
                family.sharing_row(None, sum.to_f64(SignalKind::Duration))?;
            }
        }
    }
    Ok(())
}

fn by_port<'a>(signals: &BySignal<'a>, filter: &Filter) -> BTreeMap<&'a Name, Histogram> {
    let shown = |signal| signals.readings(signal).filter(|reading| filter.shows_series(reading.series()));
    let mut ports = BTreeMap::<_, Histogram>::new();
    for reading in shown(Signal::MeshRttProbes) {
        let series = reading.series();
        let Some(bucket) = series.index.map(usize::from).filter(|&bucket| bucket <= RTT_BOUNDS.len()) else {
            continue;
        };
        ports.entry(series.port).or_default().buckets[bucket] = reading.value.as_counter();
    }
    for reading in shown(Signal::MeshRttSumSeconds) {
        ports.entry(reading.series().port).and_modify(|histogram| histogram.sum = Some(reading.value));
    }
    ports
}
