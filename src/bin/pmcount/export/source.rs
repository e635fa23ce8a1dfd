//! The profile being exported, as properly nested spans along one event's count.

use std::path::{Path, PathBuf};

use anyhow::Context;
use pmcount::profile::{Amount, EventInfo, Profile, Record, RecordKind};
use pmcount::{Event, Unit};

use crate::output;

pub struct Source {
    pub path: PathBuf,
    pub profile: Profile,
    /// An index into the profile's events.
    pub event: usize,
    is_event_chosen: bool,
    is_read: bool,
    lost: u64,
    unfinished: u64,
    out_of_order: u64,
}

/// Where a thread's axis starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// At its first span.
    Thread,
    /// Where the clock's does. Each outermost span begins at the clock's reading.
    Clock,
}

/// A place on one thread's axis.
#[derive(Clone, Copy)]
pub struct Position {
    pub thread: usize,
    pub count: u64,
}

/// Is given each thread's spans so that the last one opened is always the first one closed.
pub trait Visitor {
    /// What is kept of a span while it is open.
    type Span;

    fn origin(&self) -> Origin {
        Origin::Thread
    }

    fn open(
        &mut self,
        record: &Record<'_>,
        parent: Option<&Self::Span>,
        at: Position,
    ) -> anyhow::Result<Self::Span>;

    /// Is given the span's last record.
    fn end(&mut self, span: &mut Self::Span, record: &Record<'_>);

    /// Follows `end` at once, unless later spans are still open. Then it waits for them. They own
    /// everything that is counted meanwhile, so no self count changes.
    fn close(&mut self, span: Self::Span, at: Position) -> anyhow::Result<()>;
}

struct Thread<S> {
    count: u64,
    stack: Vec<Frame<S>>,
}

struct Frame<S> {
    id: u64,
    has_ended: bool,
    span: S,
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

impl Source {
    pub fn open(path: &Path, event: Option<&str>) -> anyhow::Result<Self> {
        let profile = crate::reading::profile(path)?;
        let position = event.map_or(Ok(0), |name| {
            find_event(&profile, name).with_context(|| {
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
            lost: 0,
            unfinished: 0,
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

    pub fn walk<V: Visitor>(&mut self, visitor: &mut V) -> anyhow::Result<()> {
        let mut threads = Vec::<Thread<V::Span>>::new();
        // A thread with no readings goes beside the others, and not where the clock began.
        let mut last_reading = 0;
        while let Some(record) = self.profile.next_record()? {
            if record.thread() >= threads.len() {
                threads.resize_with(record.thread() + 1, || Thread {
                    count: 0,
                    stack: Vec::new(),
                });
            }
            let Thread { count, stack } = &mut threads[record.thread()];
            *count = count
                .checked_add(record.interval()[self.event].unwrap_or(0))
                .with_context(|| format!("a thread of {:?} counts past 2^64", self.path))?;
            if stack.is_empty() && visitor.origin() == Origin::Clock {
                last_reading = record.raw_reading(self.event).unwrap_or(last_reading);
                *count = last_reading.max(*count);
            }
            let at = Position {
                thread: record.thread(),
                count: *count,
            };
            if record.kind() == RecordKind::Begin {
                let span = visitor.open(&record, stack.last().map(|frame| &frame.span), at)?;
                stack.push(Frame {
                    id: record.span_id(),
                    has_ended: false,
                    span,
                });
                continue;
            }
            match Shortfall::of(&record, &record.total_amounts()[self.event..=self.event]) {
                Some(Shortfall::Lost) => self.lost += 1,
                Some(Shortfall::Unfinished) => self.unfinished += 1,
                None => {}
            }
            let depth = stack.partition_point(|frame| frame.id < record.span_id());
            self.out_of_order += u64::from(depth + 1 < stack.len());
            stack[depth].has_ended = true;
            visitor.end(&mut stack[depth].span, &record);
            while let Some(frame) = stack.pop_if(|frame| frame.has_ended) {
                visitor.close(frame.span, at)?;
            }
        }
        self.is_read = true;
        Ok(())
    }

    /// What is missing from the export, in words.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        [(self.lost, "lost"), (self.unfinished, "unfinished")]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, state)| format!("{state} spans: {}", output::grouped(count)))
    }

    /// All that a reader of the export alone should be told.
    pub fn caveats(&self) -> Vec<String> {
        let warnings = self.profile.warnings().iter().map(ToString::to_string);
        let caveats = self.profile.caveats().iter().cloned();
        caveats.chain(warnings).chain(self.lower_bounds()).collect()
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
        output::profile_notes(&name, &self.profile);
        self.lower_bounds()
            .for_each(|shortfall| output::warning(format_args!("{name}: {shortfall}")));
        if self.out_of_order > 0 {
            output::note(format_args!(
                "{name}: spans that ended out of order: {}; each is drawn up to the end of the \
                 spans inside it, which changes no self count",
                output::grouped(self.out_of_order)
            ));
        }
        if !self.is_event_chosen && self.profile.events().len() > 1 {
            output::note(format_args!(
                "using `{}`; --event chooses among {}",
                self.event().name(),
                event_names(&self.profile)
            ));
        }
    }
}

/// By its name in the file, or by any spelling of that.
fn find_event(profile: &Profile, name: &str) -> Option<usize> {
    let position = |name: &str| profile.events().iter().position(|e| e.name() == name);
    position(name).or_else(|| position(&name.parse::<Event>().ok()?.to_string()))
}

fn event_names(profile: &Profile) -> String {
    let names = profile.events().iter().map(|e| format!("`{}`", e.name()));
    names.collect::<Vec<_>>().join(", ")
}
