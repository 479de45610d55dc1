//! The settings that detectors read. `rules/detectors.toml` gives their defaults and meaning.

use fabricscope_model::Kind;

/// Whether the fabric's NICs react to ECN marks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Dcqcn {
    #[default]
    Auto,
    On,
    Off,
}

/// The values that make sense for a key.
#[derive(Debug, Clone, Copy)]
pub(super) struct Range {
    pub low: f32,
    pub high: f32,
    pub whole: bool,
    pub words: &'static str,
}

const fn range(low: f32, high: f32, words: &'static str) -> Range {
    Range { low, high, whole: false, words }
}

const RATIO: Range = range(1e-6, 1.0, "a share above 0 and at most 1");
const SECONDS: Range = range(1.0, 86_400.0, "seconds, from 1 to 86400");
const DELAY: Range = range(1e-6, 10.0, "seconds, from 0.000001 to 10");
const BYTES: Range = range(1e3, 1e11, "bytes, from 1000 to 1e11");
const FACTOR: Range = range(1.01, 1e9, "a factor above 1");
const BER: Range = range(1e-18, 1e-2, "a bit error rate, from 1e-18 to 1e-2");
const DB: Range = range(0.1, 40.0, "decibels, from 0.1 to 40");
const CELSIUS: Range = range(30.0, 150.0, "degrees Celsius, from 30 to 150");
const COUNT: Range = Range { whole: true, ..range(1.0, 60.0, "a whole number from 1 to 60") };
const QUEUE: Range = Range { whole: true, ..range(0.0, 255.0, "a queue's number, from 0 to 255") };
const DEVICES: Range = Range { whole: true, ..range(2.0, 1e6, "a whole number from 2 to 1000000") };

/// A numeric key, and where its value goes.
#[derive(Debug)]
pub(super) struct Key {
    pub name: &'static str,
    pub range: Range,
    pub slot: fn(&mut Settings) -> &mut f32,
}

macro_rules! settings {
    ($($section:ident: $type:ident { $($key:ident: $range:ident),* })*) => {
        $(
            #[derive(Debug, Clone, Default, PartialEq)]
            pub(crate) struct $type { $(pub $key: f32,)* }
        )*

        /// The settings of one port or device.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub(crate) struct Settings {
            $(pub $section: $type,)*
            pub dcqcn: Dcqcn,
            pub disabled: Vec<Kind>,
        }

        pub(super) const KEYS: &[Key] = &[$($(Key {
            name: concat!(stringify!($section), ".", stringify!($key)),
            range: $range,
            slot: |settings| &mut settings.$section.$key,
        },)*)*];
    };
}

settings! {
    pause: Pause {
        noticed_ratio: RATIO, noticed_frames_ratio: RATIO, stalled_ratio: RATIO,
        stalled_utilisation_ratio: RATIO, blip_seconds: SECONDS, stalled_seconds: SECONDS,
        warn_seconds: SECONDS, page_ratio: RATIO, page_seconds: SECONDS, quiet_seconds: SECONDS
    }
    congestion: Congestion {
        utilisation_ratio: RATIO, marked_ratio: RATIO, queue_bytes: BYTES, record_seconds: SECONDS,
        warn_seconds: SECONDS, imbalance_factor: FACTOR
    }
    ecn: Ecn { cnp_queue: QUEUE, marking_bytes: BYTES, warn_seconds: SECONDS }
    drops: Drops { page_seconds: SECONDS, unexplained_seconds: SECONDS, quiet_seconds: SECONDS }
    link: Link {
        flap_downs: COUNT, flap_seconds: SECONDS, daily_downs: COUNT, weekly_episodes: COUNT,
        proof_seconds: SECONDS, quiet_seconds: SECONDS,
        outage_seconds: SECONDS, down_seconds: SECONDS, reboot_seconds: SECONDS, degraded_page_seconds: SECONDS
    }
    errors: Errors {
        warn_samples: COUNT, warn_count: COUNT, page_minutes: COUNT, window_seconds: SECONDS, quiet_seconds: SECONDS,
        pre_fec_ber: BER, pre_fec_rise_factor: FACTOR, pre_fec_floor_ber: BER,
        pre_fec_warn_seconds: SECONDS
    }
    optic: Optic { fall_db: DB, spread_db: DB, hot_celsius: CELSIUS }
    mesh: Mesh { loss_ratio: RATIO, page_loss_ratio: RATIO, delay_seconds: DELAY, warn_seconds: SECONDS }
    telemetry: Telemetry { lost_seconds: SECONDS, page_ratio: RATIO }
    crowd: Crowd { size: DEVICES }
}

impl Settings {
    /// A pair of keys whose first is above its second, which no detector can honour.
    pub(super) fn contradiction(&self) -> Option<[&'static str; 2]> {
        let Self { pause, congestion, errors, .. } = self;
        let pairs = [
            (pause.noticed_ratio, pause.stalled_ratio, ["pause.noticed_ratio", "pause.stalled_ratio"]),
            (pause.warn_seconds, pause.page_seconds, ["pause.warn_seconds", "pause.page_seconds"]),
            (
                congestion.record_seconds,
                congestion.warn_seconds,
                ["congestion.record_seconds", "congestion.warn_seconds"],
            ),
            (
                errors.pre_fec_floor_ber,
                errors.pre_fec_ber,
                ["errors.pre_fec_floor_ber", "errors.pre_fec_ber"],
            ),
        ];
        pairs.into_iter().find(|(low, high, _)| low > high).map(|(.., keys)| keys)
    }
}
