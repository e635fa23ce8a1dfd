//! The model's name, from wherever this architecture keeps it.

use std::fmt::Write;

use super::identity::Cpu;
use crate::sys::procfs::Fields;

/// The CPU's model in words, if it can be found.
pub fn cpu_model() -> Option<String> {
    if cfg!(not(has_cpuid)) {
        return from_kernel();
    }
    // With room for any name, the heap is left the same on every CPU.
    let mut model = String::with_capacity(256);
    write!(model, "{}", Cpu::detect()).ok()?;
    Some(model)
}

/// The CPU's name in `/proc/cpuinfo`. Most arm64 kernels give numbers and no name.
fn from_kernel() -> Option<String> {
    let cpuinfo = Fields::read("cpuinfo");
    let field = |name| cpuinfo.get(name);
    field("model name").map(str::to_owned).or_else(|| {
        let (implementer, part) = (field("CPU implementer")?, field("CPU part")?);
        Some(format!("implementer {implementer}, part {part}"))
    })
}
