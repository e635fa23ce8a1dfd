//! Macros that each CPU's read routines are put together with.

macro_rules! lines {
    ($($line:expr),* $(,)?) => { concat!($($line, "\n"),*) };
}

/// Repeats a piece for `$count` members, with `.Lmember` set to each one's byte offset.
macro_rules! for_members {
    ($count:literal from $first:literal: $piece:expr) => {
        lines!(
            concat!(".set .Lmember, 8 * ", $first),
            concat!(".rept ", $count),
            $piece,
            ".set .Lmember, .Lmember + 8",
            ".endr"
        )
    };
}

/// The instance of a routine that is unrolled for `$members` members.
macro_rules! unrolled_for {
    ($routine:ident, $members:expr) => {
        unrolled_for!($routine, $members, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
    };
    ($routine:ident, $members:expr, $($count:literal)*) => {{
        let all: [unsafe extern "C" fn(); $crate::sys::rdpmc::snapshot::MAX_VALUES] =
            [$($routine::<$count>),*];
        all[$members - 1]
    }};
}
