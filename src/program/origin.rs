//! Reading and setting the origin of a result.

use crate::bench::Summary;
use crate::bench::origin::{Origin, Stamp};

/// The origin of a result that was loaded, or was given one.
pub fn origin_of(summary: &Summary) -> Option<&Origin> {
    match &summary.stamp {
        Stamp::Known(origin) => origin.as_deref(),
        Stamp::Unsaved { .. } => None,
    }
}

/// Gives the result this origin.
pub fn with_origin(summary: Summary, origin: &Origin) -> Summary {
    let stamp = Stamp::Known(Some(Box::new(origin.clone())));
    Summary { stamp, ..summary }
}

/// Says that the result is of a program that another compiler than ours has built.
pub fn with_compiler(summary: Summary, compiler: Option<String>) -> Summary {
    let stamp = Stamp::now(compiler.map(Into::into));
    Summary { stamp, ..summary }
}
