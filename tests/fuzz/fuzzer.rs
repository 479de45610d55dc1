//! libFuzzer on the target that FUZZ_TARGET names. It first writes that target's seeds to the folder `corpus`.
#![no_main]

use std::sync::LazyLock;

use fabricscope_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(
    init: for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).expect("a folder called corpus");
    },
    |input: &[u8]| {
        (TARGET.run)(input);
    }
);
