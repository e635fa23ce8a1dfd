//! Each finding on a machine that has it, and on one that has not.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use serde_json::Value;
use simulator::{AMD, Disturbance, INTEL, Machine, Quantity};
use support::doctor::Report;
use support::process::deny_syscall;
use support::{Test, host_trial};

/// The topics that doctor reads from /proc and /sys.
const TOPICS_FROM_FILES: [&str; 6] = [
    "nmi_watchdog",
    "governor",
    "turbo",
    "smt",
    "isolated_cpus",
    "aslr",
];

const CPU: &str = "/sys/devices/system/cpu";

fn doctor(arguments: &[&str]) -> Command {
    support::doctor::command(env!("CARGO_BIN_EXE_pmcount"), arguments)
}

fn output_of(machine: &Machine, command: Command) -> String {
    let outcome = machine.run(command).unwrap();
    assert!(
        outcome.status.success() && outcome.stderr.is_empty(),
        "{outcome:?}"
    );
    outcome.stdout
}

fn diagnose(machine: Machine) -> Report {
    Report::parse(&output_of(&machine, doctor(&["--json"])))
}

/// A machine whose diagnosis is quick, as it has no loops to run.
fn without_pmu() -> Machine {
    Machine::intel_skylake().open_errno(Errno::ENOENT)
}

fn with_cpu_files(machine: Machine, files: &[(&str, &str)]) -> Machine {
    files.iter().fold(machine, |machine, (path, text)| {
        machine.file(&format!("{CPU}/{path}"), text)
    })
}

fn paths(report: &Report) -> &[Value] {
    report.0["paths"].as_array().unwrap()
}

fn errors(path: &Value) -> Vec<i64> {
    let loops = path["loops"].as_array().unwrap().iter();
    loops
        .map(|known| known["worst_error"].as_i64().unwrap())
        .collect()
}

fn subtraction_removes_the_error_of_interrupts() {
    let report = diagnose(Machine::intel_skylake().every(61, Disturbance::Interrupt));
    report
        .finds("cpu", "fine", "Skylake")
        .finds("guest", "fine", "bare metal")
        .finds("registers", "fine", "4, by trial")
        .finds("user_reads", "fine", "on")
        .finds("fence", "fine", "cpuid")
        .finds("irq_event", "fine", "r01cb, listed")
        .finds("spec_lock_map", "not_applicable", "Zen")
        .finds("nmi_watchdog", "fine", "off")
        .concludes("instructions-minus-irqs:u was exact");
    let [plain, minus, read, ioctl] = paths(&report) else {
        panic!("{:#}", report.0);
    };
    assert_eq!(
        [plain, minus, read, ioctl].map(|path| &path["path"]),
        ["rdpmc", "rdpmc", "read", "ioctl"]
    );
    assert!(errors(plain)[0] > 0, "{plain:#}");
    assert_eq!(errors(minus).into_iter().map(i64::abs).max(), Some(0));
    let bracket = minus["bracket_instructions"].as_u64().unwrap();
    assert!(bracket > plain["bracket_instructions"].as_u64().unwrap());
    assert_eq!(minus["good_to_5_percent"], bracket * 20);
    assert_eq!(minus["good_to_1_percent"], bracket * 100);
}

fn a_zen_with_spec_lock_map_and_the_watchdog() {
    diagnose(Machine::amd_zen2().spec_lock_map(true).watchdog(true))
        .finds("spec_lock_map", "problem", "wrmsr -a 0xc0011020")
        .finds("nmi_watchdog", "problem", "sysctl kernel.nmi_watchdog=0")
        .finds("registers", "fine", "5, by trial")
        .concludes("atomics");
}

fn a_zen_with_user_reads_off() {
    let report = diagnose(Machine::amd_zen2().user_reads(false));
    report
        .finds("user_reads", "problem", "/rdpmc")
        .finds("fence", "not_applicable", "user space")
        .finds("spec_lock_map", "fine", "off")
        .finds("registers", "fine", "6, by trial");
    assert_eq!(paths(&report)[0]["path"], "reader_syscall");
}

fn a_zen_4_guest() {
    diagnose(Machine::model(AMD, 0x19, 0x11).guest(true))
        .finds("guest", "fine", "hypervisor")
        .finds("fence", "fine", "mfence")
        .finds("spec_lock_map", "unknown", "does not document")
        .concludes("AMD guest");
}

fn a_hybrid_cpu_lists_its_core_types() {
    let machine = Machine::intel_alder_lake().raw_event(0x01cb, Quantity::Nothing);
    let report = diagnose(machine.randomly(300, Disturbance::Interrupt));
    report
        .finds("pmu", "fine", "cpu_atom")
        .finds("irq_event", "unknown", "r01cb");
    assert_eq!(report.0["pmus"][0]["name"], "cpu_core");
    assert_eq!(report.0["pmus"][0]["free_registers"], 8);
    assert_eq!(report.0["verdict"]["instructions_minus_irqs"], false);
}

fn a_counter_that_overcounts_is_not_trusted() {
    let silvermont = Machine::model(INTEL, 6, 0x37).every(7, Disturbance::Interrupt);
    let text = output_of(&silvermont, doctor(&[]));
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "IRQ event n/a",
        "not reached not reached",
        "without subtraction +",
        "Do not trust instruction counts",
    ] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

fn a_stuck_counter_is_a_problem() {
    let report = diagnose(
        Machine::intel_skylake()
            .guest(true)
            .stuck_instructions(true),
    );
    report
        .finds("pmu", "problem", "does not move")
        .finds("pmu", "problem", "pmu=on")
        .finds("registers", "unknown", "cannot be tried")
        .concludes("no hardware events");
    assert!(paths(&report).is_empty());
}

fn a_dead_irq_event_is_a_problem() {
    // The rarer interrupts escape the short trial that a handle makes.
    for period in [700, 9_000] {
        let machine = Machine::intel_skylake().raw_event(0x01cb, Quantity::Nothing);
        let report = diagnose(machine.every(period, Disturbance::Interrupt));
        report
            .finds("irq_event", "problem", "r01cb opens, but")
            .concludes("nothing is subtracted");
        assert_eq!(report.0["verdict"]["instructions_minus_irqs"], false);
    }
}

fn paranoid_3_has_its_sysctl() {
    let machine = Machine::intel_skylake().file("/proc/sys/kernel/perf_event_paranoid", "3");
    let mut command = doctor(&["--json"]);
    // SAFETY: the closure makes two system calls.
    unsafe {
        command.pre_exec(|| {
            deny_syscall(libc::SYS_perf_event_open, libc::EACCES);
            Ok(())
        })
    };
    Report::parse(&output_of(&machine, command))
        .finds(
            "permissions",
            "problem",
            "sysctl kernel.perf_event_paranoid=2",
        )
        .finds("pmu", "unknown", "permission")
        .concludes("No perf event");
}

fn a_noisy_desktop_gets_a_fix_for_each_setting() {
    let files = [
        ("online", "0-3"),
        ("cpu0/cpufreq/scaling_governor", "performance"),
        ("cpu1/cpufreq/scaling_governor", "powersave"),
        ("cpu2/cpufreq/scaling_governor", "powersave"),
        ("cpu3/cpufreq/scaling_governor", "performance"),
        ("cpu3/topology/thread_siblings_list", "1,3"),
        ("intel_pstate/no_turbo", "0"),
        ("smt/active", "1"),
        ("isolated", ""),
    ];
    let machine =
        with_cpu_files(without_pmu(), &files).file("/proc/sys/kernel/randomize_va_space", "2");
    diagnose(machine.file("/proc/self/personality", "00000000"))
        .finds("governor", "problem", "powersave on CPUs 1-2")
        .finds(
            "turbo",
            "problem",
            &format!("echo 1 | sudo tee {CPU}/intel_pstate/no_turbo"),
        )
        .finds("smt", "problem", "smt/control")
        .finds("isolated_cpus", "problem", "isolcpus=1,3")
        .finds("aslr", "problem", "pmcount run")
        .concludes("see governor, turbo, SMT, isolated CPUs");
}

fn a_tuned_machine_is_fine() {
    let files = [
        ("online", "0-1"),
        ("cpu0/cpufreq/scaling_governor", "performance"),
        ("cpu1/cpufreq/scaling_governor", "performance"),
        ("intel_pstate/no_turbo", "1"),
        ("smt/active", "0"),
        ("isolated", "1"),
    ];
    diagnose(with_cpu_files(without_pmu(), &files).file("/proc/self/personality", "00040000"))
        .finds("isolated_cpus", "fine", "1")
        .finds("aslr", "fine", "off")
        .concludes("set up for steady");
}

fn garbage_in_files_is_unknown_and_inert() {
    let settings = [
        "perf_event_paranoid",
        "nmi_watchdog",
        "randomize_va_space",
        "osrelease",
    ];
    let files = ["online", "intel_pstate/no_turbo", "smt/active", "isolated"];
    for garbage in ["\u{1b}[2J\0語", "0-99999999999", &"9".repeat(200_000)] {
        let machine = with_cpu_files(without_pmu(), &files.map(|path| (path, garbage)));
        let machine = machine
            .file("/proc/self/personality", garbage)
            .file("/proc/cpuinfo", garbage);
        let machine = settings.iter().fold(machine, |machine, name| {
            machine.file(&format!("/proc/sys/kernel/{name}"), garbage)
        });
        let text = output_of(&machine, doctor(&[]));
        assert!(
            !text.contains(['\u{1b}', '\0']) && text.len() < 4_000,
            "{text:?}"
        );
        let report = diagnose(machine);
        for topic in TOPICS_FROM_FILES {
            report.finds(topic, "unknown", "unexpected text in /");
        }
        assert!(report.0["permissions"]["paranoid"].is_null());
    }
}

/// Runs a program in a mount namespace of its own, where /proc and /sys are empty.
fn with_empty_proc_and_sys(program: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    let script = r#"mount -t tmpfs none /sys && mount -t tmpfs none /proc && exec "$@""#;
    command
        .args(["--map-root-user", "--mount", "sh", "-c", script, "sh"])
        .args(program);
    command
}

fn missing_files_are_unknown() {
    let program = [env!("CARGO_BIN_EXE_pmcount"), "doctor", "--json"];
    let output = with_empty_proc_and_sys(&program).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report = Report::parse(&String::from_utf8(output.stdout).unwrap());
    for topic in TOPICS_FROM_FILES {
        report.finds(topic, "unknown", "there is no /");
    }
    assert!(report.0["system"]["kernel"].is_null());
}

pub fn tests() -> Vec<Test> {
    macro_rules! trials {
        ($($body:ident),* $(,)?) => { vec![$(host_trial(stringify!($body), $body).release_only()),*] };
    }
    let mut trials = trials![
        subtraction_removes_the_error_of_interrupts,
        a_zen_with_spec_lock_map_and_the_watchdog,
        a_zen_with_user_reads_off,
        a_zen_4_guest,
        a_hybrid_cpu_lists_its_core_types,
        a_counter_that_overcounts_is_not_trusted,
        a_stuck_counter_is_a_problem,
        paranoid_3_has_its_sysctl,
        a_noisy_desktop_gets_a_fix_for_each_setting,
        a_tuned_machine_is_fine,
        garbage_in_files_is_unknown_and_inert,
    ];
    trials.push(host_trial(
        "a_dead_irq_event_is_a_problem",
        a_dead_irq_event_is_a_problem,
    ));
    let can_hide = with_empty_proc_and_sys(&["true"])
        .output()
        .is_ok_and(|output| output.status.success());
    trials.push(
        host_trial("missing_files_are_unknown", missing_files_are_unknown)
            .ignored_if(!can_hide, "needs unshare(1) and a mount namespace"),
    );
    trials
}
