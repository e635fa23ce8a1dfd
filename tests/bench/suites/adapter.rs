mod work;

use criterion::BatchSize;
use pmcount::criterion::{Criterion, criterion_group, criterion_main};
use work::spin;

fn methods(c: &mut Criterion) {
    c.bench_function("iter 1000", |b| b.iter(|| spin(1000)));
    c.bench_function("batches 1000", |b| {
        b.iter_batched(|| spin(5000), |()| spin(1000), BatchSize::NumBatches(1))
    });
}

fn configured(c: &mut Criterion) {
    c.bench_function("own event 1000", |b| b.iter(|| spin(1000)));
}

criterion_group!(benches, methods);
criterion_group! {
    name = own_event;
    config = pmcount::criterion::config("instructions-translated:u").unwrap();
    targets = configured
}
criterion_main!(benches, own_event);
