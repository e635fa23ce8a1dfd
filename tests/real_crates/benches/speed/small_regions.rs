//! An empty region and an empty span once warm, beside the same with the wall clock as the event.

use std::hint::black_box;
use std::{env, fs, process};

use pmcount::{Counter, Profiler};

use crate::clock::{least, seconds};
use crate::{INSTRUCTIONS, verdict};

const CALLS: u32 = 2000;
const TRIES: usize = 25;

fn nanos_each(mut call: impl FnMut()) -> f64 {
    least(TRIES, || seconds(|| (0..CALLS).for_each(|_| call()))) * 1e9 / f64::from(CALLS)
}

fn empty_region(event: &str) -> f64 {
    let reader = Counter::builder(event).reader().unwrap();
    nanos_each(|| assert!(black_box(reader.measure(|| ()).1).value().is_some()))
}

fn span(event: &str, is_nested: bool) -> f64 {
    let path = env::temp_dir().join(format!("pmcount-speed-{}.pmprof", process::id()));
    let profiler = Profiler::create(&path, event).unwrap();
    let label = profiler.label("empty");
    let outer = is_nested.then(|| profiler.span(label));
    let nanos = nanos_each(|| drop(profiler.span(label)));
    drop(outer);
    profiler.finish().unwrap();
    fs::remove_file(path).unwrap();
    nanos
}

fn report_row(title: &str, target: f64, nanos: impl Fn(&str) -> f64) {
    let (ours, peer) = (nanos(INSTRUCTIONS), nanos("wall-time"));
    println!(
        "{title:<15} {ours:>10.0} {peer:>10.0} {:>6.1}  under {target}: {}",
        ours / peer,
        verdict(ours < target),
    );
}

pub fn report() {
    println!("\nWarm, in ns     translated  wall-time  ratio");
    report_row("empty region", 1000.0, empty_region);
    report_row("nested span", 500.0, |event| span(event, true));
    report_row("outermost span", 500.0, |event| span(event, false));
}
