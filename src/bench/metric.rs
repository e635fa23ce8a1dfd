//! Ratios of two events: the usual ones, and users' own.

use super::error::{BenchError, one_event};
use super::samples::{Sample, Series};
use crate::error::Result;
use crate::event::{Event, IntoEvents};

/// A ratio of your own, for [`Repeat::metric`](super::Repeat::metric).
///
/// ```
/// use pmcount::bench::{Metric, Repeat};
///
/// let summary = Repeat::new("task-clock,wall-time")
///     .metric(Metric::ratio("cpus-used", "task-clock", "wall-time"))
///     .run(|| "pmcount".repeat(100_000))?;
/// assert!(summary.metric("cpus-used") > Some(0.0));
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// These ratios appear unasked:
///
/// | Name | Appears with |
/// |---|---|
/// | `instructions-per-cycle` | `cycles`, and `instructions` or `instructions-minus-…` |
/// | `branch-miss-rate` | `branch-misses`, `branches` |
/// | `cache-miss-rate` | `cache-misses`, `cache-references` |
/// | `C-load-miss-rate` | `C-load-misses`, `C-loads`, for `L1-dcache`, `L1-icache`, `LLC`, `dTLB` and `iTLB` |
/// | `C-store-miss-rate` | `C-store-misses`, `C-stores`, for `L1-dcache`, `LLC` and `dTLB` |
///
/// Their two events must have the same modifiers, and any but `:u` join the name, as in
/// `branch-miss-rate:uk`. A ratio of your own may mix modifiers.
#[derive(Clone, Debug)]
pub struct Metric(Result<Ratio>);

#[derive(Clone, Debug)]
pub(crate) struct Ratio {
    name: String,
    numerator: Event,
    denominator: Event,
}

impl Metric {
    /// One event divided by another, each an [`Event`] or a name. Both must be among the events that
    /// are counted. A bad name surfaces when the repeat is run.
    pub fn ratio(
        name: impl Into<String>,
        numerator: impl IntoEvents,
        denominator: impl IntoEvents,
    ) -> Self {
        const SUBJECT: &str = "each side of a ratio";
        Self(one_event(SUBJECT, numerator).and_then(|numerator| {
            Ok(Ratio {
                name: name.into(),
                numerator,
                denominator: one_event(SUBJECT, denominator)?,
            })
        }))
    }
}

/// Name, numerator and denominator. Of the rows with one name, the first that applies is used.
#[rustfmt::skip]
const USUAL: &[(&str, Event, Event)] = &[
    ("instructions-per-cycle",    Event::INSTRUCTIONS,             Event::CYCLES),
    ("instructions-per-cycle",    Event::INSTRUCTIONS_MINUS_IRQS,  Event::CYCLES),
    ("instructions-per-cycle",    Event::INSTRUCTIONS_MINUS_R0420, Event::CYCLES),
    ("branch-miss-rate",          Event::BRANCH_MISSES,            Event::BRANCHES),
    ("cache-miss-rate",           Event::CACHE_MISSES,             Event::CACHE_REFERENCES),
    ("L1-dcache-load-miss-rate",  Event::L1_DCACHE_LOAD_MISSES,    Event::L1_DCACHE_LOADS),
    ("L1-dcache-store-miss-rate", Event::L1_DCACHE_STORE_MISSES,   Event::L1_DCACHE_STORES),
    ("L1-icache-load-miss-rate",  Event::L1_ICACHE_LOAD_MISSES,    Event::L1_ICACHE_LOADS),
    ("LLC-load-miss-rate",        Event::LLC_LOAD_MISSES,          Event::LLC_LOADS),
    ("LLC-store-miss-rate",       Event::LLC_STORE_MISSES,         Event::LLC_STORES),
    ("dTLB-load-miss-rate",       Event::DTLB_LOAD_MISSES,         Event::DTLB_LOADS),
    ("dTLB-store-miss-rate",      Event::DTLB_STORE_MISSES,        Event::DTLB_STORES),
    ("iTLB-load-miss-rate",       Event::ITLB_LOAD_MISSES,         Event::ITLB_LOADS),
];

/// The usual ratios that `events` allow, and then the user's, which replace any of the same name.
pub(crate) fn ratios(events: &[Event], metrics: &[Metric]) -> Result<Vec<Ratio>> {
    let mut own: Vec<Ratio> = Vec::new();
    for Metric(ratio) in metrics {
        let ratio = ratio.clone()?;
        let inputs = [ratio.numerator, ratio.denominator];
        if let Some(event) = inputs.into_iter().find(|input| !events.contains(input)) {
            return BenchError::MetricInput {
                metric: ratio.name,
                event,
            }
            .fail();
        } else if own.iter().any(|earlier| earlier.name == ratio.name) {
            return BenchError::MetricName(ratio.name).fail();
        }
        own.push(ratio);
    }
    let mut ratios: Vec<Ratio> = Vec::new();
    for &(name, above, below) in USUAL {
        for &numerator in events {
            let denominator = below.at_levels_of(numerator);
            if above.at_levels_of(numerator) != numerator || !events.contains(&denominator) {
                continue;
            }
            let name = match numerator == above {
                true => name.to_owned(),
                false => format!("{name}:{}", numerator.modifiers()),
            };
            if !ratios.iter().chain(&own).any(|ratio| ratio.name == name) {
                ratios.push(Ratio {
                    name,
                    numerator,
                    denominator,
                });
            }
        }
    }
    ratios.append(&mut own);
    Ok(ratios)
}

impl Ratio {
    /// Divides the totals of the runs in which both events have a figure.
    pub fn evaluate(self, series: &[Series]) -> MetricSummary {
        let samples = |event| {
            let found = series.iter().find(|series| series.event == event);
            found.map_or(&[][..], |series| &series.samples)
        };
        let (mut totals, mut is_estimate) = (None, false);
        for pair in samples(self.numerator)
            .iter()
            .zip(samples(self.denominator))
        {
            if let Some((above, below)) = pair.0.figure().zip(pair.1.figure()) {
                let totals = totals.get_or_insert((0, 0));
                *totals = (totals.0 + u128::from(above), totals.1 + u128::from(below));
                is_estimate |= !matches!(pair, (Sample::Value(_), Sample::Value(_)));
            }
        }
        let (numerator, denominator) = (self.numerator.to_string(), self.denominator.to_string());
        let value = match totals {
            None => Err(format!("no run counted both {numerator} and {denominator}")),
            Some((_, 0)) => Err(format!("{denominator} is 0")),
            Some((above, below)) => Ok(above as f64 / below as f64),
        };
        MetricSummary {
            name: self.name,
            numerator,
            denominator,
            is_estimate: is_estimate && value.is_ok(),
            value,
        }
    }
}

/// The ratio of two events' totals over the runs that counted both, or why there is none.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricSummary {
    pub(crate) name: String,
    pub(crate) numerator: String,
    pub(crate) denominator: String,
    pub(super) value: Result<f64, String>,
    pub(super) is_estimate: bool,
}

impl MetricSummary {
    /// The name, such as `instructions-per-cycle` or `branch-miss-rate`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The ratio, which is finite. A rate of 1% is 0.01.
    pub fn value(&self) -> Option<f64> {
        self.value.as_ref().ok().copied()
    }

    pub(crate) fn is_led_by(&self, event: Event) -> bool {
        self.numerator == event.to_string()
    }

    /// Why there is no [`value`](Self::value).
    pub fn missing(&self) -> Option<&str> {
        self.value.as_ref().err().map(String::as_str)
    }

    /// Whether an input was multiplexed.
    pub fn is_estimate(&self) -> bool {
        self.is_estimate
    }

    /// Whether it is shown as a percentage. Saved results have no field for that, so the name decides.
    pub(super) fn is_percentage(&self) -> bool {
        self.name.contains("miss-rate")
    }
}
