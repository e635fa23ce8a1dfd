//! The profile being exported, as properly nested spans along one event's count.

use std::path::{Path, PathBuf};

use anyhow::Context;
use pmcount::Unit;
use pmcount::profile::{Amount, EventInfo, Profile, Record, RecordKind, Warning};

use crate::report::profile::breakdown::ProfileView;
use crate::report::profile::gather::Report;
use crate::report::profile::rows::Rows;
use crate::shared::comparable::Provenance;
use crate::shared::nesting::{self, Nesting};
use crate::shared::{output, reading};

pub struct ProfileExport {
    pub path: PathBuf,
    pub profile: Profile,
    /// An index into the profile's events.
    pub event: usize,
    is_event_chosen: bool,
    is_read: bool,
    short: ShortSpans,
    pub out_of_order: u64,
}

/// Where a thread's axis starts.
#[derive(Clone, Copy, PartialEq)]
pub enum AxisStart {
    /// The axis starts at the thread's first span.
    Thread,
    /// The axis starts at the clock's origin, so each outermost span begins at the clock's reading.
    Clock,
}

/// A place on one thread's axis.
#[derive(Clone, Copy)]
pub struct AxisPosition {
    pub thread: usize,
    pub count: u64,
}

/// Is given each thread's spans so that the last one opened is always the first one closed.
pub trait Visitor {
    /// What is kept of a span while it is open.
    type Span;

    fn origin(&self) -> AxisStart {
        AxisStart::Thread
    }

    fn open(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<Self::Span>;

    /// Is given a cache hit, or a number of them that have no place.
    fn hit(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<()>;

    /// Is given the span's last record.
    fn end(&mut self, span: &mut Self::Span, record: &Record<'_>);

    /// Called right after `end`, unless later spans are still open. In that case it is called when
    /// they end or move. Everything counted meanwhile belongs to them, so no self count changes.
    fn close(&mut self, span: Self::Span, at: AxisPosition) -> anyhow::Result<()>;

    /// Closes a piece of a span that has outlived one around it.
    fn interrupt(&mut self, span: &Self::Span, at: AxisPosition) -> anyhow::Result<()>;

    /// Opens the next piece, at the same position.
    fn resume(&mut self, span: &mut Self::Span, at: AxisPosition) -> anyhow::Result<()>;
}

struct ThreadAxis<S> {
    count: u64,
    stack: Nesting<S>,
}

/// Closes the spans that have ended inside the stack, by moving the open ones above them down.
fn settle<V: Visitor>(
    stack: &mut Nesting<V::Span>,
    visitor: &mut V,
    at: AxisPosition,
) -> anyhow::Result<()> {
    let mut open = Vec::new();
    for frame in stack.take_stale().into_iter().rev() {
        if frame.has_ended {
            visitor.close(frame.span, at)?;
        } else {
            visitor.interrupt(&frame.span, at)?;
            open.push(frame);
        }
    }
    for mut frame in open.into_iter().rev() {
        visitor.resume(&mut frame.span, at)?;
        stack.push(frame.id, frame.span);
    }
    Ok(())
}

/// Why a span's count is only a lower bound.
#[derive(Clone, Copy)]
pub enum Shortfall {
    Lost,
    Unfinished,
}

impl Shortfall {
    pub fn of(record: &Record<'_>, totals: &[Amount]) -> Option<Self> {
        if record.kind() == RecordKind::Unfinished {
            return Some(Self::Unfinished);
        }
        (totals.iter().any(|total| total.value().is_none())).then_some(Self::Lost)
    }
}

/// How many spans fall short in the exported event.
#[derive(Default)]
struct ShortSpans {
    lost: u64,
    unfinished: u64,
}

impl ShortSpans {
    fn add(&mut self, record: &Record<'_>, event: usize) {
        let total = record.total_amounts().get(event..=event);
        match total.and_then(|total| Shortfall::of(record, total)) {
            Some(Shortfall::Lost) => self.lost += 1,
            Some(Shortfall::Unfinished) => self.unfinished += 1,
            None => {}
        }
    }
}

impl ProfileExport {
    pub fn new(path: &Path, profile: Profile, event: Option<&str>) -> anyhow::Result<Self> {
        let position = event.map_or(Ok(0), |name| {
            reading::event_position(&profile, name).with_context(|| {
                format!(
                    "{path:?} has no event `{name}`; it has {}",
                    event_names(&profile)
                )
            })
        })?;
        Ok(Self {
            path: path.to_owned(),
            profile,
            event: position,
            is_event_chosen: event.is_some(),
            is_read: false,
            short: ShortSpans::default(),
            out_of_order: 0,
        })
    }

    pub fn event(&self) -> &EventInfo {
        &self.profile.events()[self.event]
    }

    pub fn is_time(&self) -> bool {
        self.event().unit() == Unit::Nanoseconds
    }

    /// The word that follows an amount.
    pub fn unit_name(&self) -> &str {
        if self.is_time() {
            "ns"
        } else {
            self.event().name()
        }
    }

    /// The rows that `pmcount report --tree` shows.
    pub fn call_tree(&mut self) -> anyhow::Result<Rows> {
        let observe = |record: &Record<'_>| self.short.add(record, self.event);
        let report = Report::gather(&mut self.profile, ProfileView::TREE, observe)?;
        self.out_of_order = report.out_of_order;
        self.is_read = true;
        Ok(report.breakdown.unwrap_or(report.labels))
    }

    pub fn walk<V: Visitor>(&mut self, visitor: &mut V) -> anyhow::Result<()> {
        let mut threads = Vec::<ThreadAxis<V::Span>>::new();
        // A thread with no readings goes beside the others, and not where the clock began.
        let mut last_reading = 0;
        while let Some(record) = self.profile.next_record()? {
            if record.thread() >= threads.len() {
                threads.resize_with(record.thread() + 1, || ThreadAxis {
                    count: 0,
                    stack: Nesting::default(),
                });
            }
            let ThreadAxis { count, stack } = &mut threads[record.thread()];
            *count = count
                .checked_add(record.interval()[self.event].unwrap_or(0))
                .with_context(|| format!("a thread of {:?} counts past 2^64", self.path))?;
            if stack.top().is_none() && visitor.origin() == AxisStart::Clock {
                last_reading = record.raw_reading(self.event).unwrap_or(last_reading);
                *count = last_reading.max(*count);
            }
            let at = AxisPosition {
                thread: record.thread(),
                count: *count,
            };
            if matches!(record.kind(), RecordKind::Hit | RecordKind::HitCount) {
                visitor.hit(&record, at)?;
                continue;
            }
            if record.kind() == RecordKind::Begin {
                settle(stack, visitor, at)?;
                let span = visitor.open(&record, at)?;
                stack.push(record.span_id(), span);
                continue;
            }
            self.short.add(&record, self.event);
            visitor.end(stack.end(record.span_id()), &record);
            while let Some(span) = stack.pop_ended() {
                visitor.close(span, at)?;
            }
        }
        self.out_of_order = threads.iter().map(|thread| thread.stack.out_of_order).sum();
        self.is_read = true;
        Ok(())
    }

    /// What is missing from the export, in words.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        [
            (self.short.lost, "lost"),
            (self.short.unfinished, "unfinished"),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{state} spans: {}", output::grouped(count)))
    }

    /// All that a reader of the export alone should be told.
    pub fn caveats(&self) -> Vec<String> {
        let warnings = output::profile_warnings(&self.profile);
        let caveats = self.profile.caveats().iter().cloned();
        let of_spans = self
            .lower_bounds()
            .chain(nesting::out_of_order_note(self.out_of_order));
        caveats.chain(warnings).chain(of_spans).collect()
    }

    pub fn is_cut_short(&self) -> bool {
        self.profile.warnings().contains(&Warning::CutShort)
    }

    pub fn has_unfinished_span(&self) -> bool {
        self.short.unfinished > 0
    }

    fn lower_bounds(&self) -> impl Iterator<Item = String> {
        self.shortfalls()
            .map(|shortfall| format!("{shortfall}; their counts are lower bounds"))
    }

    pub fn print_notes(&self) {
        if !self.is_read {
            return;
        }
        let name = self.path.display();
        let about = |text: &String| format!("{name}: {text}");
        self.profile
            .caveats()
            .iter()
            .map(about)
            .for_each(output::note);
        for warning in output::profile_warnings(&self.profile)
            .into_iter()
            .chain(self.lower_bounds())
        {
            output::warning(about(&warning));
        }
        nesting::out_of_order_note(self.out_of_order)
            .iter()
            .map(about)
            .for_each(output::note);
        if !self.is_event_chosen && self.profile.events().len() > 1 {
            output::note(format_args!(
                "using `{}`; --event chooses among {}",
                self.event().name(),
                event_names(&self.profile)
            ));
        }
    }
}

fn event_names(profile: &Profile) -> String {
    let names = profile.events().iter().map(|e| format!("`{}`", e.name()));
    names.collect::<Vec<_>>().join(", ")
}

/// The names of the events that `--event` asked for, if it did.
pub fn chosen_events(
    path: &Path,
    profile: &Profile,
    wanted: &[String],
) -> anyhow::Result<Vec<String>> {
    let chosen = Provenance::of_profile(path.display().to_string(), profile).choose(wanted)?;
    Ok(chosen
        .into_iter()
        .map(|it| it.name)
        .filter(|_| !wanted.is_empty())
        .collect())
}
