//! An event that this machine does not know, but another may.

use std::hash::{Hash, Hasher};

use super::encoding::Scope;
use crate::error::{Cause, Error, Worded};
use crate::sys::Interner;

/// A name and the error that it gave. Two are equal if their canonical names are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lacking(pub(super) &'static LackingName);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LackingName {
    pub spelling: String,
    pub scope: Scope,
    cause: Worded,
}

impl Lacking {
    pub(super) fn new(spelling: String, scope: Scope, cause: &impl Cause) -> Self {
        static RECORDS: Interner<LackingName> = Interner::new();
        Self(RECORDS.intern(LackingName {
            spelling,
            scope,
            cause: Worded {
                kind: cause.kind(),
                errno: None,
                message: cause.to_string(),
            },
        }))
    }

    /// Why it cannot be counted.
    pub fn error(self) -> Error {
        Error::new(self.0.cause.clone())
    }
}

impl PartialEq for Lacking {
    fn eq(&self, other: &Self) -> bool {
        self.0.spelling == other.0.spelling
    }
}

impl Eq for Lacking {}

impl Hash for Lacking {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.spelling.hash(state);
    }
}
