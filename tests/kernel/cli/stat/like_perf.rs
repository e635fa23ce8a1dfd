//! The options and events that come from `perf stat`, with perf as the check.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use support::folder::{Folder, Run};
use support::{Test, tests, tracefs};

use super::program::{figure, pmcount, run, script};

pub fn tests() -> Vec<Test> {
    tests![
        tracepoints_agree_with_perf: Root + Tracefs + Perf,
        breakpoints_agree_with_perf: Breakpoints + Perf + Compiler + X86,
        a_running_process_agrees_with_perf: Root + Tracefs + Perf,
        the_machine_agrees_with_perf: Root + Tracefs + Perf + WholeCpu,
        every_cpu_is_counted_once: WholeCpu,
        the_machine_needs_permission: NoWholeCpu,
        an_exit_or_a_signal_ends_the_watch_of_a_process,
        intervals_add_up_to_the_total,
        csv_has_the_fields_of_perf: Perf,
        details_that_are_absent_are_named: NoPmu,
        options_that_do_not_go_together_are_refused,
    ]
}

const WRITES: &str = "dd if=/dev/zero of=/dev/null status=none bs=1 count=321";

fn fields(line: &str) -> Vec<String> {
    line.split(',').map(str::to_owned).collect()
}

/// The last line of CSV from us and from perf, for the same options and shell script.
fn by_both(folder: &Folder, options: &str, text: &str) -> [Vec<String>; 2] {
    let ours = script(folder, &format!("-x, {options}"), text)
        .exits(0)
        .stdout;
    let mut perf = Command::new("perf");
    perf.args(["stat", "-x,"]).args(options.split(' '));
    perf.args(["--", "sh", "-c", text])
        .current_dir(folder.path(""));
    [ours, Run::of(&mut perf).exits(0).stderr].map(|it| fields(it.lines().last().unwrap()))
}

fn counts(folder: &Folder, options: &str, text: &str) -> [u64; 2] {
    by_both(folder, options, text).map(|fields| fields[0].parse().unwrap())
}

fn tracepoints_agree_with_perf() {
    assert!(tracefs::mount());
    let count = |event, text| counts(&Folder::new(), &format!("-e {event}"), text);
    assert_eq!(count("syscalls:sys_enter_write", WRITES), [321; 2]);
    assert_eq!(
        count("sched:sched_process_fork", "(:); (:); (:); :"),
        [3; 2]
    );
}

fn breakpoints_agree_with_perf() {
    let source = "#include <stdio.h>\nvolatile long x;\n\
                  int main(int n, char **v) { for (int i = 0; i < 77; i++) x = i;\n\
                  if (n > 1) printf(\"%p\", (void *)&x); }";
    let folder = Folder::with("store.c", source);
    let output = |text| {
        Run::of(
            Command::new("sh")
                .args(["-c", text])
                .current_dir(folder.path("")),
        )
    };
    let address = output("cc -no-pie store.c -o store && ./store where")
        .exits(0)
        .stdout;
    let options = format!("-e mem:{address}/8:w:u");
    assert_eq!(counts(&folder, &options, "exec ./store"), [77; 2]);
}

/// A shell that runs each line that is written to the pipe `orders`.
struct Worker(Child);

impl Worker {
    fn start(folder: &Folder) -> Self {
        let serve =
            "mkfifo orders done; exec 3<>orders; echo; while read -r it <&3; do eval \"$it\"; done";
        let mut shell = Command::new("sh");
        shell.args(["-c", serve]).current_dir(folder.path(""));
        let mut child = shell.stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn a_running_process_agrees_with_perf() {
    assert!(tracefs::mount());
    let folder = Folder::new();
    let worker = Worker::start(&folder);
    let options = format!("-e syscalls:sys_enter_write -p {}", worker.0.id());
    // The command's own writes do not count, and those of the worker's new child do.
    let order = format!("{WRITES}; echo '{WRITES}; : > done' > orders; cat done");
    assert_eq!(counts(&folder, &options, &order), [321; 2]);
    let named_twice = script(
        &folder,
        &format!("--json {options},{}", worker.0.id()),
        &order,
    );
    assert_eq!(figure(&named_twice, "min"), 321);
}

fn the_machine_agrees_with_perf() {
    assert!(tracefs::mount());
    let folder = Folder::with("file", "");
    let _worker = Worker::start(&folder);
    // Other programs seldom make this call, and they can only add to the count.
    let options = "-a -e syscalls:sys_enter_syncfs";
    let order = "echo 'sync -f /proc /proc /proc; : > done' > orders; cat done";
    let tries = [(); 3].map(|()| counts(&folder, options, order));
    let least = [0, 1].map(|tool| tries.iter().map(|it| it[tool]).min());
    assert_eq!(least, [Some(3); 2]);
}

fn every_cpu_is_counted_once() {
    let run = run(
        &Folder::new(),
        "stat -a --json -e cpu-clock,wall-time -- sleep 0.3",
    )
    .exits(0);
    // SAFETY: takes no pointer.
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as u64;
    let (clock, wall) = (
        figure(&run, "min"),
        run.json()["events"][1]["min"].as_u64().unwrap(),
    );
    assert!(
        (cpus * 295_000_000..cpus * wall * 101 / 100).contains(&clock),
        "{clock}, {wall}"
    );
}

fn the_machine_needs_permission() {
    run(&Folder::new(), "stat -a -- true")
        .exits(1)
        .notes("perf_event_paranoid");
}

fn an_exit_or_a_signal_ends_the_watch_of_a_process() {
    for is_signalled in [false, true] {
        let folder = Folder::new();
        let worker = Worker::start(&folder);
        let options = format!(
            "stat -x, -I 10 -e page-faults -o saved -p {}",
            worker.0.id()
        );
        let mut stat = pmcount(&folder, &options)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(stat.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let first = lines.next();
        if is_signalled {
            // SAFETY: takes no pointer.
            unsafe { libc::kill(stat.id() as i32, libc::SIGTERM) };
        } else {
            folder.write("orders", "sh -c :; exit\n");
        }
        let faults = first
            .into_iter()
            .chain(lines)
            .map(|it| fields(&it)[1].parse::<u64>().unwrap());
        let faults: u64 = faults.sum();
        assert!(
            stat.wait().unwrap().success() && (is_signalled || faults > 20),
            "{faults}"
        );
        assert_eq!(saved_count(&folder), faults);
    }
}

fn saved_count(folder: &Folder) -> u64 {
    let saved = std::fs::read(folder.path("saved")).unwrap();
    let saved: serde_json::Value = serde_json::from_slice(&saved).unwrap();
    saved["events"][0]["min"].as_u64().unwrap()
}

fn intervals_add_up_to_the_total() {
    let folder = Folder::new();
    let work = "for i in 1 2 3 4 5 6; do sleep 0.05; done";
    let printed = script(&folder, "-x, -I 20 -e page-faults -o saved", work)
        .exits(0)
        .stdout;
    let lines = Vec::from_iter(printed.lines().map(fields));
    let stamps = lines.iter().map(|it| it[0].parse::<f64>().unwrap());
    assert!(lines.len() > 1 && stamps.is_sorted(), "{printed}");
    let faults = lines.iter().map(|it| it[1].parse::<u64>().unwrap());
    assert_eq!(faults.sum::<u64>(), saved_count(&folder));
    let text = script(&folder, "-I 1000", ":").exits(0);
    assert_eq!(text.row("seconds"), ["seconds", "count", "event"]);
    assert!(!text.prints("page-faults:u").stdout.contains("peak-memory"));
}

fn csv_has_the_fields_of_perf() {
    for options in [
        "-e page-faults:u",
        "-r 3 -e page-faults:u",
        "-I 5000 -e task-clock",
    ] {
        // With -I, perf may print nothing for a command that ends at once.
        let [ours, theirs] = by_both(&Folder::new(), options, "echo chatter; sleep 0.2");
        // The last two are a metric, and ours are not perf's.
        let shape = |fields: &[String]| {
            let fields = fields[..fields.len() - 2].iter();
            let plain =
                fields.map(|it| it.replace(|it: char| it.is_ascii_digit() || it == ' ', ""));
            Vec::from_iter(plain.map(|it| it.replace("task-clock:u", "task-clock")))
        };
        assert_eq!(shape(&ours), shape(&theirs), "{ours:?}, {theirs:?}");
    }
    let quoted = script(&Folder::new(), "-x: -e faults", "echo chatter").exits(0);
    assert_eq!(
        quoted
            .prints("::\"page-faults:u\":")
            .notes("chatter")
            .stdout
            .lines()
            .count(),
        1
    );
}

fn details_that_are_absent_are_named() {
    let notes = |options| {
        script(&Folder::new(), options, ":")
            .exits(0)
            .prints("page-faults")
            .stderr
    };
    let (once, twice) = (notes("-d -e page-faults"), notes("-dd"));
    assert!(
        once.contains("LLC-load-misses:u (no PMU)") && !once.contains("TLB"),
        "{once}"
    );
    assert!(twice.contains("iTLB-load-misses:u (no PMU)"), "{twice}");
}

fn options_that_do_not_go_together_are_refused() {
    for (arguments, status, reason) in [
        ("", 2, "COMMAND"),
        ("-a -p 1", 2, "cannot be used with"),
        ("-a -r 2", 2, "COMMAND"),
        ("-a --pin", 2, "COMMAND"),
        ("-a --cpu 0 true", 1, "does not narrow"),
        ("-p one", 2, "process ids"),
        ("-p 4000000000", 1, "does not exist"),
        ("-I 0 true", 2, "--interval-print"),
        ("-I 10 -r 2 true", 2, "cannot be used with"),
        ("-x, --json true", 2, "cannot be used with"),
        ("-x, -o - true", 1, "give a file"),
        (
            "-a -e instructions-translated",
            1,
            "only for a whole command",
        ),
        ("-d -e instructions-translated true", 1, "-d cannot go"),
    ] {
        run(&Folder::new(), &format!("stat {arguments}"))
            .exits(status)
            .notes(reason);
    }
}
