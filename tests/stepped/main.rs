//! `instructions-stepped:u`, on the real CPU.

#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(linux_x86_64)]
mod agreement;
#[cfg(linux_x86_64)]
mod counting;
#[cfg(linux_x86_64)]
mod signals;
#[cfg(linux_x86_64)]
mod tasks;

#[cfg(linux_x86_64)]
fn main() -> std::process::ExitCode {
    agreement::run_if_asked().unwrap_or_else(|| {
        support::suite::run(&[
            counting::TESTS,
            signals::TESTS,
            tasks::TESTS,
            agreement::TESTS,
        ])
    })
}

#[cfg(not(linux_x86_64))]
fn main() {
    println!("ignored: needs x86-64 Linux");
}
