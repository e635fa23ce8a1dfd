//! The kernel treats the command as it would alone, and nothing that it does makes a copy stale.

use support::{Test, tests};

use super::rig::Rig;

pub fn tests() -> Vec<Test> {
    tests![
        ignored_signals_cut_no_call_short,
        a_timer_that_is_faster_than_the_supervisor_starves_nothing,
        the_cache_leaves_room_under_a_limit_on_addresses,
        the_cache_is_not_locked_with_the_programs_memory,
        another_ipc_namespace_is_counted: Root,
        a_process_that_may_not_make_code_is_counted: DenyWriteExecute,
        code_that_the_kernel_changes_is_never_run_stale: Root,
        user_dispatch_goes_by_the_programs_own_addresses: UserDispatch,
        execute_only_code_has_the_counts_of_readable_code,
        the_alignment_check_may_be_on,
        random_files_repeat_and_behave_as_they_do_alone: SeccompFilters,
    ]
}

fn rig() -> Rig {
    let rig = Rig::new();
    rig.build("kernel", ("kernel.c", include_str!("kernel.c")), "");
    rig
}

#[track_caller]
fn assert_as_alone(rig: &Rig, line: &str) -> [u64; 2] {
    let counted = rig.count_as_native(line).assert_whole();
    assert!(counted.status.success(), "{}", counted.stderr);
    counted.totals()
}

fn ignored_signals_cut_no_call_short() {
    let rig = rig();
    assert_as_alone(&rig, "./kernel ignored");
    let [alone, clocked] = ["", "pmcount run --clock instructions-translated:u --"].map(|runner| {
        rig.command(&format!("{runner} ./kernel ignored"))
            .output()
            .unwrap()
    });
    assert_eq!(clocked.stdout, alone.stdout, "{clocked:?}");
}

fn a_timer_that_is_faster_than_the_supervisor_starves_nothing() {
    assert_as_alone(&rig(), "./kernel timer");
}

fn the_cache_leaves_room_under_a_limit_on_addresses() {
    let rig = rig();
    let counted = rig.count("", "./kernel address_limit").assert_whole();
    assert_eq!(counted.stdout, b"1\nthread: 2.5\n");
    // Here pmcount has the limit too.
    let stat = "pmcount stat -e instructions-translated:u -- ./kernel address_limit";
    let output = (rig
        .command(&format!("prlimit --as=307200000 {stat}"))
        .output())
    .unwrap();
    let is_whole = !String::from_utf8_lossy(&output.stderr).contains("incomplete");
    assert!(
        is_whole && output.stdout.starts_with(&counted.stdout),
        "{output:?}"
    );
}

fn the_cache_is_not_locked_with_the_programs_memory() {
    assert_as_alone(&rig(), "./kernel locked");
}

fn another_ipc_namespace_is_counted() {
    assert_as_alone(&Rig::new(), "unshare --ipc echo inside");
}

fn a_process_that_may_not_make_code_is_counted() {
    assert_as_alone(&rig(), "./kernel no_new_code echo executed");
}

fn code_that_the_kernel_changes_is_never_run_stale() {
    let rig = rig();
    for file in ["written", "patched"] {
        rig.0.write(file, b"\xb8\x01\0\0\0\xc3");
    }
    assert_as_alone(&rig, "./kernel proc_mem");
    assert_as_alone(&rig, "./kernel files");
}

fn user_dispatch_goes_by_the_programs_own_addresses() {
    assert_as_alone(&rig(), "./kernel dispatch");
}

fn execute_only_code_has_the_counts_of_readable_code() {
    let rig = rig();
    let count = |access| assert_as_alone(&rig, &format!("./kernel execute_only {access}"));
    assert_eq!(
        count(libc::PROT_EXEC),
        count(libc::PROT_READ | libc::PROT_EXEC)
    );
}

fn the_alignment_check_may_be_on() {
    assert_as_alone(&rig(), "./kernel alignment");
}

fn random_files_repeat_and_behave_as_they_do_alone() {
    let rig = rig();
    let [first, second, real] = ["--portable", "--portable", ""].map(|options| {
        let counted = rig.count(options, "./kernel random_files").assert_whole();
        assert!(counted.status.success(), "{}", counted.stderr);
        counted.stdout
    });
    assert!(first == second && first != real);
}
