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

/// A command's variables are sorted by name, so one of these comes before the loader's and one after.
const LOW_PADDING: &str = "ALIGNMENT_BY_PMCOUNT";
const HIGH_PADDING: &str = "PMCOUNT_PADDING";
/// This variable is set only if the number of pointers needs it to be even.
const SPARE: &str = "PMCOUNT_PADDING_2";
const LOADERS_PREFIX: &str = "LD_";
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
/// routine runs depends on where in a page its buffer is. The loader reads its own variables with such
/// routines, so they get a fixed place too. It must be the last change to `command`.
pub(super) fn align_stack(command: &mut Command) {
    command.env(LOW_PADDING, "").env(HIGH_PADDING, "");
    command.env_remove(SPARE);
    if (variables(command).len() + command.get_args().len()).is_multiple_of(2) {
        command.env(SPARE, "");
    }
    let bytes = |(name, value): (&OsString, &OsString)| name.len() + "=".len() + value.len() + 1;
    let variables = variables(command);
    let program = command.get_program().len() + 1;
    // The kernel puts the program's path above the variables, and again among the arguments.
    let from_loaders = variables.range(OsString::from(LOADERS_PREFIX)..);
    let high = program + from_loaders.map(bytes).sum::<usize>();
    let all = 2 * program
        + variables.iter().map(bytes).sum::<usize>()
        + command.get_args().map(|it| it.len() + 1).sum::<usize>()
        + (variables.len() + command.get_args().len()) * size_of::<usize>();
    for (name, bytes) in [(HIGH_PADDING, high), (LOW_PADDING, all - high)] {
        command.env(name, "-".repeat(bytes.next_multiple_of(PAGE) - bytes));
    }
}

fn variables(command: &Command) -> BTreeMap<OsString, OsString> {
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    variables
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
