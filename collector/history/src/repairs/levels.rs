//! Signs in what a link's ends measure, against the link's own best and against like ports.

use fabricscope_engine::{LinkView, PortView};

use super::fleet::{Fleet, Measure, Usual};
use super::list::Trouble;
use super::sign::{Remedy, Sign};
use crate::digest::{Digest, Digests};
use crate::tuning::events::{CODEWORDS_FACTOR, LEAST_CODEWORDS, LEAST_TAIL_CODEWORDS};
use crate::tuning::levels::*;

/// One end of a link that has a past.
struct Judged<'a> {
    position: usize,
    link: &'a LinkView,
    view: &'a PortView,
    past: &'a Digest,
    fleet: &'a Fleet,
}

/// How far one lane is from what it should read.
struct Shortfall {
    db: f32,
    /// The same where 1 is the threshold.
    excess: f32,
    text: String,
}

pub(super) fn signs(link: &LinkView, digests: &Digests, fleet: &Fleet) -> Vec<Sign> {
    let judged = |(position, view): (usize, _)| {
        Some(Judged { position, link, view, past: digests.get(&PortView::name(view))?, fleet })
    };
    let ends: Vec<_> = link.ends().enumerate().filter_map(judged).collect();
    let mut signs = light(&ends);
    for end in &ends {
        signs.extend(
            [end.bias(), end.heat(), end.ber(), end.host_ber(), end.snr(), end.uncorrected(), end.tail()]
                .into_iter()
                .flatten(),
        );
    }
    signs
}

/// Light that is missing at a receiver was either not sent, or lost on the way.
fn light(ends: &[Judged<'_>]) -> Vec<Sign> {
    let received: Vec<_> = ends.iter().map(|end| end.shortfall(Measure::RxDbm)).collect();
    let sent: Vec<_> = ends.iter().map(|end| end.shortfall(Measure::TxDbm)).collect();
    let (mut signs, mut lost) = (Vec::new(), Vec::new());
    for (near, end) in ends.iter().enumerate() {
        let far = (ends.len() == 2).then(|| 1 - near);
        let missed = far.and_then(|far| received[far].as_ref()).filter(|missed| missed.excess >= 1.0);
        let is_weak = |own: &&Shortfall| {
            own.excess >= 1.0 || missed.is_some_and(|missed| own.db >= LASER_SHARE * missed.db)
        };
        if let Some(own) = sent[near].as_ref().filter(is_weak) {
            let text = format!("{} sends {}", end.view.name(), own.text);
            signs.push(Sign::risk(Trouble::Laser, end.position, Remedy::Module, own.excess, text));
        }
        let far_sent = far.and_then(|far| sent[far].as_ref());
        let is_lost = |own: &&Shortfall| {
            own.excess >= 1.0 && far_sent.is_none_or(|sent| sent.db < LASER_SHARE * own.db)
        };
        lost.extend(received[near].as_ref().filter(is_lost).map(|own| (end, own)));
    }
    let remedy = if lost.len() == 2 { Remedy::Fibre } else { Remedy::Connector };
    let sign = |(end, own): (&Judged<'_>, &Shortfall)| {
        Sign::risk(
            Trouble::Light,
            end.position,
            remedy,
            own.excess,
            format!("{} receives {}", end.view.name(), own.text),
        )
    };
    signs.extend(lost.into_iter().map(sign));
    signs
}

impl Judged<'_> {
    fn usual(&self, measure: Measure) -> Option<Usual> {
        self.fleet.usual(self.link, self.view, self.past, measure)
    }

    fn sign(&self, trouble: Trouble, remedy: Remedy, excess: f32, text: String) -> Option<Sign> {
        (excess >= 1.0).then(|| {
            Sign::risk(trouble, self.position, remedy, excess, format!("{} {text}", self.view.name()))
        })
    }

    /// Of a reading in decibels, against its own best and against like ports.
    fn below(&self, measure: Measure, now: f32, best: Option<f32>, reading: &str) -> Option<Shortfall> {
        let own = best.map(|best| (best - now, FALL_DB, "its own best"));
        let alike = self
            .usual(measure)
            .map(|usual| (usual.median - now, DIM_DB.max(SPREADS * usual.spread), "like ports"));
        let shortfall = |(db, threshold, than): (f32, f32, &str)| Shortfall {
            db,
            excess: db / threshold,
            text: format!("{reading}, {db:.1} dB below {than}"),
        };
        own.into_iter().chain(alike).map(shortfall).max_by(|a, b| a.excess.total_cmp(&b.excess))
    }

    /// Of the worst lane of light in one direction.
    fn shortfall(&self, measure: Measure) -> Option<Shortfall> {
        let [now, best] = [&self.past.levels, &self.past.best]
            .map(|levels| if measure == Measure::RxDbm { &levels.rx_dbm } else { &levels.tx_dbm });
        let lane = |(position, dbm): (usize, &Option<f32>)| {
            let reading = format!("{:.1} dBm on lane {}", (*dbm)?, position + 1);
            self.below(measure, (*dbm)?, best.get(position).copied().flatten(), &reading)
        };
        now.iter().enumerate().filter_map(lane).max_by(|a, b| a.excess.total_cmp(&b.excess))
    }

    fn bias(&self) -> Option<Sign> {
        let lanes = self.past.levels.bias_ma.iter().zip(&self.past.best.bias_ma).zip(1..);
        let lanes = lanes
            .filter_map(|((now, least), lane)| Some(((*now)?, least.filter(|&least| least > 0.0)?, lane)));
        let (now, least, lane) = lanes.max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)))?;
        let text = format!("drives the laser of lane {lane} with {now:.0} mA, up from {least:.0} mA");
        self.sign(Trouble::Laser, Remedy::Module, (now / least - 1.0) / (BIAS_FACTOR - 1.0), text)
    }

    fn heat(&self) -> Option<Sign> {
        let (celsius, usual) = (self.past.levels.celsius?, self.usual(Measure::Celsius));
        // Where like modules are as hot, the room or the design is the cause.
        let limit = usual.map_or(HOT_CELSIUS, |usual| WARM_CELSIUS.max(usual.median + WARMER_CELSIUS));
        let alike =
            usual.map(|usual| format!(", and like ones at {:.0} °C", usual.median)).unwrap_or_default();
        let text = format!("has its module at {celsius:.0} °C{alike}");
        self.sign(Trouble::Heat, Remedy::Module, 1.0 + (celsius - limit) / WARMER_CELSIUS, text)
    }

    /// How far an error ratio is past its lowest threshold, where each decade adds 1, and the words for it.
    fn ratio_excess(&self, measure: Measure, ber: f32, best: Option<f32>) -> (f32, String) {
        let median = self.usual(measure).map(|usual| usual.median);
        let limits = [
            median.map(|median| ODD_BER.max(ODD_BER_FACTOR * median)),
            best.map(|best| RISEN_BER.max(RISEN_BER_FACTOR * best)),
        ];
        let limit = limits.into_iter().flatten().fold(HIGH_BER, f32::min);
        let mut text = format!("a bit error ratio of {ber:.1e}");
        text.extend(best.filter(|&best| ber > 2.0 * best).map(|best| format!(", up from {best:.1e}")));
        text.extend(median.map(|median| format!(", against {median:.1e} on like ports")));
        (1.0 + (ber / limit).log10(), text)
    }

    fn ber(&self) -> Option<Sign> {
        let (levels, best) = (&self.past.levels, &self.past.best);
        let best = if levels.ber.is_some() { best.ber } else { best.module_ber };
        let (excess, text) = self.ratio_excess(Measure::Ber, levels.any_ber()?, best);
        self.sign(Trouble::Ber, Remedy::Anywhere, excess, format!("has before FEC {text}"))
    }

    fn host_ber(&self) -> Option<Sign> {
        let (excess, text) =
            self.ratio_excess(Measure::HostBer, self.past.levels.host_ber?, self.past.best.host_ber);
        self.sign(Trouble::Contact, Remedy::Contact, excess, format!("reaches its own module with {text}"))
    }

    fn snr(&self) -> Option<Sign> {
        let snr = self.past.levels.snr_db?;
        let shortfall = self.below(Measure::SnrDb, snr, self.past.best.snr_db, &format!("{snr:.1} dB"))?;
        self.sign(
            Trouble::Snr,
            Remedy::Anywhere,
            shortfall.excess,
            format!("has a signal-to-noise ratio of {}", shortfall.text),
        )
    }

    fn codewords(&self, trouble: Trouble, measure: Measure, count: f64, what: &str) -> Option<Sign> {
        let high = self.usual(measure).map(|usual| f64::from(usual.high));
        let least = if measure == Measure::TailCodewords { LEAST_TAIL_CODEWORDS } else { LEAST_CODEWORDS };
        let limit = least.max(CODEWORDS_FACTOR * high.unwrap_or(0.0));
        let alike =
            high.map(|high| format!(", and nine in ten like ports at most {high:.0}")).unwrap_or_default();
        let text = format!("had {count:.0} codewords this week {what}{alike}");
        self.sign(trouble, Remedy::Anywhere, 1.0 + (count / limit).log10() as f32, text)
    }

    fn uncorrected(&self) -> Option<Sign> {
        self.codewords(
            Trouble::Uncorrected,
            Measure::Uncorrected,
            self.past.uncorrected?,
            "that FEC could not repair",
        )
    }

    fn tail(&self) -> Option<Sign> {
        let what = "that took over half of what FEC can repair";
        self.codewords(Trouble::FecTail, Measure::TailCodewords, self.past.tail_codewords?, what)
    }
}
