//! Copies are discarded with their code, and serve a later process only if it has the same.

use support::folder::Run;
use support::{Test, tests};

use super::rig::Rig;

pub fn tests() -> Vec<Test> {
    tests![
        generated_code_counts_alike_whether_it_is_sealed_or_checked,
        no_way_leads_into_a_page_that_has_changed,
        libraries_that_come_and_go_keep_their_own_counts,
        each_run_of_a_program_counts_as_its_first,
        a_program_that_is_written_over_between_its_runs_is_not_run_stale,
        a_library_that_only_an_earlier_run_loaded_cannot_be_called,
        a_crowd_of_threads_is_counted_whole,
        threads_that_share_caches_are_counted_whole,
        code_whose_protection_keeps_flipping_is_never_run_stale,
        hot_writable_code_is_never_run_stale,
        hot_writable_code_is_guarded_and_counts_alike: Root + WriteFaults,
        returns_that_keep_missing_are_counted_exactly,
        processes_beyond_the_last_guard_are_checked: Root + WriteFaults,
        the_kernel_does_not_notice_a_guard: Root + WriteFaults,
        a_command_has_a_call_tree,
    ]
}

/// What the function `count_down` runs.
const COUNT_DOWN: u64 = 202;

fn rig() -> Rig {
    let rig = Rig::new();
    rig.build("changing", ("changing.c", include_str!("changing.c")), "");
    for (name, value) in [("first", 1), ("second", 2)] {
        let source = format!("long {name}(void) {{ return {value}; }}");
        rig.build(&format!("{name}.so"), ("library.c", &source), "-shared");
    }
    rig
}

fn generated_code_counts_alike_whether_it_is_sealed_or_checked() {
    let rig = rig();
    let sealed = libc::PROT_READ | libc::PROT_EXEC;
    let [sealed, checked] = [sealed, sealed | libc::PROT_WRITE].map(|protection| {
        let counted =
            (rig.count_as_native(&format!("./changing rewritten {protection}"))).assert_whole();
        assert!(counted.status.success());
        (counted.totals(), counted.in_function("[generated code]"))
    });
    assert!(
        sealed == checked && sealed.1 > 10_000,
        "{sealed:?} {checked:?}"
    );
}

fn no_way_leads_into_a_page_that_has_changed() {
    let counted = rig().count_as_native("./changing revoked").assert_whole();
    assert_eq!(counted.stdout, b"2\n3\n4\nfault\n0\n0\nfault\n7\n");
}

fn libraries_that_come_and_go_keep_their_own_counts() {
    let counted = rig().count_as_native("./changing reloaded").assert_whole();
    assert_eq!(counted.stdout, "1\nfault\n2\nfault\n".repeat(3).as_bytes());
    assert_eq!(
        ["first", "second"].map(|it| counted.in_function(it)),
        [6, 6]
    );
}

/// Each pmcount here starts with no copies, and keeps those of a run for the next.
fn each_run_of_a_program_counts_as_its_first() {
    let rig = rig();
    for events in [
        "instructions-translated:u",
        "cycles-modelled:u,allocations-translated:u",
    ] {
        let line = format!("pmcount stat -r 4 -e {events} -o runs.json -- sort changing.c");
        Run::of(&mut rig.command(&line)).exits(0);
        let saved = std::fs::read(rig.0.path("runs.json")).unwrap();
        let summary: pmcount::bench::Summary = serde_json::from_slice(&saved).unwrap();
        for event in summary.events() {
            assert!(
                event.min() == event.max() && event.min().is_some(),
                "{event:?}"
            );
        }
    }
    rig.0.write(
        "loop.sh",
        "for run in 1 2 3 4 5; do (./changing calls); done",
    );
    let counted = rig.count("", "sh loop.sh").assert_whole();
    assert_eq!(counted.in_function("count_down"), 5 * 10_003 * COUNT_DOWN);
}

fn a_program_that_is_written_over_between_its_runs_is_not_run_stale() {
    let rig = Rig::new();
    for status in [3, 4] {
        let source = format!("int main(void) {{ return {status}; }}");
        rig.build(&format!("exit{status}"), ("exit.c", &source), "");
    }
    rig.0.write(
        "swap.sh",
        "for new in exit3 exit4 exit3; do cp $new it; ./it; echo $?; done",
    );
    assert_eq!(
        rig.count("", "sh swap.sh").assert_whole().stdout,
        b"3\n4\n3\n"
    );
}

fn a_library_that_only_an_earlier_run_loaded_cannot_be_called() {
    let rig = rig();
    rig.0.write(
        "twice.sh",
        "./changing remembered; ./changing remembered; rm address",
    );
    assert_eq!(
        rig.count_as_native("sh twice.sh").assert_whole().stdout,
        b"1\nfault\n"
    );
}

fn a_crowd_of_threads_is_counted_whole() {
    let counted = rig().count("", "./changing crowd").assert_whole();
    assert_eq!(counted.in_function("count_down"), 600 * COUNT_DOWN);
}

fn threads_that_share_caches_are_counted_whole() {
    let counted = rig().count_as_native("./changing sleepers").assert_whole();
    assert_eq!(counted.in_function("count_down"), 150 * 8 * COUNT_DOWN);
}

fn code_whose_protection_keeps_flipping_is_never_run_stale() {
    let counted = rig().count_as_native("./changing flipped").assert_whole();
    assert_eq!(counted.stdout, b"-1\n2000\nfault\n0 wrong\n");
    assert_eq!(
        counted.in_function("[generated code]"),
        2 * (4000 + 500 + 1)
    );
}

fn hot_writable_code_is_never_run_stale() {
    let counted = rig()
        .count_as_native("./changing hot with-thread")
        .assert_whole();
    assert_eq!(
        counted.stdout,
        b"2\n2\n4\n1\n5\n6\nfault\n7\n8\n1\n1\nfault\n9\n"
    );
}

fn the_kernel_does_not_notice_a_guard() {
    let rig = rig();
    for way in ["zero", "random", "lock", "operation", "shared", "madvise"] {
        let counted = rig.count_as_native(&format!("./changing hot-for-the-kernel {way}"));
        assert!(counted.assert_whole().stdout.ends_with(b"6\n"), "{way}");
    }
}

fn returns_that_keep_missing_are_counted_exactly() {
    let counted = rig().count_as_native("./changing colliding").assert_whole();
    assert_eq!(counted.stdout, b"200000\n");
    assert_eq!(counted.in_function("[generated code]"), 7 * 100_000 + 2);
}

fn processes_beyond_the_last_guard_are_checked() {
    let counted = rig().count_as_native("./changing hot-crowd").assert_whole();
    assert_eq!(counted.stdout, b"40\n");
    assert!(counted.stderr.contains("16 guarded"), "{}", counted.stderr);
    assert_eq!(
        counted.in_function("[generated code]"),
        20 * (2 * 3_000_001 + 6)
    );
}

fn hot_writable_code_is_guarded_and_counts_alike() {
    hot_writable_code_is_never_run_stale();
    let counted = rig().count_as_native("./changing hot").assert_whole();
    assert!(
        counted.stderr.contains("10 times guarded"),
        "{}",
        counted.stderr
    );
    // Each call has 3 instructions after its turns, but for one that has 2 in all.
    let (turns, calls) = (14 * 3_000_000 + 8, 11 + 8);
    assert_eq!(
        counted.in_function("[generated code]"),
        2 * turns + 3 * calls + 2
    );
}

fn a_command_has_a_call_tree() {
    let rig = rig();
    let counted = rig.count("--calls", "./changing calls").assert_whole();
    let functions = counted.summary.events()[0].functions().unwrap();
    let [twice, meet, count_down] =
        ["twice", "meet", "count_down"].map(|it| functions.get(it).unwrap());
    assert_eq!(
        [twice, count_down].map(|it| it.calls()),
        [Some(5001), Some(10_003)]
    );
    assert_eq!(twice.inclusive(), Some(twice.count() + 10_002 * COUNT_DOWN));
    assert!(meet.inclusive() > Some(meet.count() + COUNT_DOWN));
    let main = functions.get("main").unwrap();
    assert!(main.inclusive() > twice.inclusive() && main.inclusive() < Some(functions.total()));

    for (line, remedy) in [
        (
            "pmcount stat --calls -e instructions-translated:u -- true",
            "-o",
        ),
        (
            "pmcount stat --calls -e branches-translated:u -o it.json -- true",
            "instructions-translated:u",
        ),
    ] {
        Run::of(&mut rig.command(line)).exits(1).notes(remedy);
    }
}
