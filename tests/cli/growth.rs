//! Output stays in proportion to the profile, in every subcommand that reads one.

use serde_json::Value;
use support::profile_file::{Argument, ProfileFile};

use crate::common::Folder;

const I: &str = "instructions:u";

/// What `span = profiler.span(next)` records, with `open - 1` spans held at a time.
fn relay(spans: u64, open: usize) -> Folder {
    let mut file = ProfileFile::counting(&[I]);
    let main = file.thread("");
    let mut held = std::collections::VecDeque::new();
    for at in 0..spans {
        held.push_back(file.begin(main, ["a", "b"][at as usize % 2], [10 * at]));
        if held.len() == open {
            file.end(held.pop_front().unwrap(), [10 * at + 1]);
        }
    }
    held.into_iter()
        .for_each(|span| file.end(span, [10 * spans]));
    Folder::with("p", file.finish())
}

fn tree(folder: &Folder) -> Vec<Value> {
    let run = folder.run(["report", "--tree", "--json", "p"]).exits(0);
    let json = run.notes("ended out of order").json();
    json["rows"].as_array().unwrap().clone()
}

#[test]
fn spans_that_replace_each_other_are_two_deep() {
    let folder = relay(2000, 2);
    let rows: Vec<_> = (tree(&folder).iter())
        .map(|row| {
            let label = row["label"].as_str().unwrap();
            format!(
                "{} {label} {} {}",
                row["depth"], row["calls"], row["self"][I]
            )
        })
        .collect();
    assert_eq!(
        rows,
        ["0 a 1 10", "1 b 1000 10000", "0 b 0 0", "1 a 999 9990"]
    );

    let export = |format| {
        let run = folder.run(["export", "--format", format, "p", "-o", "out"]);
        run.exits(0).notes("ended out of order: 1,999;");
        std::fs::read(folder.path("out")).unwrap()
    };
    assert_eq!(export("folded"), b"a 10\na;b 10000\nb;a 9990\n");
    let trace: Value = serde_json::from_slice(&export("chrome")).unwrap();
    let mut depth = 0;
    for entry in trace["traceEvents"].as_array().unwrap() {
        depth += i32::from(entry["ph"] == "B") - i32::from(entry["ph"] == "E");
        assert!((0..=2).contains(&depth));
    }
    export("measureme");
    let again = folder.run(["export", "--format", "folded", "out"]);
    let again = again.exits(0).notes("in pieces");
    assert_eq!(again.stdout, "a 10\na;b 10000\nb;a 9990\n");
}

#[test]
fn a_tree_is_about_as_deep_as_the_spans_that_are_open() {
    for open in [3, 10, 100] {
        let rows = tree(&relay(500, open));
        let deepest = rows.iter().filter_map(|row| row["depth"].as_u64()).max();
        assert!(
            deepest.unwrap() < open as u64 * 5 / 4,
            "{open}: {deepest:?}"
        );
    }
}

/// Two long texts that differ only at their ends, each as a parent, a child and an argument.
fn long_texts(first: &str, second: &str) -> Vec<u8> {
    let mut file = ProfileFile::counting(&[I]);
    let main = file.thread("");
    for (text, start) in [(first, 0), (second, 1000)] {
        let parent = file.begin(main, text, [start]);
        for at in 0..20 {
            let (label, now) = (format!("child {at}"), start + 10 * at);
            let child = file.begin_with(main, &label, Argument::Text(text), [now]);
            file.span(main, text, [now + 1], [now + 5]);
            file.end(child, [now + 10]);
        }
        file.end(parent, [start + 200]);
    }
    file.finish()
}

#[test]
fn a_long_text_is_not_repeated() {
    let [first, second] = ["1", "2"].map(|end| "語".repeat(50_000) + end);
    let file = long_texts(&first, &second);
    let folder = Folder::with("p", &file);
    for (command, has_whole_texts) in [
        ("export --format svg", false),
        ("export --format folded", false),
        ("export --format chrome", true),
        ("export --format measureme", true),
        ("report --json --tree", true),
        ("report --json --by-argument", true),
    ] {
        let output = folder.command().args(command.split(' ')).arg("p").output();
        let output = output.unwrap();
        assert!(output.status.success(), "{command}");
        let bytes = output.stdout.len();
        assert!(bytes < 4 * file.len(), "{command}: {bytes}");
        let text = String::from_utf8_lossy(&output.stdout);
        assert_eq!(text.contains(&first), has_whole_texts, "{command}");
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(has_whole_texts || notes.contains("shortened"), "{command}");
    }
    let folded = folder.run(["export", "--format", "folded", "p"]).stdout;
    let roots = folded.lines().filter_map(|line| line.split(';').next());
    assert_eq!(std::collections::BTreeSet::from_iter(roots).len(), 2);
}

#[test]
fn a_flame_graph_of_deep_stacks_of_long_labels_is_drawn() {
    let mut file = ProfileFile::counting(&[I]);
    let (main, label) = (file.thread(""), "x".repeat(5000));
    let parents: Vec<_> = (0..200).map(|_| file.begin(main, &label, [0])).collect();
    (0..1000).for_each(|at| file.span(main, &format!("leaf {at}"), [at], [at + 1]));
    (parents.into_iter().rev()).for_each(|span| file.end(span, [1000]));
    let run = Folder::with("p", file.finish()).run(["export", "--format", "svg", "p"]);
    let run = run.exits(0).notes("shortened").prints("<title>leaf 999 (");
    assert!(run.stdout.len() < 1 << 20);
}

#[test]
fn divergences_do_not_repeat_a_long_label() {
    let (folder, long) = (Folder::new(), "x".repeat(200_000));
    for (name, label) in [("one", &*long), ("two", "other")] {
        let mut file = ProfileFile::counting(&[I]);
        for _ in 0..20 {
            let thread = file.thread("");
            file.span(thread, label, [0], [1]);
        }
        folder.write(name, file.finish());
    }
    let run = folder.run(["aggregate", "--json", "one", "two"]).exits(0);
    assert!(run.stdout.contains(&long) && run.stdout.len() < 2 * long.len());
}

#[test]
fn a_warning_that_many_threads_share_is_given_once() {
    let mut file = ProfileFile::counting(&[I]);
    let main = file.thread("");
    file.span(main, "a", [0], [1]);
    for reason in ["too many open files"; 185].into_iter().chain(["denied"]) {
        let thread = file.thread_without_counters("", reason);
        file.span(thread, "a", [0], [0]);
    }
    let folder = Folder::with("p", file.finish());
    std::fs::copy(folder.path("p"), folder.path("q")).unwrap();
    for (command, in_stdout, in_stderr) in [
        ("report p", 0, 1),
        ("report --json p", 1, 1),
        ("export --format chrome p", 1, 1),
        ("aggregate p q", 0, 2),
        ("diff p q", 0, 2),
    ] {
        let run = folder.run(command.split(' '));
        let times = [&run.stdout, &run.stderr].map(|text| text.matches("open files").count());
        assert_eq!(times, [in_stdout, in_stderr], "{command}");
        run.notes("thread 1 and 184 more have no counts: too many")
            .notes("thread 186 has no counts: denied");
    }
}
