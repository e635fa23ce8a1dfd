//! Repeats a sort with whatever this machine can count, then holds a region to a budget.
//!
//! Run it with `--features translate`, which counts instructions where there is no PMU.

use std::hint::black_box;

use pmcount::bench::{Metric, Repeat, check_budget};
use pmcount::{Counter, Event};

fn shuffled(length: u32) -> Vec<u32> {
    (0..length).map(|at| at.wrapping_mul(0x9e37_79b9)).collect()
}

fn main() -> pmcount::Result<()> {
    let events =
        Counter::builder("wall-time,task-clock,page-faults").optional("instructions,cycles");
    let summary = Repeat::with_builder(events)
        .name("sort")
        .operations(100_000)
        .metric(Metric::ratio("cpus-used", "task-clock", "wall-time"))
        .run_with_setup(|| shuffled(100_000), |numbers| numbers.sort())?;
    println!("{summary}\n");

    let instructions = Counter::first_of("instructions-minus-irqs:u,instructions-translated:u");
    let counted = Repeat::with_builder(instructions)
        .name("sort")
        .run_with_setup(|| shuffled(100_000), |numbers| numbers.sort());
    match counted {
        Ok(summary) => println!("{summary}\n"),
        Err(error) => println!("{error}\n"),
    }

    // In a test, `assert_budget` panics with the same message.
    match check_budget(Event::INSTRUCTIONS_TRANSLATED, 20, || {
        black_box(1234).to_string()
    }) {
        Ok(count) => println!("within budget: {count} instructions"),
        Err(error) => println!("{error}"),
    }
    Ok(())
}
