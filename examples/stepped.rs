//! Exact instruction counts on a machine with no PMU, at about 10 microseconds an instruction.

use std::hint::black_box;

use pmcount::Counter;

fn main() -> pmcount::Result<()> {
    let reader = Counter::builder("instructions-stepped:u")
        .step_limit(20_000)
        .reader()?;
    println!("{:>9}  {:>6}  linear search", "length", "binary");
    for length in [10, 1_000, 1_000_000] {
        let numbers: Vec<u32> = (0..length).collect();
        let wanted = black_box(length - 1);
        let (_, binary) = reader.measure(|| numbers.binary_search(&wanted));
        let (_, linear) = reader.measure(|| numbers.iter().position(|number| *number == wanted));
        println!("{length:>9}  {binary:>6}  {linear}");
    }
    Ok(())
}
