//! What the command inherits, and how `run` stands in for it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use support::folder::Run;
use support::process::{allowed_cpus, deny_syscall};
use support::{Test, tests};

use super::programs::{run, steadied};

pub fn tests() -> Vec<Test> {
    tests![
        aslr_is_off_unless_kept: Personality,
        jemalloc_keeps_the_users_settings,
        pins_only_on_request: TwoCpus,
        priority_is_as_reported,
        refusals_do_not_stop_the_run: SeccompFilters,
        a_personality_call_that_only_pretends_is_refused: SeccompFilters,
        streams_and_status_are_the_commands,
        dies_of_the_commands_signal,
        forwards_signals,
        an_ignored_signal_stays_ignored,
        a_command_that_cannot_start_is_an_error,
    ]
}

fn aslr_is_off_unless_kept() {
    let script = "cat /proc/self/personality";
    run("", script)
        .exits(0)
        .prints("00040000")
        .notes("note: ASLR off: applied");
    run("--keep-aslr", script).prints("00000000");
    run("", &format!("pmcount run -- {script}"))
        .exits(0)
        .prints("00040000");
}

fn jemalloc_keeps_the_users_settings() {
    let script = "echo \"$MALLOC_CONF|$_RJEM_MALLOC_CONF|\"";
    let ours = "dirty_decay_ms:0,muzzy_decay_ms:0";
    let with = |own| Run::of(steadied("", script).env("MALLOC_CONF", own));
    run("", script)
        .prints(&format!("{ours}|{ours}|"))
        .notes("timed purge off: applied");
    with("narenas:1").prints(&format!("{ours},narenas:1|{ours}|"));
    with("dirty_decay_ms:500")
        .prints("muzzy_decay_ms:0,dirty_decay_ms:500|")
        .notes("warning: jemalloc's timed purge off: refused: MALLOC_CONF sets a decay time");
    assert_eq!(with(ours).stdout, format!("{ours}|{ours}|\n"));
    assert_eq!(run("--keep-purge", script).stdout, "||\n");
}

fn pins_only_on_request() {
    let cpus = |options| {
        run(
            options,
            "grep Cpus_allowed_list /proc/self/status | cut -f2",
        )
    };
    assert!(cpus("").stdout.contains(['-', ',']));
    let pinned = cpus("--pin");
    let cpu: u32 = pinned.stdout.trim().parse().unwrap();
    pinned.notes(&format!("pinning: applied (CPU {cpu})"));
    let second = allowed_cpus()[1];
    let chosen = format!("--cpu {second}");
    assert_eq!(cpus(&chosen).stdout, format!("{second}\n"));
    cpus("--cpu 99999")
        .exits(0)
        .notes("pinning: refused: CPU 99999 is absent");
}

fn priority_is_as_reported() {
    let policy = run("--realtime --pin", "cut -d' ' -f41 /proc/self/stat").exits(0);
    match policy.stdout.trim().parse().unwrap() {
        libc::SCHED_RR => policy.notes("real-time priority: applied"),
        _ => policy.notes("real-time priority: refused: it needs CAP_SYS_NICE"),
    };
}

fn refusals_do_not_stop_the_run() {
    use libc::{SYS_personality, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_seccomp};
    for call in [
        SYS_personality,
        SYS_sched_setaffinity,
        SYS_sched_setscheduler,
        SYS_seccomp,
    ] {
        deny_syscall(call, libc::EPERM);
    }
    let refused = run(
        "-q --pin --realtime --fixed-random",
        "probe distinct; exit 7",
    )
    .exits(7)
    .notes("ASLR off: refused: personality failed: Operation not permitted")
    .notes("fixed getrandom: refused: seccomp failed")
    .notes("pinning: refused: sched_setaffinity failed")
    .notes("real-time priority: refused");
    assert_eq!(
        (refused.stdout.as_str(), refused.stderr.lines().count()),
        ("500\n", 4)
    );
}

fn a_personality_call_that_only_pretends_is_refused() {
    deny_syscall(libc::SYS_personality, 0);
    run("", "true")
        .exits(0)
        .notes("ASLR off: refused: the call succeeded but changed nothing");
}

fn streams_and_status_are_the_commands() {
    let mut command = steadied("-q --keep-aslr", "cat; echo oops >&2; exit 42");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"in\xff"[..], &b"oops\n"[..])
    );

    let list = "ls /proc/self/fd";
    let plain = Run::of(Command::new("sh").args(["-c", list]));
    assert_eq!(run("--fixed-random", list).stdout, plain.stdout);
}

fn dies_of_the_commands_signal() {
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE, libc::SIGSEGV] {
        let script = format!("ulimit -c 0; kill -{signal} $$");
        let status = steadied("--fixed-random", &script).output().unwrap().status;
        assert_eq!(
            (status.signal(), status.core_dumped()),
            (Some(signal), false)
        );
    }
}

fn forwards_signals() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGUSR1] {
        // SAFETY: the default action needs no handler. A background job starts with SIGINT ignored.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        let script =
            format!("trap 'exit 9' {signal}; echo; for i in $(seq 500); do sleep 0.02; done");
        let mut command = steadied("", &script);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        // SAFETY: takes no pointer.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().code(), Some(9));
    }
}

fn an_ignored_signal_stays_ignored() {
    // SAFETY: ignoring needs no handler.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    run("", "kill -HUP $$ $PPID; echo alive")
        .exits(0)
        .prints("alive");
}

fn a_command_that_cannot_start_is_an_error() {
    let start = |command: &[&str]| {
        let mut pmcount = Command::new("sh");
        // A folder that this user cannot search would turn "not found" into "permission denied".
        let script = "own=$(command -v pmcount); PATH=/bin exec $own run --fixed-random -- \"$@\"";
        Run::of(pmcount.args(["-c", script, "sh"]).args(command))
    };
    start(&["no-such\x1b"])
        .exits(1)
        .notes("cannot run `no-such\\u{1b}`: command not found");
    start(&["/dev/null"])
        .exits(1)
        .notes("cannot run `/dev/null`: Permission denied");
    start(&[]).exits(2).notes("<COMMAND>");
}
