//! Instruction counts in criterion: `cargo bench --features criterion --bench criterion`.
//!
//! With no PMU it counts by translation.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Throughput, criterion_group, criterion_main};
use pmcount::criterion::{Criterion, config_first_of};

fn parsing(c: &mut Criterion) {
    c.bench_function("parse a float", |b| {
        b.iter(|| black_box("6.02214076e23").parse::<f64>());
    });
}

fn sorting(c: &mut Criterion) {
    let mut group = c.benchmark_group("sort");
    for length in [10, 100] {
        let shuffled = || (0..length).map(|n| n * 37 % 101).collect::<Vec<u64>>();
        group.throughput(Throughput::Elements(length));
        group.bench_function(BenchmarkId::from_parameter(length), |b| {
            b.iter_batched_ref(shuffled, |it| it.sort_unstable(), BatchSize::SmallInput);
        });
    }
}

fn counting() -> Criterion {
    config_first_of("instructions-minus-irqs:u,instructions:u,instructions-translated:u,task-clock")
        .unwrap_or_else(|error| {
            eprintln!("{error}");
            std::process::exit(1)
        })
}

criterion_group! {
    name = benches;
    config = counting();
    targets = parsing, sorting
}
criterion_main!(benches);
