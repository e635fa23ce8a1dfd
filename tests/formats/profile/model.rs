//! Sound files give what a naive model says.

use std::collections::BTreeMap;
use std::io::Cursor;

use pmcount::profile::{Amount, ArgumentValue, Profile, RecordKind};
use support::profile_file::{Costs, KEY, ProfileFile};

use super::program::{Program, Sum, TrueSpan, add};
use crate::allocations;

const SEEDS: u64 = 300;

fn open(file: Vec<u8>) -> Profile {
    Profile::from_reader(Cursor::new(file)).unwrap()
}

fn sum(amounts: &[Amount]) -> Sum {
    std::array::from_fn(|event| (amounts[event].counted(), amounts[event].value().is_none()))
}

#[test]
fn each_span_has_the_models_amounts() {
    for seed in 0..SEEDS {
        let program = Program::random(seed, 400);
        let mut profile = open(program.file.finish());
        let mut spans = BTreeMap::new();
        while let Some(record) = profile.next_record().unwrap() {
            if record.kind() != RecordKind::Begin {
                let span = TrueSpan {
                    label: record.label().to_owned(),
                    argument: record.argument().map(|argument| argument.to_string()),
                    parent: record.parent_id(),
                    depth: record.depth(),
                    is_finished: record.kind() == RecordKind::End,
                    own: sum(record.self_amounts()),
                    total: sum(record.total_amounts()),
                };
                assert_eq!(
                    spans.insert((record.thread(), record.span_id()), span),
                    None
                );
            }
        }
        assert_eq!(spans, program.spans, "seed {seed}");
        assert_eq!(profile.warnings(), []);
    }
}

#[test]
fn each_label_has_the_models_amounts() {
    for seed in 0..SEEDS {
        let program = Program::random(seed, 400);
        let summary = open(program.file.finish()).summary().unwrap();
        assert_eq!(summary.labels().len(), program.label_totals.len());
        assert!(
            summary
                .labels()
                .is_sorted_by_key(|label| std::cmp::Reverse(label.self_amounts()[0].counted()))
        );
        for (label, total) in &program.label_totals {
            let (mut own, mut calls) = (Sum::default(), [0; 3]);
            for span in program.spans.values().filter(|span| span.label == *label) {
                add(&mut own, span.own);
                calls[0] += 1;
                calls[1] += u64::from(span.is_finished && span.total.iter().any(|total| total.1));
                calls[2] += u64::from(!span.is_finished);
            }
            let found = summary.get(label).unwrap();
            assert_eq!(
                [found.calls(), found.lost(), found.unfinished()],
                calls,
                "seed {seed}"
            );
            assert_eq!(
                (sum(found.self_amounts()), sum(found.total_amounts())),
                (own, *total),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn extreme_readings_never_give_a_wrapped_value() {
    const HALF: u64 = u64::MAX / 2;
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let thread = file.thread_costing("", &[Costs::flat(10)]);
    file.span(thread, "cheaper than the calibration", [0], [9]);
    file.span(thread, "backwards", [100], [99]);
    for _ in 0..3 {
        let thread = file.thread("");
        file.span(thread, "overflowing", [0], [HALF]);
    }
    let summary = open(file.finish()).summary().unwrap();
    let own = |label| summary.get(label).unwrap().self_amounts()[0].value();
    assert_eq!(
        ["cheaper than the calibration", "backwards", "overflowing"].map(own),
        [Some(0), None, None]
    );
}

#[test]
fn another_profilers_label_is_an_unknown_argument() {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let thread = file.thread("");
    file.raw_record(thread, 2, Some(u64::from(KEY + 1) << 32 | 99 << 3), [0]);
    let mut profile = open(file.finish());
    let record = profile.next_record().unwrap().unwrap();
    assert_eq!(
        (record.label(), record.argument()),
        (
            "(unknown label)",
            Some(ArgumentValue::Text("(unknown label)"))
        )
    );
}

/// Each span outlives the one before, so none is ever the innermost when it ends.
#[test]
fn memory_does_not_grow_with_the_number_of_spans() {
    const SPANS: u64 = 200_000;
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let thread = file.thread("");
    let mut last = file.begin(thread, "task", [0]);
    for now in 1..SPANS {
        let next = file.begin(thread, "task", [now]);
        file.end(std::mem::replace(&mut last, next), [now]);
    }
    file.end(last, [SPANS]);
    let file = file.finish();
    let summary = allocations::within(1 << 20, || open(file).summary().unwrap());
    let task = summary.get("task").unwrap();
    assert_eq!(
        (task.calls(), task.total_amounts()[0].value()),
        (SPANS, Some(SPANS))
    );
}
