//! Numbers, users' words and tables, fit for a terminal, and patterns of names. The program uses these too.

use std::fmt::{self, Display, Write};

use wildmatch::{WildMatch, WildMatchPattern};

/// Text whose control characters, line breaks and direction marks show as escapes.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|letter| match needs_escape(letter) {
                true => letter.escape_default().fmt(f),
                false => f.write_char(letter),
            })
    }
}

/// Whether a terminal would act on the character instead of showing it.
pub fn needs_escape(letter: char) -> bool {
    letter.is_control()
        || matches!(
            letter,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// A number that is not negative, with commas between its thousands.
pub struct Grouped<T>(pub T);

impl<T: Display> Display for Grouped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
        for (at, digit) in whole.char_indices() {
            if at > 0 && (whole.len() - at).is_multiple_of(3) {
                f.write_char(',')?;
            }
            f.write_char(digit)?;
        }
        f.write_str(fraction)
    }
}

/// Two decimals, or as many more as show three digits of a small number.
pub fn rounded(number: f64) -> String {
    let decimals = match number.fract() == 0.0 {
        true => 0,
        false => (2.0 - number.log10().floor()).clamp(2.0, 24.0) as usize,
    };
    Grouped(format_args!("{number:.decimals$}")).to_string()
}

/// `1 run`, or `2 runs`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        Grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Whether the pattern is the whole name, where `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(name)
}

/// Matches as perf does for events: in any case, with `*` for any text and `?` for any one letter.
pub fn matches_loosely(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    /// For words.
    Left,
    /// For numbers.
    Right,
}

/// A line for each row, in columns that are two spaces apart. A cell wider than `max_width` does not
/// widen its column.
pub fn aligned(
    rows: &[impl AsRef<[String]>],
    aligns: &[Align],
    width_of: fn(&str) -> usize,
    max_width: usize,
) -> impl Iterator<Item = String> {
    let mut widths = vec![1; aligns.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            if width_of(cell) <= max_width {
                *width = width_of(cell).max(*width);
            }
        }
    }
    rows.iter().map(move |row| {
        let mut line = String::new();
        for ((cell, width), align) in row.as_ref().iter().zip(&widths).zip(aligns) {
            let padding = " ".repeat(width.saturating_sub(width_of(cell)));
            line.extend(match align {
                Align::Left => [cell.as_str(), &padding, "  "],
                Align::Right => [padding.as_str(), cell, "  "],
            });
        }
        line.trim_end().to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_text_and_pieces_do_not_overlap() {
        for pattern in ["sort/é", "*", "s*", "*é", "s**t*/*é", "*sort/é*"] {
            assert!(matches(pattern, "sort/é"), "{pattern}");
        }
        for pattern in [
            "",
            "sort",
            "S*",
            "s?rt*",
            "sort*t/é",
            "*t*r*",
            "*/*/*",
            "sort/é/*",
        ] {
            assert!(!matches(pattern, "sort/é"), "{pattern}");
        }
        assert!(matches_loosely("S?rt*", "sort/é") && !matches_loosely("sort?", "sort"));
    }

    #[test]
    fn small_numbers_are_not_rounded_to_zero() {
        let shown = [0.0, 1200.0, 1234.567, 1.5, 0.000_012_34].map(rounded);
        assert_eq!(shown, ["0", "1,200", "1,234.57", "1.50", "0.0000123"]);
    }
}
