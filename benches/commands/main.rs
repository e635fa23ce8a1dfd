//! Whole commands: alone, translated, and under any other counter.
//!
//! `cargo bench --features cli --bench commands -- [NAME]...`. `$PEER` is the other counter's command
//! line, to which each command is appended. To time one CPU, put `taskset -c 0` before `cargo`.

mod workloads;

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use workloads::{WORKLOADS, write_inputs};

const TRIES: usize = 3;
/// Selects a parallel build beside threads that keep every CPU busy.
const BUSY: &str = "busy";

/// In seconds. The CPU time is that of all the processes, a counter's own included.
#[derive(Clone, Copy)]
struct Times {
    cpu: f64,
    wall: f64,
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    write_inputs(folder.path());
    let wanted = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    let stat = |more: &[&'static str]| {
        let start = [
            env!("CARGO_BIN_EXE_pmcount"),
            "stat",
            "-e",
            "instructions-translated:u",
        ];
        [&start, more, &["--"]].concat()
    };
    let peer = env::var("PEER").unwrap_or_default();
    // Saved results have counts by function.
    let prefixes = [
        Vec::new(),
        stat(&[]),
        stat(&["-o", "results.json"]),
        Vec::from_iter(peer.split_whitespace()),
    ];

    println!("The least of {TRIES} tries. Ratios are of CPU time, but for `wall`.");
    println!("command           native s  /native  target    wall  saved/translated  peer/native");
    let mut leads = Vec::new();
    for workload in WORKLOADS {
        let name = workload.name;
        if !wanted.is_empty() && !wanted.iter().any(|it| it == name) {
            continue;
        }
        let command = Vec::from_iter(workload.command.split(' '));
        let mut least = prefixes.each_ref().map(|_| None);
        // They take turns, so that a busy spell of the machine slows all.
        for (at, prefix) in (0..TRIES).flat_map(|_| prefixes.iter().enumerate()) {
            if at < 2 || (workload.is_ordinary && !prefix.is_empty()) {
                let times = time(folder.path(), &[prefix, &command[..]].concat());
                least[at] = times.map(|it| it.least(least[at].unwrap_or(it)));
            }
        }
        let [Some(native), Some(translated), saved, peer] = least else {
            println!("{name:<16} failed");
            continue;
        };
        let shown = |ratio: Option<f64>| ratio.map_or("-".into(), |it| format!("{it:.2}"));
        println!(
            "{name:<16} {:>9.3} {:>8.2} {:>7} {:>7.2} {:>17} {:>12}",
            native.cpu,
            translated.cpu / native.cpu,
            shown(workload.target),
            translated.wall / native.wall,
            shown(saved.map(|it| it.cpu / translated.cpu)),
            shown(peer.map(|it| it.cpu / native.cpu)),
        );
        leads.extend(peer.map(|it| it.cpu / translated.cpu));
    }
    if !leads.is_empty() {
        let mean = leads.iter().product::<f64>().powf(1.0 / leads.len() as f64);
        println!("The peer's CPU time over ours, as a geometric mean: {mean:.1}");
    }
    if wanted.is_empty() || wanted.iter().any(|it| it == BUSY) {
        let [native, translated] = [0, 1].map(|at| growth_when_busy(folder.path(), &prefixes[at]));
        println!(
            "With every CPU busy, a build takes {native:.2} times as long natively, and {translated:.2} \
             translated (at most twice that)."
        );
    }
}

/// In wall time.
fn growth_when_busy(folder: &Path, prefix: &[&str]) -> f64 {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let jobs = format!("-j{cpus}");
    let build = [prefix, &["make", "-s", &jobs]].concat();
    let least = || {
        let tries = (0..TRIES).filter_map(|_| time(folder, &build));
        tries.map(|it| it.wall).fold(f64::NAN, f64::min)
    };
    let (idle, is_over) = (least(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..cpus {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let busy = least();
        is_over.store(true, Relaxed);
        busy / idle
    })
}

impl Times {
    fn least(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.min(other.cpu),
            wall: self.wall.min(other.wall),
        }
    }
}

/// `None` if the command fails, or is not counted whole.
fn time(folder: &Path, words: &[&str]) -> Option<Times> {
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .stdout(Stdio::null());
    let (start, before) = (Instant::now(), cpu_seconds_of_children());
    let output = command
        .output()
        .inspect_err(|error| eprintln!("{}: {error}", words[0]))
        .ok()?;
    let notes = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() || notes.contains("incomplete") {
        eprintln!("{}: {notes}", words.join(" "));
        return None;
    }
    Some(Times {
        cpu: cpu_seconds_of_children() - before,
        wall: start.elapsed().as_secs_f64(),
    })
}

fn cpu_seconds_of_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}
