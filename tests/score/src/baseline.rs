//! Two ways to find a storm's root without this engine, for comparison.

use std::collections::BTreeMap;

use fabricscope_model::{Input, Kind, PortRef, Signal, Time};
use fabricscope_sim::Truth;

/// The rate that was reported for a storm in Microsoft's fabric, held for three samples.
const ALARM_FRAMES_PER_SECOND: f64 = 2000.0;
const ALARM_SAMPLES: u32 = 3;

/// One port's counter of pause sent.
struct Sent {
    first: f64,
    last: (Time, f64),
    run: u32,
    alarmed: bool,
}

#[derive(Default)]
pub struct Baselines {
    sent: BTreeMap<(Signal, PortRef), Sent>,
}

/// A method's name, the storm roots that it named, and the other ports that it named.
pub type Score = (&'static str, usize, usize);

impl Baselines {
    pub fn take(&mut self, at: Time, input: &Input) {
        let Input::Batch(batch) = input else { return };
        let pause = [Signal::PfcTxFrames, Signal::PfcTxPauseSeconds];
        for (series, sample) in batch.named().filter(|(series, _)| pause.contains(&series.signal)) {
            let total = sample.value.to_f64(series.signal.kind());
            let key = (series.signal, PortRef::new(batch.device.clone(), series.port.clone()));
            let sent = self.sent.entry(key).or_insert(Sent {
                first: total,
                last: (at, total),
                run: 0,
                alarmed: false,
            });
            let high = total - sent.last.1 > ALARM_FRAMES_PER_SECOND * at.since(sent.last.0).as_secs_f64();
            (sent.run, sent.last) = (if high { sent.run + 1 } else { 0 }, (at, total));
            sent.alarmed |= sent.run >= ALARM_SAMPLES;
        }
    }

    /// The rankings are told how many storms there are, and name that many ports.
    pub fn mark(&self, truths: &[Truth]) -> [Score; 3] {
        let storms: Vec<_> = truths.iter().filter(|truth| truth.kind == Kind::PauseStorm).collect();
        let of = |signal| {
            self.sent.iter().filter(move |((own, _), _)| *own == signal).map(|((_, port), sent)| (port, sent))
        };
        let score = |method, named: Vec<&PortRef>| {
            let found = |truth: &&&Truth| {
                named.iter().any(|port| truth.accepts(truth.kind, &port.device, Some(&port.port)))
            };
            let right = storms.iter().filter(found).count();
            (method, right, named.len() - right)
        };
        let top = |signal| {
            let mut ports: Vec<_> = of(signal).collect();
            ports.sort_by(|(_, a), (_, b)| (b.last.1 - b.first).total_cmp(&(a.last.1 - a.first)));
            ports.into_iter().take(storms.len()).map(|(port, _)| port).collect()
        };
        let alarmed =
            of(Signal::PfcTxFrames).filter(|(_, sent)| sent.alarmed).map(|(port, _)| port).collect();
        [
            score("over 2,000 pause frames a second for 3 samples", alarmed),
            score("the port that sent the most pause frames", top(Signal::PfcTxFrames)),
            score("the port that sent pause for longest", top(Signal::PfcTxPauseSeconds)),
        ]
    }
}
