//! The stacks of a profile's spans, over all threads.

use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use pmcount::profile::Record;

use super::flame::Caption;
use super::source::{Position, Source, Visitor};
use super::stacks::{ROOT, Stacks, Weight};
use crate::shared::output;

pub fn of(source: &mut Source, max_depth: NonZeroUsize) -> anyhow::Result<Stacks> {
    let mut builder = Builder {
        stacks: Stacks::new(max_depth),
        event: source.event,
    };
    source.walk(&mut builder)?;
    (builder.stacks.added_up("spans"))
        .with_context(|| format!("the counts of {:?} add up past 2^64", source.path))
}

pub fn caption(stacks: &Stacks, source: &Source) -> anyhow::Result<Caption> {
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
    Ok(Caption {
        path: path.clone(),
        subject: event.name().to_owned(),
        remarks,
        unit: source.unit_name().to_owned(),
        frame_kind: "Span:",
    })
}

struct Builder {
    stacks: Stacks,
    event: usize,
}

struct Span {
    label: usize,
    /// Where it began, which is where its self count goes.
    node: usize,
    /// Where its children go.
    place: usize,
    own: u64,
}

impl Visitor for Builder {
    type Span = Span;

    fn open(
        &mut self,
        record: &Record<'_>,
        parent: Option<&Span>,
        _: Position,
    ) -> anyhow::Result<Span> {
        let (label, parent) = (record.label_index(), parent.map_or(ROOT, |it| it.place));
        let node = self.stacks.enter(parent, label, record.label());
        Ok(Span {
            label,
            node,
            place: node,
            own: 0,
        })
    }

    fn end(&mut self, span: &mut Span, record: &Record<'_>) {
        span.own = record.self_amounts()[self.event].counted();
    }

    fn close(&mut self, span: Span, _: Position) -> anyhow::Result<()> {
        self.stacks.add(span.node, Weight::of(span.own))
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
        span.place = (self.stacks).child(parent.map_or(ROOT, |it| it.place), span.label);
        Ok(())
    }
}
