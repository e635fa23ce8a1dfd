//! What a bracket costs, beside perf-event2 and measureme: instructions on the simulated PMU, and
//! time on this machine.

#[cfg(linux_x86_64)]
mod instructions;
#[cfg(has_perf)]
mod peers;
#[cfg(has_perf)]
#[path = "../common/race.rs"]
mod race;
#[cfg(has_perf)]
mod time;

fn main() {
    #[cfg(linux_x86_64)]
    if instructions::run() == instructions::Role::Guest {
        return;
    }
    #[cfg(has_perf)]
    time::run();
    #[cfg(not(has_perf))]
    println!("This benchmark needs Linux perf events.");
}
