//! libFuzzer, on the target that `FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<tenko_fuzz::Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    tenko_fuzz::TARGETS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a file of seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
