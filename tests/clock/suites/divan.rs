mod spin;

#[divan::bench(sample_size = 10_000, sample_count = 10)]
fn spin() {
    spin::spin();
}

fn main() {
    divan::main();
}
