use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

/// Where to edit, how many bytes to take out, and what to put in.
fn edit() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let awkward = ["\"", "{", "[", "\\", "\n", "é", "-", "NaN", "1e999", "18446744073709551616", "\u{0}"];
    let awkward = proptest::sample::select(awkward.map(|text| text.as_bytes().to_vec()).to_vec());
    (any::<Index>(), 0..4_usize, prop_oneof![proptest::collection::vec(any::<u8>(), 0..4), awkward])
}

#[test]
fn most_seeds_of_each_target_are_understood() {
    for Target { name, run, seeds } in TARGETS {
        let counts: Vec<_> = seeds().iter().map(|seed| run(seed)).collect();
        assert!(2 * counts.iter().filter(|&&count| count > 0).count() > counts.len(), "{name}: {counts:?}");
    }
}

#[test]
fn no_edit_of_a_seed_breaks_a_parser() {
    for Target { name, run, seeds } in TARGETS {
        let config = Config {
            cases: 300,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let inputs = (proptest::sample::select(seeds()), proptest::collection::vec(edit(), 1..6));
        let outcome = TestRunner::new(config).run(&inputs, |(mut input, edits)| {
            for (at, length, bytes) in edits {
                let start = at.index(input.len());
                input.splice(start..input.len().min(start + length), bytes);
            }
            prop_assert_eq!(run(&input), run(&input));
            Ok(())
        });
        assert!(outcome.is_ok(), "{name}: {outcome:?}");
    }
}

#[test]
fn past_findings_stay_mended() {
    for path in seeds::files("tests/fuzz/findings") {
        let name = path.file_name().unwrap().to_str().unwrap();
        let target = TARGETS.iter().find(|target| name.starts_with(target.name));
        assert!(
            std::panic::catch_unwind(|| (target.unwrap().run)(&std::fs::read(&path).unwrap())).is_ok(),
            "{name}"
        );
    }
}
