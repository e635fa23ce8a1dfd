//! Macros that each CPU's read routines are put together with.

macro_rules! lines {
    ($($line:expr),* $(,)?) => { concat!($($line, "\n"),*) };
}

/// Repeats a piece for `$count` members, with `.Lmember` set to each one's byte offset.
macro_rules! for_members {
    ($count:literal from $first:literal: $piece:ident) => {
        lines!(
            concat!(".set .Lmember, 8 * ", $first),
            concat!(".rept ", $count),
            piece!($piece),
            ".set .Lmember, .Lmember + 8",
            ".endr"
        )
    };
}
