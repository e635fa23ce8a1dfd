//! The model's name, from wherever this architecture keeps it.

use std::fmt::Write;
use std::fs;

use super::identity::Cpu;

/// The CPU's model in words, if it can be found.
pub(crate) fn model() -> Option<String> {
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
    let text = fs::read_to_string("/proc/cpuinfo").ok()?;
    let field = |wanted: &str| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.find_map(|(name, value)| (name.trim() == wanted).then_some(value.trim()))
    };
    field("model name").map(str::to_owned).or_else(|| {
        let (implementer, part) = (field("CPU implementer")?, field("CPU part")?);
        Some(format!("implementer {implementer}, part {part}"))
    })
}
