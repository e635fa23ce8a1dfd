//! Spans of known length, for every rig that counts instructions exactly.

use pmcount::{Label, Profiler};

use crate::assembly::nops;
use crate::recording::Spanned;

/// Each label, the instructions of its own, and its direct children.
const SHAPES: [(&str, u64, u64); 5] = [
    ("empty", 0, 0),
    ("leaf", 100, 0),
    ("keyed", 30, 0),
    ("parent", 250, 4),
    ("root", 7, 2),
];

pub struct KnownSpans([Label; 5]);

impl KnownSpans {
    pub fn new(profiler: &Profiler) -> Self {
        Self(SHAPES.map(|(name, ..)| profiler.label(name)))
    }

    #[inline(never)]
    pub fn record(&self, profiler: &Profiler) {
        let [empty, leaf, keyed, parent, root] = self.0;
        let _root = profiler.span(root);
        nops::<7>();
        drop(profiler.span(empty));
        let _parent = profiler.span_with(parent, root);
        nops::<200>();
        {
            let _leaf = profiler.span(leaf);
            nops::<100>();
        }
        {
            let _keyed = profiler.span_with(keyed, 12);
            nops::<30>();
        }
        nops::<50>();
        drop(profiler.span(empty));
        drop(profiler.span_with(empty, 1));
    }
}

/// Checks the documented bound on the first event of each span.
#[track_caller]
pub fn assert_accurate(spans: &[Spanned]) {
    assert!(spans.len() >= 7, "{spans:?}");
    for span in spans {
        let (_, own, children) = SHAPES
            .into_iter()
            .find(|shape| shape.0 == span.label)
            .unwrap();
        let error = span.own[0].map(|counted| counted.abs_diff(own));
        assert!(
            error.is_some_and(|error| error <= 6 + 6 * children),
            "{span:?}"
        );
    }
}
