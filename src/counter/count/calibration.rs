//! Finding what measuring costs, by measuring an empty region several times.
//!
//! Cold code and interrupts can only add to a count, so the least count is the true cost. Each
//! caller measures with its own code, since that is the code whose cost it wants to know.

use super::value::Count;
use crate::sys::Missing;

/// Measures an empty region, and writes each event's count.
type MeasureNothing<'a> = &'a mut dyn FnMut(&mut [Count]);

/// Each event's least count in `rounds` rounds. It has no figure only if no round gave one.
pub(crate) fn least(events: usize, rounds: usize, measure: MeasureNothing<'_>) -> Vec<Count> {
    let mut least = vec![Count::none(Missing::Absent); events];
    (0..rounds).for_each(|_| _ = run_round(&mut least, measure));
    least
}

/// Lowers `least` by one more round, for a caller that decides by itself when to stop. Returns whether
/// this round gave exactly the least counts so far.
pub(crate) fn run_round(least: &mut [Count], measure: MeasureNothing<'_>) -> bool {
    let mut latest = least.to_vec();
    measure(&mut latest);
    let is_repeated = latest == least;
    for (least, latest) in least.iter_mut().zip(latest) {
        *least = std::cmp::min_by_key(latest, *least, |it| it.estimate().unwrap_or(u64::MAX));
    }
    is_repeated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_keeps_its_least_figure_or_else_its_latest_reason() {
        let value = |value| Count::between(0, value);
        let [lost, unsettled] = [Missing::Lost, Missing::Unsettled].map(Count::none);
        let mut rounds = [
            [value(9), lost],
            [value(7), lost],
            [lost, lost],
            [value(8), unsettled],
        ]
        .into_iter();
        let least = least(2, 4, &mut |counts| {
            counts.copy_from_slice(&rounds.next().unwrap())
        });
        assert_eq!(least, [value(7), unsettled]);
    }
}
