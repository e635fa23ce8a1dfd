//! The time that a read of the clock takes, alone and under `pmcount run --clock`.
//!
//! `cargo bench --features cli --bench clock`

#[cfg(has_translator)]
fn main() {
    use std::process::Command;
    use std::time::SystemTime;
    use std::{env, thread};

    const CLOCKS: [(&str, libc::clockid_t); 3] = [
        ("monotonic", libc::CLOCK_MONOTONIC),
        ("thread's CPU", libc::CLOCK_THREAD_CPUTIME_ID),
        ("process's CPU", libc::CLOCK_PROCESS_CPUTIME_ID),
    ];
    const ROUNDS: usize = 200;
    const READS: u32 = 5000;

    // The copy that is measured times itself by the calendar, which stays real.
    if let Ok(threads) = env::var("PMCOUNT_BENCH_THREADS") {
        for _ in 1..threads.parse().unwrap() {
            thread::spawn(thread::park);
        }
        for (_, clock) in CLOCKS {
            let round = |_| {
                let start = SystemTime::now();
                let mut time = libc::timespec::default();
                for _ in 0..READS {
                    // SAFETY: `time` is writable.
                    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
                }
                start.elapsed().unwrap_or_default()
            };
            let least = (0..ROUNDS).map(round).min().unwrap();
            println!("{}", least.as_nanos() as f64 / f64::from(READS));
        }
        return;
    }
    let times = |prefix: &[&str], threads: &str| {
        let mut command = Command::new("env");
        command.args(prefix).arg(env::current_exe().unwrap());
        let output = command
            .env("PMCOUNT_BENCH_THREADS", threads)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        Vec::from_iter(printed.lines().map(|it| it.parse::<f64>().unwrap()))
    };
    let program = env!("CARGO_BIN_EXE_pmcount");
    let shared = [program, "run", "--clock", "instructions-translated:u"];
    println!("Nanoseconds for a read, the least of {ROUNDS} rounds. A ratio should be at most 3.");
    println!("clock          threads  native  counting  ratio  --per-thread  ratio");
    for threads in ["1", "32"] {
        let [native, shared, own] = [&[], &shared[..], &[&shared[..], &["--per-thread"]].concat()]
            .map(|prefix| times(prefix, threads));
        for (at, (name, _)) in CLOCKS.iter().enumerate() {
            let (native, shared, own) = (native[at], shared[at], own[at]);
            println!(
                "{name:<14} {threads:>7} {native:>7.1} {shared:>9.1} {:>6.2} {own:>13.1} {:>6.2}",
                shared / native,
                own / native
            );
        }
    }
}

#[cfg(not(has_translator))]
fn main() {
    println!("Skipped: it needs the translator.");
}
