//! Self counts added up by stack, over all threads, and their folded form.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Context;
use pmcount::profile::Record;

use super::escape::{escaped, is_outer_space};
use super::source::{Position, Source, Visitor};
use crate::shared::long_text::{self, LONG};
use crate::shared::output;

/// The node that stands for no span.
const ROOT: usize = 0;

/// A length to shorten labels to, if the stacks would otherwise have more text than `past_bytes`.
pub struct Cut {
    pub characters: usize,
    pub past_bytes: usize,
}

pub const LONG_LABELS: Cut = Cut {
    characters: LONG,
    past_bytes: 4 << 20,
};

pub struct Stacks {
    /// Parents come before their children.
    nodes: Vec<Node>,
    /// By parent and label.
    node_of: HashMap<(usize, usize), usize>,
    labels: HashMap<usize, String>,
    event: usize,
    max_depth: usize,
    too_deep: u64,
}

#[derive(Default)]
struct Node {
    parent: usize,
    label: usize,
    depth: usize,
    own: u64,
    total: u64,
    children: Vec<usize>,
}

impl Stacks {
    pub fn of(source: &mut Source, max_depth: NonZeroUsize) -> anyhow::Result<Self> {
        let mut stacks = Self {
            nodes: vec![Node::default()],
            node_of: HashMap::new(),
            labels: HashMap::new(),
            event: source.event,
            max_depth: max_depth.get(),
            too_deep: 0,
        };
        source.walk(&mut stacks)?;
        for node in (ROOT + 1..stacks.nodes.len()).rev() {
            let Node { parent, total, .. } = stacks.nodes[node];
            let parent = &mut stacks.nodes[parent];
            parent.children.push(node);
            parent.total = (parent.total.checked_add(total))
                .with_context(|| format!("the counts of {:?} add up past 2^64", source.path))?;
        }
        if stacks.too_deep > 0 {
            output::note(format_args!(
                "spans deeper than {max_depth} frames: {}; they are shown at that depth, which \
                 --max-depth raises",
                output::grouped(stacks.too_deep)
            ));
        }
        Ok(stacks)
    }

    pub fn total(&self) -> u64 {
        self.nodes[ROOT].total
    }

    pub fn is_empty(&self) -> bool {
        self.nodes[ROOT].children.is_empty()
    }

    pub fn write_folded(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        if self.total() == 0 {
            output::warning("no span counted anything, so there are no stacks");
        }
        self.each_stack(folded_frame, 1, &[LONG_LABELS], |stack, count| {
            Ok(writeln!(out, "{stack} {count}")?)
        })
    }

    /// Gives each stack that counted something, parents first and siblings by label. A frame whose
    /// total is below `least` is counted as part of its parent. Every stack repeats its parents'
    /// labels, so each of the `cuts` is made in turn, as far as they are needed.
    pub fn each_stack(
        &self,
        frame: impl Fn(&str) -> String,
        least: u64,
        cuts: &[Cut],
        mut visit: impl FnMut(&str, u64) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let frames_up_to = |limit| -> HashMap<usize, String> {
            (self.labels.iter())
                .map(|(index, label)| (*index, frame(&long_text::shortened(label, limit, *index))))
                .collect()
        };
        let (mut limit, mut frames) = (usize::MAX, frames_up_to(usize::MAX));
        for cut in cuts {
            if self.repeated_bytes(&frames, least) > cut.past_bytes {
                (limit, frames) = (cut.characters, frames_up_to(cut.characters));
            }
        }
        if (self.labels.values()).any(|label| long_text::start(label, limit).is_some()) {
            output::note(format_args!(
                "labels are shortened to {limit} characters, as every stack repeats its parents'"
            ));
        }
        let mut stack = String::new();
        // Each with the length of its parent's stack.
        let mut pending = vec![(ROOT, 0)];
        while let Some((index, length)) = pending.pop() {
            let node = &self.nodes[index];
            let (mut shown, hidden): (Vec<usize>, Vec<usize>) = (node.children.iter())
                .partition(|child| index == ROOT || self.nodes[**child].total >= least);
            stack.truncate(length);
            if index != ROOT {
                stack.push_str(&frames[&node.label]);
                let hidden: u64 = hidden.iter().map(|child| self.nodes[*child].total).sum();
                if node.own + hidden > 0 {
                    visit(&stack, node.own + hidden)?;
                }
                stack.push(';');
            }
            shown.sort_unstable_by_key(|child| &self.labels[&self.nodes[*child].label]);
            pending.extend(shown.into_iter().rev().map(|child| (child, stack.len())));
        }
        Ok(())
    }

    /// About how much text the stacks have, beyond one copy of each label.
    fn repeated_bytes(&self, frames: &HashMap<usize, String>, least: u64) -> usize {
        let (mut lengths, mut bytes) = (vec![0], 0_usize);
        for node in &self.nodes[ROOT + 1..] {
            let length = lengths[node.parent] + frames[&node.label].len();
            lengths.push(length);
            if node.total >= least {
                bytes = bytes.saturating_add(length);
            }
        }
        bytes.saturating_sub(frames.values().map(String::len).sum())
    }

    fn is_deepest(&self, node: usize) -> bool {
        self.nodes[node].depth == self.max_depth
    }

    fn child(&mut self, parent: Option<&Span>, label: usize) -> usize {
        let mut parent = parent.map_or(ROOT, |span| span.place);
        // Every line repeats its whole stack, so the output grows with the square of the depth.
        if self.is_deepest(parent) {
            parent = self.nodes[parent].parent;
        }
        *self.node_of.entry((parent, label)).or_insert_with(|| {
            self.nodes.push(Node {
                parent,
                label,
                depth: self.nodes[parent].depth + 1,
                ..Node::default()
            });
            self.nodes.len() - 1
        })
    }
}

pub struct Span {
    /// Where it began, which is where its self count goes.
    node: usize,
    /// Where its children go.
    place: usize,
    own: u64,
}

impl Visitor for Stacks {
    type Span = Span;

    fn open(
        &mut self,
        record: &Record<'_>,
        parent: Option<&Span>,
        _: Position,
    ) -> anyhow::Result<Span> {
        let label = record.label_index();
        (self.labels.entry(label)).or_insert_with(|| record.label().to_owned());
        self.too_deep += u64::from(parent.is_some_and(|it| self.is_deepest(it.place)));
        let node = self.child(parent, label);
        Ok(Span {
            node,
            place: node,
            own: 0,
        })
    }

    fn end(&mut self, span: &mut Span, record: &Record<'_>) {
        span.own = record.self_amounts()[self.event].counted();
    }

    fn close(&mut self, span: Span, _: Position) -> anyhow::Result<()> {
        let node = &mut self.nodes[span.node];
        node.own = (node.own.checked_add(span.own)).context("a stack's count adds up past 2^64")?;
        node.total = node.own;
        Ok(())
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
        span.place = self.child(parent, self.nodes[span.node].label);
        Ok(())
    }
}

/// Readers of folded stacks split at `;`, trim, skip comments, take a number before the count as a
/// second count, and take `_[k]` as a colour.
fn folded_frame(label: &str) -> String {
    let before_number = label.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let has_annotation = ["_[k]", "_[w]", "_[i]", "_[j]"].map(|end| label.ends_with(end));
    escaped(label, |at, character| match character {
        ';' => true,
        '#' => at == 0,
        ']' => at + 1 == label.len() && has_annotation.contains(&true),
        _ => is_outer_space(label, at, character) || is_outer_space(before_number, at, character),
    })
}
