//! The commands that are timed, and their inputs.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Workload {
    pub name: &'static str,
    /// Its words are separated by spaces.
    pub command: &'static str,
    /// The most that its translated CPU time should be, over native.
    pub target: Option<f64>,
    /// Whether it is one of the ordinary programs, on which other counters are timed too.
    pub is_ordinary: bool,
}

const fn ordinary(name: &'static str, target: f64, command: &'static str) -> Workload {
    Workload {
        name,
        command,
        target: Some(target),
        is_ordinary: true,
    }
}

const fn special(name: &'static str, target: Option<f64>, command: &'static str) -> Workload {
    Workload {
        name,
        command,
        target,
        is_ordinary: false,
    }
}

pub const WORKLOADS: &[Workload] = &[
    ordinary("gzip", 1.25, "gzip -c lines"),
    ordinary("sort", 1.4, "sort --parallel=1 lines"),
    ordinary("python3", 2.0, "./python3 work.py"),
    ordinary("gcc", 1.8, "gcc -O2 -c work.c"),
    ordinary(
        "rustc",
        3.5,
        "./rustc -O -Ccodegen-units=1 --crate-type=lib work.rs",
    ),
    ordinary("processes", 8.0, "bash processes.sh"),
    ordinary("two-threads", 1.45, "sort --parallel=2 lines"),
    ordinary("node", 3.0, "node loop.js"),
    ordinary("java", 6.0, "java -cp . Loop"),
    special("true", None, "true"),
    special("flips", Some(10.0), "./flips"),
    special("luajit", Some(10.0), "luajit loops.lua"),
    special("own-text", None, "./placed text"),
    special("dlopen", None, "./placed dlopen"),
    special("sealed-code", None, "./placed sealed"),
    special("writable-code", None, "./placed writable"),
    special("threads-in-turn", Some(10.0), "./threads 1 2000"),
    special("1000-threads", Some(10.0), "./threads 1000 1"),
    special("10000-threads", Some(10.0), "./threads 10000 1"),
    special("make", None, "make -s -j1"),
    special("parallel-make", None, "make -s -j"),
];

pub fn write_inputs(folder: &Path) {
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/commands/programs");
    let mut random = fastrand::Rng::with_seed(14);
    let mut lines = String::new();
    for _ in 0..800_000 {
        writeln!(lines, "{} {:x}", random.u32(..), random.u32(..5000)).unwrap();
    }
    let makefile = "all: 1 2 3 4 5 6 7 8\n1 2 3 4 5 6 7 8:\n\tgcc -O2 -c part.c -o $@.o\n";
    for (name, text) in [
        ("lines", &*lines),
        ("work.c", &c_source(100)),
        ("part.c", &c_source(25)),
        ("work.rs", &rust_source(2)),
        ("processes.sh", "for _ in {1..200}; do /bin/true; done"),
        ("Makefile", makefile),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    // A version manager's wrapper would be most of some runs.
    let build = r#"cp "$0"/* . &&
        ln -s "$(python3 -c 'import sys; print(sys.executable)')" python3 &&
        ln -s "$(rustc --print=sysroot)/bin/rustc" rustc &&
        cc -O2 flips.c -o flips && cc -O2 placed.c -o placed -ldl && cc -O2 threads.c -o threads -pthread &&
        cc -O2 -shared -fPIC kernel.c -o libkernel.so && { javac Loop.java || true; }"#;
    let built = Command::new("sh")
        .args(["-c", build])
        .arg(programs)
        .current_dir(folder)
        .status();
    assert!(built.unwrap().success());
}

fn c_source(functions: usize) -> String {
    let mut c = String::new();
    for at in 0..functions {
        writeln!(
            c,
            "int f{at}(int *v, int n) {{ int s = 0; for (int i = 0; i < n; i++) switch (v[i] % 4) {{ \
             case 0: s += v[i] * {at}; break; case 1: v[i] ^= s; break; \
             default: for (int j = 0; j < i; j++) s -= v[j] / ({at} + 3); }} return s; }}"
        )
        .unwrap();
    }
    c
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
