//! `pmcount compare`. Its statistics have unit tests.

use std::fs;
use std::process::Command;

use support::folder::{Folder, Run};
use support::{Test, tests};

use super::program::{pmcount, run};

pub fn tests() -> Vec<Test> {
    tests![
        commands_take_turns_and_the_order_rotates,
        more_work_is_a_rise_and_the_forms_agree,
        a_shell_is_used_for_all_commands_or_none,
        all_commands_share_one_cpu,
        saved_results_feed_report_and_diff,
        a_failure_names_its_command_and_saves_nothing,
        translated_counts_are_exact_and_name_the_function: Translator + Compiler + Simulator,
        bad_requests_are_refused,
    ]
}

const LITTLE: &str = "sh -c :";
const MUCH: &str = "sh -c 'sh -c :; sh -c :; :'";

fn compare(folder: &Folder, options: &str, commands: &[&str]) -> Run {
    Run::of(pmcount(folder, &format!("compare {options}")).args(commands))
}

fn commands_take_turns_and_the_order_rotates() {
    let folder = Folder::new();
    let commands = ["printf a >> log", "printf b >> log", "printf c >> log"];
    let run = compare(&folder, "-r 3 --json", &commands).exits(0);
    assert_eq!(
        fs::read_to_string(folder.path("log")).unwrap(),
        "abcbcacababc"
    );
    assert!((0..3).all(|at| run.json()[at]["runs"] == 3));
    assert_eq!(run.stderr.matches("jemalloc").count(), 1);
}

fn more_work_is_a_rise_and_the_forms_agree() {
    let options = "-r 5 -e page-faults,dummy -n a|b -n much";
    let compare = |form| {
        compare(
            &Folder::new(),
            &format!("{options} {form}"),
            &[LITTLE, MUCH],
        )
        .exits(0)
    };
    let text = compare("-o /dev/stderr -q").prints("old: a|b\nnew: much\n");
    let saved: serde_json::Value = serde_json::from_str(&text.stderr).unwrap();
    let (row, change) = (text.row("page-faults:u"), &saved[1]["changes"][0]);
    let percent = change["percent"].as_f64().unwrap();
    assert!(percent > 100.0 && change["verdict"] == "higher", "{change}");
    assert_eq!([row[3], row[5]], [&format!("+{percent:.2}%"), "higher"]);
    assert_eq!(
        text.row("dummy:u")[1..],
        ["0", "0", "0", "always 0", "same"]
    );
    let markdown = compare("--markdown").prints("### From <code>a&#124;b</code> to `much`");
    markdown.prints("%** | ").prints("| higher |");
}

fn a_shell_is_used_for_all_commands_or_none() {
    let first = |options, commands: [&str; 2]| {
        let run = compare(&Folder::new(), &format!("--json -r 1 {options}"), &commands).exits(0);
        let is_noted = run.stderr.contains("needs a shell");
        (
            run.json()[0]["command"].as_str().unwrap().to_owned(),
            is_noted,
        )
    };
    assert_eq!(
        first("", [" echo  'a|b' ", "true"]),
        ("echo 'a|b'".into(), false)
    );
    assert_eq!(
        first("", ["true", "true | true"]),
        ("sh -c true".into(), true)
    );
    assert_eq!(
        first("-N", ["echo a|b", "true"]),
        ("echo 'a|b'".into(), false)
    );
    assert_eq!(
        first("-S /bin/sh", ["true", "true"]),
        ("/bin/sh -c true".into(), false)
    );
}

fn all_commands_share_one_cpu() {
    let show = "grep Cpus_allowed_list /proc/self/status";
    let run = compare(
        &Folder::new(),
        "-q -e faults -r 2 --pin --show-output",
        &[show; 3],
    )
    .exits(0);
    let lines = Vec::from_iter(run.stderr.lines());
    assert_eq!(lines, [lines[0]; 9]);
    run.prints(&format!("new: {show} #3"));
}

fn saved_results_feed_report_and_diff() {
    let folder = Folder::new();
    compare(&folder, "-r 2 -o both", &[LITTLE, MUCH]).exits(0);
    run(&folder, "report both")
        .exits(0)
        .prints(&format!("{MUCH}: 2 runs"))
        .prints("peak-memory");
    run(&folder, "diff both both -e page-faults --max-increase 0").exits(0);
    compare(&folder, "-r 2 -o old -o new", &[LITTLE, MUCH]).exits(0);
    run(&folder, "diff old new --max-increase 10%").exits(3);
    run(&folder, "diff new old -e page-faults --max-increase 10%").exits(0);
}

fn a_failure_names_its_command_and_saves_nothing() {
    let (folder, commands) = (Folder::with("out", "old"), ["true", "sh -c 'exit 7'"]);
    let stopped = compare(&folder, "-o out", &commands).exits(7);
    assert_eq!(
        stopped
            .notes("`sh -c 'exit 7'`: warm-up run 1 of 1 failed")
            .stdout,
        ""
    );
    assert_eq!(fs::read(folder.path("out")).unwrap(), b"old");
    let ignored = compare(&folder, "--ignore-failure -r 2 --markdown", &commands).exits(7);
    ignored.prints("2 of 2 runs failed");
    compare(&folder, "", &["true", "./missing"])
        .exits(1)
        .notes("`./missing`");
}

fn translated_counts_are_exact_and_name_the_function() {
    let source = ".globl _start\n.type _start,@function\n_start: call work; mov $60,%eax; xor %edi,%edi; syscall\n\
                  .size _start,.-_start\n.type work,@function\nwork: .fill NOPS,1,0x90; ret\n.size work,.-work\n";
    let folder = Folder::with("nops.S", source);
    for nops in [95, 96] {
        let flags = format!("-nostdlib -static -DNOPS={nops} nops.S -o n{nops}");
        Run::of(
            Command::new("cc")
                .args(flags.split(' '))
                .current_dir(folder.path("")),
        )
        .exits(0);
    }
    let options = "-e instructions-translated:u --portable";
    let run = compare(&folder, options, &["./n95", "./n96"]).exits(0);
    let row = run.row("instructions-translated:u");
    assert_eq!(row[1..], ["100", "101", "+1.00%", "exactly +1", "higher"]);
    assert_eq!(run.row("96"), ["96", "97", "+1", "+1.04%", "work"]);
    let same = compare(&folder, options, &["./n95", "./n95"]).exits(0);
    assert!(!same.prints("exactly 0  same").stdout.contains("function"));
}

fn bad_requests_are_refused() {
    compare(&Folder::new(), "-e wall-time --repeat 1", &["true"; 100]).exits(0);
    for (options, commands, reason) in [
        ("", &["true"][..], "2 to 100 commands"),
        ("", &["true"; 101], "2 to 100 commands"),
        ("", &["true", " "], "is empty"),
        ("", &["true", "echo 'open"], "quote is not closed"),
        ("-n one", &["true", "true"], "--name 2 times"),
        ("-o a -o b", &["true"; 3], "once or 3 times"),
        ("-o a -o a", &["true"; 2], "given twice"),
        ("-o nowhere/a", &["true"; 2], "cannot write"),
    ] {
        compare(&Folder::new(), options, commands)
            .exits(1)
            .notes(reason);
    }
}
