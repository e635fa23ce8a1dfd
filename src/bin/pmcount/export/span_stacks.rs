//! The stacks of a profile's spans, over all threads.

use std::num::NonZeroUsize;

use ahash::HashMap;
use anyhow::{Context, ensure};
use pmcount::profile::Record;

use super::flame::Caption;
use super::source::{Position, Source, Visitor};
use super::stacks::{ROOT, Stacks, Weight};
use crate::shared::anchors::Anchors;
use crate::shared::output;

pub fn of(
    source: &mut Source,
    mut baseline: Option<&mut Source>,
    max_depth: NonZeroUsize,
) -> anyhow::Result<Stacks> {
    let mut stacks = Stacks::new(max_depth);
    stacks.has_baseline = baseline.is_some();
    let mut numbers = HashMap::default();
    for (source, is_baseline) in [(Some(&mut *source), false), (baseline.as_deref_mut(), true)] {
        let Some(source) = source else { continue };
        source.walk(&mut Builder {
            stacks: &mut stacks,
            labels: Labels {
                by_text: &mut numbers,
                by_index: Vec::new(),
            },
            anchors: Anchors::default(),
            event: source.event,
            is_baseline,
        })?;
    }
    stacks.added_up("spans").with_context(|| {
        let other = baseline.map_or_else(String::new, |it| format!(" or {:?}", it.path));
        format!("the counts of {:?}{other} add up past 2^64", source.path)
    })
}

pub fn caption(
    stacks: &Stacks,
    source: &Source,
    baseline: Option<&Source>,
) -> anyhow::Result<Caption> {
    let (path, event, total) = (&source.path, source.event(), stacks.total().count);
    ensure!(
        !stacks.is_empty(),
        "{path:?} has no spans, so there is no flame graph to draw"
    );
    ensure!(
        total > 0,
        "no span of {path:?} counted any `{}`, so there is no flame graph to draw",
        event.name()
    );
    let mut remarks = vec![format!("{} in all", output::quantity(total, event.unit()))];
    remarks.extend(source.shortfalls());
    if source.out_of_order > 0 {
        let spans = output::grouped(source.out_of_order);
        remarks.push(format!("spans that ended out of order: {spans}"));
    }
    if source.is_cut_short() {
        remarks.push("the profile is cut short".to_owned());
    }
    if let Some(old) = baseline {
        let before = output::quantity(stacks.total().baseline, event.unit());
        let is_short = old.is_cut_short() || old.shortfalls().next().is_some();
        let bound = if is_short { "at least " } else { "" };
        remarks.push(format!(
            "{bound}{before} in the baseline; red rose and blue fell"
        ));
    }
    Ok(Caption {
        path: path.clone(),
        subject: event.name().to_owned(),
        remarks,
        unit: source.unit_name().to_owned(),
        frame_kind: "Span:",
    })
}

struct Builder<'a> {
    stacks: &'a mut Stacks,
    labels: Labels<'a>,
    anchors: Anchors<usize>,
    event: usize,
    is_baseline: bool,
}

/// Numbers for labels that hold in both profiles.
struct Labels<'a> {
    by_text: &'a mut HashMap<String, usize>,
    by_index: Vec<Option<usize>>,
}

impl Labels<'_> {
    fn number(&mut self, index: usize, text: &str) -> usize {
        if index >= self.by_index.len() {
            self.by_index.resize(index + 1, None);
        }
        let next = self.by_text.len() + 1;
        *self.by_index[index]
            .get_or_insert_with(|| *self.by_text.entry(text.to_owned()).or_insert(next))
    }
}

struct Span {
    label: usize,
    /// Where it began, which is where its self count goes.
    node: usize,
    /// Where its children go.
    place: usize,
    /// Whether it named its parent, and so stays where it is.
    is_anchored: bool,
    own: u64,
}

impl Visitor for Builder<'_> {
    type Span = Span;

    fn open(
        &mut self,
        record: &Record<'_>,
        parent: Option<&Span>,
        _: Position,
    ) -> anyhow::Result<Span> {
        let anchor = self.anchors.of(record, ROOT, |parent, ancestor| {
            let label = self.labels.number(ancestor.label_index, ancestor.label);
            self.stacks.enter(parent, label, ancestor.label)
        });
        let label = self.labels.number(record.label_index(), record.label());
        let parent = anchor.unwrap_or(parent.map_or(ROOT, |it| it.place));
        let node = self.stacks.enter(parent, label, record.label());
        Ok(Span {
            label,
            node,
            place: node,
            is_anchored: anchor.is_some(),
            own: 0,
        })
    }

    /// A hit has no width.
    fn hit(&mut self, _: &Record<'_>, _: Position) -> anyhow::Result<()> {
        Ok(())
    }

    fn end(&mut self, span: &mut Span, record: &Record<'_>) {
        span.own = record.self_amounts()[self.event].counted();
    }

    fn close(&mut self, span: Span, _: Position) -> anyhow::Result<()> {
        let weight = match self.is_baseline {
            true => Weight {
                count: 0,
                baseline: span.own,
            },
            false => Weight::of(span.own),
        };
        self.stacks.add(span.node, weight)
    }

    fn interrupt(&mut self, _: &Span, _: Position) -> anyhow::Result<()> {
        Ok(())
    }

    fn resume(
        &mut self,
        span: &mut Span,
        parent: Option<&Span>,
        _: Position,
    ) -> anyhow::Result<()> {
        if !span.is_anchored {
            span.place = (self.stacks).child(parent.map_or(ROOT, |it| it.place), span.label);
        }
        Ok(())
    }
}
