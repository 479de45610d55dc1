//! The collector's own metrics: one set for all targets, one for all outputs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use fabricscope_model::{State, TargetStatus};
use fabricscope_pipeline::{Fabric, OutletStatus};

use super::family::MetricType::{self, Counter, Gauge, Info};
use super::family::{Encoder, Family};

/// A metric's type, name and help, and how to read it from one `T`.
type Metric<T> = (MetricType, &'static str, &'static str, fn(&T) -> u64);

const TARGET_METRICS: [Metric<TargetStatus>; 5] = [
    (Gauge, "fabricscope_target_up", "1 while the target answers, else 0.", |t| t.up.into()),
    (Counter, "fabricscope_samples", "Samples read from the target.", |t| t.counts.samples),
    (Counter, "fabricscope_bad_values", "Values or replies that could not be read.", |t| t.counts.bad_values),
    (Counter, "fabricscope_unmapped_values", "Values that map to no signal or port.", |t| t.counts.unmapped),
    (Counter, "fabricscope_target_failures", "Sessions that ended in failure.", |t| t.counts.failures),
];

const OUTPUT_METRICS: [Metric<OutletStatus>; 3] = [
    (Gauge, "fabricscope_output_up", "0 while the output is failing, else 1.", |o| o.error.is_none().into()),
    (Counter, "fabricscope_output_sent", "Messages that the output has delivered.", |o| o.sent),
    (Counter, "fabricscope_output_dropped", "Messages that the output has lost for good.", |o| o.dropped),
];

#[derive(Debug)]
pub(super) struct OwnMetrics(pub(super) Arc<Fabric>);

impl OwnMetrics {
    pub(super) fn encode(&self, encoder: &mut Encoder<'_>) -> fmt::Result {
        self.process(encoder)?;
        targets(encoder, &self.0.targets())?;
        let outputs = self.0.outlets();
        for (kind, name, help, read) in OUTPUT_METRICS {
            let mut family = Family::start(encoder, kind, name, help)?;
            outputs
                .iter()
                .try_for_each(|output| family.row(&[("output", Some(&output.name))], read(output)))?;
        }
        self.incidents(encoder)?;
        super::repairs::encode(encoder, &self.0.health().list)?;
        super::jobs::encode(encoder, &self.0)
    }

    fn process(&self, encoder: &mut Encoder<'_>) -> fmt::Result {
        let (fabric, counts) = (&self.0, self.0.counts());
        Family::start(encoder, Info, "fabricscope_build", "The version, and the fabric that is watched.")?
            .info(&[("version", Some(env!("CARGO_PKG_VERSION"))), ("fabric", Some(&fabric.name))])?;
        Family::start(encoder, Gauge, "fabricscope_start_timestamp_seconds", "When the collector started.")?
            .row(&[], fabric.clock.started_at().seconds())?;
        Family::start(
            encoder,
            Counter,
            "fabricscope_dropped_samples",
            "Samples lost because the engine fell behind.",
        )?
        .row(&[], counts.dropped_samples)?;
        if let Some(lookback) = fabric.lookback() {
            let help = "How far back the recording reaches at this resolution or a better one.";
            let mut family = Family::start(encoder, Gauge, "fabricscope_recording_reach_seconds", help)?;
            for (resolution, reach) in
                ["full", "1m", "10m"].into_iter().zip(lookback.reach(fabric.clock.now()))
            {
                family.row(&[("resolution", Some(resolution))], reach.as_secs())?;
            }
            Family::start(
                encoder,
                Gauge,
                "fabricscope_recording_bytes",
                "The size of the recording's segments.",
            )?
            .row(&[], lookback.bytes)?;
        }
        let help = "0 while a reload or an inventory is failing and older settings are in force, else 1.";
        Family::start(encoder, Gauge, "fabricscope_config_current", help)?
            .row(&[], u64::from(!counts.config_stale))?;
        let help = "State files that were torn and set aside, and that nobody has removed yet.";
        Family::start(encoder, Gauge, "fabricscope_torn_files", help)?
            .row(&[], fabric.torn_files.list().len() as u64)?;
        let help = "1 after a restart, until the engine has judged what was collected meanwhile, else 0.";
        Family::start(encoder, Gauge, "fabricscope_catching_up", help)?
            .row(&[], u64::from(counts.catching_up))?;
        let help = "1 on a correlator that does not own its fabric now, else 0.";
        Family::start(encoder, Gauge, "fabricscope_standby", help)?.row(&[], u64::from(counts.standby))?;
        if counts.standby {
            // Its engine is not running, so it has no lag.
            return Ok(());
        }
        let lag = fabric.clock.now().since(counts.ticked_at.unwrap_or(fabric.clock.started_at()));
        Family::start(
            encoder,
            Gauge,
            "fabricscope_engine_lag_seconds",
            "How far the engine is behind the clock.",
        )?
        .row(&[], lag.as_secs_f64())
    }

    fn incidents(&self, encoder: &mut Encoder<'_>) -> fmt::Result {
        let incidents = self.0.incidents();
        let mut open = BTreeMap::<_, u64>::new();
        for incident in incidents.iter().filter(|i| i.state == State::Open && i.silenced_by.is_none()) {
            let root = &incident.root;
            *open.entry((incident.kind, incident.severity, &root.device, &root.port)).or_default() += 1;
        }
        let help = "Open incidents outside maintenance windows, by root.";
        let mut family = Family::start(encoder, Gauge, "fabricscope_open_incidents", help)?;
        open.into_iter().try_for_each(|((kind, severity, device, port), count)| {
            let labels = [
                ("kind", Some(kind.name())),
                ("severity", Some(severity.name())),
                ("device", Some(&**device)),
                ("port", port.as_deref()),
            ];
            family.row(&labels, count)
        })
    }
}

fn identity(target: &TargetStatus) -> [(&str, Option<&str>); 2] {
    [("device", Some(&target.device)), ("target", Some(&target.target))]
}

fn targets(encoder: &mut Encoder<'_>, targets: &[TargetStatus]) -> fmt::Result {
    for (kind, name, help, read) in TARGET_METRICS {
        let mut family = Family::start(encoder, kind, name, help)?;
        targets.iter().try_for_each(|target| family.row(&identity(target), read(target)))?;
    }

    let (name, help) =
        ("fabricscope_target_last_sample_timestamp_seconds", "When the target's last sample arrived.");
    let mut family = Family::start(encoder, Gauge, name, help)?;
    for target in targets {
        target.last_sample_at.iter().try_for_each(|at| family.row(&identity(target), at.seconds()))?;
    }

    let help = "The target's protocol, platform and inventory labels.";
    let mut family = Family::start(encoder, Info, "fabricscope_target", help)?;
    for target in targets {
        let mut labels = identity(target).to_vec();
        labels.extend([("protocol", Some(target.protocol.name())), ("platform", target.platform.as_deref())]);
        // An inventory's own `platform` or `device` column must not make a label appear twice.
        let renamed: BTreeMap<_, _> = (target.labels.iter())
            .map(|(name, value)| {
                let taken = labels.iter().any(|(own, _)| own == name);
                (if taken { format!("inventory_{name}") } else { name.clone() }, value.as_str())
            })
            .collect();
        labels.extend(renamed.iter().map(|(name, value)| (name.as_str(), Some(*value))));
        family.info(&labels)?;
    }
    Ok(())
}
