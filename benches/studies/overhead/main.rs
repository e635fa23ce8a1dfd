//! What starting, stopping and reading cost, beside perf-event2 and measureme. See
//! `docs/figures.md`.

#[path = "../common/mod.rs"]
mod common;
#[cfg(has_perf)]
mod events;
#[cfg(has_perf)]
mod gauge;
#[cfg(has_perf)]
mod report;
#[cfg(has_perf)]
mod rounds;
#[cfg(has_perf)]
mod subject;

fn main() -> std::process::ExitCode {
    common::main("overhead", run)
}

#[cfg(has_perf)]
fn run(study: &common::Study) -> common::Result<()> {
    #[cfg(linux_x86_64)]
    if study.needs_simulator() {
        let machine = simulator::Machine::intel_skylake();
        let machine = machine.general_registers(8).serialize(true);
        return study.rerun_on(machine, "Intel Skylake with 8 registers and serialize");
    }
    // The partner of a context switch starts later, and inherits the CPU.
    let _pinned = pmcount::host::Steady::new().apply();
    let gauge = gauge::Gauge::new(study.rig)?;
    for family in [events::Family::Hardware, events::Family::Software] {
        let rows = rounds::measure(study.rig, &gauge, family);
        report::write(study, gauge.unit(), family, &rows)?;
    }
    Ok(())
}

#[cfg(not(has_perf))]
fn run(_: &common::Study) -> common::Result<()> {
    println!("This study needs Linux perf events.");
    Ok(())
}
