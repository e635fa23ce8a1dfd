//! Event names against perf, libpfm4, this machine's sysfs and the simulated PMU's.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use pmcount::{Counter, Event};
use serde_json::Value;
use simulator::Machine;
use support::folder::{Folder, Run};
use support::needs::Need;
use support::{Test, host_trial, trial};

const CPU: &str = "/sys/bus/event_source/devices/cpu";

pub fn tests() -> Vec<Test> {
    let machine = Machine::amd_zen2()
        .file(&format!("{CPU}/events/work"), "event=0xc0")
        .file(&format!("{CPU}/events/work.scale"), "0.5")
        .file(&format!("{CPU}/events/work.unit"), "pairs");
    vec![
        host_trial("encodings_are_perfs", encodings_are_perfs)
            .needing(Need::Perf)
            .ignored_if(
                Path::new(&format!("{CPU}_atom")).exists(),
                "perf opens two events on a hybrid CPU",
            ),
        host_trial("terms_of_a_cpu_are_perfs", terms_of_a_cpu_are_perfs).needing(Need::Perf),
        host_trial(
            "the_time_stamp_counter_counts",
            the_time_stamp_counter_counts,
        )
        .needing(Need::TimeStampEvent),
        host_trial(
            "vendor_names_have_their_codes",
            vendor_names_have_their_codes,
        )
        .needing(Need::Libpfm),
        host_trial(
            "vendor_names_go_inside_slashes",
            vendor_names_go_inside_slashes,
        )
        .needing(Need::Libpfm),
        trial("terms_and_aliases_count", machine, terms_and_aliases_count),
    ]
}

fn list(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pmcount"));
    command.arg("list").args(arguments);
    command
}

fn zen4(arguments: &[&str]) -> Run {
    Run::of(list(arguments).env("LIBPFM_FORCE_PMU", "amd64_fam19h_zen4"))
}

fn perf(name: &str) -> Command {
    let mut command = Command::new("perf");
    command.args(["stat", "-vv", "-e", name, "true"]);
    command
}

/// Compares with the first attribute block that perf printed, which leaves zeroes out.
fn assert_agree(name: &str, ours: &Value, perfs: &str) {
    let (_, block) = perfs
        .split_once("perf_event_attr:\n")
        .unwrap_or_else(|| panic!("{name}: {perfs}"));
    let mut fields = BTreeMap::new();
    for line in block.lines().take_while(|line| line.starts_with(' ')) {
        let line = line.split(" (").next().unwrap().replace('}', "");
        if let [.., key, value] = line.split_whitespace().collect::<Vec<_>>()[..] {
            fields.insert(key.to_owned(), value.to_owned());
        }
    }
    let field = |key| fields.get(key).map_or("0", String::as_str);
    let ours = &ours["events"][0]["encodings"][0];
    assert_eq!(ours["type"].to_string(), field("type"), "{name}");
    for key in ["config", "config1", "config2"] {
        let digits = |text: &str| text.trim_start_matches("0x").to_owned();
        assert_eq!(
            digits(ours[key].as_str().unwrap()),
            digits(field(key)),
            "{key} of {name}"
        );
    }
    let flags = [
        "exclude_user",
        "exclude_kernel",
        "exclude_hv",
        "exclude_host",
        "exclude_idle",
        "pinned",
        "exclusive",
    ];
    // Unasked, some versions of perf leave guests out.
    for flag in flags
        .into_iter()
        .chain(name.contains(['G', 'H']).then_some("exclude_guest"))
    {
        let is_set = ours["flags"].as_array().unwrap().contains(&flag.into());
        assert_eq!(is_set, field(flag) == "1", "{flag} of {name}");
    }
}

fn encodings_are_perfs() {
    for name in [
        "instructions:u",
        "cycles:k",
        "branches:uk",
        "ref-cycles:uh",
        "cycles:uG",
        "cycles:uH",
        "cycles:uGH",
        "cycles:uI",
        "cycles:uDe",
        "LLC-load-misses:u",
        "dTLB-stores:k",
        "r53a2d6:u",
        "minor-faults:u",
        "faults/name=touched/u",
        "faults/name='a,b'/u",
        "cycles:uW",
        "software/config=2,config1=3,config2=0x40/u",
    ] {
        let ours = Run::of(&mut list(&["--json", name])).exits(0).json();
        assert_agree(name, &ours, &Run::of(&mut perf(name)).stderr);
    }
}

/// perf reads the same made-up PMU through `SYSFS_PATH` that pmcount reads on the rig.
fn terms_of_a_cpu_are_perfs() {
    let (sysfs, mut machine) = (Folder::new(), Machine::amd_zen2());
    for (file, text) in [
        ("type", "4"),
        ("format/event", "config:0-7,32-35"),
        ("format/umask", "config:8-15"),
        ("format/inv", "config:23"),
        ("format/ldlat", "config1:0-15"),
        ("events/slow-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ] {
        let path = sysfs.path(&format!("bus/event_source/devices/cpu/{file}"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
        machine = machine.file(&format!("{CPU}/{file}"), text);
    }
    for name in [
        "cpu/event=0x28f,umask=3,inv/u",
        "cpu/slow-loads/k",
        // perf 6.1 ORs this with the alias's 3, so the two agree only where it has those bits.
        "cpu/slow-loads,ldlat=31/u",
        "cpu/r1a8/uk",
    ] {
        let ours = machine.run(list(&["--json", name])).unwrap();
        let ours = serde_json::from_str(&ours.stdout).unwrap_or_else(|_| panic!("{ours:?}"));
        assert_agree(
            name,
            &ours,
            &Run::of(perf(name).env("SYSFS_PATH", sysfs.path(""))).stderr,
        );
    }
}

fn the_time_stamp_counter_counts() {
    let event: Event = "TSC".parse().unwrap();
    assert_eq!(event.to_string(), "msr/tsc/");
    let reader = Counter::builder(event).reader().unwrap();
    let (_, count) = reader.measure(|| std::hint::black_box(vec![1_u8; 1 << 20]));
    assert!(count.value() > Some(0), "{count:?}");
}

fn vendor_names_have_their_codes() {
    let name = "CYCLES_NO_RETIRE.NOT_COMPLETE_MISSING_LOAD";
    assert_eq!(zen4(&[name]).exits(0).row(name)[2], "4:0xa2d6");
    let json = zen4(&["--json", "cycles_no_retire:not_complete_missing_load:k"])
        .exits(0)
        .json();
    assert_eq!(json["events"][0]["name"], format!("{name}:k"));
    assert_eq!(json["events"][0]["encodings"][0]["config"], "0xa2d6");
    zen4(&["CYCLES_NO_RETIRE.NOT_COMPLETE_MISING_LOAD"])
        .exits(1)
        .notes(&format!("`{name}`"));
    zen4(&[&format!("{name}:p")]).exits(1).notes("modifier `p`");
    zen4(&[&format!("{name}:k=1")])
        .exits(1)
        .notes("bad modifier");
}

fn vendor_names_go_inside_slashes() {
    let name = "CYCLES_NO_RETIRE.NOT_COMPLETE_MISSING_LOAD";
    for (terms, config) in [("", "0xa2d6"), (",umask=1", "0x1d6")] {
        let mut command = list(&["--json", &format!("cpu/{}{terms}/k", name.to_lowercase())]);
        command.env("LIBPFM_FORCE_PMU", "amd64_fam19h_zen4");
        let outcome = Machine::amd_zen2().run(command).unwrap();
        let json: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        assert_eq!(json["events"][0]["name"], format!("cpu/{name}{terms}/k"));
        assert_eq!(json["events"][0]["encodings"][0]["config"], config);
    }
}

fn terms_and_aliases_count() {
    let work: Event = "cpu/WORK/".parse().unwrap();
    assert_eq!((work.scale(), work.scaled_unit()), (0.5, Some("pairs")));
    let count = |name: &str| {
        let reader = Counter::builder(name).reader().unwrap();
        let nops = || {
            // SAFETY: these do nothing.
            unsafe { std::arch::asm!(".rept 100", "nop", ".endr") }
        };
        reader.measure(nops).1.value().unwrap()
    };
    assert_eq!(count("cpu/instructions/"), count("instructions"));
    assert!(count("r00c0") >= 100);
    assert_eq!(count("cpu/work/"), count("r00c0"));
    assert_eq!(count("cpu/event=0xc0,umask=0/u"), count("r00c0"));
}
