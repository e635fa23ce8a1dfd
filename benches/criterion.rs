//! Instruction counts in criterion: `cargo bench --features criterion --bench criterion`.
//!
//! With no PMU it counts by translation.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Throughput};
use pmcount::criterion::{Criterion, criterion_group, criterion_main};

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

criterion_group!(benches, parsing, sorting);
criterion_main!(benches);
