//! How long it takes to name the functions of a very large program.

use std::ffi::CString;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{fs, mem};

use pmcount::Counter;

use crate::clock::seconds;
use crate::{INSTRUCTIONS, verdict};

const FUNCTIONS: usize = 100_000;
const MOST_SECONDS: f64 = 10.0;

pub fn report() {
    let run_all = load_library();
    println!("\nA region that runs {FUNCTIONS} functions once each; one try, in seconds");
    let builder = Counter::builder(INSTRUCTIONS);
    let reader = builder.clone().reader().unwrap();
    let total = seconds(|| _ = reader.measure(|| run_all()));
    println!("the total alone, with the translating: {total:.2}");
    for (title, calls) in [("by function", false), ("with calls", true)] {
        let reader = builder.clone().trace_calls(calls).reader().unwrap();
        let time = seconds(|| {
            let functions = reader.measure_functions(|| run_all()).1.unwrap();
            let named = functions.all().iter();
            let named = named.filter(|it| it.name().starts_with("many::function_"));
            assert_eq!(named.filter(|it| it.count() == 2).count(), FUNCTIONS);
        });
        let (more, verdict) = (time - total, verdict(time <= MOST_SECONDS));
        println!("{title}: {time:.2}, or {more:.2} more (at most {MOST_SECONDS}: {verdict})");
    }
}

/// Builds and loads a library, and gives the function that calls all its others.
fn load_library() -> extern "C" fn() {
    let [source, library] =
        ["many.s", "libmany.so"].map(|name| Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    fs::write(&source, assembly()).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-g", "-o"]).args([&library, &source]);
    assert!(cc.status().expect("cc").success());
    let path = CString::new(library.into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the library has no initializers, and `run_all` takes and returns nothing.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null(), "cannot load {path:?}");
        let function = libc::dlsym(handle, c"run_all".as_ptr());
        assert!(!function.is_null());
        mem::transmute::<*mut libc::c_void, extern "C" fn()>(function)
    }
}

fn assembly() -> String {
    let function = |name: &str, body: &str| {
        format!(".type {name}, @function\n{name}:\n{body}ret\n.size {name}, . - {name}\n")
    };
    let (mut functions, mut calls) = (String::new(), String::new());
    for number in 0..FUNCTIONS {
        // Mangled as Rust's are, so that demangling is timed too.
        let name = format!("_ZN4many15function_{number:06}17h{number:016x}E");
        functions += &function(&name, "nop\n");
        writeln!(calls, "call {name}").unwrap();
    }
    let run_all = function("run_all", &calls);
    format!(
        ".text\n{functions}.globl run_all\n{run_all}.section .note.GNU-stack, \"\", @progbits\n"
    )
}
