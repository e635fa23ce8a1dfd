//! `mem:ADDRESS[/LENGTH][:ACCESS]`: the accesses to one place in memory.

use super::error::{NameError, Quoted};
use super::words::number;
use crate::event::encoding::Scope;
use crate::event::encoding::{Encoding, Pmu, TYPE_BREAKPOINT};
use crate::event::source::{Named, Source};
use crate::sys::Modifiers;

/// Each spelling with the kernel's `HW_BREAKPOINT_*` value. The first of a value is canonical.
const ACCESSES: [(&str, u64); 5] = [("r", 1), ("w", 2), ("rw", 3), ("wr", 3), ("x", 4)];
const DEFAULT_LENGTH: u64 = 4;
/// The only length that the kernel takes for an instruction.
const INSTRUCTION_LENGTH: u64 = match cfg!(target_arch = "aarch64") {
    true => 4,
    false => size_of::<usize>() as u64,
};

/// What follows `mem:`, if that is how the name starts.
pub(super) fn after_prefix(text: &str) -> Option<&str> {
    let (head, rest) = text.split_once(':')?;
    head.trim().eq_ignore_ascii_case("mem").then_some(rest)
}

/// The source, and the letters after it. `rest` is what follows the prefix of `text`.
pub(super) fn parse<'a>(rest: &'a str, text: &str) -> Result<(Source, Option<&'a str>), NameError> {
    read(rest).ok_or_else(|| NameError::BadBreakpoint(Quoted::new(text)))
}

fn read(rest: &str) -> Option<(Source, Option<&str>)> {
    let mut parts = rest.split(':').map(str::trim).peekable();
    let place = parts.next()?;
    let access_of = |part: &str| ACCESSES.iter().find(|it| it.0.eq_ignore_ascii_case(part));
    let written = parts.next_if(|part| access_of(part).is_some());
    let &(_, access) = access_of(written.unwrap_or("rw"))?;
    let &(spelling, _) = ACCESSES.iter().find(|it| it.1 == access)?;
    let letters = parts.next_if(|part| Modifiers::are_letters(part));
    let (address, length) = match place.split_once('/') {
        Some((address, length)) => (number(address.trim())?, number(length.trim())?),
        None if spelling == "x" => (number(place)?, INSTRUCTION_LENGTH),
        None => (number(place)?, DEFAULT_LENGTH),
    };
    if parts.next().is_some() || ![1, 2, 4, 8].contains(&length) {
        return None;
    }
    let encoding = Encoding::on(Pmu::Other, TYPE_BREAKPOINT, [access, address, length, 0]);
    let named = Named {
        scope: Scope::UserOrKernel,
        ..Named::new(
            format!("mem:{address:#x}/{length}:{spelling}"),
            vec![encoding],
        )
    };
    Some((named.intern(), letters))
}
