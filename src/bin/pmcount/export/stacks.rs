//! Self counts added up by stack, over all threads, and their folded form.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Context;
use pmcount::profile::Record;

use super::escape::{escaped, is_outer_space};
use super::source::{Position, Source, Visitor};
use crate::output;

/// The node that stands for no span.
const ROOT: usize = 0;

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
        self.each_stack(folded_frame, 1, |stack, count| {
            Ok(writeln!(out, "{stack} {count}")?)
        })
    }

    /// Gives each stack that counted something, parents first and siblings by label. A frame whose
    /// total is below `least` is counted as part of its parent.
    pub fn each_stack(
        &self,
        frame: impl Fn(&str) -> String,
        least: u64,
        mut visit: impl FnMut(&str, u64) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let frames: HashMap<usize, String> = (self.labels.iter())
            .map(|(index, label)| (*index, frame(label)))
            .collect();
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
}

impl Visitor for Stacks {
    /// The span's node, and its self count.
    type Span = (usize, u64);

    fn open(
        &mut self,
        record: &Record<'_>,
        parent: Option<&Self::Span>,
        _: Position,
    ) -> anyhow::Result<Self::Span> {
        let mut parent = parent.map_or(ROOT, |(node, _)| *node);
        // Every line repeats its whole stack, so the output grows with the square of the depth.
        if self.nodes[parent].depth == self.max_depth {
            parent = self.nodes[parent].parent;
            self.too_deep += 1;
        }
        let label = record.label_index();
        let node = *self.node_of.entry((parent, label)).or_insert_with(|| {
            (self.labels.entry(label)).or_insert_with(|| record.label().to_owned());
            self.nodes.push(Node {
                parent,
                label,
                depth: self.nodes[parent].depth + 1,
                ..Node::default()
            });
            self.nodes.len() - 1
        });
        Ok((node, 0))
    }

    fn end(&mut self, (_, own): &mut Self::Span, record: &Record<'_>) {
        *own = record.self_amounts()[self.event].counted();
    }

    fn close(&mut self, (node, own): Self::Span, _: Position) -> anyhow::Result<()> {
        let node = &mut self.nodes[node];
        node.own = (node.own.checked_add(own)).context("a stack's count adds up past 2^64")?;
        node.total = node.own;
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
