//! The user's source beside its counts, and inlined frames. tests/bench has real builds, and a browser.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Folder, Run};
use crate::saved::{functions_of, row_of, shown_in, with_functions};

const OLD: &str = "fn sum(bytes: &[u8]) -> u32 {
    let mut sum = 0;
    for byte in bytes {
        sum += *byte as u32;
    }
    sum
}
";
const LIBRARY: &str = "/rustc/0123/library/core/src/iter.rs";

/// As docs/formats.md specifies them.
fn hashes(text: &str) -> String {
    let hash = |line: &str| {
        let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
        let hash = line.trim().bytes().fold(2_166_136_261, step);
        format!("{:06x}", (hash >> 24 ^ hash) & 0xff_ffff)
    };
    text.lines().map(hash).collect()
}

/// The lines of `text` that contain each piece count so much, all of it in inlined library code.
fn counted(path: &str, text: &str, counts: &[(&str, u64)]) -> Value {
    let mut result = with_functions("checksum", &[("sum", counts.iter().map(|it| it.1).sum())]);
    let lines = Value::from_iter(counts.iter().map(|(piece, count)| {
        let number = text.lines().position(|it| it.contains(piece)).unwrap() + 1;
        json!({"file": LIBRARY, "line": 99, "inlined": ["next"], "sites": [[0, number]], "count": count})
    }));
    let functions = functions_of(&mut result);
    functions["list"][0]["lines"] = lines;
    functions["files"] = json!([{"path": path, "hashes": hashes(text)}, {"path": LIBRARY}]);
    result
}

/// A project whose `lib.rs` is the new text. Both results are from other checkouts.
fn project(old: (&str, &[(&str, u64)]), new: (&str, &[(&str, u64)])) -> Folder {
    let folder = Folder::with("lib.rs", new.0);
    folder.write(
        "old.json",
        counted("/ci/base/lib.rs", old.0, old.1).to_string(),
    );
    folder.write(
        "new.json",
        counted("/ci/work/lib.rs", new.0, new.1).to_string(),
    );
    folder
}

fn run(folder: &Folder, arguments: &str) -> Run {
    folder.run(arguments.split(' '))
}

/// Each counted line's number, edit, old count and new count.
fn paired(folder: &Folder) -> Value {
    let json = run(folder, "diff old.json new.json --lines --json").json();
    let lines = json["events"][0]["changes"][0]["source"]
        .as_array()
        .unwrap();
    (lines.iter())
        .map(|it| json!([it["line"], it["edit"], it["old"], it["new"]]))
        .collect()
}

fn commit(folder: &Folder, text: &str) {
    folder.write("lib.rs", text);
    let script =
        "git init -q && git add lib.rs && git -c user.name=test -c user.email= commit -qm a";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(folder.path(""));
    Run::of(shell.env("GIT_CONFIG_GLOBAL", "/dev/null")).exits(0);
}

const USUAL: &[(&str, u64)] = &[("for byte", 300), ("sum +=", 200)];

fn slower() -> Folder {
    let new = OLD.replace("u32;\n", "u32;\n        sum %= 255;\n");
    let counts = [USUAL, &[("sum %=", 600)]].concat();
    project((OLD, USUAL), (&format!("/// Adds up.\n{new}"), &counts))
}

#[test]
fn a_failed_gate_ends_with_the_line_and_moved_lines_show_no_change() {
    let folder = slower();
    let command = "diff old.json new.json --max-increase 1%";
    let shown = shown_in(include_str!("../../docs/diff.md"), command);
    let gate = run(&folder, command).exits(3);
    assert_eq!((&*gate.stdout, &*gate.stderr), (shown, ""));
    assert_eq!(
        paired(&folder),
        json!([
            [4, "kept", 300, 300],
            [5, "kept", 200, 200],
            [6, "added", 0, 600]
        ])
    );
    let report = run(&folder, "report new.json --lines").exits(0);
    assert_eq!(row_of(&report.stdout, "for byte in bytes {"), ["300", "4"]);
}

#[test]
fn lines_are_paired_through_rewriting_indenting_and_moving() {
    let rewritten = OLD.replace("as u32;", "as u32 * 3;").replace("    ", "\t");
    let folder = project((OLD, USUAL), (&rewritten, &[USUAL[0], ("sum +=", 250)]));
    folder.write(
        "lib.rs",
        format!("\u{feff}{}", rewritten.replace('\n', "\r\n")),
    );
    assert_eq!(
        paired(&folder),
        json!([[3, "kept", 300, 300], [4, "rewritten", 200, 250]])
    );
    run(&folder, "diff old.json new.json --lines").prints("~     sum += *byte as u32 * 3;\n");

    let split = OLD.replace(
        "sum += *byte as u32;",
        "let wide = *byte as u32;\n        sum += wide;",
    );
    let folder = project((OLD, USUAL), (&split, &[USUAL[0], ("sum +=", 250)]));
    run(&folder, "diff old.json new.json --max-increase 0").prints("  -200     4  -\n");

    let longer = String::from_iter((0..20).map(|it| format!("const A{it}: u8 = 0;\n")));
    let [old, new] = [format!("{OLD}{longer}"), format!("{longer}{OLD}")];
    let folder = project((&old, USUAL), (&new, USUAL));
    assert_eq!(
        paired(&folder),
        json!([[23, "kept", 300, 300], [24, "kept", 200, 200]])
    );
}

#[test]
fn source_that_has_changed_since_comes_from_git_or_is_left_out() {
    let new = OLD.replace("        sum += *byte as u32;\n", "");
    let folder = project((OLD, USUAL), (&new, &[("for byte", 400)]));
    let lines = || run(&folder, "diff old.json new.json --lines").exits(0);
    folder.write("lib.rs", new.replace("byte in", "other in"));
    let without_git = lines().prints("let mut sum = 0;").notes("the source of");
    assert!(
        !without_git.stdout.contains(" in bytes"),
        "{without_git:#?}"
    );

    for text in [OLD, &new, "// All gone.\n"] {
        commit(&folder, text);
    }
    for _ in ["edited", "removed"] {
        let found = lines()
            .prints("for byte in bytes {")
            .prints("4  -     sum += *byte");
        assert_eq!(found.stderr, "");
        fs::remove_file(folder.path("lib.rs")).ok();
    }
}

#[cfg(unix)]
#[test]
fn only_the_projects_own_files_are_read() {
    const SECRET: &str = "the secret\n";
    let outside = Folder::with("secret.rs", SECRET);
    for folder in ["project/.git", "project/target"] {
        fs::create_dir_all(outside.path(folder)).unwrap();
    }
    for file in [
        ".env",
        ".git/config",
        "target/CACHEDIR.TAG",
        "target/made.rs",
        "own.rs",
    ] {
        outside.write(&format!("project/{file}"), SECRET);
    }
    let link = |to, name| std::os::unix::fs::symlink(to, outside.path(name)).unwrap();
    link("../secret.rs", "project/link.rs");
    link("..", "project/up");
    link(".env", "project/env.rs");
    let is_shown = |path: &str| {
        outside.write(
            "results",
            counted(path, SECRET, &[("secret", 1)]).to_string(),
        );
        ["report ../results --lines", "export ../results -f html"].map(|arguments| {
            let mut command = outside.command();
            command
                .args(arguments.split(' '))
                .current_dir(outside.path("project"));
            Run::of(&mut command)
                .exits(0)
                .stdout
                .contains(SECRET.trim())
        })
    };
    assert_eq!(is_shown("/elsewhere/own.rs"), [true; 2]);
    let absolute = outside.path("secret.rs").display().to_string();
    let links = [
        "link.rs",
        "up/secret.rs",
        "env.rs",
        "target/../../secret.rs",
    ];
    let hidden = [
        ".env",
        ".git/config",
        "target/made.rs",
        "../secret.rs",
        &absolute,
    ];
    for path in links.into_iter().chain(hidden) {
        assert_eq!(is_shown(path), [false; 2], "{path}");
    }
}

#[test]
fn damaged_sites_and_hashes_are_refused() {
    let report = |pointer, value: Value| {
        let mut result = counted("lib.rs", OLD, USUAL);
        *functions_of(&mut result).pointer_mut(pointer).unwrap() = value;
        let folder = Folder::with("a", result.to_string());
        folder.write("lib.rs", OLD);
        run(&folder, "report a --lines")
    };
    let sites = "/list/0/lines/0/sites";
    report(sites, json!([[2, 1]]))
        .exits(1)
        .notes("one of the `files`");
    report(sites, json!([[0, 1], [0, 1]]))
        .exits(1)
        .notes("one of the `files`");
    report("/files/0/hashes", json!("abcdé"))
        .exits(1)
        .notes("6 hexadecimal digits");
    for line in [0, u32::MAX] {
        report(sites, json!([[0, line]]))
            .exits(0)
            .prints("sum += *byte");
    }
}

#[test]
fn stacks_have_inlined_frames_which_call_paths_share() {
    let folder = slower();
    let folded = run(&folder, "export -f folded new.json --baseline old.json");
    assert_eq!(folded.stdout, "sum;next 500 1100\n");

    let mut result = with_functions("a", &[("leaf", 100), ("main", 1)]);
    let functions = functions_of(&mut result);
    functions["list"][0]["lines"] = json!([
        {"file": "a.rs", "line": 1, "inlined": ["outer", "inner"], "count": 75},
        {"file": "a.rs", "line": 2, "count": 25},
    ]);
    functions["call_paths"] = json!([
        {"caller": null, "function": 0, "count": 20, "calls": 1},
        {"caller": null, "function": 1, "count": 1, "calls": 1},
        {"caller": 1, "function": 0, "count": 80, "calls": 1},
    ]);
    // The user's inlined functions have rows of their own in a table, and stay where they are in a stack.
    functions["own"] = json!(["outer"]);
    folder.write("tree.json", result.to_string());
    assert_eq!(
        run(&folder, "export -f folded tree.json").stdout,
        "leaf 5\nleaf;outer;inner 15\nmain 1\nmain;leaf 20\nmain;leaf;outer;inner 60\n"
    );
    let table = run(&folder, "report tree.json --by-function").stdout;
    assert_eq!(row_of(&table, "outer"), ["75", "74.3%"]);
}

#[test]
fn a_page_has_the_gates_status_and_replaces_no_input() {
    let folder = slower();
    let export = "export -f html new.json --baseline old.json";
    (run(&folder, export).exits(0)).prints("1 of 1 benchmark changed. No limit was given.");
    (run(&folder, &format!("{export} --max-increase 1%")).exits(3))
        .prints("Failed: 1 figure rose")
        .prints("embeds source code")
        .notes("embeds lines of the project's source");
    let diff = |html| run(&folder, &format!("diff old.json new.json --html {html}"));
    diff("./old.json").exits(1).notes("choose another name");
    diff("-").exits(1).notes("needs a file");
    diff("none/page.html").exits(1).notes("cannot write");
    fs::remove_file(folder.path("lib.rs")).unwrap();
    diff("page.html").exits(0).notes("the source of");
    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("embeds no source code"));
}
