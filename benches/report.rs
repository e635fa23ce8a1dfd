//! The time and memory that `pmcount report` takes on 1 and 10 million recorded spans.
//!
//! `cargo bench --features cli --bench report`

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    linux::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("report: recording spans needs Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;
    use std::process::{Command, Stdio};
    use std::time::Instant;

    use pmcount::Profiler;

    const SPANS: [u64; 2] = [1_000_000, 10_000_000];
    const THREADS: u64 = 4;
    const LABELS: usize = 200;
    const ARGUMENTS: u64 = 100;
    const NESTING: usize = 5;
    const RUNS: usize = 3;
    const BY_ARGUMENT_TARGET: f64 = 1.5;

    pub fn main() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let files = SPANS.map(|spans| folder.path().join(format!("{spans}.pmprof")));
        for (file, spans) in files.iter().zip(SPANS) {
            record(file, spans)?;
            println!("{spans} spans: {} MB", file.metadata()?.len() / 1_000_000);
        }
        println!(
            "{:<14}{:>28}{:>28}{:>12}",
            "best of 3", "1 million", "10 million", "CPU ratio"
        );
        let mut large_costs = Vec::new();
        for view in [
            None,
            Some("--tree"),
            Some("--by-thread"),
            Some("--by-argument"),
        ] {
            let [small, large] = files.each_ref().map(|file| {
                let runs = (0..RUNS).map(|_| report(file, view));
                runs.min_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds))
                    .unwrap()
            });
            large_costs.push(large.cpu_seconds);
            let ratio = large.cpu_seconds / small.cpu_seconds;
            let [small, large] = [small, large].map(|cost| {
                format!(
                    "{:.2} s ({:.2} CPU) {:.1} MB",
                    cost.seconds, cost.cpu_seconds, cost.megabytes
                )
            });
            println!(
                "{:<14}{small:>28}{large:>28}{ratio:>12.1}",
                view.unwrap_or("labels")
            );
        }
        if let [plain, .., by_argument] = large_costs[..] {
            println!(
                "--by-argument takes {:.2} times the CPU time of labels on 10 million spans; the \
                 target is at most {BY_ARGUMENT_TARGET}",
                by_argument / plain
            );
        }
        Ok(())
    }

    fn record(file: &Path, spans: u64) -> pmcount::Result<()> {
        let profiler = Profiler::create(file, "wall-time")?;
        let labels: Vec<_> = (0..LABELS)
            .map(|label| profiler.label(&format!("query {label}")))
            .collect();
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..spans / THREADS / NESTING as u64 {
                // Each query calls itself or the next.
                let mut label = random.usize(..LABELS);
                let nest = [(); NESTING].map(|()| {
                    label = (label + random.usize(..2)) % LABELS;
                    profiler.span_with(labels[label], random.u64(..ARGUMENTS))
                });
                nest.into_iter().rev().for_each(drop);
            }
        };
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|seed| _ = scope.spawn(move || work(seed)))
        });
        profiler.finish()
    }

    struct Cost {
        seconds: f64,
        cpu_seconds: f64,
        megabytes: f64,
    }

    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    fn report(file: &Path, view: Option<&str>) -> Cost {
        let start = Instant::now();
        let child = Command::new(env!("CARGO_BIN_EXE_pmcount"))
            .arg("report")
            .arg(file)
            .args(view)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut status = -1;
        // SAFETY: all zeros is a valid `rusage`, and both pointers are to live locals.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
            usage
        };
        assert_eq!(status, 0, "pmcount report failed");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Cost {
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
        }
    }
}
