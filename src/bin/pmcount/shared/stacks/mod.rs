//! Self counts added up by stack, and their folded form.

pub mod functions;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Context;

use crate::shared::document::{Flame, Frame};
use crate::shared::escape::{escaped, is_outer_space};
use crate::shared::long_text::{self, LONG};
use crate::shared::output;

/// The node that stands for no frame.
pub const ROOT: usize = 0;

/// A page shows deeper frames as a part of their caller.
const DEEPEST_DRAWN: usize = 200;
/// On a page, a change earns a frame its place as a count of so many times its size does.
const WEIGHT_OF_CHANGE: u64 = 10;

/// A length to shorten labels to, if the stacks would otherwise have more text than `past_bytes`.
pub struct Cut {
    pub characters: usize,
    pub past_bytes: usize,
}

pub const LONG_LABELS: Cut = Cut {
    characters: LONG,
    past_bytes: 4 << 20,
};

/// A count, with the one that it is compared with.
#[derive(Clone, Copy, Default)]
pub struct StackCounts {
    pub count: u64,
    pub baseline: u64,
}

impl StackCounts {
    pub fn larger(self) -> u64 {
        self.count.max(self.baseline)
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            count: self.count.checked_add(other.count)?,
            baseline: self.baseline.checked_add(other.baseline)?,
        })
    }
}

pub struct Stacks {
    /// Whether a line has the baseline's count before its own.
    pub has_baseline: bool,
    /// Parents come before their children.
    nodes: Vec<StackNode>,
    /// The node of each parent and label.
    node_of: HashMap<(usize, usize), usize>,
    labels: HashMap<usize, String>,
    max_depth: usize,
    too_deep: u64,
}

#[derive(Default)]
struct StackNode {
    parent: usize,
    label: usize,
    depth: usize,
    own: StackCounts,
    total: StackCounts,
    children: Vec<usize>,
}

impl Stacks {
    pub fn new(max_depth: NonZeroUsize, has_baseline: bool) -> Self {
        Self {
            has_baseline,
            nodes: vec![StackNode::default()],
            node_of: HashMap::new(),
            labels: HashMap::new(),
            max_depth: max_depth.get(),
            too_deep: 0,
        }
    }

    pub fn add(&mut self, node: usize, weight: StackCounts) -> anyhow::Result<()> {
        let node = &mut self.nodes[node];
        node.own = (node.own.plus(weight)).context("a stack's count adds up past 2^64")?;
        node.total = node.own;
        Ok(())
    }

    /// Works out the totals, unless they overflow. `frames` says what the frames are.
    pub fn added_up(mut self, frames: &str) -> Option<Self> {
        for node in (ROOT + 1..self.nodes.len()).rev() {
            let StackNode { parent, total, .. } = self.nodes[node];
            let parent = &mut self.nodes[parent];
            parent.children.push(node);
            parent.total = parent.total.plus(total)?;
        }
        if self.too_deep > 0 {
            output::note(format_args!(
                "{frames} deeper than {} frames: {}; they are shown at that depth, which \
                 --max-depth raises",
                self.max_depth,
                output::grouped(self.too_deep)
            ));
        }
        Some(self)
    }

    pub fn total(&self) -> StackCounts {
        self.nodes[ROOT].total
    }

    pub fn is_empty(&self) -> bool {
        self.nodes[ROOT].children.is_empty()
    }

    /// About the `most` frames that count or change most, with their callers.
    pub fn flame(&self, most: usize, is_own: impl Fn(&str) -> bool) -> Flame {
        let mut weights = vec![0; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let StackCounts { count, baseline } = node.total;
            let change = count.abs_diff(baseline).saturating_mul(WEIGHT_OF_CHANGE);
            let change = if self.has_baseline { change } else { 0 };
            weights[at] = weights[at].max(node.total.larger()).max(change);
            weights[node.parent] = weights[node.parent].max(weights[at]);
        }
        // A parent comes before its children, so it wins a tie.
        let mut ranked = Vec::from_iter((0..weights.len()).filter(|at| weights[*at] > 0));
        ranked.sort_by_key(|at| Reverse(weights[*at]));
        let kept = HashSet::<usize>::from_iter(ranked.into_iter().take(most));
        let (mut frames, mut pending) = (Vec::new(), vec![ROOT]);
        while let Some(at) = pending.pop() {
            let node = &self.nodes[at];
            let name = if at == ROOT {
                "all"
            } else {
                &self.labels[&node.label]
            };
            frames.push(Frame {
                depth: node.depth,
                name: long_text::start(name, LONG).unwrap_or(name).to_owned(),
                is_own: at != ROOT && is_own(name),
                counts: [node.total.baseline, node.total.count],
            });
            let children = node.children.iter().filter(|it| kept.contains(it));
            pending.extend(children.filter(|_| node.depth < DEEPEST_DRAWN));
        }
        Flame {
            has_baseline: self.has_baseline,
            frames,
        }
    }

    pub fn write_folded(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        if self.total().larger() == 0 {
            output::warning("no span counted anything, so there are no stacks");
        }
        self.each_stack(folded_frame, 1, &[LONG_LABELS], |stack, counts| {
            Ok(writeln!(out, "{stack} {counts}")?)
        })
    }

    /// Gives each stack that counted something with its counts, parents first and siblings by label. A frame whose
    /// total is below `least` is counted as part of its parent. Every stack repeats its parents'
    /// labels, so each of the `cuts` is made in turn, as far as they are needed.
    pub fn each_stack(
        &self,
        frame: impl Fn(&str) -> String,
        least: u64,
        cuts: &[Cut],
        mut visit: impl FnMut(&str, &str) -> anyhow::Result<()>,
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
                .partition(|child| index == ROOT || self.nodes[**child].total.larger() >= least);
            stack.truncate(length);
            if index != ROOT {
                stack.push_str(&frames[&node.label]);
                let mut hidden = hidden.iter().map(|child| self.nodes[*child].total);
                match hidden
                    .try_fold(node.own, StackCounts::plus)
                    .filter(|it| it.larger() > 0)
                {
                    Some(StackCounts { count, baseline }) if self.has_baseline => {
                        visit(&stack, &format!("{baseline} {count}"))?;
                    }
                    Some(StackCounts { count, .. }) => visit(&stack, &count.to_string())?,
                    None => {}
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
            if node.total.larger() >= least {
                bytes = bytes.saturating_add(length);
            }
        }
        bytes.saturating_sub(frames.values().map(String::len).sum())
    }

    /// The node of a label under `parent`, which stands for this many `frames`. `label` is the number
    /// of `text`.
    pub fn enter(&mut self, mut parent: usize, label: usize, text: &str, frames: u64) -> usize {
        (self.labels.entry(label)).or_insert_with(|| text.to_owned());
        // Every line repeats its whole stack, so the output grows with the square of the depth.
        if self.nodes[parent].depth == self.max_depth {
            self.too_deep += frames;
            parent = self.nodes[parent].parent;
        }
        *self.node_of.entry((parent, label)).or_insert_with(|| {
            self.nodes.push(StackNode {
                parent,
                label,
                depth: self.nodes[parent].depth + 1,
                ..StackNode::default()
            });
            self.nodes.len() - 1
        })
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
