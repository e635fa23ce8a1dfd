//! What a hardware read costs in a crate that depends on pmcount, in instructions on the simulated PMU.
//!
//! Each bracket is a function of its own that returns its count, so its cost includes saving the
//! registers that it needs. The cost of calling an empty function is taken off.

use std::env;
use std::error::Error;
use std::hint::black_box;
use std::process::Command;

use pmcount::profile::Label;
use pmcount::{Counter, Fence, GroupReader, Profiler, Reader};
use simulator::{Machine, guest};

const GUEST_VARIABLE: &str = "PMCOUNT_BENCH_GUEST";
const EVENT: &str = "instructions-minus-irqs:u";

fn main() -> Result<(), Box<dyn Error>> {
    if env::var_os(GUEST_VARIABLE).is_some() {
        return print_table();
    }
    let mut command = Command::new(env::current_exe()?);
    command.env(GUEST_VARIABLE, "1");
    match Machine::intel_skylake().run_attached(command)? {
        (status, _) if status.success() => Ok(()),
        (status, _) => Err(format!("the simulated run ended with {status}").into()),
    }
}

fn print_table() -> Result<(), Box<dyn Error>> {
    let row = |name: &str, cost: u64| println!("  {name:<40}{cost:>5}");
    println!("Whole cost in instructions, subtracting interrupts, fenced with cpuid");

    let reader = Counter::builder(EVENT).fence(Fence::Cpuid).reader()?;
    row("Two reads, since and value", cost(two_reads, &reader));
    row("Reader::measure and value", cost(measure, &reader));
    drop(reader);

    for (name, first) in [
        ("Two reads of four events, and since", EVENT),
        ("  the same, not subtracting", "instructions:u"),
    ] {
        let events = Counter::builder([first, "cycles,branches,cache-misses"]);
        let readers = events.fence(Fence::Cpuid).group_reader()?;
        row(name, cost(two_group_reads, &readers));
    }

    let file = guest::unobserved(tempfile::NamedTempFile::new)?;
    let profiler = Profiler::with_builder(&file, Counter::builder(EVENT).fence(Fence::Cpuid))?;
    let label = profiler.label("span");
    row("A span", cost(span, &(profiler.clone(), label)));
    Ok(profiler.finish()?)
}

/// What `bracket` costs the code around it, once it has run before.
fn cost<T>(bracket: fn(&T) -> u64, handle: &T) -> u64 {
    let call = |function: fn(&T) -> u64| {
        let once = || guest::stepped(|| guest::tally_of(|| black_box(function)(handle)));
        once();
        once().1.instructions
    };
    call(bracket) - call(|_| 0)
}

fn two_reads(reader: &Reader) -> u64 {
    let start = reader.read();
    reader.read().since(start).value().unwrap()
}

fn measure(reader: &Reader) -> u64 {
    reader.measure(|| ()).1.value().unwrap()
}

fn two_group_reads(readers: &GroupReader) -> u64 {
    let start = readers.read();
    readers.read().since(start)[0].value().unwrap()
}

fn span((profiler, label): &(Profiler, Label)) -> u64 {
    drop(profiler.span(*label));
    0
}
