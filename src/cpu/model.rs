//! The model's name, from wherever this architecture keeps it.

use std::fs;

use super::identity::Cpu;

/// The CPU's model in words, if it can be found.
pub(crate) fn model() -> Option<String> {
    match cfg!(has_cpuid) {
        true => Some(Cpu::detect().to_string()),
        false => from_kernel(),
    }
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
