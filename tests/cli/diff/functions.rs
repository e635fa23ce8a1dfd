//! The functions that changed.

use serde_json::{Value, json};

use super::{diff, gate_results, profile, result};
use crate::common::Run;
use crate::saved::{self, functions_of, row_of, sort, with_calls, with_functions, with_lines};

fn slower_sort() -> Value {
    with_functions(
        "sort",
        &[
            ("tree::append", 700),
            ("tree::walk", 400),
            ("memcpy", 120),
            ("main", 50),
        ],
    )
}

fn compare(old: &Value, new: &Value, options: &str) -> Run {
    diff(old.to_string(), new.to_string(), options)
}

fn first_change(run: &Run) -> Value {
    run.json()["events"][0]["changes"][0].take()
}

#[test]
fn a_failed_gate_names_the_functions_that_rose_most() {
    let gate = |options| gate_results(&sort(), &slower_sort(), options);
    gate("1%").exits(3).prints(
        "sort, instructions-translated:u: the functions that rose most
  old    new  change        %                 function
  400    700    +300  +75.00%                 tree::append
  100    120     +20  +20.00%  CPU-dependent  memcpy
  500    450     -50  -10.00%                 (2 others)
1,000  1,270    +270  +27.00%                 (total)
",
    );
    gate("1% --markdown")
        .exits(3)
        .prints("\n| 400 | 700 | +300 | +75.00% |  | `tree::append` |\n| 100 | 120 | +20 | +20.00% | CPU-dependent | `memcpy` |\n");
    let change = first_change(&gate("1% --json").exits(3));
    assert_eq!(change["cpu_dependent_change"], 20);
    assert_eq!(
        change["rose_most"],
        json!({"list": [
            {"name": "tree::append", "old": 400, "new": 700, "change": 300, "cpu_dependent": false},
            {"name": "memcpy", "old": 100, "new": 120, "change": 20, "cpu_dependent": true},
        ], "others": {"number": 2, "old": 500, "new": 450, "change": -50}})
    );
    assert!(!gate("50%").exits(0).stdout.contains("tree::"));
}

#[test]
fn changes_come_largest_first_and_the_others_make_up_the_total() {
    let old = with_functions("a", &[("gone", 90), ("same", 7), ("up", 5)]);
    let new = with_functions("a", &[("born", 80), ("up", 15), ("same", 7)]);
    let run = compare(&old, &new, "--by-function --top 2")
        .exits(0)
        .prints("1 of 1 unchanged");
    assert_eq!(row_of(&run.stdout, "gone"), ["90", "0", "-90", "-100.00%"]);
    assert_eq!(row_of(&run.stdout, "born"), ["0", "80", "+80", "-"]);
    assert_eq!(
        row_of(&run.stdout, "(2 others)"),
        ["12", "22", "+10", "+83.33%"]
    );
    assert_eq!(row_of(&run.stdout, "(total)"), ["102", "102", "0", "0.00%"]);
    let change = first_change(&compare(&old, &new, "--by-function --json"));
    let list = change["functions"]["list"].as_array().unwrap();
    assert!(list.iter().map(|it| &it["name"]).eq(["gone", "born", "up"]));
}

#[test]
fn functions_are_compared_per_iteration_and_operation() {
    let mut old = with_functions("a", &[("same", 60), ("up", 20)]);
    old["operations"] = 2.into();
    let mut new = with_functions("a", &[("same", 120), ("up", 42)]);
    new["operations"] = 4.into();
    functions_of(&mut new)["iterations"] = 3.into();
    functions_of(&mut new)["list"] =
        json!([{"name": "same", "count": 360}, {"name": "up", "count": 126}]);
    let run = compare(&old, &new, "--by-function").exits(0);
    assert_eq!(
        row_of(&run.stdout, "up"),
        ["10", "10.50", "+0.50", "+5.00%"]
    );
    assert_eq!(row_of(&run.stdout, "(1 other)"), ["30", "30", "0", "0.00%"]);
    assert_eq!(row_of(&run.stdout, "(total)"), run.row("a")[1..5]);
}

#[test]
fn calls_and_inclusive_counts_need_both_files() {
    let run = compare(&with_calls(2), &with_calls(3), "--by-function");
    assert_eq!(row_of(&run.stdout, "leaf")[4..], ["2 → 3", "60 → 90"]);
    assert_eq!(row_of(&run.stdout, "main")[4..], ["1", "70 → 100"]);
    let untraced = with_functions("a", &[("leaf", 90), ("main", 10)]);
    let run = compare(&with_calls(2), &untraced, "--by-function");
    assert_eq!(row_of(&run.stdout, "leaf"), ["60", "90", "+30", "+50.00%"]);
}

#[test]
fn an_inlined_function_is_named_even_if_its_lines_moved() {
    let run = gate_results(&with_lines(7, 100), &with_lines(9, 150), "1%").exits(3);
    assert_eq!(
        row_of(&run.stdout, "inlined outer")[..3],
        ["105", "155", "+50"]
    );
    assert_eq!(
        row_of(&run.stdout, "inlined inner")[..3],
        ["100", "150", "+50"]
    );

    // The first release saved nothing of the source, so its lines are paired by their numbers.
    let run =
        compare(&with_lines(7, 100), &with_lines(7, 150), "--lines").notes("by their numbers");
    assert_eq!(row_of(&run.stdout, "7"), ["100", "150", "+50"]);

    let stripped = with_functions("a", &[("main", 100)]);
    let run = compare(&stripped, &with_lines(7, 150), "--lines").notes("`debuginfo`");
    assert!(!run.stdout.contains("inner"));
}

#[test]
fn files_are_paired_across_checkouts_and_versions() {
    let built = |root: &str, version: u32, count: u64| {
        let mut result = with_functions("a", &[("main", 7000 + count)]);
        functions_of(&mut result)["list"][0]["lines"] = json!([
            {"file": format!("{root}/one/src/lib.rs"), "line": 1, "count": 4000},
            {"file": format!("/cargo/dependency-{version}/src/lib.rs"), "line": 1, "count": 2000},
            {"file": format!("{root}/src/lib.rs"), "line": 1, "count": 1000},
            {"file": format!("{root}/two/src/lib.rs"), "line": 1, "count": count},
        ]);
        result
    };
    let run = compare(
        &built("/tmp/base", 1, 10),
        &built("/home/a b", 2, 30),
        "--lines",
    );
    assert_eq!(row_of(&run.stdout, "1"), ["10", "30", "+20"]);
    assert_eq!(
        row_of(&run.stdout, "(3 other lines)"),
        ["7,000", "7,000", "0"]
    );
    run.prints("  /home/a b/two/src/lib.rs\n");
}

#[test]
fn a_change_in_cpu_dependent_code_is_marked() {
    let on = |cpu: &str, mut result: Value| {
        result["machine"] = json!({"cpu": cpu});
        result
    };
    let [old, new] = [10, 90].map(|count| with_functions("a", &[("main", 5), ("memcpy", count)]));
    assert_eq!(
        gate_results(&old, &new, "1%").exits(3).row("a")[5],
        "over the limit, CPU-dependent"
    );
    for options in ["1%", "1% --markdown"] {
        gate_results(&on("Zen", sort()), &on("Core", slower_sort()), options)
            .exits(3)
            .prints("over the limit, partly CPU-dependent")
            .prints("The machines differ, and +20 of the change is in CPU-dependent functions.");
    }
}

#[test]
fn the_lack_of_functions_is_explained() {
    let [old, new] = [10, 20].map(|min| result("a", min, None));
    compare(&old, &new, "--by-function")
        .exits(0)
        .notes("only translated events");
    gate_results(&old, &new, "1%")
        .exits(3)
        .notes("only translated events");
    let mut earlier = sort();
    *functions_of(&mut earlier) = Value::Null;
    gate_results(&earlier, &slower_sort(), "1%")
        .exits(3)
        .notes("old: `instructions-translated:u` of `sort` has no functions: none were saved");
    diff(profile(&[("a", 1)]), profile(&[("a", 2)]), "--by-function")
        .exits(1)
        .notes("a profile has counts by label");
}

#[test]
fn names_stay_text() {
    let name = "<A as B>::c|`\n\u{1b}";
    let [old, new] = [1, 9].map(|count| with_functions(name, &[(name, count)]));
    let run = gate_results(&old, &new, "1% --by-function").prints("  <A as B>::c|`\\n\\u{1b}\n");
    assert!(!run.stdout.contains('\u{1b}'));
    let run =
        gate_results(&old, &new, "1% --by-function --markdown").prints("| <code>&#60;A as B&#62;");
    assert!(!run.stdout.contains("<A") && !run.stdout.contains('\u{1b}'));
    let change = first_change(&gate_results(&old, &new, "1% --json"));
    assert_eq!(change["rose_most"]["list"][0]["name"], name);
}

#[test]
fn markdown_stays_short_when_everything_fails() {
    let [old, new] = [1, 9].map(|count| {
        Value::from_iter((0..13).map(|number| with_functions(&number.to_string(), &[("f", count)])))
    });
    let run =
        gate_results(&old, &new, "1% --markdown").prints("The functions of 3 more are not shown.");
    assert_eq!(run.stdout.matches("`f`").count(), 10);
}

#[test]
fn a_hundred_thousand_functions_add_up() {
    let run = gate_results(&saved::huge(2), &saved::huge(3), "1%").exits(3);
    assert_eq!(
        row_of(&run.stdout, "(99,995 others)")[..3],
        ["199,990", "299,985", "+99,995"]
    );
}

#[test]
fn cost_that_has_only_moved_is_marked_and_is_not_blamed() {
    let old = with_functions("a", &[("before", 1000), ("slower", 100), ("same", 7)]);
    let new = with_functions("a", &[("after", 1000), ("slower", 150), ("same", 7)]);
    let moved = "1,000 seems only to have moved, from before to after.";
    compare(&old, &new, "--by-function").exits(0).prints(moved);
    let run = gate_results(&old, &new, "1%").exits(3).prints(moved);
    let rows = ["slower", "after", "before"].map(|name| run.stdout.find(name).unwrap());
    assert!(rows.is_sorted(), "{run:#?}");
    assert_eq!(row_of(&run.stdout, "(total)")[2], "+50");
}
