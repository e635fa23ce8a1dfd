//! Numbers and users' words, fit for a terminal.

use std::fmt::{self, Display, Write};

/// Text whose control characters, line breaks and direction marks show as escapes.
pub(crate) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| {
            let steers = matches!(
                letter,
                '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
            );
            match steers || letter.is_control() {
                true => letter.escape_default().fmt(f),
                false => f.write_char(letter),
            }
        })
    }
}

/// A number that is not negative, with commas between its thousands.
pub(crate) struct Grouped<T>(pub T);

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
pub(crate) fn rounded(number: f64) -> String {
    let decimals = match number.fract() == 0.0 {
        true => 0,
        false => (2.0 - number.log10().floor()).clamp(2.0, 24.0) as usize,
    };
    Grouped(format_args!("{number:.decimals$}")).to_string()
}

/// `1 run`, or `2 runs`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        Grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_numbers_are_not_rounded_to_zero() {
        let shown = [0.0, 1200.0, 1234.567, 1.5, 0.000_012_34].map(rounded);
        assert_eq!(shown, ["0", "1,200", "1,234.57", "1.50", "0.0000123"]);
    }
}
