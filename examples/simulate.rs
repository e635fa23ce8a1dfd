//! Runs any program on the simulated x86 PMU of the tests.
//!
//! `cargo run --release --example simulate -- --cpu zen2 -- perf stat -e instructions:u true`

use std::process::ExitCode;

#[cfg(linux_x86_64)]
fn main() -> ExitCode {
    command::run()
}

#[cfg(not(linux_x86_64))]
fn main() -> ExitCode {
    eprintln!("simulate: the simulated PMU needs x86-64 Linux");
    ExitCode::FAILURE
}

#[cfg(linux_x86_64)]
mod command {
    use std::env;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, ExitCode};
    use std::time::Duration;

    use simulator::{Disturbance, Machine};

    const USAGE: &str = "\
usage: simulate [OPTIONS] -- PROGRAM [ARGS]

  --cpu MODEL           skylake (default), tiger-lake, sapphire-rapids, alder-lake or zen2
  --guest               pose as a virtual machine
  --no-rdpmc            deny user-space reads
  --watchdog            let the NMI watchdog hold a register
  --spec-lock-map       turn on Zen's SpecLockMap
  --registers N         general registers, 1 to 32
  --width BITS          bits in a register, 12 to 64
  --interrupt-every N   an interrupt after every N instructions
  --switch-every N      a context switch, likewise
  --move-every N        a move to other registers, likewise
  --overflow-every N    an overflow, likewise
  --seed S              make those intervals random, N on average
  --timeout SECONDS     kill the program after this long (default 120)";

    pub fn run() -> ExitCode {
        let mut arguments = env::args_os().skip(1);
        let options = arguments.by_ref().take_while(|it| it != "--");
        let options: Vec<_> = options
            .map(|it| it.to_string_lossy().into_owned())
            .collect();
        if options.iter().any(|it| it == "--help" || it == "-h") {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        let (machine, program) = match (machine(&options), arguments.next()) {
            (Ok(machine), Some(program)) => (machine, program),
            (machine, _) => {
                let problem = machine.err().unwrap_or("no program after `--`".into());
                eprintln!("simulate: {problem}\n\n{USAGE}");
                return ExitCode::from(2);
            }
        };
        let mut command = Command::new(&program);
        command.args(arguments);
        match machine.run_attached(command) {
            Ok((status, tally)) => {
                eprintln!(
                    "simulate: {} instructions with a counter on, {} rdpmc, {} disturbances; \
                     {status}",
                    tally.instructions, tally.rdpmc, tally.disturbances
                );
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                ExitCode::from(code.unwrap_or(1) as u8)
            }
            Err(error) => {
                eprintln!("simulate: cannot run {program:?}: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn machine(options: &[String]) -> Result<Machine, String> {
        let cpu = options.iter().rposition(|it| it == "--cpu");
        let mut machine = match cpu.map(|at| options.get(at + 1).map_or("", String::as_str)) {
            None | Some("skylake") => Machine::intel_skylake(),
            Some("tiger-lake") => Machine::intel_tiger_lake(),
            Some("sapphire-rapids") => Machine::intel_sapphire_rapids(),
            Some("alder-lake") => Machine::intel_alder_lake(),
            Some("zen2") => Machine::amd_zen2(),
            Some(other) => return Err(format!("unknown CPU model {other:?}")),
        };
        let random = options.iter().any(|it| it == "--seed");
        let disturb = if random {
            Machine::randomly
        } else {
            Machine::every
        };
        let mut options = options.iter();
        while let Some(option) = options.next() {
            let mut number = |least: u64, most: u64| {
                let value = options.next().and_then(|it| it.parse().ok());
                let complaint = || format!("{option} takes a number from {least} to {most}");
                value
                    .filter(|it| (least..=most).contains(it))
                    .ok_or_else(complaint)
            };
            machine = match option.as_str() {
                "--guest" => machine.guest(true),
                "--no-rdpmc" => machine.user_reads(false),
                "--watchdog" => machine.watchdog(true),
                "--spec-lock-map" => machine.spec_lock_map(true),
                "--registers" => machine.general_registers(number(1, 32)? as u32),
                "--width" => machine.width(number(12, 64)? as u32),
                "--interrupt-every" => {
                    disturb(machine, number(1, u64::MAX)?, Disturbance::Interrupt)
                }
                "--switch-every" => {
                    disturb(machine, number(1, u64::MAX)?, Disturbance::ContextSwitch)
                }
                "--move-every" => {
                    disturb(machine, number(1, u64::MAX)?, Disturbance::MoveRegisters)
                }
                "--overflow-every" => disturb(machine, number(1, u64::MAX)?, Disturbance::Overflow),
                "--seed" => machine.seed(number(0, u64::MAX)?),
                "--timeout" => machine.timeout(Duration::from_secs(number(1, 1 << 30)?)),
                "--cpu" => {
                    options.next();
                    machine
                }
                other => return Err(format!("unknown option {other:?}")),
            };
        }
        Ok(machine)
    }
}
