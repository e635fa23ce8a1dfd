//! Stepping and translation, on the real CPU. Neither needs perf events.

#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(linux_x86_64)]
mod agreement;
#[cfg(linux_x86_64)]
mod code;
#[cfg(linux_x86_64)]
mod compared;
#[cfg(linux_x86_64)]
mod container;
#[cfg(linux_x86_64)]
mod counting;
#[cfg(linux_x86_64)]
mod engine;
#[cfg(linux_x86_64)]
mod handlers;
#[cfg(linux_x86_64)]
mod sandboxes;
#[cfg(linux_x86_64)]
mod signals;
#[cfg(linux_x86_64)]
mod tasks;
#[cfg(linux_x86_64)]
mod translated;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    let suite = support::suite::Suite {
        needs: &[],
        deadline: std::time::Duration::from_secs(120),
    };
    let topics = [
        counting::TESTS,
        counting::STEPPER_TESTS,
        signals::TESTS,
        signals::STEPPER_TESTS,
        tasks::TESTS,
        agreement::TESTS,
        agreement::STEPPER_TESTS,
        agreement::TRANSLATOR_TESTS,
        container::TESTS,
        sandboxes::TESTS,
        sandboxes::OTHER_TESTS,
        compared::TESTS,
    ];
    agreement::run_if_asked()
        .or_else(sandboxes::run_if_asked)
        .unwrap_or_else(|| support::suite::run_as(&suite, &[&topics, translated::TOPICS].concat()))
}

#[cfg(not(linux_x86_64))]
fn main() {
    println!("ignored: needs x86-64 Linux");
}
