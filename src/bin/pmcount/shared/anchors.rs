//! Where in a tree the spans go that name their parent.

use std::hash::Hash;

use ahash::HashMap;
use pmcount::__program::{Ancestor, ancestors};
use pmcount::profile::Record;

/// The node of each path to a parent, under each root.
#[derive(Default)]
pub struct Anchors<Node>(HashMap<(Node, usize), Node>);

impl<Node: Copy + Eq + Hash> Anchors<Node> {
    /// The node of the parent that the record names, if it names one. `child` gives the node of a label
    /// under another node.
    pub fn of(
        &mut self,
        record: &Record<'_>,
        root: Node,
        mut child: impl FnMut(Node, Ancestor<'_>) -> Node,
    ) -> Option<Node> {
        let (mut node, mut unknown) = (root, Vec::new());
        for ancestor in ancestors(record)? {
            if let Some(known) = self.0.get(&(root, ancestor.path)) {
                node = *known;
                break;
            }
            unknown.push(ancestor);
        }
        for ancestor in unknown.into_iter().rev() {
            node = child(node, ancestor);
            self.0.insert((root, ancestor.path), node);
        }
        Some(node)
    }
}
