//! The spans that other threads name as parents. They may have ended by then, so each is kept with
//! the labels that lead to it.

use std::collections::HashMap;

use super::span_stack::OpenSpan;

/// The path that has no labels.
pub(crate) const ROOT: usize = 0;

#[derive(Clone, Copy)]
pub(crate) struct Parent {
    pub thread: usize,
    pub id: u64,
    pub path: usize,
}

#[derive(Default)]
pub(crate) struct Parents {
    /// The parents by number, with `None` where the thread had no span open.
    list: Vec<Option<Parent>>,
    /// For each path from 1 on, the path that it extends and the label that it adds.
    pub steps: Vec<(usize, u32)>,
    path_of_step: HashMap<(usize, u32), usize>,
    /// For each thread, the ids and paths of some of its spans, so that a deep stack is walked once.
    known: HashMap<usize, Vec<(u64, usize)>>,
}

impl Parents {
    #[inline]
    pub fn named_by(&self, span: &OpenSpan) -> Option<Parent> {
        self.list[span.name.under? as usize]
    }

    /// Adds the last of a thread's `spans`. Paths hold only the labels that are shown.
    pub fn add(
        &mut self,
        thread: usize,
        spans: &[OpenSpan],
        mut is_shown: impl FnMut(u32) -> bool,
    ) {
        let mut known = self.known.remove(&thread).unwrap_or_default();
        let is_stale = |known: &[(u64, usize)]| {
            (known.last())
                .is_some_and(|(id, _)| spans.get(known.len() - 1).is_none_or(|it| it.id != *id))
        };
        while is_stale(&known) {
            known.pop();
        }
        for span in &spans[known.len()..] {
            let mut path = known.last().map_or(ROOT, |(_, path)| *path);
            if span.is_open {
                path = self.named_by(span).map_or(path, |parent| parent.path);
                if is_shown(span.name.label) {
                    path = self.extended(path, span.name.label);
                }
            }
            known.push((span.id, path));
        }
        let innermost = known.last().map(|&(id, path)| Parent { thread, id, path });
        self.list.push(innermost);
        self.known.insert(thread, known);
    }

    fn extended(&mut self, path: usize, label: u32) -> usize {
        *self.path_of_step.entry((path, label)).or_insert_with(|| {
            self.steps.push((path, label));
            self.steps.len()
        })
    }
}
