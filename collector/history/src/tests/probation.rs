use fabricscope_model::{Signal, Work};

use super::lab::{Lab, leaf, spine};
use crate::repairs::{ProbationState, Step, Trouble};

fn flapping() -> Lab {
    let mut lab = Lab::new(4);
    lab.flap(0, 6, 4).only(leaf(0));
    lab
}

fn outcome(lab: &Lab) -> (ProbationState, String) {
    let probation = lab.list().probations.remove(0);
    (probation.state, probation.text)
}

#[test]
fn a_repair_is_verified_by_a_clean_day_under_load() {
    let mut lab = flapping();
    lab.fall(0).step().mark(0, Work::Clean).hours(23).assert_nothing_is_due();
    assert_eq!(outcome(&lab).0, ProbationState::OnProbation);
    assert_eq!(
        outcome(lab.hours(3)),
        (ProbationState::Verified, "verified: clean for 26 hours under load".into())
    );
}

#[test]
fn an_idle_link_proves_nothing() {
    let mut lab = flapping();
    lab.mark(0, Work::Clean).load(&leaf(0), 0.0).load(&spine(0), 0.0).hours(72);
    assert_eq!(outcome(&lab).0, ProbationState::OnProbation);
}

#[test]
fn a_link_that_fell_every_other_day_needs_more_than_one_clean_day() {
    let mut lab = Lab::new(4);
    lab.flap(0, 4, 48).mark(0, Work::Clean).hours(90);
    assert_eq!(outcome(&lab).1, "on probation: clean for 90 hours under load, of 96 hours needed");
}

#[test]
fn one_down_puts_it_back_with_the_next_step_and_a_new_serial_counts_as_a_swap() {
    let mut lab = flapping();
    assert_eq!(lab.mark(0, Work::Clean).hours(5).flap(0, 1, 1).only(leaf(0)).step, Step::Reseat);
    assert_eq!(outcome(&lab).0, ProbationState::Failed);
    lab.fit(&leaf(0), "PART-A", "new").hours(5).assert_nothing_is_due();
    let row = lab.flap(0, 1, 1).only(spine(0));
    assert_eq!((row.step, row.tried.len()), (Step::SwapFarEnd, 2));
}

#[test]
fn cleaning_that_brings_no_light_back_fails_and_a_new_module_is_not_blamed_for_the_old() {
    let mut lab = Lab::new(4);
    lab.set(&leaf(0), Signal::OpticRxPowerDbm, -5.0).hours(30).mark(0, Work::Clean).hours(1);
    assert_eq!(lab.only(leaf(0)).step, Step::Reseat);
    lab.fit(&leaf(0), "PART-A", "new").set(&leaf(0), Signal::OpticRxPowerDbm, -1.5).hours(25);
    assert_eq!(outcome(&lab).0, ProbationState::Verified);
}

#[test]
fn trouble_that_moves_with_a_module_is_the_module_s() {
    let mut lab = Lab::new(4);
    lab.set(&leaf(0), Signal::CrcErrors, 1.0).hours(12).set(&leaf(0), Signal::CrcErrors, 0.0);
    lab.fit(&leaf(0), "PART-A", "new").fit(&leaf(1), "PART-A", "leaf-p0").hours(1);
    let row = lab.set(&leaf(1), Signal::CrcErrors, 1.0).hours(12).only(leaf(1));
    assert_eq!((row.troubles, row.step), (vec![Trouble::Errors, Trouble::Module], Step::SwapThisEnd));
}
