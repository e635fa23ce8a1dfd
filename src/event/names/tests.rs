//! Names that depend on the machine, against a made-up hybrid one.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tempfile::TempDir;

use super::device::TermFormat;
use super::list::EventList;
use crate::cpu::Sysfs;
use crate::event::*;
use crate::sys::Modifiers;

#[rustfmt::skip]
const FILES: &[(&str, &str)] = &[
    ("cpu_core/type", "4"), ("cpu_core/cpus", "0"), ("cpu_atom/type", "10"), ("cpu_atom/cpus", "1"),
    ("cpu_core/format/event", "config:0-7,32-35"), ("cpu_atom/format/event", "config:0-7"),
    ("cpu_core/format/ldlat", "config1:0-15"), ("cpu_core/format/far", "config3:4"),
    ("cpu_core/events/instructions", "event=0xc0"), ("cpu_atom/events/cpu-cycles", "event=0x3c"),
    ("cpu_core/events/mem-loads", "event=0xcd,ldlat=3"), ("cpu_atom/events/mem-loads", "event=0xd0"),
    ("cpu_core/events/open", "event=1,ldlat=?"), ("cpu_core/events/broken", "nothing=1"),
    ("power/type", "11"), ("power/events/energy", "config=2"),
    ("power/events/energy.scale", "2.5e-1"), ("power/events/energy.unit", "Joules"),
    ("imc_0/type", "12"), ("imc_0/events/reads", "config=1"),
    ("imc_1/type", "13"), ("imc_1/events/reads", "config=1"),
    ("imc_free_0/type", "14"), ("imc_free_0/events/ticks", "config=1"), ("imc_1/events/ticks", "config=1"),
    ("software/type", "1"), ("../type", "99"),
];

struct FakeSysfs(TempDir);

impl FakeSysfs {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        for (file, text) in FILES {
            let path = root.path().join("devices").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        Self(root)
    }

    fn list(&self, text: &str) -> Result<Vec<(Event, Option<Braces>)>, String> {
        let mut listed = EventList::default();
        let outcome = listed.parse(text, Sysfs(&self.0.path().join("devices")));
        outcome.map_err(|error| error.to_string())?;
        for (event, _) in &listed.events {
            if let Recipe::Lacking(lacking) = event.recipe() {
                return Err(lacking.error().to_string());
            }
        }
        Ok(listed.events)
    }

    fn event(&self, name: &str) -> Event {
        self.list(name).unwrap()[0].0
    }
}

#[test]
fn terms_and_aliases_make_the_code_and_a_canonical_name() {
    let machine = FakeSysfs::new();
    #[rustfmt::skip]
    let cases = [
        ("CPU_core/ Event=655, far /", "cpu_core/event=0x28f,far=1/u", &[(4, [0x2_0000_008f, 0, 16])][..]),
        ("cpu_core/ldlat=28,MEM-LOADS/:k", "cpu_core/mem-loads,ldlat=0x1c/k", &[(4, [0xcd, 28, 0])]),
        ("open/ldlat=5,name='o'/", "cpu_core/open,ldlat=5,name=o/u", &[(4, [1, 5, 0])]),
        ("cpu_atom/r0x1a8/", "cpu_atom/config=0x1a8/u", &[(10, [0x1a8, 0, 0])]),
        ("cpu_atom/cycles/H", "cpu_atom/cpu-cycles/uH", &[(10, [0x3c, 0, 0])]),
        ("Mem-Loads:k", "mem-loads:k", &[(4, [0xcd, 3, 0]), (10, [0xd0, 0, 0])]),
        ("cpu_atom/llc-load/", "cpu_atom/LLC-loads/u", &[(3, [10 << 32 | 2, 0, 0])]),
        ("cpu_atom/branches/k", "cpu_atom/branches/k", &[(0, [10 << 32 | 4, 0, 0])]),
        ("CPU_*/LLC-loads/", "cpu_*/LLC-loads/u", &[(3, [4 << 32 | 2, 0, 0]), (3, [10 << 32 | 2, 0, 0])]),
        ("imc_*/reads/", "imc_*/reads/", &[(12, [1, 0, 0]), (13, [1, 0, 0])]),
        ("imc/config=5/", "imc/config=5/", &[(12, [5, 0, 0]), (13, [5, 0, 0])]),
        ("i?c_f*/ticks/", "imc_free_0/ticks/", &[(14, [1, 0, 0])]),
        ("reads/name='a,b'/", "reads/name='a,b'/", &[(12, [1, 0, 0]), (13, [1, 0, 0])]),
        ("energy", "power/energy/", &[(11, [2, 0, 0])]),
    ];
    for (name, canonical, codes) in cases {
        let event = machine.event(name);
        assert_eq!(
            (event.to_string().as_str(), machine.event(canonical)),
            (canonical, event)
        );
        let code = |it: Encoding| (it.pmu_type, [0, 1, 3].map(|at| it.config[at]));
        assert_eq!(
            event.encodings().into_iter().map(code).collect::<Vec<_>>(),
            codes
        );
    }
    let recipe = machine.event("mem-loads:k").recipe();
    assert!(
        matches!(recipe, Recipe::PerCore([_, atom]) if atom.pmu == Pmu::Core && atom.modifiers == Modifiers::KERNEL)
    );
    assert!(
        machine.event("cpu_core/instructions/").encodings()[0]
            .counts_same_as(Encoding::INSTRUCTIONS)
    );
    let energy = machine.event("energy");
    assert_eq!(
        (energy.scale(), energy.scaled_unit(), energy.modifiers),
        (0.25, Some("Joules"), Modifiers::LEVELS)
    );
}

#[test]
fn groups_are_numbered_and_add_their_modifiers() {
    let listed = FakeSysfs::new()
        .list("cs,{cycles:u,cpu_core/event=1,far/}:kD, {faults}")
        .unwrap();
    let shown: Vec<_> = listed
        .iter()
        .map(|(event, group)| format!("{event} {:?}", group.map(|it| it.number)))
        .collect();
    let expected = [
        "context-switches None",
        "cycles:ukD Some(0)",
        "cpu_core/event=1,far=1/k Some(0)",
        "page-faults:u Some(1)",
    ];
    assert_eq!(shown, expected);
}

#[test]
fn each_mistake_is_named() {
    let machine = FakeSysfs::new();
    for (name, words) in [
        ("cpu_core/event=0x1000/", "largest is 0xfff"),
        ("cpu_core/evnt=1/", "nearest name is `event`"),
        ("mem-lods", "nearest name is `mem-loads`"),
        ("cpu_core/open/", "needs a value for `ldlat`"),
        ("cpu_core/event=1,event=2/", "set twice"),
        ("cpu_core/open,mem-loads/", "second event"),
        ("cpu_core/broken/", "`cpu_core/events/broken`"),
        ("cpu_core/event=1", "not closed"),
        ("cpu_core//", "names no event"),
        ("cpu/event=1/", "has `cpu_core`, `cpu_atom`"),
        ("../config=1/", "unknown PMU"),
        ("cpu_core/../", "bad term"),
        ("power/energy.scale/", "unknown term"),
        ("ticks", "`imc_1`, `imc_free_0`"),
        ("imc_*/reeds/", "nearest name is `reads`"),
        ("cpu_core/LLC-loads,far/", "takes no term but `name`"),
        ("power/LLC-loads/", "unknown term"),
        ("cycles/name='a,b/", "bad term"),
        ("energy:u", "every mode"),
        ("power/energy/H", "every mode"),
        ("software/config=3/u", "only in kernel mode"),
        ("faults:G", "guest"),
        ("wall-time:D", "kernel's events"),
        ("cycles/period=9/", "`period=9` in"),
        ("{cs,{cs}}", "a group is"),
        ("{cs,cs", "a group is"),
        ("{cs,cycles:D}", "does not lead"),
    ] {
        let error = machine.list(name).unwrap_err();
        assert!(error.contains(words), "{name}: {error}");
    }
    for letter in "pPSbRX".chars() {
        let error = machine.list(&format!("cycles:u{letter}")).unwrap_err();
        assert!(
            error.starts_with(&format!("modifier `{letter}`")),
            "{error}"
        );
    }
}

fn runner() -> TestRunner {
    TestRunner::new(Config {
        cases: 2048,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn any_list_round_trips_or_gives_a_printable_error() {
    let machine = FakeSysfs::new();
    let pick = |pieces: &'static [&'static str]| prop::sample::select(pieces);
    let term = pick(&[
        "event=7",
        "far",
        "mem-loads",
        "ldlat=99",
        "name=n",
        "r1f",
        "config2=1",
        "energy",
        "",
        "\x1b",
    ]);
    let text = (
        pick(&[
            "cpu_core",
            "cpu_core",
            "cpu_atom",
            "power",
            "mem-loads",
            "cycles",
            "software",
            "{cs,cpu_core",
        ]),
        prop::collection::vec(term, 0..3),
        pick(&["", "", "u", "kG", ":hDe", "ukh", "p", "/", "}:k", ",cs"]),
    );
    let outcome = runner().run(&text, |(head, terms, tail)| {
        match machine.list(&format!("{head}/{}/{tail}", terms.join(","))) {
            Ok(events) => events
                .iter()
                .for_each(|(it, _)| assert_eq!(machine.event(&it.to_string()), *it)),
            Err(error) => prop_assert!(!error.contains(char::is_control)),
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_value_fills_any_mask_from_its_lowest_bit() {
    let outcome = runner().run(&(1..u64::MAX, any::<u64>()), |(mask, value)| {
        let positions: Vec<u32> = (0..64).filter(|bit| mask >> bit & 1 == 1).collect();
        let ranges: Vec<String> = positions.iter().map(u32::to_string).collect();
        let format = TermFormat::parse(&format!("config:{}", ranges.join(","))).unwrap();
        let value = value & format.largest_value();
        let bits = format.spread(value).unwrap();
        let gathered = positions
            .iter()
            .rev()
            .fold(0, |sum, bit| sum << 1 | bits >> bit & 1);
        prop_assert_eq!((gathered, bits & !mask), (value, 0));
        prop_assert_eq!(format.spread(format.largest_value() + 1), None);
        Ok(())
    });
    outcome.unwrap();
}
