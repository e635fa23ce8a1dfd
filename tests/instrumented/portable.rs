//! `pmcount run --portable`, on this CPU and on those that QEMU plays.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::hint::black_box;
use std::process::{Command, ExitCode};

use pmcount::__program::machine_differences;
use pmcount::bench::{Repeat, Summary};
use pmcount::host::Steady;
use serde_json::json;
use support::folder::Run;
use support::needs::Need;
use support::{Test, host_trial};

/// Names what the suite's program is to count, in place of running tests.
const TASK: &str = "PMCOUNT_TEST_BENCHMARKS";
const CPUS: [Option<&str>; 5] = [
    None,
    Some("Nehalem"),
    Some("Haswell"),
    Some("Cascadelake-Server"),
    Some("EPYC"),
];
const PORTABLE: &[&str] = &["--portable"];
const NOTE: &str = "even with --portable";

pub fn tests() -> Vec<Test> {
    macro_rules! trial {
        ($body:ident) => {
            host_trial(stringify!($body), $body).needing(Need::SeccompFilters)
        };
    }
    vec![
        trial!(every_cpu_gives_one_count).needing(Need::QemuUser),
        trial!(without_the_option_they_differ).needing(Need::QemuUser),
        trial!(the_size_of_the_environment_does_not_move_the_stack),
        trial!(code_that_asks_the_cpu_is_named),
        trial!(results_record_the_machine_and_the_steadying),
        host_trial(
            "a_guard_is_recorded_while_it_lives",
            a_guard_is_recorded_while_it_lives,
        ),
    ]
}

fn every_cpu_gives_one_count() {
    let [native, emulated @ ..] = CPUS.map(|cpu| results(PORTABLE, cpu, "libc", &[]));
    assert_eq!(native.len(), 6);
    for other in emulated {
        assert_eq!(counts(&other), counts(&native));
        let cpu = |results: &[Summary]| json!(results[0])["machine"]["cpu"].clone();
        assert_ne!(cpu(&other), cpu(&native));
        for (old, new) in native.iter().zip(&other) {
            assert_eq!(machine_differences(old, new), [""; 0]);
            assert_eq!(new.notes(), [""; 0]);
        }
    }
}

fn without_the_option_they_differ() {
    let [old, new] =
        ["Nehalem", "Haswell"].map(|cpu| results(&["--fixed-random"], Some(cpu), "libc", &[]));
    for ((name, before), (_, after)) in counts(&old).into_iter().zip(counts(&new)) {
        assert!(
            before != after || ["formats", "allocates"].contains(&name),
            "{name}"
        );
    }
    let differences = machine_differences(&old[0], &new[0]);
    let [cpu] = &differences[..] else {
        panic!("{differences:?}");
    };
    assert!(cpu.starts_with("CPU: ") && cpu.contains("Haswell"), "{cpu}");
}

fn the_size_of_the_environment_does_not_move_the_stack() {
    let long = "x".repeat(5001);
    let environments: [&[(&str, &str)]; 3] = [&[], &[("A", "1")], &[("A", &long), ("B", "")]];
    let offsets = |options| {
        let offset = |variables| run(options, None, "stack", variables).stdout;
        BTreeSet::from(environments.map(offset))
    };
    assert_eq!(offsets(PORTABLE).len(), 1);
    assert!(offsets(&[]).len() > 1);
}

fn code_that_asks_the_cpu_is_named() {
    let notes = |options| results(options, None, "cpuid", &[])[0].notes().join("\n");
    let said = notes(PORTABLE);
    assert!(
        said.contains(NOTE) && said.contains("portable::asks`"),
        "{said}"
    );
    assert!(!notes(&[]).contains(NOTE));
}

fn results_record_the_machine_and_the_steadying() {
    let [plain, steadied] = [&["--keep-purge"][..], &["--portable", "--cpu", "1000"]]
        .map(|options| results(options, None, "cpuid", &[]).remove(0));
    let machine = &json!(steadied)["machine"];
    assert_eq!(machine["engine"], "translator");
    assert_eq!(machine["target"], "x86_64-unknown-linux-gnu");
    let libc = Run::of(Command::new("getconf").arg("GNU_LIBC_VERSION"));
    assert_eq!(machine["libc"], libc.stdout.trim());
    let applied = json!(["aslr-off", "fixed-random", "portable", "purge-off"]);
    assert_eq!(
        (&machine["applied"], &machine["refused"]),
        (&applied, &json!(["pin"]))
    );
    let expected = ["purge-off", "fixed-random", "portable"]
        .map(|name| format!("{name}: not asked for, then applied"));
    let differences = machine_differences(&plain, &steadied);
    assert_eq!(BTreeSet::from_iter(differences), expected.into());
}

fn a_guard_is_recorded_while_it_lives() {
    let refused = || json!(count("nothing", || ()))["machine"]["refused"].clone();
    let steadied = Steady::new().cpu(1000).apply();
    assert_eq!(refused(), json!(["pin"]));
    drop(steadied);
    assert_eq!(refused(), json!([]));
}

fn run(options: &[&str], cpu: Option<&str>, task: &str, variables: &[(&str, &str)]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pmcount"));
    command
        .arg("run")
        .args(options)
        .args(["--", "timeout", "100"]);
    command.args(cpu.iter().flat_map(|cpu| ["qemu-x86_64", "-cpu", cpu]));
    command.arg(env::current_exe().unwrap()).env(TASK, task);
    Run::of(command.envs(variables.iter().copied())).exits(0)
}

fn results(
    options: &[&str],
    cpu: Option<&str>,
    task: &str,
    variables: &[(&str, &str)],
) -> Vec<Summary> {
    serde_json::from_str(&run(options, cpu, task, variables).stdout).unwrap()
}

/// A debug build checks copies for overlap, at a cost that depends on which buffer lies higher.
/// QEMU orders the stack, the heap and mappings differently, so those checks are left out.
fn counts(results: &[Summary]) -> Vec<(&str, u64)> {
    let count = |summary: &Summary| {
        let event = &summary.events()[0];
        let functions = event.functions().unwrap().all().iter();
        let checks = functions.filter(|it| it.name().starts_with("core::ub_checks::"));
        event.min().unwrap().as_u64().unwrap() - checks.map(|it| it.count()).sum::<u64>()
    };
    results.iter().map(|it| (it.name(), count(it))).collect()
}

/// What the suite's program does when these tests start it.
pub fn run_if_asked() -> Option<ExitCode> {
    let printed = match env::var(TASK).ok()?.as_str() {
        "libc" => json!(libc_benchmarks()),
        "cpuid" => json!([count("asks", asks)]),
        _ => json!(std::ptr::from_ref(black_box(&[black_box(0_u8)])).addr() % 4096),
    };
    println!("{printed}");
    Some(ExitCode::SUCCESS)
}

fn count<T>(name: &str, region: impl FnMut() -> T) -> Summary {
    let repeat = Repeat::new("instructions-translated:u").name(name);
    repeat.warm_up(1).runs(1).run(region).unwrap()
}

#[inline(never)]
fn asks() {
    // SAFETY: `cpuid` only writes these registers, and rbx is restored.
    unsafe {
        std::arch::asm!("push rbx", "cpuid", "pop rbx", inout("eax") 0 => _, out("ecx") _, out("edx") _);
    }
}

fn libc_benchmarks() -> Vec<Summary> {
    // The last lies between the sizes at which different CPUs begin to bypass the cache.
    const SIZES: [usize; 8] = [1, 7, 40, 200, 1000, 3000, 70_000, 7 << 20];
    let source = vec![b'a'; 7 << 20];
    let mut copy = source.clone();
    let mut copies = |sizes: &[usize]| {
        for &size in black_box(sizes) {
            copy[..size].fill(0);
            black_box(&mut copy)[..size].copy_from_slice(&source[..size]);
        }
    };
    vec![
        // It comes first, because naming functions can fill all the heap that QEMU gives by `brk`.
        count("allocates", || {
            let mut map = HashMap::new();
            for key in 0..300_usize {
                map.insert(key.to_string(), vec![0_u8; key * 7]);
            }
            map.into_values()
                .flatten()
                .step_by(100)
                .collect::<Vec<u8>>()
        }),
        count("copies little", || copies(&SIZES[..6])),
        count("copies much", || copies(&SIZES[6..])),
        count("compares", || {
            // Made here, as under QEMU the stack and earlier small allocations are aligned otherwise.
            let (text, mut buffer) = (c"a string of some length".to_owned(), vec![0; 64]);
            // SAFETY: both are strings that end in NUL, and the buffer is long enough.
            let order = unsafe {
                let copied = libc::strcpy(black_box(buffer.as_mut_ptr()), text.as_ptr());
                libc::strcmp(black_box(copied), text.as_ptr())
            };
            (
                order,
                black_box(SIZES).map(|size| source[..size].cmp(&copy[..size])),
            )
        }),
        count("formats", || {
            format!(
                "{:>40} {:.3} {:?}",
                black_box("text"),
                black_box(1.5),
                SIZES
            )
        }),
        count("does maths", || {
            let x = black_box(1.234_f64);
            x.sin() + x.exp() + x.ln() + x.powf(x) + x.floor()
        }),
    ]
}
