//! What the fuzz targets share. Each lies beside its parser, in a module that the ordinary tests
//! compile and run too. It has `seeds`, and `run`, which panics at a fault and says whether the input was read.

use std::alloc::System;
use std::fs;
use std::path::Path;

use cap::Cap;

/// An input has a few KiB, so a parser that wants more than this has trusted a length.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, 256 << 20);

#[macro_export]
macro_rules! target {
    ($module:path) => {
        use $module as target;

        libfuzzer_sys::fuzz_target!(
            init: $crate::sow(env!("CARGO_BIN_NAME"), target::seeds()),
            |input: &[u8]| {
                target::run(input);
            }
        );
    };
}

/// Puts the seeds where `cargo fuzz run` keeps the target's corpus.
pub fn sow(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
