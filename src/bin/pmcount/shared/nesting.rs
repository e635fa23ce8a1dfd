//! One thread's spans as a stack, although they can end in any order.
//!
//! A span that ends before a later one keeps its frame for the time being. So that spans which
//! replace each other do not pile up, the open ones are moved down over such frames.

use super::output;

/// Moving more open spans than this for each ended one could take quadratic time.
const MOVES_PER_ENDED_SPAN: usize = 4;

pub struct Nesting<S> {
    frames: Vec<NestedSpan<S>>,
    ended: usize,
    /// The lowest frame that has ended, if any has.
    first_ended: usize,
    pub out_of_order: u64,
}

pub struct NestedSpan<S> {
    pub id: u64,
    pub has_ended: bool,
    pub span: S,
}

impl<S> Default for Nesting<S> {
    fn default() -> Self {
        Self {
            frames: Vec::new(),
            ended: 0,
            first_ended: 0,
            out_of_order: 0,
        }
    }
}

impl<S> Nesting<S> {
    pub fn top(&self) -> Option<&S> {
        self.frames.last().map(|frame| &frame.span)
    }

    /// Ids must grow from each frame to the next.
    pub fn push(&mut self, id: u64, span: S) {
        self.frames.push(NestedSpan {
            id,
            has_ended: false,
            span,
        });
    }

    /// Marks an open span as ended.
    pub fn end(&mut self, id: u64) -> &mut S {
        let at = self.frames.partition_point(|frame| frame.id < id);
        self.out_of_order += u64::from(at + 1 < self.frames.len());
        if self.ended == 0 || at < self.first_ended {
            self.first_ended = at;
        }
        self.ended += 1;
        self.frames[at].has_ended = true;
        &mut self.frames[at].span
    }

    /// Does what `end` and `pop_ended` do, and more quickly, if the span is the last and no other waits.
    #[inline]
    pub fn pop_in_order(&mut self, id: u64) -> Option<S> {
        let frame = (self.frames).pop_if(|frame| frame.id == id && self.ended == 0)?;
        Some(frame.span)
    }

    #[inline]
    pub fn has_ended_frames(&self) -> bool {
        self.ended > 0
    }

    pub fn pop_ended(&mut self) -> Option<S> {
        let frame = self.frames.pop_if(|frame| frame.has_ended)?;
        self.ended -= 1;
        Some(frame.span)
    }

    /// Takes off the frames from the lowest ended one up, if a move is due. Before it begins another
    /// span, the caller pushes those that are open again.
    pub fn take_stale(&mut self) -> Vec<NestedSpan<S>> {
        let most_frames = self.ended * (1 + MOVES_PER_ENDED_SPAN);
        if self.ended == 0 || self.frames.len() - self.first_ended > most_frames {
            return Vec::new();
        }
        self.ended = 0;
        self.frames.split_off(self.first_ended)
    }
}

/// A note about the spans that ended out of order, if there are any.
pub fn out_of_order_note(spans: u64) -> Option<String> {
    (spans > 0).then(|| {
        format!(
            "spans that ended out of order: {}; one that outlives its parent can be shown in \
             pieces, which changes no label's self count",
            output::grouped(spans)
        )
    })
}
