use fabricscope_model::{FactKey, Signal};

use super::lab::{Lab, leaf, spine};
use crate::repairs::{Drainable, Step, Trouble};

#[test]
fn a_link_that_keeps_falling_is_listed_until_it_has_long_been_quiet() {
    let mut lab = Lab::new(4);
    lab.flap(0, 2, 13).assert_nothing_is_due();
    let row = lab.flap(0, 3, 13).only(leaf(0));
    assert_eq!((row.step, row.safe_to_drain), (Step::Clean, Drainable::Yes));
    assert_eq!(row.reason, "went down 5 times in 64 hours, last 12 hours ago");
    lab.hours(4 * 24).assert_nothing_is_due();
}

#[test]
fn reboots_and_shut_ports_are_nobody_s_fault() {
    let mut lab = Lab::new(4);
    for day in 0..6 {
        (0..4).fold(&mut lab, Lab::fall).hours(8);
        lab.writer("spine1").fact(None, FactKey::BootId, None, &day.to_string());
        lab.fall(1).hours(8);
        lab.fall(2).set(&leaf(2), Signal::AdminUp, 0.0).step().set(&leaf(2), Signal::AdminUp, 1.0).hours(8);
    }
    lab.assert_nothing_is_due();
}

#[test]
fn steady_errors_are_listed_at_the_end_that_counts_them_and_one_bad_hour_is_not() {
    let mut lab = Lab::new(4);
    lab.add(&leaf(1), Signal::CrcErrors, 1e6).set(&spine(2), Signal::CrcErrors, 0.1).hours(12);
    assert_eq!(lab.only(spine(2)).troubles, [Trouble::Errors]);
}

#[test]
fn lost_light_is_put_down_to_the_laser_the_connector_or_the_fibre() {
    let dimmed = |readings: &[(_, Signal, f64)]| {
        let mut lab = Lab::new(4);
        readings.iter().fold(&mut lab, |lab, (end, signal, dbm)| lab.set(end, *signal, *dbm)).hours(30);
        lab
    };
    let (received, sent) =
        ((spine(0), Signal::OpticRxPowerDbm, -4.0), (leaf(0), Signal::OpticTxPowerDbm, -2.0));
    assert_eq!(dimmed(&[received.clone(), sent]).only(leaf(0)).step, Step::SwapThisEnd);
    let row = dimmed(&[received]).only(spine(0));
    assert_eq!(row.reason, "spine0 p0 receives -4.0 dBm on lane 9, 3.0 dB below its own best");
    assert_eq!(row.step, Step::Clean);
}

#[test]
fn a_module_that_is_dim_from_the_start_is_judged_against_its_like() {
    let mut lab = Lab::built(10, |lab| lab.set(&leaf(3), Signal::OpticRxPowerDbm, -6.0));
    assert!(lab.only(leaf(3)).reason.ends_with("5.0 dB below like ports"));
    lab.fit(&leaf(3), "PART-B", "of another kind").hours(48).assert_nothing_is_due();
}

#[test]
fn a_high_error_ratio_counts_once_it_has_risen() {
    let mut lab = Lab::new(10);
    let bits = |ber: f64| ber * 425e9;
    (0..10).fold(&mut lab, |lab, link| lab.set(&leaf(link), Signal::FecBitCorrections, bits(1e-9)));
    lab.set(&leaf(0), Signal::FecBitCorrections, bits(1e-5)).hours(48).assert_nothing_is_due();
    let row = lab.set(&leaf(1), Signal::FecBitCorrections, bits(1e-6)).hours(30).only(leaf(1));
    assert!(row.reason.contains("ratio of 1.0e-6, up from "), "{}", row.reason);
}

#[test]
fn harm_comes_before_risk_and_a_bad_batch_stands_out() {
    let mut lab = Lab::built(40, |lab| {
        (0..4).fold(lab, |lab, link| lab.fit(&leaf(link), "PART-B", &format!("b{link}")))
    });
    (0..4).fold(&mut lab, |lab, link| lab.set(&leaf(link), Signal::OpticTxPowerDbm, -3.0));
    let list = lab.flap(3, 4, 9).list();
    assert_eq!((list.repairs.len(), &*list.repairs[0].port), (4, "p3"));
    let parts: Vec<_> = list.parts.iter().map(|rate| (&*rate.part, rate.listed, rate.stands_out)).collect();
    assert_eq!(parts, [("PART-B", 4, true), ("PART-A", 0, false)]);
}

#[test]
fn a_spreadsheet_runs_no_serial_number() {
    let (mut lab, mut csv) = (Lab::built(2, |lab| lab.fit(&leaf(0), "a,b", "=1+1")), Vec::new());
    lab.flap(0, 4, 9).list().write_csv(&mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    assert!(csv.contains("leaf,p0,spine0,p0,") && csv.contains(",\"a,b\",") && !csv.contains(",=1"), "{csv}");
}
