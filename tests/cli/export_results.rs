//! `pmcount export` of saved results. tests/instrumented has callgrind_annotate read them.

use serde_json::{Value, json};

use crate::common::{Folder, Run};

const EVENT: &str = "instructions-translated:u";
/// A path's caller, function and count.
type Path = (Option<usize>, usize, u64);
/// `main` calls `walk`, which calls itself.
const TREE: [Path; 3] = [(None, 0, 30), (Some(0), 1, 50), (Some(1), 1, 20)];
const NAMES: [&str; 2] = ["main", "walk"];

fn result(name: &str, count: u64) -> Value {
    json!({
        "format": "pmcount-results", "version": 1, "name": name, "runs": 2,
        "events": [{"name": EVENT, "unit": "count", "min": count, "median": count, "max": count}],
    })
}

fn with_tree(name: &str, names: &[&str], paths: &[Path]) -> Value {
    let sum = |at| {
        paths
            .iter()
            .filter(|it| it.1 == at)
            .map(|it| it.2)
            .sum::<u64>()
    };
    let list = (names.iter().zip(0..)).map(|(name, at)| json!({"name": name, "count": sum(at)}));
    let mut result = result(name, paths.iter().map(|it| it.2).sum());
    let paths = paths.iter().map(|(caller, function, count)| {
        json!({"caller": caller, "function": function, "count": count, "calls": 1})
    });
    result["events"][0]["functions"] =
        json!({"iterations": 1, "list": Vec::from_iter(list), "call_paths": Vec::from_iter(paths)});
    result
}

fn flat(mut result: Value) -> Value {
    result["events"][0]["functions"]["call_paths"] = Value::Null;
    result
}

fn export(results: &Value, arguments: &[&str]) -> Run {
    compare(&Value::Null, results, arguments)
}

fn compare(old: &Value, new: &Value, arguments: &[&str]) -> Run {
    let folder = Folder::with("new.json", new.to_string());
    folder.write("old.json", old.to_string());
    folder.run([&["export", "new.json", "-f"], arguments].concat())
}

#[test]
fn stacks_follow_the_call_tree_or_are_flat() {
    let tree = with_tree("a", &NAMES, &TREE);
    let folded = |results: &Value| export(results, &["folded"]).exits(0).stdout;
    assert_eq!(folded(&tree), "main 30\nmain;walk 50\nmain;walk;walk 20\n");
    assert_eq!(folded(&flat(tree.clone())), "main 30\nwalk 70\n");
    export(&tree, &["svg"])
        .exits(0)
        .prints(&format!("walk (70 {EVENT}, 70.00%)"));
}

#[test]
fn each_benchmark_has_a_frame_unless_one_is_chosen() {
    let both = json!(["a", "b"].map(|name| flat(with_tree(name, &NAMES, &TREE))));
    let all = export(&both, &["folded"]).exits(0);
    assert_eq!(all.stdout, "a;main 30\na;walk 70\nb;main 30\nb;walk 70\n");
    let one = export(&both, &["folded", "-b", "b", "-e", EVENT]).exits(0);
    assert_eq!(one.stdout, "main 30\nwalk 70\n");
    (export(&both, &["folded", "-b", "c"]).exits(1)).notes("`c` matches none of the 2 benchmarks");
    (export(&both, &["folded", "-e", "cycles"]).exits(1)).notes("no event `cycles`");
    (export(&result("a", 1), &["callgrind"]).exits(1)).notes("no counts by function");
    (export(&both, &["chrome"]).exits(1)).notes("needs a profile");
}

#[test]
fn a_baseline_gives_both_counts_for_as_many_iterations() {
    let paths = [(None, 0, 60), (Some(0), 1, 80), (Some(0), 2, 10)];
    let mut old = with_tree("a", &["main", "walk", "gone"], &paths);
    old["events"][0]["functions"]["iterations"] = json!(2);
    let new = json!([with_tree("a", &NAMES, &TREE), with_tree("b", &NAMES, &TREE)]);
    let with = |old: &Value, format| compare(old, &new, &[format, "--baseline", "old.json"]);
    assert_eq!(
        with(&old, "folded").notes("`b` is left out").stdout,
        "main 30 30\nmain;gone 5 0\nmain;walk 40 50\nmain;walk;walk 0 20\n"
    );
    (with(&old, "svg").prints("70.00%; +10.00%")).prints("75 in the baseline");
    assert_eq!(
        export(&old, &["folded"]).stdout,
        "main 30\nmain;gone 5\nmain;walk 40\n"
    );
    let mut by_operation = old.clone();
    by_operation["operations"] = json!(5);
    with(&by_operation, "folded").prints("main 6 30\n");
    let folded = with(&flat(old.clone()), "folded");
    assert_eq!(folded.stdout, "gone 5 0\nmain 30 30\nwalk 40 70\n");
    with(&old, "bencher").exits(1).notes("--baseline is for");
    let onto_baseline = ["svg", "--baseline", "old.json", "-o", "old.json"];
    compare(&old, &new, &onto_baseline)
        .exits(1)
        .notes("another name");
}

#[test]
fn a_very_deep_tree_gives_little_output() {
    const DEPTH: usize = 100_000;
    let paths = Vec::from_iter((0..DEPTH).map(|at| (at.checked_sub(1), at % 2, 1)));
    let folder = Folder::with("deep.json", with_tree("a", &NAMES, &paths).to_string());
    let export = |format| folder.run(["export", "deep.json", "-f", format]).exits(0);
    let folded = export("folded").notes("--max-depth").stdout;
    let counts = folded.lines().map(|line| line.rsplit_once(' ').unwrap().1);
    assert_eq!(
        counts.map(|it| it.parse::<usize>().unwrap()).sum::<usize>(),
        DEPTH
    );
    assert_eq!(folded.lines().count(), 1001);
    assert!(export("svg").stdout.len() < 1 << 20);
    assert!(export("callgrind").prints("totals: 100000").stdout.len() < 1000);
}

#[test]
fn services_get_the_least_count_of_an_operation() {
    let mut sort = result("sort", 1000);
    (sort["operations"], sort["events"][0]["max"]) = (json!(100), json!(1050));
    let results = json!([sort, result("big", u64::MAX), result("big", 0)]);
    let exact =
        |count| json!({EVENT: {"value": count, "lower_value": count, "upper_value": count}});
    assert_eq!(
        export(&results, &["bencher"]).json(),
        json!({
            "sort": {EVENT: {"value": 10, "lower_value": 10, "upper_value": 10.5}},
            "big": exact(u64::MAX),
            "big #2": exact(0),
        })
    );
    assert_eq!(
        export(&results, &["github-benchmark"]).json(),
        json!([
            {"name": "sort", "unit": EVENT, "value": 10, "range": "10 to 10.5"},
            {"name": "big", "unit": EVENT, "value": u64::MAX},
            {"name": "big #2", "unit": EVENT, "value": 0},
        ])
    );
    (export(&result(&"n".repeat(1025), 1), &["bencher"]).exits(1)).notes("1024 bytes");
}

#[test]
fn what_is_not_a_count_of_the_whole_work_is_left_out() {
    let mut results = json!(["good", "failed", "cut", "estimated"].map(|name| result(name, 5)));
    results[1]["failed_runs"] = json!(1);
    results[2]["unfinished"] = json!("it crashed");
    results[3]["events"][0]["estimated_runs"] = json!(1);
    let missing =
        json!({"name": "cycles:u", "unit": "count", "missing": [{"reason": "lost", "runs": 2}]});
    results[0]["events"].as_array_mut().unwrap().push(missing);

    let run = export(&results, &["github-benchmark"]).exits(0);
    let name = format!("good ({EVENT})");
    assert_eq!(
        run.json(),
        json!([{"name": name, "unit": EVENT, "value": 5}])
    );
    (run.notes("no value: lost").notes("1 of 2 runs failed"))
        .notes("it crashed")
        .notes("only an estimate");
    let kept = export(&results, &["bencher", "--ignore-failure"]).json();
    let names = Vec::from_iter(kept.as_object().unwrap().keys());
    assert_eq!(names, ["failed", "good"]);
    assert_eq!(kept["good"].get("cycles:u"), None);
    for format in ["bencher", "github-benchmark", "svg", "folded", "callgrind"] {
        let run = export(&results[2], &[format]).exits(1);
        assert_eq!(run.notes("no count to export").stdout, "");
    }
}

#[test]
fn names_stay_text() {
    let name = "<script>;\n\u{1b}\u{202e} 7";
    let results = json!([name, "b"].map(|it| with_tree(it, &[name, "walk"], &TREE)));
    for format in ["bencher", "github-benchmark", "svg", "folded", "callgrind"] {
        let text = export(&results, &[format])
            .exits(0)
            .prints("u{202e}")
            .stdout;
        assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text}");
        assert!(format != "svg" || !text.contains("<script>"), "{text}");
        assert!(format != "folded" || text.lines().count() == 6, "{text}");
    }
}
