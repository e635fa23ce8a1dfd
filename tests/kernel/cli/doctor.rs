//! This machine as it is, and with perf events taken away.

use std::fs;
use std::process::Command;

use support::doctor::Report;
use support::needs::Need;
use support::process::{deny_syscall, limit_descriptors};
use support::{Test, tests};

fn doctor(arguments: &[&str]) -> Command {
    support::doctor::command(env!("CARGO_BIN_EXE_pmcount"), arguments)
}

pub fn tests() -> Vec<Test> {
    tests![
        permissions_agree_with_the_kernel,
        json_has_versions_and_nothing_private,
        no_pmu_is_a_problem_and_translation_is_the_way_out: NoPmu + X86,
        a_pmu_counts_known_loops: Pmu + X86,
        the_text_fits_a_screen_and_ends_in_a_verdict,
        a_seccomp_filter_is_named: SeccompFilters,
        a_sandbox_without_perf_events_gets_a_diagnosis: SeccompFilters,
        translation_is_offered_under_a_seccomp_filter: SeccompFilters + X86,
        few_descriptors_are_enough,
        a_hosted_runner_is_told_what_works_there: NoPmu + X86,
        an_emulator_gets_a_diagnosis: QemuUser,
    ]
}

fn output_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn diagnose() -> Report {
    Report::parse(&output_of(doctor(&["--json"])))
}

fn setting(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}"))
        .unwrap()
        .trim()
        .to_owned()
}

fn permissions_agree_with_the_kernel() {
    let report = diagnose();
    let permissions = &report.0["permissions"];
    assert_eq!(
        permissions["paranoid"].to_string(),
        setting("perf_event_paranoid")
    );
    assert_eq!(
        permissions["kernel_mode"],
        Need::KernelMode.unmet().is_none()
    );
    assert_eq!(permissions["whole_cpus"], Need::WholeCpu.unmet().is_none());
    report.finds("permissions", "fine", "counts user");
}

fn json_has_versions_and_nothing_private() {
    let mut command = doctor(&["--json"]);
    command.envs(["USER", "HOME", "HOSTNAME"].map(|name| (name, "a-private-word")));
    let json = output_of(command);
    let system = &Report::parse(&json).0["system"];
    assert_eq!(system["pmcount"], env!("CARGO_PKG_VERSION"));
    assert_eq!(system["kernel"], setting("osrelease"));
    for private in ["a-private-word", env!("CARGO_MANIFEST_DIR")] {
        assert!(!json.contains(private), "{private} in {json}");
    }
}

fn no_pmu_is_a_problem_and_translation_is_the_way_out() {
    let report = diagnose();
    report
        .finds("pmu", "problem", "no hardware counters")
        .finds("registers", "not_applicable", "no PMU")
        .finds("translation", "fine", "exact")
        .finds("stepping", "fine", "exact")
        .concludes("no hardware events")
        .concludes("instructions-translated:u");
    assert_eq!(report.0["verdict"]["instructions_translated"], true);
    assert!(report.0["stepped_nanoseconds_per_instruction"].as_u64() > Some(0));
    assert_eq!(report.0["paths"], serde_json::json!([]));
}

fn a_pmu_counts_known_loops() {
    let report = diagnose();
    report.finds("registers", "fine", "by trial");
    assert!(
        report.0["paths"][0]["good_to_5_percent"].is_u64(),
        "{:#}",
        report.0
    );
}

fn the_text_fits_a_screen_and_ends_in_a_verdict() {
    let text = output_of(doctor(&[]));
    assert!(text.lines().count() <= 50, "{text}");
    assert_eq!(
        text.matches(" PROBLEM ").count(),
        text.matches(" fix: ").count()
    );
    assert!(
        text.rsplit("\n\n")
            .next()
            .unwrap()
            .starts_with("Verdict: This machine counts"),
        "{text}"
    );
}

fn a_seccomp_filter_is_named() {
    deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    diagnose()
        .finds("permissions", "problem", "--cap-add PERFMON")
        .finds("pmu", "unknown", "permission")
        .concludes("No perf event can be counted");
}

fn a_sandbox_without_perf_events_gets_a_diagnosis() {
    deny_syscall(libc::SYS_perf_event_open, libc::ENODEV);
    diagnose()
        .finds("permissions", "not_applicable", "no perf events")
        .concludes("No perf event can be counted");
}

fn translation_is_offered_under_a_seccomp_filter() {
    deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    diagnose()
        .finds("translation", "fine", "exact")
        .concludes("instructions-translated:u");
}

fn few_descriptors_are_enough() {
    let mut command = doctor(&["--json"]);
    // SAFETY: the closure makes two system calls.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, || {
            limit_descriptors(8);
            Ok(())
        })
    };
    Report::parse(&output_of(command)).finds("permissions", "fine", "counts user");
}

fn a_hosted_runner_is_told_what_works_there() {
    let text = output_of(doctor(&[]));
    let advice = text.rsplit("\n\n").nth(1).unwrap();
    assert!(
        advice.starts_with("In CI:") && advice.contains("instructions-translated:u"),
        "{text}"
    );
    for out_of_reach in ["grub", "qemu-system", "reboot", "dmesg"] {
        assert!(!advice.contains(out_of_reach), "{text}");
    }
}

fn an_emulator_gets_a_diagnosis() {
    let native = doctor(&["--json"]);
    let mut command = Command::new("qemu-x86_64");
    command.arg(native.get_program()).args(native.get_args());
    Report::parse(&output_of(command)).finds("translation", "fine", "exact");
}
