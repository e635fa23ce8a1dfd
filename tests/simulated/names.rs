//! Lists of events that are written once, for machines that have only some of them.

use pmcount::{Counter, ErrorKind, Event, Missing, Profiler};
use simulator::Machine;
use support::{Test, trial};

const DEVICES: &str = "/sys/bus/event_source/devices";

/// An AMD CPU lacks all of these.
const LACKING: [&str; 13] = [
    "cpu_core/LLC-loads/",
    "cpu/event=0xc0,in_tx/",
    "energy-nothing",
    "cpu_atom/instructions/",
    "cpu/event=0xcd,frontend=3/k",
    "cpu/slots/",
    "no_such_power/energy-pkg/",
    "msr/no-such-register/",
    "uncore_nothing_*/cas_count_read/",
    "slots",
    "topdown-retiring:k",
    "cpu_cycles",
    "NO_SUCH_VENDOR_EVENT.ANY",
];

pub fn tests() -> Vec<Test> {
    // Two PMUs with the number of the kernel's software events stand in for memory controllers.
    let boxes = ["uncore_box_0", "uncore_box_1"].iter();
    let machine = Machine::amd_zen2().file(&format!("{DEVICES}/software/type"), "1");
    let with_boxes = boxes.fold(machine, |machine, name| {
        machine
            .file(&format!("{DEVICES}/{name}/type"), "1")
            .file(&format!("{DEVICES}/{name}/events/touches"), "config=2")
    });
    macro_rules! trials {
        ($($body:ident: $machine:expr,)*) => { vec![$(trial(stringify!($body), $machine, $body)),*] };
    }
    trials! {
        what_the_machine_lacks_is_absent_if_optional: Machine::amd_zen2(),
        what_the_machine_lacks_is_passed_over_in_a_choice: Machine::amd_zen2(),
        a_profiler_leaves_out_what_the_machine_lacks: Machine::amd_zen2(),
        a_mistake_is_an_error_even_if_optional: Machine::amd_zen2(),
        a_cache_event_counts_on_one_type_of_core: Machine::intel_alder_lake(),
        a_pattern_of_pmus_counts_their_sum: with_boxes,
        a_weak_group_is_split_only_if_it_must_be: Machine::amd_zen2().general_registers(4),
    }
}

fn touch_pages() {
    std::hint::black_box(vec![1_u8; 1 << 18]);
}

fn what_the_machine_lacks_is_absent_if_optional() {
    for name in LACKING {
        let appended = Counter::builder("page-faults").optional(name);
        let marked = Counter::builder(["page-faults", name]).optional(name);
        let mut group = appended.group().unwrap();
        let readers = marked.group_reader().unwrap();
        assert_eq!((group.absent().len(), readers.absent().len()), (1, 1));
        for counts in [group.measure(|| ()).1, readers.measure(|| ()).1] {
            assert_eq!((counts.len(), counts[0].missing()), (2, None), "{name}");
            assert_eq!(counts[1].missing(), Some(Missing::Absent), "{name}");
            assert_eq!(counts.get(name), Some(counts[1]), "{name}");
        }
        let required = Counter::builder(["page-faults", name]).group().unwrap_err();
        let parsed = name.parse::<Event>().unwrap_err();
        assert_eq!(required.kind(), parsed.kind(), "{required}");
    }
}

fn what_the_machine_lacks_is_passed_over_in_a_choice() {
    let reader = Counter::first_of([&LACKING[..], &["page-faults"]]).reader();
    let reader = reader.unwrap();
    assert_eq!(reader.event(), Event::PAGE_FAULTS);
    assert_eq!(reader.absent().len(), LACKING.len());
}

fn a_profiler_leaves_out_what_the_machine_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pmprof");
    let builder = Counter::builder("page-faults").optional(LACKING);
    let profiler = Profiler::with_builder(&path, builder).unwrap();
    drop(profiler.span(profiler.label("span")));
    profiler.finish().unwrap();
    let file = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    assert!(file.contains("`slots`"), "{file}");
}

fn a_mistake_is_an_error_even_if_optional() {
    for name in [
        "instrutions",
        "inst",
        "no-such-event",
        "cpu/evetn=1/",
        "CACHE_MISSES",
        "l1_dcache_lod_misses",
        "cylces/name=c/",
        "cpu/instrutions/",
        "cpu_atom/instrutions/",
        "cpu/evnt=1/",
        "cpu_atom/event=x/",
        "slots:z",
        "cpu_atom/instructions/p",
    ] {
        let optional = Counter::builder("page-faults").optional(name).group();
        assert!(optional.is_err(), "{name}");
        assert!(Counter::first_of([name, "page-faults"]).open().is_err());
    }
}

fn a_cache_event_counts_on_one_type_of_core() {
    let names = "cpu_core/L1-dcache-loads/,cpu_atom/l1d-loads/,L1-dcache-loads";
    let mut group = Counter::builder(names).group().unwrap();
    let (_, counts) = group.measure(|| std::hint::black_box([1, 2, 3]).iter().sum::<u8>());
    assert!(counts[0].value() > Some(0), "{counts}");
    assert_eq!(counts[1].missing(), Some(Missing::OtherCoreType));
    assert!(counts[2].value() > Some(0), "{counts}");
}

fn a_pattern_of_pmus_counts_their_sum() {
    let names = "page-faults,uncore_box_*/touches/,box/config=2/,touches,uncore_box_1/touches/";
    let mut group = Counter::builder(names).group().unwrap();
    let (_, counts) = group.measure(touch_pages);
    let faults = counts[0].value().filter(|faults| *faults > 0).unwrap();
    let values = Vec::from_iter(counts.iter().map(|(_, count)| count.value().unwrap()));
    assert_eq!(values, [1, 2, 2, 2, 1].map(|boxes| boxes * faults));
    let refused = Counter::builder("uncore_box_*/touches/").reader();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
}

fn a_weak_group_is_split_only_if_it_must_be() {
    let open = |list: &str| Counter::builder(list).multiplex(true).group();
    let work = || (0..1500).fold(0, |sum, it| std::hint::black_box(sum ^ it));
    let six = "branches,branches,branches,branches,branches,branches";
    let strong = open(&format!("{{{six}}}")).unwrap_err();
    assert_eq!(strong.kind(), ErrorKind::TooManyEvents);
    assert_eq!(
        open(&format!("{{{six}}}:W")).unwrap().measure(work).1.len(),
        6
    );

    let mut fitting = open("branches,branches,branches,{branches,branches}:uW").unwrap();
    let (_, counts) = fitting.measure(work);
    assert_eq!(counts[3].time_running(), counts[4].time_running());
    assert_ne!(counts[3].time_running(), counts[0].time_running());
    assert_eq!("cycles:W".parse::<Event>().unwrap(), Event::CYCLES);
}
