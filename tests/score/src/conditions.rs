//! What real collection lacks: one thing at a time, or combined as at a kind of site.

use std::time::Duration;

use fabricscope_model::Role;
use fabricscope_model::Signal::{self, *};

fabricscope_model::words! {
    /// One way to make the input worse.
    pub enum Degradation as "degradation" {
        None = "none", "The input as it is.";
        NoDurations = "no-durations", "Pause is counted only in frames.";
        NoDepths = "no-depths", "No queue depth is reported, and no time for pause sent.";
        NoHosts = "no-hosts", "No host is monitored.";
        HostsOnly = "hosts-only", "No switch is monitored.";
        MissingLinks = "missing-links", "A tenth of the links are in neither LLDP nor the cabling file.";
        Every10s = "every-10s", "Each device is sampled every 10 s.";
        Every15s = "every-15s", "Each device is sampled every 15 s.";
        Every30s = "every-30s", "Each device is sampled every 30 s.";
        Every60s = "every-60s", "Each device is sampled every 60 s.";
        Refresh10s = "refresh-10s", "Switches refresh their counters every 10 s, and do not say so.";
        LostSamples = "lost-samples", "A tenth of the samples are lost.";
        LateSamples = "late-samples", "A fifth of the samples arrive up to 1.5 s late.";
        ClockOff = "clock-off", "Each device's clock is up to 5 minutes off.";
    }
}

fabricscope_model::words! {
    /// A kind of site. At each, samples carry no device time, arrive up to 0.6 s late, and 3% are lost.
    pub enum Profile as "profile" {
        Bursty = "bursty", "Traffic fills 30% of each second, and queues are mostly seen empty.";
        BurstyNoEcn = "bursty-no-ecn", "As bursty, and no device counts ECN marks or CNPs.";
        BurstyNoDepths = "bursty-no-depths", "As bursty, and no queue depth is reported.";
        BurstyNoHosts = "bursty-no-hosts", "As bursty, and no host is monitored.";
        UsualSwitch = "usual-switch", "Switches give no pause time or depth, and refresh ports every 2 s and queues every 10 s.";
        Snmp15s = "snmp-15s", "Only switches are read, every 15 s, with no pause time or depth.";
        Snmp60s = "snmp-60s", "The same, every 60 s.";
        Outage = "outage", "All readings stop for 10 to 22 s during the fault, and devices return one by one.";
        DarkRoot = "dark-root", "The root's device is unmonitored, and a pod with no cable to it has another fault.";
        Glitchy = "glitchy", "Readings are now and then zero, stale, impossible, cleared or wrapped.";
    }
}

const DURATIONS: &[Signal] = &[PfcRxPauseSeconds, PfcTxPauseSeconds, PauseRxSeconds, PauseTxSeconds];
const DEPTHS: &[Signal] = &[QueueDepthBytes, QueuePeakBytes];
const ECN: &[Signal] = &[EcnMarkedPackets, EcnReceivedPackets, CnpSent, CnpHandled, CnpIgnored];

const SITE_LOST_SHARE: f64 = 0.03;
const SITE_JITTER: Lateness = Lateness { share: 1.0, most_seconds: 0.6 };
/// About two glitches for each device in a run of 90 s.
const GLITCH_CHANCE: f64 = 0.02;

#[derive(Debug, Clone, Copy)]
pub struct Lateness {
    pub share: f64,
    pub most_seconds: f64,
}

/// How often a switch refreshes its counters, without saying so.
#[derive(Debug, Clone, Copy)]
pub struct Refresh {
    pub ports: Duration,
    pub queues: Duration,
}

/// The default takes nothing away.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    pub unmonitored: Option<Role>,
    /// Whether the faults' devices are unmonitored, except in the second pod.
    pub dark_root: bool,
    pub unmapped_share: f64,
    pub bursty: bool,
    pub missing: Vec<Signal>,
    pub missing_on_switches: Vec<Signal>,
    pub refresh: Option<Refresh>,
    /// The time between readings, where it is longer than the input's.
    pub interval: Option<Duration>,
    pub lost_share: f64,
    pub outage: bool,
    pub glitch_chance: Option<f64>,
    pub lateness: Option<Lateness>,
    pub clock_off: bool,
    pub unstamped: bool,
}

impl Conditions {
    /// The longest time between pieces of news from a switch.
    pub fn pace(&self) -> Duration {
        self.interval.or(self.refresh.map(|refresh| refresh.queues)).unwrap_or(Duration::from_secs(1))
    }
}

impl From<Degradation> for Conditions {
    fn from(degradation: Degradation) -> Self {
        let (perfect, seconds) = (Self::default(), Duration::from_secs);
        match degradation {
            Degradation::None => perfect,
            Degradation::NoDurations => Self { missing: DURATIONS.to_vec(), ..perfect },
            Degradation::NoDepths => Self { missing: vec![QueueDepthBytes, PfcTxPauseSeconds], ..perfect },
            Degradation::NoHosts => Self { unmonitored: Some(Role::Host), ..perfect },
            Degradation::HostsOnly => Self { unmonitored: Some(Role::Switch), ..perfect },
            Degradation::MissingLinks => Self { unmapped_share: 0.1, ..perfect },
            Degradation::Every10s => Self { interval: Some(seconds(10)), ..perfect },
            Degradation::Every15s => Self { interval: Some(seconds(15)), ..perfect },
            Degradation::Every30s => Self { interval: Some(seconds(30)), ..perfect },
            Degradation::Every60s => Self { interval: Some(seconds(60)), ..perfect },
            Degradation::Refresh10s => {
                Self { refresh: Some(Refresh { ports: seconds(10), queues: seconds(10) }), ..perfect }
            }
            Degradation::LostSamples => Self { lost_share: 0.1, ..perfect },
            Degradation::LateSamples => {
                Self { lateness: Some(Lateness { share: 0.2, most_seconds: 1.5 }), ..perfect }
            }
            Degradation::ClockOff => Self { clock_off: true, ..perfect },
        }
    }
}

impl From<Profile> for Conditions {
    fn from(profile: Profile) -> Self {
        let site = Self {
            lost_share: SITE_LOST_SHARE,
            lateness: Some(SITE_JITTER),
            unstamped: true,
            ..Self::default()
        };
        let bursty = Self { bursty: true, ..site.clone() };
        let frames_only = Self { missing_on_switches: [DURATIONS, DEPTHS].concat(), ..site.clone() };
        let seconds = Duration::from_secs;
        match profile {
            Profile::Bursty => bursty,
            Profile::BurstyNoEcn => Self { missing: ECN.to_vec(), ..bursty },
            Profile::BurstyNoDepths => Self { missing: DEPTHS.to_vec(), ..bursty },
            Profile::BurstyNoHosts => Self { unmonitored: Some(Role::Host), ..bursty },
            Profile::UsualSwitch => {
                Self { refresh: Some(Refresh { ports: seconds(2), queues: seconds(10) }), ..frames_only }
            }
            Profile::Snmp15s => {
                Self { unmonitored: Some(Role::Host), interval: Some(seconds(15)), ..frames_only }
            }
            Profile::Snmp60s => Self { interval: Some(seconds(60)), ..Profile::Snmp15s.into() },
            Profile::Outage => Self { outage: true, ..site },
            Profile::DarkRoot => Self { dark_root: true, ..site },
            Profile::Glitchy => Self { glitch_chance: Some(GLITCH_CHANCE), ..site },
        }
    }
}
