//! Records the spans of the [`tracing`](https://docs.rs/tracing) crate with a [`Profiler`].
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! let profiler = pmcount::Profiler::from_env()?;
//! tracing_subscriber::registry().with(pmcount::tracing::layer(&profiler)).init();
//!
//! tracing::info_span!("typeck", key = "main").in_scope(|| { /* ... */ });
//!
//! profiler.finish()?;
//! # Ok::<(), pmcount::Error>(())
//! ```
//!
//! A global subscriber is never dropped, so without `finish` the profile is cut short.
//!
//! # What is recorded
//!
//! Each time a span is entered, until it is exited, is one call of the label with the span's name, on
//! the thread that entered it. So an instrumented future counts only while it is polled, with a call
//! for each poll and one for its drop. Spans may be entered again, and exited in any order.
//!
//! The field `key`, or the one named to [`layer_with`], is the argument: a number if it is an integer
//! that fits a `u64`, and otherwise its text, cut to 1,024 characters. Each distinct text stays in
//! memory until `finish`. A field that is still empty shows as `(not recorded)`. A value that is
//! recorded later goes to all later entries, and to those that are open on the recording thread if
//! they began within its last 30 KiB of records: about 400 spans, with one event.
//!
//! # What stays in the counts
//!
//! The profiler's reads and flushes are taken off as usual, and so is the work of formatting and
//! storing an argument. The rest stays in: `tracing`'s dispatch, the registry, any other layer, and
//! this layer's look-ups. That is some thousands of instructions a span, most of it in the
//! parent's self count. It varies a little when threads share spans. For
//! counts of your own code alone, use [`Profiler::span`]. In a checkout,
//! `cargo test --release --all-features what_stays` prints the figures for your compiler.
//!
//! Once a thread has seen a callsite, this layer allocates nothing to enter or exit its spans. It
//! takes no lock either, except the registry's read lock on a span that has an argument.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::sync::{Arc, Weak};

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Interest, LevelFilter, Metadata};
use tracing_subscriber::filter::{DynFilterFn, FilterExt};
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::profile::hasher::IndexHasher;
use crate::profile::{Argument, Label, Profiler, Span};

const NOT_RECORDED: &str = "(not recorded)";
const MAX_ARGUMENT_CHARS: usize = 1024;

/// A layer that records every span, with its field `key` as the argument.
///
/// It enables no events, and if `profiler` is disabled no spans either. It never hides anything from
/// other layers.
pub fn layer<S>(profiler: &Profiler) -> impl Layer<S> + Send + Sync + use<S>
where
    S: tracing_core::Subscriber + for<'a> LookupSpan<'a>,
{
    layer_with(profiler, "key", LevelFilter::TRACE)
}

/// Like [`layer`], with `field` as the argument, for the spans that `filter` lets through. The others
/// count as part of the recorded span around them.
///
/// `layer(..).with_filter(filter)` records the same spans, but there the filter enables them even if
/// the profiler is disabled.
///
/// ```
/// use tracing_subscriber::{filter::Targets, prelude::*};
///
/// let profiler = pmcount::Profiler::from_env()?;
/// let queries = Targets::new().with_target("compiler::query", tracing::Level::DEBUG);
/// let layer = pmcount::tracing::layer_with(&profiler, "def_id", queries);
/// tracing_subscriber::registry().with(layer).init();
/// # Ok::<(), pmcount::Error>(())
/// ```
pub fn layer_with<S, F>(
    profiler: &Profiler,
    field: &'static str,
    filter: F,
) -> impl Layer<S> + Send + Sync + use<S, F>
where
    S: tracing_core::Subscriber + for<'a> LookupSpan<'a>,
    F: Filter<S> + Send + Sync + 'static,
{
    let filter: Box<dyn Filter<S> + Send + Sync> = if profiler.is_enabled() {
        // With `Interest::always` the filter would not be asked about each span. The registry would
        // then reuse its last answer, which may have been for an unrelated `enabled!`.
        let interest = |metadata: &'static Metadata<'static>| match metadata.is_span() {
            true => Interest::sometimes(),
            false => Interest::never(),
        };
        let spans =
            DynFilterFn::new(|metadata: &Metadata<'_>, _: &Context<'_, S>| metadata.is_span())
                .with_callsite_filter(interest);
        Box::new(spans.with_max_level_hint(LevelFilter::TRACE).and(filter))
    } else {
        Box::new(LevelFilter::OFF)
    };
    let layer = ProfilerLayer {
        profiler: profiler.clone(),
        field,
        not_recorded: profiler.label(NOT_RECORDED).into(),
        identity: Arc::new(()),
    };
    layer.with_filter(filter)
}

struct ProfilerLayer {
    profiler: Profiler,
    field: &'static str,
    not_recorded: Argument,
    /// Its address identifies this layer's state in threads and spans. Once it is dropped, that state
    /// can be freed.
    identity: Arc<()>,
}

thread_local! {
    static THREAD: RefCell<Vec<LayerState>> = const { RefCell::new(Vec::new()) };
}

/// What one layer keeps for one thread.
struct LayerState {
    layer: Weak<()>,
    sites: HashMap<Callsite, CallsiteInfo, BuildHasherDefault<IndexHasher>>,
    entered: Vec<EnteredSpan>,
}

#[derive(Clone, Copy)]
struct CallsiteInfo {
    label: Label,
    has_argument: bool,
}

struct EnteredSpan {
    id: Id,
    argument: Option<Argument>,
    span: Span,
}

/// Kept with a `tracing` span: its argument for each layer.
struct LayerArguments(Vec<(Weak<()>, Argument)>);

impl<S> Layer<S> for ProfilerLayer
where
    S: tracing_core::Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if self
            .site(attributes.metadata())
            .is_some_and(|site| site.has_argument)
        {
            self.on_record(id, &Record::new(attributes.values()), context);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.profiler.uncounted_labelling(&mut |label| {
            let mut visitor = ArgumentVisitor {
                field: self.field,
                label,
                found: None,
            };
            values.record(&mut visitor);
            let (Some(argument), Some(span)) = (visitor.found, context.span(id)) else {
                return;
            };
            let mut extensions = span.extensions_mut();
            let mut arguments = extensions
                .remove()
                .map_or_else(Vec::new, |LayerArguments(it)| it);
            arguments.retain(|(layer, _)| !self.is(layer));
            arguments.push((Arc::downgrade(&self.identity), argument));
            extensions.insert(LayerArguments(arguments));
            self.local(|local| {
                for entry in local.entered.iter_mut().filter(|entry| entry.id == *id) {
                    if let Some(old) = &mut entry.argument {
                        entry
                            .span
                            .replace_argument(std::mem::replace(old, argument), argument);
                    }
                }
            });
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let Some(site) = self.site(span.metadata()) else {
            return;
        };
        let argument = site.has_argument.then(|| {
            let extensions = span.extensions();
            let arguments = extensions.get().map_or(&[][..], |LayerArguments(it)| it);
            let own = arguments.iter().find(|(layer, _)| self.is(layer));
            own.map_or(self.not_recorded, |(_, argument)| *argument)
        });
        // Release the registry's entry first, so that the release is not counted in the new span.
        drop(span);
        self.local(|local| {
            let span = match argument {
                Some(argument) => self.profiler.amendable_span(site.label, argument),
                None => self.profiler.span(site.label),
            };
            local.entered.push(EnteredSpan {
                id: id.clone(),
                argument,
                span,
            });
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.local(|LayerState { entered, .. }| {
            if entered.pop_if(|entry| entry.id == *id).is_none()
                && let Some(at) = entered.iter().rposition(|entry| entry.id == *id)
            {
                entered.remove(at);
            }
        });
    }
}

impl ProfilerLayer {
    fn is(&self, layer: &Weak<()>) -> bool {
        layer.as_ptr() == Arc::as_ptr(&self.identity)
    }

    /// `None` while the thread is ending, or if this is reached again from within, as it could be
    /// through an allocator that opens spans.
    #[inline]
    fn local<T>(&self, work: impl FnOnce(&mut LayerState) -> T) -> Option<T> {
        let outcome = THREAD.try_with(|locals| {
            let mut locals = locals.try_borrow_mut().ok()?;
            let at = locals.iter().position(|local| self.is(&local.layer));
            let at = at.unwrap_or_else(|| self.add_local(&mut locals));
            Some(work(&mut locals[at]))
        });
        outcome.ok()?
    }

    #[cold]
    fn add_local(&self, locals: &mut Vec<LayerState>) -> usize {
        locals.retain(|local| local.layer.strong_count() > 0);
        locals.push(LayerState {
            layer: Arc::downgrade(&self.identity),
            sites: HashMap::default(),
            entered: Vec::with_capacity(256),
        });
        locals.len() - 1
    }

    fn site(&self, metadata: &'static Metadata<'static>) -> Option<CallsiteInfo> {
        self.local(|LayerState { sites, .. }| {
            let mut site = sites.get(&Callsite(metadata)).copied();
            if site.is_none() {
                self.profiler.uncounted_labelling(&mut |label| {
                    site = Some(*sites.entry(Callsite(metadata)).or_insert(CallsiteInfo {
                        label: label(metadata.name()),
                        has_argument: metadata.fields().field(self.field).is_some(),
                    }));
                });
            }
            site
        })?
    }
}

struct ArgumentVisitor<'a> {
    field: &'static str,
    label: &'a dyn Fn(&str) -> Label,
    found: Option<Argument>,
}

impl Visit for ArgumentVisitor<'_> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == self.field {
            self.found = Some(value.into());
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_i128(field, value.into());
    }

    fn record_i128(&mut self, field: &Field, value: i128) {
        match u64::try_from(value) {
            Ok(value) => self.record_u64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        match u64::try_from(value) {
            Ok(value) => self.record_u64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == self.field {
            let end = value.char_indices().nth(MAX_ARGUMENT_CHARS);
            let text = &value[..end.map_or(value.len(), |(end, _)| end)];
            self.found = Some((self.label)(text).into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == self.field {
            // Unlike `format!`, this does not panic if the value's formatting fails.
            let mut text = String::new();
            let _ = fmt::write(&mut text, format_args!("{value:?}"));
            self.record_str(field, &text);
        }
    }
}

/// A callsite is not hashed by address, which would make a look-up's instructions differ from run to run.
struct Callsite(&'static Metadata<'static>);

impl PartialEq for Callsite {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Callsite {}

impl Hash for Callsite {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(self.0.line().unwrap_or(0));
        hasher.write_u32(self.0.name().len() as u32);
    }
}
