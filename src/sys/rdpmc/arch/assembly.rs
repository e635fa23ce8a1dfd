//! Macros that each CPU's read routines are put together with.

macro_rules! lines {
    ($($line:expr),* $(,)?) => { concat!($($line, "\n"),*) };
}

/// Repeats a piece for `$count` lanes, with `.Llane` set to each one's byte offset.
macro_rules! for_lanes {
    ($count:literal from $first:literal: $piece:ident) => {
        lines!(
            concat!(".set .Llane, 8 * ", $first),
            concat!(".rept ", $count),
            piece!($piece),
            ".set .Llane, .Llane + 8",
            ".endr"
        )
    };
}
