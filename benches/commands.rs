//! Whole commands: alone, translated, and under Valgrind's quickest tool.
//!
//! `cargo bench --features cli --bench commands -- [NAME]...`. Valgrind is `$VALGRIND`, or on the path.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

const TRIES: usize = 5;
/// These show what starting costs, and are left out of the mean.
const SHORT: [&str; 3] = ["true", "rustc-1s", "rustc-short"];

fn main() {
    let folder = tempfile::tempdir().unwrap();
    write_inputs(folder.path());
    let valgrind = env::var("VALGRIND").unwrap_or("valgrind".into());
    let version = output_of(&[&valgrind, "--version"]);
    println!(
        "Wall time, the least of {TRIES} tries. {}",
        version.as_deref().unwrap_or("No Valgrind.")
    );

    // A version manager's wrapper would be most of some runs.
    let python = output_of(&["python3", "-c", "import sys; print(sys.executable)"]).unwrap();
    let rustc = output_of(&["rustc", "--print=sysroot"]).unwrap() + "/bin/rustc";
    let compile = |source| {
        [
            &rustc,
            "-O",
            "-Ccodegen-units=1",
            "--crate-type=lib",
            source,
        ]
    };
    let commands: [(&str, &[&str]); 8] = [
        ("true", &["true"]),
        ("gzip", &["gzip", "-c", "lines"]),
        ("sort", &["sort", "--parallel=1", "lines"]),
        ("python3", &[&python, "work.py"]),
        ("gcc", &["gcc", "-O2", "-c", "work.c"]),
        ("rustc", &compile("work.rs")),
        ("rustc-1s", &compile("second.rs")),
        ("rustc-short", &compile("short.rs")),
    ];
    let wanted = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    let stat = [
        env!("CARGO_BIN_EXE_pmcount"),
        "stat",
        "-e",
        "instructions-translated:u",
    ];
    let translator = [&stat[..], &["--"]].concat();
    // Saved results have counts by function.
    let saver = [&stat[..], &["-o", "results.json", "--"]].concat();
    let cachegrind = [
        &valgrind,
        "--tool=cachegrind",
        "--cache-sim=no",
        "--trace-children=yes",
        "--cachegrind-out-file=/dev/null",
    ];

    println!(
        "command      native s  translated s  translated/native  saved/native  cachegrind/translated"
    );
    let mut leads = Vec::new();
    for (name, command) in commands {
        if !wanted.is_empty() && !wanted.iter().any(|it| it == name) {
            continue;
        }
        let time = |prefix: &[&str]| seconds(folder.path(), &[prefix, command].concat());
        // They take turns, so that a busy spell of the machine slows all.
        let [mut native, mut translated, mut saved] = [f64::INFINITY; 3];
        for _ in 0..TRIES {
            native = native.min(time(&[]));
            translated = translated.min(time(&translator));
            saved = saved.min(time(&saver));
        }
        // One try of a run this long is steady enough.
        let lead = version.as_ref().map(|_| time(&cachegrind) / translated);
        let shown = lead.map_or("-".into(), |lead| format!("{lead:.1}"));
        println!(
            "{name:<11} {native:>9.3} {translated:>13.3} {:>18.2} {:>13.2} {shown:>22}",
            translated / native,
            saved / native
        );
        leads.extend(lead.filter(|_| !SHORT.contains(&name)));
    }
    if !leads.is_empty() {
        let mean = leads.iter().product::<f64>().powf(1.0 / leads.len() as f64);
        println!(
            "lead over cachegrind, without the short runs: geometric mean {mean:.1} (at least 5)"
        );
    }
}

fn output_of(words: &[&str]) -> Option<String> {
    let output = Command::new(words[0]).args(&words[1..]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn seconds(folder: &Path, words: &[&str]) -> f64 {
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .stdout(Stdio::null());
    let start = Instant::now();
    let output = command.output().unwrap();
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !notes.contains("incomplete"),
        "{words:?}: {notes}"
    );
    start.elapsed().as_secs_f64()
}

/// Each is enough for half a second to five seconds of native work.
fn write_inputs(folder: &Path) {
    let mut random = fastrand::Rng::with_seed(14);
    let mut lines = String::new();
    for _ in 0..1_500_000 {
        writeln!(lines, "{} {:x}", random.u32(..), random.u32(..5000)).unwrap();
    }
    let python = "import json, re\n\
        rows = [{'name': 'row %d' % i, 'tags': [str(i % 7)] * 3} for i in range(1000)]\n\
        for round in range(300):\n    \
            text = json.dumps(sorted(rows, key=lambda row: row['name'][::-1]))\n    \
            total = sum(len(word) for word in re.findall('[a-z]+', text)) + len(json.loads(text))\n";
    let mut c = String::new();
    for at in 0..400 {
        writeln!(
            c,
            "int f{at}(int *v, int n) {{ int s = 0; for (int i = 0; i < n; i++) switch (v[i] % 4) {{ \
             case 0: s += v[i] * {at}; break; case 1: v[i] ^= s; break; \
             default: for (int j = 0; j < i; j++) s -= v[j] / ({at} + 3); }} return s; }}"
        )
        .unwrap();
    }
    for (name, text) in [
        ("lines", &*lines),
        ("work.py", python),
        ("work.c", &c),
        ("work.rs", &rust_source(10)),
        ("second.rs", &rust_source(3)),
        ("short.rs", &rust_source(2)),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
}

fn rust_source(functions: usize) -> String {
    let mut rust = String::from("use std::collections::BTreeMap;\n");
    for at in 0..functions {
        writeln!(
            rust,
            "#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)] pub struct K{at}(String, [u8; {at}]);\n\
             pub fn f{at}(mut keys: Vec<K{at}>) -> String {{ keys.sort(); \
             let map: BTreeMap<_, _> = keys.into_iter().zip(0..).collect(); format!(\"{{map:?}}\") }}"
        )
        .unwrap();
    }
    rust
}
