//! Measures a sort with a `Group` and with a `Reader`, using whatever this machine can count.

use std::hint::black_box;

use pmcount::{Count, Counter, ErrorKind, Event, ReadPath, Unit};

const HARDWARE: &str = "instructions,cycles,branches,branch-misses";
const SOFTWARE: &str = "task-clock,page-faults,wall-time";
/// The PMU where there is one, translation where there is none, and then whatever is left.
const STEADIEST_FIRST: &str = "instructions-minus-irqs:u,instructions:u,instructions-translated:u,\
                               instructions-stepped:u,task-clock,wall-time";

fn main() {
    if let Err(error) = run() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn run() -> pmcount::Result<()> {
    // Optional events are absent, rather than an error, where the machine lacks them.
    let mut group = Counter::builder("wall-time")
        .optional(HARDWARE)
        .optional(SOFTWARE)
        .group()?;
    match group.absent().first() {
        Some(error) if error.kind() == ErrorKind::NoPmu => {
            println!(
                "This machine has no PMU (hardware counters), so this counts what it can without \
                 one.\n"
            );
        }
        Some(error) => println!("Some events are left out: {error}\n"),
        None => {}
    }

    let mut numbers = shuffled(500);
    let ((), counts) = group.measure(|| sort(&mut numbers));
    println!("Group: sorting {} numbers", numbers.len());
    for (event, count) in counts
        .iter()
        .filter(|(_, count)| count.estimate().is_some())
    {
        print_row(&event.to_string(), event, count);
    }

    let reader = Counter::first_of(STEADIEST_FIRST).reader()?;
    println!("\nReader: {} by {}", reader.event(), reader.path());
    if reader.path() == ReadPath::Stepped {
        println!("  (exact, but about 10 microseconds an instruction in a virtual machine)");
        match reader.absent().last() {
            Some(reason) if cfg!(feature = "translate") => println!("  ({reason})"),
            _ => println!("  (run with `--features translate` to count at close to full speed)"),
        }
    }
    for length in [10, 100, 100, 100] {
        let mut numbers = shuffled(length);
        let ((), count) = reader.measure(|| sort(&mut numbers));
        print_row(&format!("sorting {length} numbers"), reader.event(), count);
    }
    print_row("doing nothing", reader.event(), reader.measure(|| ()).1);
    for caveat in reader.caveats() {
        println!("note: {caveat}");
    }
    Ok(())
}

fn print_row(label: &str, event: Event, count: Count) {
    let unit = if event.unit() == Unit::Nanoseconds {
        " ns"
    } else {
        ""
    };
    println!("  {label:<22}{count:>10}{unit}");
}

fn shuffled(length: u32) -> Vec<u32> {
    (0..length)
        .map(|index| index.wrapping_mul(2_654_435_761))
        .collect()
}

fn sort(numbers: &mut [u32]) {
    black_box(numbers).sort_unstable();
}
