//! Measuring what the profiler adds to its own counts, by recording spans with nothing in them.

use std::hint::black_box;

use super::label::Label;
use super::profiler::{Profiler, Span};
use super::recorder::Recorder;
use crate::profile::format::{
    Boundary, Calibration, Edge, Intervals, PauseCause, RawRecord, UNKNOWN_LABEL,
};
use crate::sys;

/// `recorder` must be current. `None` if the counters never ran for long enough.
pub(super) fn calibrate(
    profiler: &Profiler,
    recorder: &Recorder,
    rounds: usize,
) -> Option<Vec<Calibration>> {
    const SPARE_ROUNDS: usize = 40;

    let events = &recorder.sink.header.events;
    // For each boundary of a round, the least that each event counted.
    let mut least: Vec<(Boundary, Vec<Option<u64>>)> = Vec::new();
    let mut counts = vec![None; events.len()];
    for round in 1..=rounds + SPARE_ROUNDS {
        record_patterns(
            black_box(profiler),
            recorder,
            black_box(Label::new(recorder.key.get(), 0)),
        );
        recorder.buffer.drain(|words| {
            let mut words = sys::words_as_bytes(words).as_chunks().0;
            let (mut intervals, mut at) = (Intervals::new(events), 0);
            while let Some((record, length)) = RawRecord::split_off(words, events.len()) {
                words = &words[length..];
                let Ok(Some(boundary)) = intervals.feed(&record, &mut counts) else {
                    continue;
                };
                match least.get_mut(at) {
                    Some((_, least)) => least
                        .iter_mut()
                        .zip(&counts)
                        .for_each(|(least, count)| *least = lesser(*least, *count)),
                    None => least.push((boundary, counts.clone())),
                }
                at += 1;
            }
        });
        let calibration: Option<Vec<_>> = (0..events.len())
            .map(|event| costs(&least, event))
            .collect();
        if round >= rounds && calibration.is_some() {
            return calibration;
        }
    }
    None
}

fn lesser(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}

fn costs(least: &[(Boundary, Vec<Option<u64>>)], event: usize) -> Option<Calibration> {
    let mut between = [[None; Edge::COUNT]; Edge::COUNT];
    let mut pause = [None; PauseCause::COUNT];
    for (at, (boundary, counts)) in least.iter().enumerate() {
        let cost = &mut between[boundary.from as usize][boundary.to as usize];
        let Some(cause) = boundary.pauses.iter().position(|times| *times > 0) else {
            *cost = lesser(*cost, counts[event]);
            continue;
        };
        // A pattern with a flush follows the same pattern without one.
        let unpaused = if cause == PauseCause::Label.index() {
            *cost
        } else {
            least[at.checked_sub(NESTED_RECORDS)?].1[event]
        };
        pause[cause] = counts[event]
            .zip(unpaused)
            .map(|(paused, unpaused)| paused.saturating_sub(unpaused));
    }
    let mut calibration = Calibration::default();
    let found = between.into_iter().flatten().chain(pause);
    for (cost, found) in calibration.costs_mut().zip(found) {
        *cost = found?;
    }
    Some(calibration)
}

/// The records that [`nested`] makes.
const NESTED_RECORDS: usize = 4;

type SpanPattern = fn(&Profiler, Label);

/// Makes every kind of record follow every other, and causes every kind of pause.
fn record_patterns(profiler: &Profiler, recorder: &Recorder, label: Label) {
    // An engine is switched on and off around the outermost span, at a cost that no span sees.
    let _outermost = profiler.span(label);
    let record_words = 1 + recorder.sink.header.events.len();
    let patterns: [(SpanPattern, Option<usize>); 8] = [
        (nested::<false, false>, Some(record_words)),
        (nested::<false, true>, Some(record_words)),
        (nested::<false, false>, Some(2 * record_words)),
        (nested::<true, false>, None),
        (nested::<true, true>, None),
        (in_a_row::<false>, None),
        (in_a_row::<true>, None),
        (making_a_label, None),
    ];
    for (pattern, words_before_flush) in patterns {
        if let Some(words) = words_before_flush {
            pattern(profiler, label);
            recorder.buffer.feign_full_after(words);
        }
        pattern(profiler, label);
    }
}

#[inline(always)]
fn span<const HAS_ARGUMENT: bool>(profiler: &Profiler, label: Label) -> Span {
    if HAS_ARGUMENT {
        profiler.span_with(label, 0)
    } else {
        profiler.span(label)
    }
}

#[inline(never)]
fn nested<const OUTER: bool, const INNER: bool>(profiler: &Profiler, label: Label) {
    let _outer = span::<OUTER>(profiler, label);
    let _inner = span::<INNER>(profiler, label);
}

#[inline(never)]
fn in_a_row<const SECOND: bool>(profiler: &Profiler, label: Label) {
    drop(profiler.span(label));
    drop(span::<SECOND>(profiler, label));
}

#[inline(never)]
fn making_a_label(profiler: &Profiler, label: Label) {
    let _span = profiler.span(label);
    let _ = profiler.label(UNKNOWN_LABEL);
}
