//! Measuring what the profiler adds to its own counts, by recording spans with nothing in them.

use std::hint::black_box;

use super::recorder::Recorder;
use super::{Label, Profiler};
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
    let unseen = Calibration {
        between: [[u64::MAX; Edge::COUNT]; Edge::COUNT],
        pause: [u64::MAX; PauseCause::COUNT],
    };
    let mut least = vec![unseen; events.len()];
    let mut counts = vec![None; events.len()];
    for round in 1..=rounds + SPARE_ROUNDS {
        rehearse(
            black_box(profiler),
            recorder,
            black_box(Label::new(recorder.key.get(), 0)),
        );
        recorder.tape.drain(|words| {
            let mut words = sys::words_as_bytes(words).as_chunks().0;
            let mut intervals = Intervals::new(events);
            while let Some((record, length)) = RawRecord::split_off(words, events.len()) {
                words = &words[length..];
                let Ok(Some(boundary)) = intervals.feed(&record, &mut counts) else {
                    continue;
                };
                for (least, count) in least.iter_mut().zip(&counts) {
                    let cost = cost_of(least, &boundary);
                    *cost = count.unwrap_or(u64::MAX).min(*cost);
                }
            }
        });
        let is_complete = |least: &Calibration| {
            !least
                .between
                .iter()
                .flatten()
                .chain(&least.pause)
                .any(|cost| *cost == u64::MAX)
        };
        if round >= rounds && least.iter().all(is_complete) {
            least.iter_mut().for_each(keep_only_the_pauses_part);
            return Some(least);
        }
    }
    None
}

fn cost_of<'a>(least: &'a mut Calibration, boundary: &Boundary) -> &'a mut u64 {
    match boundary.pauses.iter().position(|times| *times > 0) {
        Some(cause) => &mut least.pause[cause],
        None => &mut least.between[boundary.from as usize][boundary.to as usize],
    }
}

/// Each pause was timed with the interval that it fell in, which always ran up to an end.
fn keep_only_the_pauses_part(least: &mut Calibration) {
    let flushes = [Edge::Begin, Edge::BeginWithArgument, Edge::End]
        .map(|edge| (PauseCause::FlushAfter(edge), edge));
    for (cause, from) in flushes
        .into_iter()
        .chain([(PauseCause::Label, Edge::Begin)])
    {
        let pause = &mut least.pause[cause.index()];
        *pause = pause.saturating_sub(least.between[from as usize][Edge::End as usize]);
    }
}

type Scene = fn(&Profiler, Label);

/// Makes every kind of record follow every other, and causes every kind of pause.
fn rehearse(profiler: &Profiler, recorder: &Recorder, label: Label) {
    // Stepping is switched on and off around the outermost span, at a cost that no span sees.
    let _outermost = profiler.span(label);
    let record_words = 1 + recorder.sink.header.events.len();
    let scenes: [(Scene, Option<usize>); 8] = [
        (nested::<false, false>, Some(record_words)),
        (nested::<false, true>, Some(record_words)),
        (nested::<false, false>, Some(2 * record_words)),
        (nested::<true, false>, None),
        (nested::<true, true>, None),
        (in_a_row::<false>, None),
        (in_a_row::<true>, None),
        (naming, None),
    ];
    for (scene, words_before_flush) in scenes {
        if let Some(words) = words_before_flush {
            scene(profiler, label);
            recorder.tape.feign_full_after(words);
        }
        scene(profiler, label);
    }
}

#[inline(always)]
fn span<const HAS_ARGUMENT: bool>(profiler: &Profiler, label: Label) -> super::Span {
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
fn naming(profiler: &Profiler, label: Label) {
    let _span = profiler.span(label);
    let _ = profiler.label(UNKNOWN_LABEL);
}
