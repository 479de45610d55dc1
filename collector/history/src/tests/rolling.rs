use std::time::Duration;

use fabricscope_model::{BatchWriter, Input, Protocol, Signal, Time, Value, Work};

use super::lab::{Lab, STEP, leaf, spine};
use crate::tuning::HOUR;
use crate::{FecBin, Span};

#[test]
fn a_day_holds_its_counts_and_its_means() {
    let (mut lab, end) = (Lab::new(2), leaf(0));
    lab.set(&end, Signal::FecBitCorrections, 425e3).set(&end, Signal::FecHistogramCodewords, 0.5);
    lab.hours(24).flap(0, 2, 3).add(&end, Signal::CrcErrors, 70.0).hours(6);
    lab.set(&end, Signal::OpticRxPowerDbm, -3.0).hours(12);
    let day = lab.rollups(end).remove(2);
    assert_eq!((day.observed_seconds, day.loaded_seconds, day.down_seconds), (86_400, 86_400, 0));
    assert_eq!((day.downs, day.down_events.len(), day.errors), (Some(2), 2, Some(70)));
    assert_eq!(
        (day.levels.weakest_rx_dbm(), day.levels.ber, day.tx_load),
        (Some(-2.0), Some(1e-6), Some(0.1))
    );
    assert_eq!(day.fec_bins, [FecBin { low: 0, high: 9, count: 43_000.0 }]);
    assert_eq!((day.peer, day.serial.as_deref()), (Some(spine(0)), Some("leaf-p0")));
}

#[test]
fn what_is_not_read_is_absent_and_not_zero() {
    let mut lab = Lab::new(2);
    let day = lab.omit(Signal::CrcErrors).hours(24).rollups(leaf(0)).remove(1);
    assert_eq!((day.downs, day.errors, day.uncorrected, day.levels.ber), (Some(0), None, None, None));
}

#[test]
fn the_errors_of_a_link_that_trains_are_not_its_own() {
    let mut lab = Lab::new(2);
    lab.fall(0).add(&leaf(0), Signal::CrcErrors, 900.0).hours(24);
    assert_eq!(lab.rollups(leaf(0))[1].errors, Some(0));
}

#[test]
fn a_new_serial_cuts_the_day_at_both_ends_and_the_module_is_followed_to_its_next_port() {
    let mut lab = Lab::new(2);
    lab.hours(6).fit(&leaf(0), "PART-B", "new").hours(6).fit(&leaf(1), "PART-A", "leaf-p0").hours(6);
    for end in [leaf(0), spine(0)] {
        let work: Vec<_> = lab.rollups(end).into_iter().map(|row| row.after_work).collect();
        assert_eq!(work, [None, None, Some(Work::SwapModule)]);
    }
    let stays = lab.whole().digest(lab.now, &[]).stays().cloned().collect();
    let stays = crate::Health { stays, ..Default::default() }.modules_of(&[leaf(0)]);
    let stays: Vec<_> = stays.iter().map(|stay| (&*stay.serial, &*stay.port.port)).collect();
    assert_eq!(stays, [("leaf-p0", "p0"), ("new", "p0"), ("leaf-p0", "p1")]);
}

#[test]
fn probes_do_not_make_a_port_look_observed() {
    let (mut lab, mut prober) = (Lab::new(2), BatchWriter::new("leaf", Protocol::Mesh));
    lab.hours(2);
    for sent in 0..60 {
        lab.now = lab.now + STEP;
        prober.sample("p0", Signal::MeshSent, None, Value::counter(sent));
        lab.apply(Input::Batch(prober.take(None))).apply(Input::Tick);
    }
    let observed: u32 = lab.rollups(leaf(0))[1..].iter().map(|row| row.observed_seconds).sum();
    assert_eq!(Duration::from_secs(observed.into()), 2 * HOUR);
}

#[test]
fn a_long_silence_is_a_hole_and_is_not_observed() {
    let mut lab = Lab::new(2);
    let (start, silent_from) = (lab.archive.begins().unwrap(), lab.hours(2).now);
    lab.now = lab.now + 10 * HOUR;
    lab.hours(2);
    let observed: u32 = lab.rollups(leaf(0))[1..].iter().map(|row| row.observed_seconds).sum();
    assert!(Duration::from_secs(observed.into()) <= 4 * HOUR, "{observed}");
    let holes = lab.whole().holes([Span { from: start, to: lab.now }].into_iter());
    let hours = |time: Time| time.since(silent_from).as_secs() / 3600;
    assert_eq!(holes.iter().map(|hole| [hole.from, hole.to].map(hours)).collect::<Vec<_>>(), [[0, 10]]);
}
