//! Samples as OpenMetrics text, for backfilling Prometheus.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::{Buf, BufMut};
use fabricscope_model::mesh::RTT_BOUNDS;
use fabricscope_model::{Batch, LayoutMap, Name, Quality, Signal, SignalKind, Time, Value};

const POINT_BYTES: usize = 16;
const POINTS_IN_MEMORY: usize = 1 << 21;

const HISTOGRAM: &str = "fabric_mesh_rtt_seconds";
const BUCKETS: usize = RTT_BOUNDS.len() + 1;

/// One series' times and values: the earlier in the temporary file, the later in memory.
#[derive(Default)]
struct Points {
    spilled: Vec<Range<u64>>,
    recent: Vec<u8>,
}

/// Collects batches. The format wants each series in one piece, so nothing is written before the end.
#[derive(Default)]
pub struct OpenMetricsWriter {
    positions: BTreeMap<(Signal, Name, Name, Option<u8>), usize>,
    of_series: LayoutMap<usize>,
    series: Vec<Points>,
    in_memory: usize,
    spill: Option<(File, u64)>,
}

impl OpenMetricsWriter {
    /// Adds the samples that have a usable value.
    pub fn add(&mut self, at: Time, batch: &Batch) -> io::Result<()> {
        let positions = self.of_series.resolve(&batch.layout, |series| {
            let key = (series.signal, batch.device.clone(), series.port.clone(), series.index);
            *self.positions.entry(key).or_insert_with(|| {
                self.series.push(Points::default());
                self.series.len() - 1
            })
        });
        for sample in
            batch.samples.iter().filter(|sample| matches!(sample.quality, Quality::Good | Quality::Restarted))
        {
            let recent = &mut self.series[positions[sample.series.position()]].recent;
            recent.put_i64_le(at.nanos());
            recent.put_u64_le(sample.value.as_counter());
        }
        self.in_memory += batch.samples.len();
        if self.in_memory >= POINTS_IN_MEMORY.max(16 * self.series.len()) {
            self.spill_points()
        } else {
            Ok(())
        }
    }

    fn spill_points(&mut self) -> io::Result<()> {
        let spill = self.spill.take().map_or_else(|| tempfile::tempfile().map(|file| (file, 0)), Ok)?;
        let (file, length) = self.spill.insert(spill);
        let mut out = BufWriter::new(file);
        for points in self.series.iter_mut().filter(|points| !points.recent.is_empty()) {
            let start = std::mem::replace(length, *length + points.recent.len() as u64);
            points.spilled.push(start..*length);
            out.write_all(&points.recent)?;
            points.recent.clear();
        }
        self.in_memory = 0;
        out.flush()
    }

    fn read_back(&self, points: &Points) -> io::Result<Vec<(Time, Value)>> {
        let mut bytes = Vec::new();
        for (range, (file, _)) in points.spilled.iter().zip(self.spill.iter().cycle()) {
            let start = bytes.len();
            bytes.resize(start + (range.end - range.start) as usize, 0);
            file.read_exact_at(&mut bytes[start..], range.start)?;
        }
        bytes.extend(&points.recent);
        let point =
            |mut bytes: &[u8]| (Time::from_nanos(bytes.get_i64_le()), Value::counter(bytes.get_u64_le()));
        Ok(bytes.chunks_exact(POINT_BYTES).map(point).collect())
    }

    /// Writes everything, under the names that `/metrics` uses.
    pub fn finish(self, out: impl Write) -> io::Result<()> {
        let (mut out, mut family) = (BufWriter::with_capacity(64 * 1024, out), None);
        for ((signal, device, port, index), &position) in
            self.positions.iter().filter(|(key, _)| !is_of_histogram(key.0))
        {
            let mut points = self.read_back(&self.series[position])?;
            let (kind, suffix) = if signal.is_cumulative() { ("counter", "_total") } else { ("gauge", "") };
            if !points.is_empty() && family.replace(signal) != Some(signal) {
                writeln!(
                    out,
                    "# TYPE fabric_{signal} {kind}\n# HELP fabric_{signal} {}",
                    escape(signal.help())
                )?;
            }
            let index = signal
                .dimension()
                .zip(*index)
                .map(|(label, index)| format!(",{label}=\"{index}\""))
                .unwrap_or_default();
            let name = format!("fabric_{signal}{suffix}{{{}{index}}}", labels(device, port));
            points.sort_by_key(|point| point.0);
            for same in points.chunk_by(|a, b| millisecond(a.0) == millisecond(b.0)) {
                let (at, value) = same[same.len() - 1];
                writeln!(out, "{name} {} {}", value.display(signal.kind()), millisecond(at).unix())?;
            }
        }
        self.write_histograms(&mut out)?;
        writeln!(out, "# EOF")?;
        out.flush()
    }

    fn write_histograms(&self, out: &mut impl Write) -> io::Result<()> {
        let mut ports = BTreeMap::<_, Vec<_>>::new();
        for ((signal, device, port, index), &position) in &self.positions {
            let part = match (signal, index.map(usize::from)) {
                (Signal::MeshRttProbes, Some(bucket @ ..BUCKETS)) => bucket,
                (Signal::MeshRttSumSeconds, _) => BUCKETS,
                _ => continue,
            };
            ports.entry((device, port)).or_default().push((part, position));
        }
        ports.retain(|_, parts| parts.iter().any(|&(part, _)| part < BUCKETS));
        if !ports.is_empty() {
            let help = "The round trips of the probes that were answered.";
            writeln!(out, "# TYPE {HISTOGRAM} histogram\n# HELP {HISTOGRAM} {help}")?;
        }
        for ((device, port), parts) in ports {
            let mut points = Vec::new();
            for (part, position) in parts {
                points.extend(
                    self.read_back(&self.series[position])?.into_iter().map(|(at, value)| (at, part, value)),
                );
            }
            points.sort_by_key(|point| point.0);
            let (labels, mut latest) = (labels(device, port), [None; BUCKETS + 1]);
            for same in points.chunk_by(|a, b| millisecond(a.0) == millisecond(b.0)) {
                same.iter().for_each(|&(_, part, value)| latest[part] = Some(value));
                write_histogram(out, &labels, &latest, millisecond(same[0].0))?;
            }
        }
        Ok(())
    }
}

fn is_of_histogram(signal: Signal) -> bool {
    matches!(signal, Signal::MeshRttProbes | Signal::MeshRttSumSeconds)
}

/// `parts` are the probes of each bucket alone, and then the sum.
fn write_histogram(
    out: &mut impl Write,
    labels: &str,
    parts: &[Option<Value>; BUCKETS + 1],
    at: Time,
) -> io::Result<()> {
    let (mut count, at) = (0_u64, at.unix());
    for (bound, probes) in RTT_BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(parts) {
        count = count.saturating_add(probes.unwrap_or_default().as_counter());
        writeln!(out, "{HISTOGRAM}_bucket{{{labels},le=\"{bound}\"}} {count} {at}")?;
    }
    // The format allows a count only beside a sum.
    if let Some(sum) = parts[BUCKETS] {
        writeln!(out, "{HISTOGRAM}_count{{{labels}}} {count} {at}")?;
        writeln!(out, "{HISTOGRAM}_sum{{{labels}}} {} {at}", sum.display(SignalKind::Duration))?;
    }
    Ok(())
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

fn labels(device: &str, port: &str) -> String {
    format!("device=\"{}\",port=\"{}\"", escape(device), escape(port))
}

/// Prometheus takes one point a millisecond, so the last of each stands.
fn millisecond(time: Time) -> Time {
    time.floor(std::time::Duration::from_millis(1))
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol};

    use super::*;

    #[test]
    fn each_series_is_written_in_one_piece_across_a_spill() {
        let (mut leaf, mut writer) =
            (BatchWriter::new("leaf\"1", Protocol::File), OpenMetricsWriter::default());
        for second in 1..=2 {
            leaf.sample("Et1", Signal::PfcRxPauseSeconds, Some(3), Value::counter(second * 1_500_000_000));
            [0.0, 1.0].into_iter().for_each(|up| leaf.sample("Et1", Signal::LinkUp, None, Value::gauge(up)));
            writer.spill_points().unwrap();
            writer.add(Time::from_secs(second as i64), &leaf.take(None)).unwrap();
        }
        let mut text = Vec::new();
        writer.finish(&mut text).unwrap();
        let expected = r#"# TYPE fabric_link_up gauge
# HELP fabric_link_up 1 while the link is up, else 0.
fabric_link_up{device="leaf\"1",port="Et1"} 1 1
fabric_link_up{device="leaf\"1",port="Et1"} 1 2
# TYPE fabric_pfc_rx_pause_seconds counter
# HELP fabric_pfc_rx_pause_seconds Time this port was paused by its peer.
fabric_pfc_rx_pause_seconds_total{device="leaf\"1",port="Et1",priority="3"} 1.5 1
fabric_pfc_rx_pause_seconds_total{device="leaf\"1",port="Et1",priority="3"} 3 2
# EOF
"#;
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
