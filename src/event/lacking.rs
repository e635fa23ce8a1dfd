//! An event that this machine does not know, but another may.

use std::hash::{Hash, Hasher};

use super::encoding::Scope;
use crate::error::{Cause, Error, Worded};
use crate::sys::Interner;

/// A name and the error that it gave. Two are equal if their canonical names are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lacking(&'static LackingName);

#[derive(Debug, PartialEq, Eq, Hash)]
struct LackingName {
    spelling: String,
    scope: Scope,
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

    pub(super) fn spelling(self) -> &'static str {
        &self.0.spelling
    }

    pub(super) const fn scope(self) -> Scope {
        self.0.scope
    }
}

impl PartialEq for Lacking {
    fn eq(&self, other: &Self) -> bool {
        self.spelling() == other.spelling()
    }
}

impl Eq for Lacking {}

impl Hash for Lacking {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spelling().hash(state);
    }
}
