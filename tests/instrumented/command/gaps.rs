//! What cannot be translated is refused before it starts, or runs natively and is named.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use support::folder::Run;
use support::{Test, tests};

use super::rig::Rig;

pub fn tests() -> Vec<Test> {
    tests![
        a_debugger_works_and_is_named,
        a_sandbox_works_and_is_named: SeccompFilters,
        a_request_for_a_shadow_stack_is_named,
        a_sandbox_that_forbids_tracing_is_refused: SeccompFilters + Root,
        a_set_uid_program_keeps_its_rights: Root,
        a_32_bit_program_runs_natively,
        an_incomplete_count_does_not_pass_the_gate,
    ]
}

fn a_debugger_works_and_is_named() {
    Rig::with_guest("")
        .count_as_native("./guest debugger")
        .assert_lacks("`guest` is traced by a debugger");
}

fn a_sandbox_works_and_is_named() {
    Rig::with_guest("")
        .count_as_native("./guest sandbox")
        .assert_lacks("seccomp sandbox");
}

fn a_request_for_a_shadow_stack_is_named() {
    Rig::with_guest("")
        .count_as_native("./guest shadow")
        .assert_lacks("turns on a shadow stack");
}

fn a_sandbox_that_forbids_tracing_is_refused() {
    let rig = Rig::with_guest("");
    let line = "./guest sandbox pmcount stat -e instructions-translated:u touch ran";
    Run::of(&mut rig.command(line))
        .exits(1)
        .notes("`ptrace` failed");
    assert!(!rig.0.path("ran").exists());
}

fn a_set_uid_program_keeps_its_rights() {
    let rig = Rig::new();
    let program = rig.0.path("id");
    fs::copy("/usr/bin/id", &program).unwrap();
    chown(&program, Some(4321), None).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
    let refused = Run::of(&mut rig.stat("", "./id -u"))
        .exits(1)
        .notes("set-uid");
    assert_eq!(refused.stdout, "");
    rig.count_as_native("env ./id -u")
        .assert_lacks("`./id` is set-uid");
}

fn a_32_bit_program_runs_natively() {
    let rig = Rig::new();
    let exits_with_5 = ".globl _start\n_start: mov $1, %eax\nmov $5, %ebx\nint $0x80\n";
    rig.build("old", ("old.s", exits_with_5), "-m32 -nostdlib -static");
    Run::of(&mut rig.stat("", "./old")).exits(1).notes("32-bit");
    let counted = rig
        .count_as_native("env ./old")
        .assert_lacks("`old` runs 32-bit code");
    assert_eq!(counted.status.code(), Some(5));
}

fn an_incomplete_count_does_not_pass_the_gate() {
    let rig = Rig::with_guest("");
    Run::of(&mut rig.stat("-o old.json", "./guest spin")).exits(0);
    Run::of(&mut rig.stat("-o new.json", "./guest debugger")).exits(0);
    let gate = Run::of(&mut rig.command("pmcount diff old.json new.json --max-increase 1%"));
    assert!(
        gate.status != Some(0) && format!("{gate:?}").contains("could not be translated"),
        "{gate:?}"
    );
}
