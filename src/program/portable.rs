//! Making a command run the same instructions on every x86-64 CPU.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::process::Command;

use crate::host::steady::outcome::{Effect, SteadyRefusal};
use crate::sys;

const TUNABLES_VARIABLE: &str = "GLIBC_TUNABLES";
const HWCAPS: &str = "glibc.cpu.hwcaps";
/// Earlier versions have other names for the features.
const OLDEST_GLIBC: [u32; 2] = [2, 33];

/// Leaves glibc the routines for SSE2 and SSE4. Those with lower-case letters are its preferences,
/// which follow the model and not its features. Without the last comma, glibc 2.36 reads on into the
/// rest of the environment.
const FEATURES: &str = "-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL,-AVX2,-AVX,-FMA,-FMA4,\
                        -SSSE3,-ERMS,-FSRM,-AVX_Fast_Unaligned_Load,-Prefer_ERMS,-Prefer_FSRM,\
                        -Slow_BSF,-Slow_SSE4_2,Fast_Unaligned_Load,Fast_Unaligned_Copy,\
                        Avoid_Non_Temporal_Memset,-Avoid_STOSB,";

/// These follow the CPU's caches unless they are set. Saved counts depend on the values, so they
/// must stay the same in every version.
const SIZES: [(&str, usize); 6] = [
    ("glibc.cpu.x86_data_cache_size", 32 << 10),
    ("glibc.cpu.x86_shared_cache_size", 8 << 20),
    ("glibc.cpu.x86_non_temporal_threshold", 6 << 20),
    ("glibc.cpu.x86_memset_non_temporal_threshold", 6 << 20),
    ("glibc.cpu.x86_rep_movsb_threshold", 2 << 10),
    ("glibc.cpu.x86_rep_stosb_threshold", 2 << 10),
];

/// The second is set only if the number of pointers needs it to be even.
const PADDING_VARIABLES: [&str; 2] = ["PMCOUNT_PADDING", "PMCOUNT_PADDING_2"];
const PAGE: usize = 4096;

/// Adds the tunables that the user has not set.
pub(super) fn pin_glibc(command: &mut Command) -> Result<Effect, SteadyRefusal> {
    if !cfg!(linux_x86_64) {
        return Err(SteadyRefusal::NotX86);
    }
    let own = env::var_os(TUNABLES_VARIABLE).unwrap_or_default();
    let own = own
        .to_str()
        .ok_or(SteadyRefusal::NotText(TUNABLES_VARIABLE))?;
    command.env(TUNABLES_VARIABLE, merged(own));
    let name = sys::libc_name().unwrap_or_default();
    let is_old = name.strip_prefix("glibc ").is_some_and(|version| {
        let numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
        numbers.lt(OLDEST_GLIBC)
    });
    (!is_old)
        .then_some(Effect::Plain)
        .ok_or(SteadyRefusal::OldGlibc)
}

fn merged(own: &str) -> String {
    let own = || own.split(':').filter(|it| !it.is_empty());
    let value_of = |name: &str| own().rev().find_map(|it| value_in(it, name));
    // glibc takes the last `hwcaps`, and the last mention of a feature in it.
    let own_features = value_of(HWCAPS).unwrap_or_default().split(',');
    let features: Vec<&str> = own_features
        .filter(|it| !it.is_empty() && FEATURES.split(',').all(|ours| ours != *it))
        .chain([FEATURES])
        .collect();
    let sizes = SIZES.iter().filter(|(name, _)| value_of(name).is_none());
    let tunables: Vec<String> = own()
        .filter(|it| value_in(it, HWCAPS).is_none())
        .map(str::to_owned)
        .chain(sizes.map(|(name, bytes)| format!("{name}={bytes:#x}")))
        .chain([format!("{HWCAPS}={}", features.join(","))])
        .collect();
    tunables.join(":")
}

fn value_in<'a>(tunable: &'a str, name: &str) -> Option<&'a str> {
    tunable.strip_prefix(name)?.strip_prefix('=')
}

/// Pads the environment and the arguments to whole pages. They lie above the stack, and what a string
/// routine runs depends on where in a page its buffer is. It must be the last change to `command`.
pub(super) fn align_stack(command: &mut Command) {
    let [filler, spare] = PADDING_VARIABLES;
    command.env(filler, "").env_remove(spare);
    if extent(command).strings % 2 == 1 {
        command.env(spare, "");
    }
    let bytes = extent(command).bytes;
    command.env(filler, "-".repeat(bytes.next_multiple_of(PAGE) - bytes));
}

/// What the environment and the arguments take on the stack.
struct Extent {
    strings: usize,
    /// With a pointer and a NUL for each string.
    bytes: usize,
}

fn extent(command: &Command) -> Extent {
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    let lengths: Vec<usize> = (variables.iter())
        .map(|(name, value)| name.len() + "=".len() + value.len())
        .chain(command.get_args().map(|it| it.len()))
        // The kernel puts the program's path there twice.
        .chain([2 * command.get_program().len()])
        .collect();
    Extent {
        strings: lengths.len(),
        bytes: lengths.iter().map(|it| it + 1 + size_of::<usize>()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_tunables_are_kept_and_merging_twice_changes_nothing() {
        let threshold = "glibc.cpu.x86_non_temporal_threshold=0x10000";
        let own = format!("glibc.malloc.check=1::{HWCAPS}=-BMI2,-AVX:{threshold}:");
        let once = merged(&own);
        assert!(once.starts_with(&format!("glibc.malloc.check=1:{threshold}:")));
        assert!(once.ends_with(&format!(":{HWCAPS}=-BMI2,{FEATURES}")));
        assert_eq!(once.split(':').count(), 2 + SIZES.len());
        assert_eq!(merged(&once), once);
    }
}
