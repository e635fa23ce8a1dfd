//! Opening events and reading them: through the kernel, or from user space.
//!
//! Each module uses only those before it in this list: `undo`, `count`, `request`, `refusal`, `perf`,
//! `instrumented`, `plan`, `ioctl`, `reader`, `builder`, `handle`.

mod builder;
mod count;
mod handle;
pub(crate) mod instrumented;
mod ioctl;
mod perf;
mod plan;
mod reader;
mod refusal;
mod request;
pub(crate) mod undo;

pub use builder::Builder;
pub(crate) use count::calibration;
pub use count::{Caveat, Count, Counts, CountsIter, Fallback, Missing, ReadPath};
pub(crate) use handle::Handle;
pub use ioctl::{Counter, Group};
pub(crate) use plan::irq;
pub use reader::{GroupReader, GroupReading, Reader, Reading};
pub(crate) use request::Reach;
pub use request::Target;
pub(crate) use request::environment;
