mod work;

use std::time::Instant;

use divan::Bencher;
use work::spin;

fn main() {
    divan::main();
}

#[divan::bench(sample_count = 1_000_000, sample_size = 3, min_time = 3600, threads = [1, 4])]
fn with_settings_1000() {
    spin(1000);
}

#[divan::bench(args = [200, 2000])]
fn argument(length: u64) {
    spin(length);
}

#[divan::bench]
#[ignore]
fn ignored() {}

#[divan::bench]
fn idle(_: Bencher) {}

mod inner {
    use super::*;

    #[divan::bench]
    fn inputs_1000(bencher: Bencher) {
        let input = || (spin(5000), Instant::now());
        bencher.with_inputs(input).bench_values(|_| spin(1000));
    }
}
