//! `Counter::first_of`, and what the translated events go with.

use pmcount::ErrorKind::{Conflict, NoPmu, Seccomp, UnknownEvent, Unsupported};
use pmcount::{Builder, Counter, Event, Missing, ReadPath, Target};
use support::assembly::spin;
use support::handle::Kind;
use support::pages::FreshPages;
use support::{Test, tests};
use support::{assert_refused, process, value};

pub fn tests() -> Vec<Test> {
    tests![
        every_handle_takes_the_first_event_and_no_other,
        the_handle_says_why_not_the_earlier_events: NoPmu,
        the_choice_follows_the_handle_and_the_options: Translator,
        a_misspelt_name_is_an_error_wherever_it_stands,
        if_none_opens_each_reason_is_given: NoPmu,
        optional_events_go_beside_the_choice: NoPmu,
        translation_is_chosen_where_perf_events_are_forbidden: Translator + SeccompFilters,
        the_no_pmu_error_leads_to_translation: NoPmu,
        translated_events_refuse_what_they_cannot_do,
        an_optional_translated_event_is_absent_without_a_translator,
    ]
}

const TRANSLATED: &str = "instructions-translated:u";

fn every_handle_takes_the_first_event_and_no_other() {
    for kind in Kind::ALL {
        let builder = Counter::first_of("page-faults,task-clock");
        let (mut handle, mut pages) = (kind.build(builder).unwrap(), FreshPages::new(7));
        assert_eq!(handle.values(|| pages.touch(7)), [Some(7)], "{kind:?}");
    }
}

fn the_handle_says_why_not_the_earlier_events() {
    let builder = || Counter::first_of("cycles,branches,page-faults,instructions");
    let (counter, group) = (builder().open().unwrap(), builder().group().unwrap());
    let (reader, readers) = (
        builder().reader().unwrap(),
        builder().group_reader().unwrap(),
    );
    for (events, reasons) in [
        (&[counter.event()][..], counter.absent()),
        (group.events(), group.absent()),
        (&[reader.event()], reader.absent()),
        (readers.events(), readers.absent()),
    ] {
        assert_eq!((events, reasons.len()), (&[Event::PAGE_FAULTS][..], 2));
        for (reason, name) in reasons.iter().zip(["`cycles:u`", "`branches:u`"]) {
            assert_refused(Err::<(), _>(reason.clone()), NoPmu, &[name]);
        }
    }
}

fn the_choice_follows_the_handle_and_the_options() {
    let builder = || Counter::first_of([TRANSLATED, "page-faults"]);
    let reader = builder().reader().unwrap();
    assert_eq!(
        (reader.event(), reader.path(), reader.absent().len()),
        (Event::INSTRUCTIONS_TRANSLATED, ReadPath::Translated, 0)
    );
    let counter = builder().open().unwrap();
    assert_eq!(
        (counter.event(), counter.absent()[0].kind()),
        (Event::PAGE_FAULTS, Conflict)
    );
    let inheriting = Counter::first_of(["page-faults", TRANSLATED]).inherit(true);
    assert_eq!(inheriting.reader().unwrap().path(), ReadPath::Translated);
}

fn a_misspelt_name_is_an_error_wherever_it_stands() {
    for events in ["cycels,page-faults", "page-faults,cycels"] {
        for kind in Kind::ALL {
            let opened = kind.build(Counter::first_of(events));
            assert_refused(opened, UnknownEvent, &["`cycles`"]);
        }
    }
}

fn if_none_opens_each_reason_is_given() {
    let opened = Counter::first_of(["cycles", TRANSLATED]).open();
    let words = ["none of the events", "`cycles:u`", "no PMU", "`reader()`"];
    let error = assert_refused(opened, NoPmu, &words);
    assert_eq!(error.errno(), Some(libc::ENOENT));
    assert_eq!(error.to_string().lines().count(), 3, "{error}");
}

fn optional_events_go_beside_the_choice() {
    let beside = Counter::first_of("cycles,page-faults").optional("wall-time");
    assert_eq!(
        beside.group().unwrap().events(),
        [Event::PAGE_FAULTS, Event::WALL_TIME]
    );
    let first_optional = Counter::first_of("cycles,page-faults").optional("cycles");
    assert_eq!(first_optional.open().unwrap().event(), Event::PAGE_FAULTS);
    let last_optional = Counter::first_of("cycles,branches").optional("branches");
    let reader = last_optional.reader().unwrap();
    assert_eq!(
        (reader.measure(|| ()).1.missing(), reader.absent().len()),
        (Some(Missing::Absent), 2)
    );
}

fn translation_is_chosen_where_perf_events_are_forbidden() {
    process::deny_syscall(libc::SYS_perf_event_open, libc::EPERM);
    let reader = Counter::first_of(["instructions", TRANSLATED])
        .reader()
        .unwrap();
    assert_refused(
        Err::<(), _>(reader.absent()[0].clone()),
        Seccomp,
        &[TRANSLATED],
    );
    let [short, long] = [1, 1_001].map(|turns| value(reader.measure(|| spin(turns)).1));
    assert_eq!(long - short, 2_000);
}

fn the_no_pmu_error_leads_to_translation() {
    for event in ["instructions", "instructions-minus-irqs"] {
        let opened = Counter::builder(event).reader();
        assert_refused(opened, NoPmu, &[TRANSLATED, "feature `translate`"]);
    }
}

/// With a translator or without, so that a mistake shows on every machine.
fn translated_events_refuse_what_they_cannot_do() {
    type Change = fn(Builder) -> Builder;
    let changes: [(Change, &str); 7] = [
        (|it| it.target(Target::ThisProcess), "not this process"),
        (|it| it.target(Target::Cpu(0)), "not CPU 0"),
        (|it| it.enable_on_exec(true), "enable_on_exec"),
        (|it| it.multiplex(true), "multiplex"),
        (|it| it.require_rdpmc(true), "require_rdpmc"),
        (
            |it| it.optional("wall-time"),
            "`wall-time`, which would measure the translator",
        ),
        (|it| it.optional("instructions-stepped"), "do not mix"),
    ];
    for event in [TRANSLATED, "branches-translated:u"] {
        for kind in Kind::READERS {
            for (change, words) in changes {
                let opened = kind.build(change(Counter::builder(event)));
                assert_refused(opened, Conflict, &[event, words]);
            }
        }
        for kind in [Kind::Counter, Kind::Group] {
            assert_refused(
                kind.build(Counter::builder(event)),
                Conflict,
                &["`reader()`"],
            );
        }
    }
    let both = Counter::builder([TRANSLATED, "branches-translated"]).reader();
    assert_refused(both, Conflict, &["`group_reader()`"]);
}

fn an_optional_translated_event_is_absent_without_a_translator() {
    let required = Counter::builder(TRANSLATED);
    let reader = required.clone().optional(TRANSLATED).reader().unwrap();
    let count = reader.measure(|| ()).1;
    if cfg!(has_translator) {
        assert_eq!((count.value(), reader.absent().len()), (Some(0), 0));
    } else {
        assert_eq!(
            (count.missing(), reader.absent().len()),
            (Some(Missing::Absent), 1)
        );
        let remedy = if cfg!(linux_x86_64) {
            "feature `translate`"
        } else {
            "x86-64"
        };
        assert_refused(required.reader(), Unsupported, &[remedy]);
    }
}
