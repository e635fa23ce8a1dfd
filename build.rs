//! Names the cfg aliases, so that no cfg expression is repeated in the source.

use std::env;
use std::process::Command;

const ARCHES_WITH_BINDINGS: [&str; 6] = [
    "x86_64",
    "x86",
    "aarch64",
    "riscv64",
    "powerpc64",
    "loongarch64",
];

fn main() {
    // Tests that run Cargo pass the same features, so that nothing is built twice.
    let features = std::env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    println!("cargo::rustc-env=PMCOUNT_BUILD_FEATURES={features}");

    let target = env::var("TARGET").unwrap_or_default();
    println!("cargo::rustc-env=PMCOUNT_TARGET={target}");

    let rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .arg("-V")
        .output();
    let version = rustc.map(|it| it.stdout).unwrap_or_default();
    println!(
        "cargo::rustc-env=PMCOUNT_RUSTC={}",
        String::from_utf8_lossy(&version).trim()
    );

    println!("cargo::rerun-if-changed=build.rs");
    let os = env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    let arch = env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default();
    let pointer_width = env::var("CARGO_CFG_TARGET_POINTER_WIDTH").unwrap_or_default();

    let has_perf = os == "linux" && ARCHES_WITH_BINDINGS.contains(&arch.as_str());
    let linux_x86_64 = has_perf && arch == "x86_64" && pointer_width == "64";
    let linux_aarch64 = has_perf && arch == "aarch64" && pointer_width == "64";
    alias("has_perf", has_perf);
    alias("has_cpuid", arch == "x86_64");
    alias("has_user_reads", linux_x86_64 || linux_aarch64);
    let wants_translator = env::var_os("CARGO_FEATURE_TRANSLATE").is_some();
    alias("has_translator", linux_x86_64 && wants_translator);
    alias("has_tracer", linux_x86_64 || linux_aarch64);
    alias("linux_aarch64", linux_aarch64);
    alias("linux_x86_64", linux_x86_64);
}

fn alias(name: &str, holds: bool) {
    println!("cargo::rustc-check-cfg=cfg({name})");
    if holds {
        println!("cargo::rustc-cfg={name}");
    }
}
