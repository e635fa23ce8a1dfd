mod work;

use std::process::Command;
use std::{env, thread};

use criterion::Criterion;
use rayon::prelude::*;
use work::spin;

const LENGTH: u64 = 100_000_000;

fn main() {
    if env::args().any(|it| it == "child") {
        return spin(LENGTH);
    }
    let mut c = Criterion::default().configure_from_args();
    c.bench_function("pool 100000000", |b| {
        b.iter(|| (0..10).into_par_iter().for_each(|_| spin(LENGTH / 10)))
    });
    c.bench_function("thread 100000000", |b| {
        b.iter(|| thread::spawn(|| spin(LENGTH)).join())
    });
    c.bench_function("process 100000000", |b| {
        b.iter(|| {
            Command::new(env::current_exe().unwrap())
                .arg("child")
                .status()
        })
    });
}
