//! Seeded mutations of sound files. fuzz/ does the same under libFuzzer.

use fastrand::Rng;

use super::harness;
use super::program::Program;
use crate::allocations;

fn mutate(file: &mut Vec<u8>, random: &mut Rng) {
    let (at, from) = (
        random.usize(16..file.len() - 8),
        random.usize(16..file.len() - 8),
    );
    match random.u8(..12) {
        0..4 => file[at] ^= 1 << random.u8(..8),
        4..6 => file[at] = random.u8(..8),
        6..8 => {
            let edges = [
                0,
                u64::MAX,
                1 << 63,
                u64::MAX >> 1,
                u32::MAX.into(),
                4 << 20,
            ];
            file[at..at + 8].copy_from_slice(&random.choice(edges).unwrap().to_le_bytes());
        }
        8..10 => file.copy_within(from..from + 8, at),
        10 => _ = file.splice(at..at, file[from..].to_vec()),
        _ => file.truncate(at + 9),
    }
}

#[test]
fn mutated_files_are_read_soundly_or_refused() {
    const ROUNDS: u64 = 20_000;
    let files: Vec<_> = (0..16)
        .map(|seed| Program::random(seed, 50).file.finish())
        .collect();
    let mut accepted = 0;
    for seed in 0..ROUNDS {
        let mut random = Rng::with_seed(seed);
        let mut file = random.choice(&files).unwrap().clone();
        (0..random.u8(1..5)).for_each(|_| mutate(&mut file, &mut random));
        harness::repair(&mut file);
        let outcome =
            std::panic::catch_unwind(|| allocations::within(1 << 20, || harness::check(&file)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    // Otherwise the mutations would be testing only the checksums, or nothing.
    assert!(
        (ROUNDS / 10..ROUNDS * 9 / 10).contains(&accepted),
        "{accepted} were accepted"
    );
}
