//! A short, seeded run of the fuzz target.

use support::{Test, tests};

use super::output;
use crate::compared::encodings;

pub fn tests() -> Vec<Test> {
    tests![any_bytes_become_code_that_decodes]
}

fn any_bytes_become_code_that_decodes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut generated = 0;
    for _ in 0..5_000 {
        let mut source = Vec::new();
        for _ in 0..random.usize(..12) {
            source.extend(encodings::any_instruction(&mut random).1);
        }
        source.extend((0..random.usize(..20)).map(|_| random.u8(..)));
        generated += output::check(&source);
    }
    assert!(generated > 100_000, "only {generated} bytes were generated");
}
