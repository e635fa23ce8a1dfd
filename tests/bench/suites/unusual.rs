//! What makes it hard to tell where a sample of criterion's begins and ends.

mod work;

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use work::spin;

fn counted(c: &mut Criterion) {
    let mut calls = 0;
    c.bench_function("amortized 1098", |b| {
        b.iter(|| {
            calls += 1;
            spin(if calls % 256 == 0 { 256_100 } else { 98 })
        })
    });
    c.bench_function("long 300000000", |b| b.iter(|| spin(300_000_000)));
    c.bench_function("twin 1000", |b| b.iter(|| spin(1000)));
    c.bench_function("twin 1000", |b| b.iter(|| spin(3000)));
    c.bench_function(&"long name ".repeat(20), |b| b.iter(|| spin(1000)));

    let read_clock = || black_box(Instant::now()).elapsed();
    c.bench_function("reads around 1000", |b| {
        read_clock();
        b.iter_batched(read_clock, |_| spin(1000), BatchSize::SmallInput);
        read_clock();
    });
    c.bench_function("reads inside 100000", |b| {
        b.iter(|| (spin(50_000), read_clock(), spin(50_000)))
    });
    c.bench_function("custom sum 1000", |b| {
        b.iter_custom(|iterations| {
            let one = |_| {
                spin(5000);
                let start = Instant::now();
                spin(1000);
                Instant::now() - start
            };
            (0..iterations).map(one).sum()
        })
    });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    c.bench_function("async 1000", |b| {
        b.to_async(&runtime).iter(|| async { spin(1000) })
    });
    c.bench_function("async batches 1000", |b| {
        let work = |()| async { spin(1000) };
        (b.to_async(&runtime)).iter_batched(|| spin(5000), work, BatchSize::SmallInput)
    });
    c.bench_function("async custom 1000", |b| {
        b.to_async(&runtime).iter_custom(|iterations| async move {
            spin(100_000);
            let start = tokio::time::Instant::now();
            (0..iterations).for_each(|_| spin(1000));
            start.elapsed()
        })
    });
    c.bench_function("async sleep 1000000", |b| {
        b.to_async(&runtime).iter(|| async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            spin(1_000_000)
        })
    });
}

fn refused(c: &mut Criterion) {
    assert!(std::env::var_os("SET_UP_FAILS").is_none(), "no data");
    c.bench_function("unclear: twice", |b| {
        b.iter(|| spin(1000));
        b.iter(|| spin(2000));
    });
    c.bench_function("unclear: no clock", |b| {
        b.iter_custom(Duration::from_micros)
    });
}

criterion_group!(benches, counted, refused);
criterion_main!(benches);
