mod work;

use std::time::{Duration, Instant};

use criterion::{BatchSize, BenchmarkId, Criterion, criterion_group, criterion_main};
use work::spin;

fn methods(c: &mut Criterion) {
    c.bench_function("iter 1000", |b| b.iter(|| spin(1000)));
    c.bench_function("small (batches) 1000", |b| {
        b.iter_batched(|| spin(5000), |()| spin(1000), BatchSize::SmallInput)
    });
    c.bench_function("single batches 1000", |b| {
        b.iter_batched_ref(|| spin(5000), |()| spin(1000), BatchSize::PerIteration)
    });
    c.bench_function("custom 1000", |b| {
        b.iter_custom(|iterations| {
            spin(100_000);
            let start = Instant::now();
            (0..iterations).for_each(|_| spin(1000));
            start.elapsed()
        })
    });
}

fn settings(c: &mut Criterion) {
    let mut group = c.benchmark_group("group");
    group
        .sample_size(5000)
        .warm_up_time(Duration::from_nanos(1));
    group.measurement_time(Duration::from_secs(3600));
    for length in [200, 2000] {
        let id = BenchmarkId::from_parameter(length);
        group.bench_with_input(id, &length, |b, &length| b.iter(|| spin(length)));
    }
    group.finish();
}

criterion_group!(benches, methods, settings);
criterion_main!(benches);
