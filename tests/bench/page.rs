//! The page, in headless Chromium. Each test appends a script that acts as a reader, and reports what it saw.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use support::Test;
use support::folder::{Folder, Run};
use support::needs::Need;
use support::profile_file::ProfileFile;

use crate::project::{LIBRARY, Project, command, trials};

pub fn tests() -> Vec<Test> {
    let tests: Vec<Test> = trials![
        a_real_slowdown_shows_its_line_and_its_inlined_function,
        a_thousand_benchmarks_are_sorted_filtered_and_stay_text,
        profiles_are_drawn_alone_and_compared,
        a_history_is_plotted_and_read_from_the_keyboard,
    ];
    Vec::from_iter(tests.into_iter().map(|it| it.needing(Need::Chromium)))
}

/// What every script may use. An error or a fetch that the page's policy stops is a problem.
const READER: &str = r#"
const problems = [];
addEventListener("error", (it) => problems.push(it.message));
addEventListener("securitypolicyviolation", (it) => problems.push(it.blockedURI));
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((it) => it.textContent);
const withText = (selector, words) => all(selector).find((it) => it.textContent.includes(words));
const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const follow = (act) => new Promise((done) => (addEventListener("hashchange", done, { once: true }), act()));
const fits = () => document.documentElement.scrollWidth <= innerWidth;
"#;

/// Runs the body of an async function on the page, and returns its value.
fn read(page: &Path, options: &[&str], script: &str) -> Value {
    let folder = Folder::new();
    let page = fs::read_to_string(page).unwrap();
    let copy = folder.write(
        "page.html",
        format!(
            "{page}<script>{{ {READER} (async () => {{ {script} }})().catch((it) => problems.push(it.stack))\
             .then((seen) => document.documentElement.textContent = \
             encodeURIComponent(JSON.stringify({{ seen, problems }}))) }}</script>"
        ),
    );
    let mut chromium = command("chromium", &folder.path(""));
    // The sandbox does not start as root. No name resolves, so the browser reaches nothing either.
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--user-data-dir=data",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    chromium.args(["--virtual-time-budget=10000", "--dump-dom"]);
    let run = Run::of(chromium.args(options).arg(copy)).exits(0);
    let encoded = run
        .stdout
        .split(['<', '>'])
        .find(|it| it.starts_with("%7B"));
    let mut parts = encoded
        .unwrap_or_else(|| panic!("{}", run.stderr))
        .split('%')
        .skip(1);
    let mut bytes = Vec::new();
    for (digits, rest) in parts.by_ref().map(|it| it.split_at(2)) {
        bytes.push(u8::from_str_radix(digits, 16).unwrap());
        bytes.extend(rest.bytes());
    }
    let mut report: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(report["problems"], json!([]));
    report["seen"].take()
}

fn pmcount(folder: &Folder, arguments: &str) -> Run {
    Run::of(command(env!("CARGO_BIN_EXE_pmcount"), &folder.path("")).args(arguments.split(' ')))
}

fn a_real_slowdown_shows_its_line_and_its_inlined_function() {
    let project = Project::new();
    let slower = LIBRARY.replace("as u32)", "as u32 * 3 % 7) /* </script><b> */");
    project.write(
        "src/lib.rs",
        &format!("// This moves every line.\n{slower}"),
    );
    let (page, manifest) = (
        project.outside.path("page.html"),
        project.root.join("Cargo.toml"),
    );
    // The source is that of the project, wherever pmcount is started.
    let mut bench = command(env!("CARGO_BIN_EXE_pmcount"), &project.outside.path(""));
    bench.args("bench --base HEAD --max-increase 1% --lines --html page.html".split(' '));
    let run = Run::of(bench.arg("--manifest-path").arg(manifest)).exits(3);
    let run = run.prints("5  ~     bytes.iter().fold(");
    assert!(
        !run.stdout.contains("shout, ") && !run.stdout.contains("/rustc/"),
        "{run:#?}"
    );

    let seen = read(
        &page,
        &[
            "--window-size=500,800",
            "--blink-settings=preferredColorScheme=0",
        ],
        r##"
        const first = { verdict: texts("#verdict"), line: texts(".listing .edited"), fits: fits() };
        await follow(() => withText("td a", "pack").click());
        const frame = all(".flame .own").find((it) => it.title.startsWith("small::checksum:"));
        frame.focus();
        press("ArrowUp");
        const caller = document.activeElement.title;
        frame.click();
        const zoomed = document.activeElement.style.width;
        const second = { headings: texts("h2"), files: texts(".file"), fits: fits() };
        await follow(() => press("Escape"));
        const paper = getComputedStyle(document.body).backgroundColor;
        return { first, second, frame: frame.title, caller, zoomed, paper, back: texts("td a").length };
        "##,
    );
    let line = seen["first"]["line"][0].as_str().unwrap();
    assert!(line.ends_with("* 3 % 7) /* </script><b> */)"), "{seen:#}");
    assert!(
        seen["first"]["verdict"][0]
            .as_str()
            .unwrap()
            .starts_with("Failed")
    );
    assert_eq!(
        seen["second"]["headings"],
        json!([
            "pack",
            "The lines that rose most",
            "Flame graph",
            "Functions",
            "Source"
        ])
    );
    assert_eq!(seen["second"]["files"][0], "src/lib.rs");
    assert!(seen["frame"].as_str().unwrap().contains(" (+"), "{seen:#}");
    assert!(
        seen["caller"].as_str().unwrap().starts_with("suite::pack"),
        "{seen:#}"
    );
    assert_eq!(
        json!([
            seen["first"]["fits"],
            seen["second"]["fits"],
            seen["zoomed"],
            seen["back"],
            seen["paper"]
        ]),
        json!([true, true, "100%", 2, "rgb(18, 22, 27)"])
    );
}

fn a_thousand_benchmarks_are_sorted_filtered_and_stay_text() {
    const HOSTILE: &str = "</script><!--<script><img src=//x onerror=alert(1)>@@index@@&amp;";
    let folder = Folder::new();
    for (file, step) in [("old", 0), ("new", 1)] {
        let results = Value::from_iter((0..1000_u64).map(|at| {
            let name = if at == 999 { HOSTILE.to_owned() } else { format!("b{at}") };
            let count = 2000 - at + step * at * at;
            let lines = json!([{"file": HOSTILE, "line": 1, "inlined": [HOSTILE], "count": count}]);
            json!({"format": "pmcount-results", "version": 1, "name": name, "runs": 1, "notes": [HOSTILE],
                "events": [{"name": "instructions-translated:u", "unit": "count", "min": count, "median": count,
                    "max": count, "functions": {"iterations": 1, "list": [{"name": HOSTILE, "count": count, "lines": lines}]}}]})
        }));
        folder.write(file, results.to_string());
    }
    pmcount(&folder, "export -f html new --baseline old -o page.html").exits(0);
    let seen = read(
        &folder.path("page.html"),
        &[],
        r#"
        const names = () => texts("td a");
        const first = names()[0];
        withText("button", "Show all").click();
        const rows = names().length;
        withText("th button", "old").click();
        const sorted = names().slice(0, 3);
        press("/");
        document.activeElement.value = "B99";
        document.activeElement.dispatchEvent(new Event("input"));
        const filtered = names().length;
        await follow(() => (location.hash = 1));
        const shown = [texts("h2")[0], texts(".flame button")[1], texts(".file")[0]];
        return { first, rows, sorted, filtered, shown, markup: all("img, main script").length };
        "#,
    );
    let expected = json!({"first": HOSTILE, "rows": 1000, "sorted": ["b0", "b1", "b2"], "filtered": 10,
        "shown": [HOSTILE, HOSTILE, HOSTILE], "markup": 0});
    assert_eq!(seen, expected);
}

fn profiles_are_drawn_alone_and_compared() {
    let folder = Folder::new();
    for (name, count) in [("old", 100), ("new", 150)] {
        let mut file = ProfileFile::counting(&["instructions:u"]);
        let main = file.thread("main");
        file.span(main, "<parse>", [0], [count]);
        file.span(main, "check", [count], [count + 50]);
        folder.write(name, file.finish());
    }
    let script = r#"return [all(".flame button")[1].title, withText("tr", "<parse>").cells[2].textContent];"#;
    for (arguments, frame) in [
        (
            "export -f html new -o page.html",
            "<parse>: 150, 75.0% of all",
        ),
        (
            "diff old new --html page.html",
            "<parse>: 100 → 150 (+50), 75.0% of all",
        ),
    ] {
        pmcount(&folder, arguments).exits(0);
        assert_eq!(
            read(&folder.path("page.html"), &[], script),
            json!([frame, "150"])
        );
    }
}

fn a_history_is_plotted_and_read_from_the_keyboard() {
    let results = [100, 100, 300, 200].iter().zip(1..).map(|(count, at)| {
        json!({"format": "pmcount-results", "version": 1, "name": "parse", "runs": 1,
            "origin": {"commit": format!("c{at}"), "subject": "<img src=x>"},
            "events": [{"name": "instructions:u", "unit": "count", "min": count, "median": count, "max": count}]})
    });
    let folder = Folder::with("all", Value::from_iter(results).to_string());
    pmcount(&folder, "export -f html all -o page.html").exits(0);
    let seen = read(
        &folder.path("page.html"),
        &["--window-size=500,800"],
        r#"
        const first = texts(".plot p");
        await follow(() => all(".legend a")[0].click());
        all(".plot svg")[0].focus();
        press("ArrowRight");
        const heights = all("circle:not(.over)").map((it) => it.getAttribute("cy"));
        return { first, next: texts(".plot p"), heights, over: texts("text.over"), fits: fits() };
        "#,
    );
    let expected = json!({"first": ["c3 <img src=x>", "parse 300, over the limit"],
        "next": ["c4 <img src=x>", " 200"], "heights": ["100%", "100%", "0%", "50%"], "over": ["c3"], "fits": true});
    assert_eq!(seen, expected);
}
