use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cache::CacheEvent;
use super::*;
use crate::error::ErrorKind;
use crate::sys::Modifiers;

fn parsed(name: &str) -> Event {
    name.parse().unwrap_or_else(|error| panic!("{error}"))
}

fn encoding(name: &str) -> Encoding {
    match parsed(name).recipe() {
        Recipe::Kernel(encoding) => encoding,
        other => panic!("`{name}` is {other:?}"),
    }
}

#[track_caller]
fn assert_refused(events: impl IntoEvents, kind: ErrorKind, words: &str) {
    let error = collect(events).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
}

/// Type and config as `perf stat -vv` prints them, then the canonical name and other spellings.
#[rustfmt::skip]
const SPELLINGS: &[(u32, u64, &[&str])] = &[
    (0, 0, &["cycles:u", "cpu-cycles"]),
    (0, 1, &["instructions:u", "instructions", " Instructions : u\t", "INSTRUCTIONS:U"]),
    (0, 2, &["cache-references:u"]),
    (0, 3, &["cache-misses:u"]),
    (0, 4, &["branches:u", "branch-instructions"]),
    (0, 5, &["branch-misses:u"]),
    (0, 6, &["bus-cycles:u"]),
    (0, 7, &["stalled-cycles-frontend:u", "idle-cycles-frontend"]),
    (0, 8, &["stalled-cycles-backend:u", "idle-cycles-backend"]),
    (0, 9, &["ref-cycles:u"]),
    (1, 0, &["cpu-clock", "cpu-clock:uk"]),
    (1, 1, &["task-clock", "task-clock:u"]),
    (1, 2, &["page-faults:u", "faults"]),
    (1, 3, &["context-switches", "cs", "cs:k", "cs:uk"]),
    (1, 4, &["cpu-migrations", "migrations"]),
    (1, 5, &["minor-faults:u"]),
    (1, 6, &["major-faults:u"]),
    (1, 7, &["alignment-faults:u"]),
    (1, 8, &["emulation-faults:u"]),
    (1, 9, &["dummy:u"]),
    (1, 10, &["bpf-output:u"]),
    (1, 11, &["cgroup-switches"]),
    (3, 0x00000, &["L1-dcache-loads:u", "l1d", "l1-d-read", "L1-data-refs", "l1d-access-load"]),
    (3, 0x10000, &["L1-dcache-load-misses:u", "l1d-miss", "L1-DCACHE-MISSES-LOADS"]),
    (3, 0x00100, &["L1-dcache-stores:u", "l1d-write-ops", "l1d-store-Reference"]),
    (3, 0x10201, &["L1-icache-prefetch-misses:u", "l1i-speculative-read-miss"]),
    (3, 0x00001, &["L1-icache-loads:u", "l1-i", "L1-instruction"]),
    (3, 0x00202, &["LLC-prefetches:u", "llc-speculative-load"]),
    (3, 0x10103, &["dTLB-store-misses:u", "d-tlb-write-miss", "Data-TLB-stores-misses"]),
    (3, 0x00004, &["iTLB-loads:u", "i-tlb", "Instruction-TLB-read"]),
    (3, 0x10005, &["branch-load-misses:u", "branches-loads-misses", "bpu-miss", "btb-miss", "bpc-miss"]),
    (3, 0x00106, &["node-stores:u"]),
    (4, 0x01cb, &["r01cb:u", "r1cb", "R1CB", "r0x1cb", "0x1cb", "0X01CB"]),
    (4, 0x53a2d6, &["r53a2d6:u", "0x53a2d6"]),
    (4, 0xc0, &["r00c0:u", "rc0"]),
    (4, u64::MAX, &["rffffffffffffffff:u"]),
];

#[test]
fn every_spelling_has_perfs_encoding_and_one_canonical_name() {
    for &(pmu_type, config, names) in SPELLINGS {
        for name in names {
            let found = encoding(name);
            assert_eq!(
                (found.pmu_type, found.config[0]),
                (pmu_type, config),
                "{name}"
            );
            assert_eq!(found.is_hardware(), pmu_type != 1, "{name}");
            assert_eq!(parsed(name).to_string(), names[0]);
            assert_eq!(parsed(name), parsed(names[0]));
        }
    }
}

#[test]
fn constants_are_the_events_they_are_named_after() {
    macro_rules! check {
        ($($constant:ident)*) => {$(
            assert_eq!(Event::$constant, parsed(&stringify!($constant).replace('_', "-")));
        )*};
    }
    check! {
        INSTRUCTIONS CYCLES BRANCHES BRANCH_MISSES CACHE_REFERENCES CACHE_MISSES BUS_CYCLES
        REF_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND
        TASK_CLOCK CPU_CLOCK PAGE_FAULTS MINOR_FAULTS MAJOR_FAULTS ALIGNMENT_FAULTS
        EMULATION_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS CGROUP_SWITCHES DUMMY BPF_OUTPUT
        L1_DCACHE_LOADS L1_DCACHE_LOAD_MISSES L1_DCACHE_STORES L1_DCACHE_STORE_MISSES
        L1_ICACHE_LOADS L1_ICACHE_LOAD_MISSES LLC_LOADS LLC_LOAD_MISSES LLC_STORES
        LLC_STORE_MISSES DTLB_LOADS DTLB_LOAD_MISSES DTLB_STORES DTLB_STORE_MISSES ITLB_LOADS
        ITLB_LOAD_MISSES INSTRUCTIONS_MINUS_IRQS INSTRUCTIONS_MINUS_R0420 WALL_TIME
    }
    assert_eq!(Encoding::INSTRUCTIONS, encoding("instructions"));
    assert_eq!(Encoding::BRANCHES, encoding("branches"));
    assert_eq!(Encoding::CYCLES, encoding("cycles"));
    assert_eq!(Encoding::raw(0x2c), encoding("r2c"));
}

#[test]
fn modifiers_choose_the_levels() {
    for (name, levels) in [
        ("cycles", [true, false, false]),
        ("cycles:k", [false, true, false]),
        ("cycles:h", [false, false, true]),
        ("cycles:hku", [true, true, true]),
        ("page-faults:ku", [true, true, false]),
        ("context-switches", [true, true, true]),
        ("task-clock:uk", [true, false, false]),
    ] {
        let found = encoding(name);
        assert_eq!(
            [Modifiers::USER, Modifiers::KERNEL, Modifiers::HYPERVISOR].map(|it| found.has(it)),
            levels,
            "{name}"
        );
    }
    assert!(encoding("cycles:k").counts_same_as(Encoding::CYCLES));
    assert!(!encoding("cpu-clock").counts_same_as(Encoding::CYCLES));
    assert!(!Encoding::BRANCHES.counts_same_as(Encoding::CYCLES));
}

#[test]
fn own_events_have_their_own_recipes() {
    for (name, recipe) in [
        (
            "instructions-minus-irqs:u",
            Recipe::InstructionsMinus(Subtrahend::Irqs),
        ),
        (
            "instructions-minus-r0420:u",
            Recipe::InstructionsMinus(Subtrahend::R0420),
        ),
        (
            "instructions-translated:u",
            Recipe::Instrumented(Instrument::Translation, Quantity::Instructions),
        ),
        (
            "branches-translated:u",
            Recipe::Instrumented(Instrument::Translation, Quantity::Branches),
        ),
        ("wall-time", Recipe::WallTime),
    ] {
        assert_eq!(parsed(name).recipe(), recipe);
        assert_eq!(parsed(name).to_string(), name);
    }
    assert_eq!(
        parsed("Instructions-Translated"),
        Event::INSTRUCTIONS_TRANSLATED
    );
    assert_eq!(parsed("branches-translated"), Event::BRANCHES_TRANSLATED);
    assert_eq!(parsed("duration_time"), Event::WALL_TIME);
}

#[test]
fn only_clocks_are_in_nanoseconds() {
    let clocks = [
        "task-clock",
        "cpu-clock",
        "wall-time",
        "user_time",
        "system_time",
    ]
    .map(parsed);
    for event in known_names().iter().map(|name| parsed(name)) {
        assert_eq!(
            event.unit() == Unit::Nanoseconds,
            clocks.contains(&event),
            "{event}"
        );
    }
}

#[test]
fn display_pads_for_tables() {
    assert_eq!(
        format!("{:>10}|{:11}|", Event::CYCLES, Event::WALL_TIME),
        "  cycles:u|wall-time  |"
    );
}

#[test]
fn bad_names_are_refused_with_the_reason() {
    for (names, words) in [
        (
            &["cs:u", "migrations:uh", "cgroup-switches:h"][..],
            "only in kernel mode",
        ),
        (&["page-faults:h"], "always be 0"),
        (
            &["task-clock:k", "cpu-clock:h", "wall-time:k"],
            "cannot be split",
        ),
        (
            &[
                "instructions-minus-irqs:k",
                "instructions-minus-r0420:uk",
                "branches-translated:k",
            ],
            "only in user mode",
        ),
        (
            &["cycles:", "cycles:z", "cycles:u:k", "cycles:u k"],
            "bad modifier",
        ),
        (
            &["r", "0x", "r01cg", "0x+1", "r00000000000000001"],
            "1 to 16 hex digits",
        ),
        (&["", " \t", ":u"], "no event is named"),
        (&["cycles,", "cycles, ,branches"], "item 2 of"),
        (&[",", ",cycles"], "item 1 of"),
    ] {
        for name in names {
            assert_refused(name, ErrorKind::InvalidInput, words);
        }
    }
    for name in ["L1-icache-stores", "iTLB-prefetches", "branch-store-misses"] {
        assert_refused(name, ErrorKind::UnknownEvent, "no such operation");
    }
    assert_refused(
        "L2-load-misses",
        ErrorKind::UnknownEvent,
        "write `LLC-load-misses`",
    );
    let error = "cycles,branches".parse::<Event>().unwrap_err();
    assert!(error.to_string().contains("is a list"), "{error}");
}

#[test]
fn a_breakpoint_has_one_spelling_and_may_stand_in_a_list() {
    for (written, canonical) in [
        ("mem:0x1000", "mem:0x1000/4:rw:u"),
        ("mem:4096:k", "mem:0x1000/4:rw:k"),
        (" MEM:0X10A0/8:W ", "mem:0x10a0/8:w:u"),
        ("mem:0x1000/1:wr:uk", "mem:0x1000/1:rw:uk"),
    ] {
        assert_eq!(parsed(written).to_string(), canonical);
        assert_eq!(parsed(canonical), parsed(written));
    }
    let names = ["mem:8/8:w", "faults/name=a/", "mem:16/2", "cs"];
    let list = collect("mem:8/8:w,faults/name=a/,{mem:16/2,cs}");
    assert_eq!(list.unwrap(), names.map(parsed));
    for bad in [
        "mem:",
        "mem:main",
        "mem:8/3",
        "mem:8/",
        "mem:8:wx",
        "mem:8:w:u:u",
    ] {
        assert_refused(bad, ErrorKind::InvalidInput, "mem:ADDRESS[/LENGTH]");
    }
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    for (name, nearest) in [
        ("instrutions:u", "instructions"),
        ("inst", "instructions"),
        ("cylces", "cycles"),
        ("CACHE_MISSES", "cache-misses"),
        ("page faults", "page-faults"),
        ("refcycles", "ref-cycles"),
        ("instructions-minus-irq", "instructions-minus-irqs"),
        ("l1-dcache-lod-misses", "L1-dcache-load-misses"),
        ("LLC-loads-loads", "LLC-loads"),
    ] {
        assert_refused(
            name,
            ErrorKind::UnknownEvent,
            &format!("nearest name is `{nearest}`"),
        );
    }
}

#[test]
fn echoed_input_is_escaped_and_cut_short() {
    assert_refused(
        "a\x1b[2J\nb\u{202e}",
        ErrorKind::UnknownEvent,
        r"`a\u{1b}[2J\nb\u{202e}`",
    );
    let error = "é".repeat(1 << 20).parse::<Event>().unwrap_err();
    assert!(error.to_string().len() < 256, "{error}");
}

#[test]
fn limits_hold_exactly() {
    assert_refused("x".repeat(256), ErrorKind::UnknownEvent, "unknown event");
    assert_refused(
        "x".repeat(257),
        ErrorKind::InvalidInput,
        "limit of 256 bytes",
    );
    for (start, end) in [
        ("cs/name=", "/"),
        ("cs/name=", "/uk"),
        ("faults/name=", "/u"),
    ] {
        let of_length = |bytes| {
            format!(
                "{start}{}{end}",
                "x".repeat(bytes - start.len() - end.len())
            )
        };
        let event: Event = of_length(256).parse().unwrap();
        assert_eq!(event.to_string().parse::<Event>().unwrap(), event);
        assert_refused(
            of_length(257),
            ErrorKind::InvalidInput,
            "limit of 256 bytes",
        );
    }
    assert_eq!(collect(["cs"; 1024].join(",")).unwrap().len(), 1024);
    assert_refused(
        ["cs"; 1025].join(","),
        ErrorKind::TooManyEvents,
        "limit of 1024",
    );
    assert_refused(
        [Event::CYCLES; 1025],
        ErrorKind::TooManyEvents,
        "limit of 1024",
    );
    assert_refused(
        Vec::<Event>::new(),
        ErrorKind::InvalidInput,
        "no event is named",
    );
}

#[test]
#[allow(clippy::needless_borrows_for_generic_args)] // The borrowed forms are under test.
fn every_form_of_list_keeps_order_and_repeats() {
    let events = [Event::CYCLES, Event::PAGE_FAULTS, Event::CYCLES];
    let text = String::from("cycles , faults,cycles:u");
    for list in [
        collect(events),
        collect(&events),
        collect(&events[..]),
        collect(events.to_vec()),
        collect(&events.to_vec()),
        collect(events.each_ref()),
        collect(text.as_str()),
        collect(&text),
        collect(vec![text.clone()]),
        collect(text),
        collect(["cycles,faults", "cycles"]),
    ] {
        assert_eq!(list.unwrap(), events);
    }
    assert_eq!(collect(Event::CYCLES).unwrap(), [Event::CYCLES]);
}

fn known_names() -> Vec<String> {
    let fixed = source::names().map(|(name, _)| name.to_owned());
    fixed
        .chain(CacheEvent::all().map(|event| event.to_string()))
        .collect()
}

#[test]
fn every_known_event_round_trips_at_every_level_it_accepts() {
    for name in known_names() {
        let modified =
            ["u", "k", "h", "uk", "uh", "kh", "ukh"].map(|m| format!("{name}:{m}").parse());
        for event in modified.into_iter().flatten().chain([parsed(&name)]) {
            assert_eq!(parsed(&event.to_string()), event);
            assert_eq!(parsed(&event.to_string().to_lowercase()), event);
        }
        assert_eq!(parsed(&name.to_uppercase()), parsed(&name));
    }
}

/// Pieces of real names among arbitrary characters, to get past the parser's first checks.
fn almost_a_list() -> impl Strategy<Value = String> {
    let syntax = &[
        "-", ":", ",", " ", "u", "k", "r", "0x", "1f", "l1d", "L2", "miss", "read",
    ][..];
    let piece = prop_oneof![
        2 => prop::sample::select(known_names()),
        4 => prop::sample::select(syntax).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4096,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_round_trips_or_gives_a_printable_error(text in almost_a_list()) {
        match collect(&text) {
            Ok(events) => {
                let names: Vec<String> = events.iter().map(Event::to_string).collect();
                prop_assert_eq!(collect(names.join(",")).unwrap(), events);
            }
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn any_raw_code_round_trips(bits: u64, shift in 0..64u32) {
        let config = bits >> shift;
        prop_assert_eq!(parsed(&Event::raw(config).to_string()), Event::raw(config));
        prop_assert_eq!(encoding(&format!("{config:#x}")), Encoding::raw(config));
    }
}

#[test]
fn arm_cores_are_asked_for_their_own_codes() {
    let core = |name: &str| crate::cpu::CoreType {
        name: name.into(),
        pmu_type: 9,
        cpus: [0].into(),
    };
    let little = Encoding::INSTRUCTIONS
        .on_arm_core(&core("armv8_cortex_a55"))
        .unwrap()
        .on_core(9);
    assert_eq!((little.pmu_type, little.config[0]), (9, 0x08));
    assert!(little.counts_same_as(Encoding::INSTRUCTIONS));
    assert_eq!(
        Encoding::BRANCHES.on_arm_core(&core("armv8_cortex_a55")),
        None
    );
    assert_eq!(Encoding::INSTRUCTIONS.on_arm_core(&core("cpu_atom")), None);
}
