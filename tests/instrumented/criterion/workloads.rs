//! The fixture's benchmarks.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Barrier, LazyLock, mpsc};
use std::time::Duration;
use std::{env, process, thread};

use criterion::{BatchSize, Throughput, criterion_group};
use pmcount::criterion::{Criterion, config, config_first_of, config_with};
use pmcount::{Counter, Target};
use support::assembly::{nops, spin};
use support::pages::{FreshPages, take_faults};

fn configured() -> Criterion {
    let event = env::var("FIXTURE_EVENT").unwrap_or_else(|_| "page-faults".to_owned());
    if env::var_os("FIXTURE_EARLY_POOL").is_some() {
        LazyLock::force(&POOL);
    }
    let criterion = if let Ok(events) = env::var("FIXTURE_FIRST_OF") {
        config_first_of(events)
    } else if env::var_os("FIXTURE_ALL_THREADS").is_some() {
        LazyLock::force(&POOL);
        config_with(Counter::builder(event).target(Target::ThisProcess))
    } else if let Ok(limit) = env::var("FIXTURE_STEP_LIMIT") {
        config_with(Counter::builder(event).step_limit(limit.parse().unwrap()))
    } else {
        config(event)
    };
    criterion.unwrap_or_else(|error| {
        eprintln!("{error:?}");
        process::exit(1)
    })
}

fn known(c: &mut Criterion) {
    c.bench_function("known/empty", |b| b.iter(|| ()));
    c.bench_function("known/thousand", |b| b.iter(nops::<1000>));
    if env::var_os("FIXTURE_TEN").is_some() {
        c.bench_function("ten", |b| b.iter(nops::<10>));
    }
    if env::var_os("FIXTURE_BRIEF").is_some() {
        process::exit(0);
    }
    let mut group = c.benchmark_group("batched");
    group.throughput(Throughput::Bytes(50));
    for (name, size) in [
        ("small", BatchSize::SmallInput),
        ("large", BatchSize::LargeInput),
        ("each", BatchSize::PerIteration),
        ("batches", BatchSize::NumBatches(2)),
        ("iterations", BatchSize::NumIterations(4)),
    ] {
        group.bench_function(name, |b| {
            b.iter_batched(nops::<500>, |()| nops::<100>(), size);
        });
        group.bench_function(format!("{name} by ref"), |b| {
            b.iter_batched_ref(nops::<500>, |()| nops::<100>(), size);
        });
    }
}

fn changing(c: &mut Criterion) {
    let grown = env::var_os("FIXTURE_GROWN").is_some();
    let work: fn() = if grown {
        nops::<10_001>
    } else {
        nops::<10_000>
    };
    c.bench_function("changing", |b| b.iter(black_box(work)));
    c.bench_function("faults", |b| {
        let touch = |pages: &mut FreshPages| pages.touch(7 + u64::from(grown));
        b.iter_batched_ref(|| FreshPages::new(8), touch, BatchSize::PerIteration);
    });
}

fn allocating(c: &mut Criterion) {
    let mut group = c.benchmark_group("heap");
    group.bench_function("small", |b| b.iter(|| Box::new(black_box(1_u64))));
    group.bench_function("large", |b| {
        b.iter(|| Vec::<u8>::with_capacity(black_box(5000)));
    });
    group.bench_function("growing", |b| {
        b.iter(|| {
            (0..black_box(200_u64))
                .filter(|n| n % 3 > 0)
                .collect::<Vec<_>>()
        });
    });
    group.bench_function("text", |b| {
        b.iter(|| format!("{:?}", black_box([1, 22, 333])))
    });
    group.bench_function("tree", |b| {
        b.iter(|| {
            (0..black_box(12))
                .map(|n| (n, Box::new(n)))
                .collect::<BTreeMap<_, _>>()
        });
    });
    group.bench_function("lazy", |b| {
        static ONCE: std::sync::Once = std::sync::Once::new();
        b.iter(|| ONCE.call_once(nops::<300>));
    });
}

fn failing(c: &mut Criterion) {
    if env::var_os("FIXTURE_LONG").is_some() {
        c.bench_function("long", |b| {
            b.iter(|| (0..5000).for_each(|_| nops::<1000>()))
        });
    }
    if let Ok(litter) = env::var("FIXTURE_LITTER") {
        black_box(vec![1_u8; litter.parse().unwrap()].leak());
        c.bench_function("placed", |b| {
            let buffer = black_box(vec![1_u8; 50_000]);
            let offset = buffer.as_ptr().addr() % 4096;
            b.iter(|| (0..offset).for_each(|_| nops::<1>()));
        });
    }
    if let Ok(stride) = env::var("FIXTURE_STRIDE") {
        let (stride, words) = (stride.parse::<usize>().unwrap(), vec![1_u64; 1 << 20]);
        let add = |sum, at: usize| black_box(sum + words[at * stride % (1 << 20)]);
        c.bench_function("stride", |b| b.iter(|| (0..2000).fold(0, add)));
    }
    if env::var_os("FIXTURE_SPIKE").is_some() {
        let mut calls = 0;
        c.bench_function("one\nspike", |b| {
            calls += 1;
            b.iter(|| (calls == 5).then(nops::<1000>));
        });
        println!("printed by the program");
        c.bench_function("after the spike", |b| b.iter(nops::<100>));
    }
    if env::var_os("FIXTURE_PANIC").is_some() {
        c.bench_function("panics", |b| b.iter(|| panic!("the routine failed")));
    }
    if env::var_os("FIXTURE_ABORT").is_some() {
        c.bench_function("aborts", |b| b.iter(|| process::abort()));
    }
}

/// Three threads, which each take five faults between two waits.
static POOL: LazyLock<&Barrier> = LazyLock::new(|| {
    static GATE: Barrier = Barrier::new(4);
    for _ in 0..3 {
        thread::spawn(|| {
            loop {
                GATE.wait();
                take_faults(5);
                GATE.wait();
            }
        });
    }
    &GATE
});

fn pooled(c: &mut Criterion) {
    if env::var_os("FIXTURE_POOL").is_some() {
        let gate = *POOL;
        c.bench_function("pool", |b| b.iter(|| [gate.wait(), gate.wait()]));
    }
}

fn pooled_again(c: &mut Criterion) {
    if env::var_os("FIXTURE_POOL").is_some() {
        let gate = *POOL;
        c.bench_function("again", |b| b.iter(|| [gate.wait(), gate.wait()]));
    }
}

/// Each does `FIXTURE_FACTOR` times the work in some iterations, or away from its own thread.
fn hiding(c: &mut Criterion) {
    let Ok(factor) = env::var("FIXTURE_FACTOR") else {
        return;
    };
    let factor: u64 = factor.parse().unwrap();
    let mut group = c.benchmark_group("hiding");
    if let Ok(millis) = env::var("FIXTURE_MILLISECONDS") {
        let time = Duration::from_millis(millis.parse().unwrap());
        group
            .measurement_time(time)
            .warm_up_time(time)
            .sample_size(50);
    }
    let mut calls = 0;
    group.bench_function("amortized", |b| {
        b.iter(|| {
            calls += 1;
            spin(if calls % 64 == 0 { 1000 * factor } else { 10 })
        })
    });
    group.bench_function("rare", |b| {
        let mut calls = 0;
        b.iter(|| {
            calls += 1;
            spin(if calls % 700 == 0 { 5000 * factor } else { 10 })
        })
    });
    let mut inputs = [0, 100, 200, 300].into_iter().cycle();
    group.bench_function("cycled", |b| {
        b.iter_batched(
            || inputs.next().unwrap() * factor + 1,
            spin,
            BatchSize::PerIteration,
        )
    });
    group.bench_function("long", |b| b.iter(|| spin(40_000_000 + factor * 1_000_000)));
    group.bench_function("scoped", |b| {
        b.iter(|| thread::spawn(move || spin(500_000 * factor)).join())
    });
    group.bench_function("sleeps", |b| {
        b.iter(|| thread::sleep(Duration::from_millis(20)))
    });
    group.bench_function("child", |b| {
        b.iter(|| process::Command::new("true").status())
    });
    let mut worker = None;
    group.bench_function("worker", |b| {
        b.iter(|| {
            let (orders, replies) = worker.get_or_insert_with(|| {
                let ((orders, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
                thread::spawn(move || {
                    inbox
                        .iter()
                        .try_for_each(|turns| outbox.send(black_box(spin)(turns)))
                });
                (orders, replies)
            });
            orders.send(500_000 * factor).unwrap();
            replies.recv()
        })
    });
}

fn named_first(c: &mut Criterion) {
    if let Ok(name) = env::var("FIXTURE_FIRST_NAME") {
        c.bench_function(&name, |b| b.iter(nops::<100>));
    }
}

fn named_second(c: &mut Criterion) {
    if let Ok(name) = env::var("FIXTURE_SECOND_NAME") {
        c.bench_function(&name, |b| b.iter(nops::<200>));
    }
}

fn with_throughput(c: &mut Criterion) {
    if let Ok(count) = env::var("FIXTURE_THROUGHPUT") {
        let count: u64 = count.parse().unwrap();
        let mut group = c.benchmark_group("rate");
        group.throughput(Throughput::Bytes(1000));
        group.bench_function("given", |b| b.iter_custom(|iterations| iterations * count));
    }
}

criterion_group! {
    name = first_group;
    config = configured();
    targets = known, named_first, pooled, hiding
}

criterion_group! {
    name = second_group;
    config = configured();
    targets = changing, allocating, failing, named_second, with_throughput, pooled_again
}
