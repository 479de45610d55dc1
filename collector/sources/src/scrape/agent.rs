//! Another fabricscope's page: its samples, facts and saturation, for one device or for several.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{BatchWriter, FactKey, Protocol, Quality, Signal, Time, Value};
use hashbrown::{HashMap, HashSet};

use super::exposition::{Line, lines, metric_name, sample_lines};
use super::histogram::{self, Cumulative};
use crate::{Failure, FailureKind, Feed};

const READ_AT: &str = "fabricscope_device_read_timestamp_seconds";
const RTT_BUCKET: &str = "fabric_mesh_rtt_seconds_bucket";
const RTT_SUM: &str = "fabric_mesh_rtt_seconds_sum";
const RTT_COUNT: &str = "fabric_mesh_rtt_seconds_count";
const PREFIXES: [&str; 2] = ["fabric_", READ_AT];
/// After this many scrapes of one reading, the agent's interval is taken to be longer than ours.
const SLOW_AGENT_REPEATS: u32 = 3;

/// Whether a metric is one of a fabricscope's that is read. Another collector's prefix may be `fabric` too.
pub(super) fn exports(name: &str) -> bool {
    let is_ours = |rest: &str| {
        matches!(rest, "fact_info" | "saturated_info")
            || rest.trim_end_matches("_total").parse::<Signal>().is_ok()
    };
    matches!(name, READ_AT | RTT_BUCKET | RTT_SUM | RTT_COUNT)
        || name.strip_prefix("fabric_").is_some_and(is_ours)
}

type SeriesName<'a> = (Cow<'a, str>, Signal, Option<u8>);

/// What one page shows of one device.
#[derive(Default)]
struct Shown<'a> {
    read_at: Option<Time>,
    samples: Vec<(SeriesName<'a>, Value)>,
    saturated: HashSet<SeriesName<'a>>,
    facts: Vec<ShownFact<'a>>,
    /// By port, until the whole page has been read.
    histograms: BTreeMap<Cow<'a, str>, Cumulative>,
}

struct ShownFact<'a> {
    port: Option<Cow<'a, str>>,
    key: FactKey,
    index: Option<u8>,
    value: Cow<'a, str>,
}

enum Skipped {
    Bad,
    /// A signal or fact that only a newer agent knows.
    Unmapped,
}

impl<'a> Shown<'a> {
    fn add(&mut self, line: &Line<'a>) -> Result<(), Skipped> {
        let label = |name| line.label(name).ok_or(Skipped::Bad);
        let index = |name| line.label(name).map(|text| text.parse().or(Err(Skipped::Bad))).transpose();
        let value = |signal: Signal| Value::parse(signal.kind(), line.value).ok_or(Skipped::Bad);
        match line.name {
            READ_AT => self.read_at = Some(instant(line.value).ok_or(Skipped::Bad)?),
            "fabric_fact_info" => self.facts.push(ShownFact {
                port: line.label("port"),
                key: label("fact")?.parse().or(Err(Skipped::Unmapped))?,
                index: index("index")?,
                value: label("value")?,
            }),
            "fabric_saturated_info" => {
                let signal = label("signal")?.parse().or(Err(Skipped::Unmapped))?;
                self.saturated.insert((label("port")?, signal, index("index")?));
            }
            RTT_BUCKET => {
                let bound = label("le")?.parse().or(Err(Skipped::Bad))?;
                let bucket = histogram::bucket(bound).ok_or(Skipped::Unmapped)?;
                let count = value(Signal::MeshRttProbes)?.as_counter();
                self.histograms.entry(label("port")?).or_default().0[bucket] = Some(count);
            }
            RTT_SUM => {
                let signal = Signal::MeshRttSumSeconds;
                self.samples.push(((label("port")?, signal, None), value(signal)?));
            }
            // It repeats the last bucket.
            RTT_COUNT => {}
            name => {
                let name = name.strip_prefix("fabric_").unwrap_or(name);
                let signal: Signal =
                    name.strip_suffix("_total").unwrap_or(name).parse().or(Err(Skipped::Unmapped))?;
                let index = signal.dimension().map_or(Ok(None), |dimension| index(dimension.name()))?;
                self.samples.push(((label("port")?, signal, index), value(signal)?));
            }
        }
        Ok(())
    }

    /// Turns the histograms into samples, and gives the number of those that make no sense.
    fn take_histograms_apart(&mut self) -> u64 {
        let mut bad = 0;
        for (port, histogram) in std::mem::take(&mut self.histograms) {
            let buckets = histogram.apart();
            bad += u64::from(buckets.is_none());
            for (bucket, probes) in (0..).zip(buckets.unwrap_or_default()) {
                self.samples
                    .push(((port.clone(), Signal::MeshRttProbes, Some(bucket)), Value::counter(probes)));
            }
        }
        bad
    }

    /// `called` is the agent's own name for the device, which the inventory may have replaced.
    fn write(&self, called: &str, writer: &mut BatchWriter) {
        for (name @ (port, signal, index), value) in &self.samples {
            let series = writer.series(port, *signal, *index);
            let quality = if self.saturated.contains(name) { Quality::Saturated } else { Quality::Good };
            writer.push_with(series, *value, quality);
        }
        let device = writer.device().clone();
        for ShownFact { port, key, index, value } in &self.facts {
            let looped = *key == FactKey::NeighborName && value == called;
            writer.fact(port.as_deref(), *key, *index, if looped { &device } else { value });
        }
        writer.retire_unseen();
    }
}

fn instant(seconds: &str) -> Option<Time> {
    let through_float = || Duration::try_from_secs_f64(seconds.parse().ok()?).ok();
    seconds.parse().ok().or_else(|| Some(Time::default() + through_float()?))
}

struct Device {
    writer: BatchWriter,
    read_at: Option<Time>,
    repeats: u32,
}

/// The devices that an agent shows, by its names for them.
#[derive(Default)]
pub(super) struct Agent(HashMap<String, Device>);

impl Agent {
    /// Whether `page` comes from a fabricscope.
    pub(super) fn wrote(page: &str) -> bool {
        sample_lines(page)
            .map(metric_name)
            .any(|name| name.starts_with("fabricscope_build_") || exports(name))
    }

    /// Delivers each device whose reading is new, and says whether there was one.
    ///
    /// A repeated reading is not even a sign of life: an agent that has stopped reading must go stale.
    pub(super) fn deliver(&mut self, page: &str, feed: &Feed, at: Time) -> Result<bool, Failure> {
        let shown = parse(page, feed);
        if shown.is_empty() {
            let detail = "the agent shows no device; see fabricscope_target_up on its page, and its log";
            return Err(Failure::new(FailureKind::Protocol, detail));
        }
        self.0.retain(|called, _| shown.contains_key(called.as_str()));
        let mut fresh = false;
        for (called, reading) in &shown {
            // The inventory's name is for a host agent's one device, not for all that a collector shows.
            let name =
                if shown.len() > 1 { called.as_ref().into() } else { feed.name_device_in_full(called) };
            let new = || Device {
                writer: BatchWriter::new(name.clone(), Protocol::Scrape),
                read_at: None,
                repeats: 0,
            };
            let device = self.0.entry_ref(called.as_ref()).or_insert_with(new);
            if *device.writer.device() != name {
                *device = new();
            }
            if reading.read_at.is_some() && reading.read_at == device.read_at {
                device.repeats += 1;
                continue;
            }
            if std::mem::take(&mut device.repeats) >= SLOW_AGENT_REPEATS {
                feed.note(
                    "the agent reads less often than it is scraped; give this target the agent's interval",
                );
            }
            (device.read_at, fresh) = (reading.read_at, true);
            reading.write(called, &mut device.writer);
            feed.deliver(&mut device.writer, at, reading.read_at)?;
        }
        Ok(fresh)
    }
}

fn parse<'a>(page: &'a str, feed: &Feed) -> HashMap<Cow<'a, str>, Shown<'a>> {
    let (mut shown, mut bad, mut unmapped) = (HashMap::<_, Shown<'_>>::new(), 0, 0);
    for line in lines(page, &PREFIXES) {
        let added = line.ok_or(Skipped::Bad).and_then(|line| {
            shown.entry(line.label("device").ok_or(Skipped::Unmapped)?).or_default().add(&line)
        });
        match added {
            Ok(()) => {}
            Err(Skipped::Bad) => bad += 1,
            Err(Skipped::Unmapped) => unmapped += 1,
        }
    }
    feed.count_bad(bad + shown.values_mut().map(Shown::take_histograms_apart).sum::<u64>());
    feed.count_unmapped(unmapped);
    shown.retain(|_, device| !(device.samples.is_empty() && device.facts.is_empty()));
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;
    use crate::feed::testing::Capture;

    const GPU001: &str = r#"# TYPE fabric_rx_bytes_total counter
fabric_rx_bytes_total{device="gpu001",port="eth2",rack="a7"} 18446744073709551615
fabric_pfc_tx_pause_seconds_total{device="gpu001",port="eth2",priority="3"} 12.000001
fabric_pfc_watchdog_trips_total{device="gpu001",port="eth2"} 2
fabric_link_downs_total{device="gpu001",port="mlx5_1/1"} 255
fabric_saturated_info{device="gpu001",port="mlx5_1/1",signal="link_downs"} 1
fabric_fact_info{device="gpu001",fact="role",value="host"} 1
fabric_fact_info{device="gpu001",port="eth2",fact="neighbor_name",value="gpu001"} 1
fabricscope_device_read_timestamp_seconds{device="gpu001"} 1790000000.25
"#;

    fn scrape(name: Option<&str>, pages: &[&str]) -> (Feed, std::sync::Arc<Capture>) {
        let target = Target::new("http://127.0.0.1:9780".parse().unwrap());
        let (feed, capture) = Capture::feed(Target { name: name.map(Into::into), ..target }, true);
        let mut agent = Agent::default();
        for page in pages {
            agent.deliver(page, &feed, feed.now()).unwrap();
        }
        (feed, capture)
    }

    #[test]
    fn samples_facts_and_saturation_arrive_with_the_agents_time() {
        let (feed, capture) = scrape(None, &[GPU001]);
        assert_eq!(&*feed.status().device, "gpu001");
        assert_eq!(capture.value("eth2", Signal::PfcTxPauseSeconds, Some(3)), Some(12.000001));
        assert_eq!(capture.value("eth2", Signal::PfcWatchdogTrips, None), Some(2.0));
        assert_eq!(capture.fact(None, FactKey::Role).as_deref(), Some("host"));
        let batch = &capture.0.lock()[0];
        assert_eq!(batch.device_time, Some(Time::from_nanos(1_790_000_000_250_000_000)));
        assert_eq!(batch.samples[0].value, Value::counter(u64::MAX));
        assert_eq!(batch.samples[3].quality, Quality::Saturated);
    }

    #[test]
    fn a_reading_is_delivered_once_and_what_left_the_page_is_gone() {
        let later = GPU001.replace("0.25", "1.25").replace("port=\"eth2\"", "port=\"eth3\"");
        let (_, capture) = scrape(None, &[GPU001, GPU001, &later]);
        assert_eq!(capture.0.lock().len(), 2);
        assert_eq!(capture.value("eth2", Signal::PfcWatchdogTrips, None), None);
        assert_eq!(capture.fact(Some("eth2"), FactKey::NeighborName), None);
    }

    #[test]
    fn the_inventory_renames_an_agent_but_not_the_devices_of_a_collector() {
        let (_, capture) = scrape(Some("node7"), &[GPU001]);
        assert_eq!(&*capture.0.lock()[0].device, "node7");
        assert_eq!(capture.fact(Some("eth2"), FactKey::NeighborName).as_deref(), Some("node7"));

        let (_, capture) =
            scrape(Some("pod1"), &[&(GPU001.to_owned() + &GPU001.replace("gpu001", "leaf.1"))]);
        let mut devices: Vec<_> = capture.0.lock().iter().map(|batch| batch.device.to_string()).collect();
        devices.sort();
        assert_eq!(devices, ["gpu001", "leaf.1"]);
    }

    #[test]
    fn a_bad_line_or_a_newer_signal_loses_only_itself() {
        let odd = r#"fabric_tx_bytes_total{device="gpu001",port="eth2"} NaN
fabric_tx_packets_total{device="gpu001",port="eth2 7
fabric_pfc_rx_frames_total{device="gpu001",port="eth2",priority="high"} 7
fabric_warp_factor{device="gpu001",port="eth2"} 9
"#;
        let (feed, _) = scrape(None, &[&(odd.to_owned() + GPU001)]);
        let counts = feed.status().counts;
        assert_eq!((counts.samples, counts.bad_values, counts.unmapped), (4, 3, 1));
    }

    /// A histogram with these bounds, each of which holds two probes more than the one before.
    fn histogram(bounds: &str) -> String {
        let line = |part: &str, le: &str, value: f64| {
            format!("fabric_mesh_rtt_seconds_{part}{{device=\"gpu001\",port=\"eth2\",le=\"{le}\"}} {value}\n")
        };
        let buckets = bounds.split(' ').zip(1..).map(|(le, place)| line("bucket", le, f64::from(2 * place)));
        buckets.collect::<String>() + &line("sum", "", 0.5) + &line("count", "", 24.0)
    }

    #[test]
    fn a_histogram_becomes_its_buckets_however_its_bounds_are_spelled() {
        for bounds in [
            "0.00001 0.000025 0.00005 0.0001 0.00025 0.0005 0.001 0.0025 0.01 0.05 0.25 +Inf",
            "1e-05 2.5e-05 5e-05 1e-4 0.000250 0.0005000000237 1.0e-3 0.0025 0.01 0.05 0.25 inf",
        ] {
            let (feed, capture) = scrape(None, &[&histogram(bounds)]);
            let probes = (0..12).map(|bucket| capture.value("eth2", Signal::MeshRttProbes, Some(bucket)));
            assert_eq!(Vec::from_iter(probes), [Some(2.0); 12]);
            assert_eq!(capture.value("eth2", Signal::MeshRttSumSeconds, None), Some(0.5));
            let counts = feed.status().counts;
            assert_eq!((counts.samples, counts.bad_values, counts.unmapped), (13, 0, 0));
        }
    }

    #[test]
    fn a_histogram_with_a_hole_or_a_fall_is_bad_and_a_finer_one_is_not() {
        let slowest = |middle: &str| {
            let bounds = format!("1e-5 25e-6 5e-5 1e-4 25e-5 5e-4 1e-3 25e-4 0.01 {middle} +Inf");
            let (feed, capture) = scrape(None, &[&histogram(&bounds)]);
            (capture.value("eth2", Signal::MeshRttProbes, Some(11)), feed.status().counts.bad_values)
        };
        assert_eq!(slowest("0.05"), (None, 1));
        assert_eq!(slowest("0.25 0.05"), (None, 1));
        assert_eq!(slowest("0.05 0.25 1"), (Some(4.0), 0));
    }
}
