//! How small a region can be counted. See `docs/figures.md`.

#[path = "../common/mod.rs"]
mod common;
#[cfg(has_user_reads)]
mod measure;
#[cfg(has_user_reads)]
mod report;
#[cfg(has_user_reads)]
mod walk;

fn main() -> std::process::ExitCode {
    common::main("small-regions", run)
}

#[cfg(has_user_reads)]
fn run(study: &common::Study) -> common::Result<()> {
    #[cfg(linux_x86_64)]
    if study.needs_simulator() {
        return study.rerun_on(simulator::Machine::intel_skylake(), "Intel Skylake");
    }
    report::write(study, &measure::all(study.rig)?)
}

#[cfg(not(has_user_reads))]
fn run(_: &common::Study) -> common::Result<()> {
    println!("This study needs Linux on x86-64 or arm64.");
    Ok(())
}
