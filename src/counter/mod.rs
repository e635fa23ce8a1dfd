//! Opening events and reading them: through the kernel, or from user space.

mod banks;
mod builder;
mod caveat;
mod confinement;
mod count;
mod counts;
mod group;
mod group_reader;
mod hardware;
mod irq;
mod kernel_group;
mod meter;
mod part;
mod path;
mod plan;
mod probe;
mod reader;
mod refusal;
mod sampler;
mod single;
mod spread;
mod stepper;
mod target;
mod threads;
mod topology;

pub use builder::Builder;
pub(crate) use builder::Fit;
pub use caveat::Caveat;
pub use count::{Count, Missing};
pub use counts::Counts;
pub use group::Group;
pub use group_reader::{GroupReader, GroupReading};
pub use path::{Fallback, ReadPath};
pub use reader::{Reader, Reading};
pub use single::Counter;
pub use target::Target;
