//! Text for formats that have no quoting of their own.

use std::fmt::Write;

use pmcount::__program::needs_escape;

/// Writes a character as `\u{1b}` if a terminal or XML would not take it as text, or if
/// `is_reserved` says so of it and its offset. Empty text becomes `\u{}`. Text that already looks
/// like an escape has its backslash escaped, so different texts never come out the same.
pub fn escaped(text: &str, is_reserved: impl Fn(usize, char) -> bool) -> String {
    if text.is_empty() {
        return r"\u{}".to_owned();
    }
    let mut safe = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if is_active(character) || text[at..].starts_with(r"\u{") || is_reserved(at, character) {
            let _ = write!(safe, "{}", character.escape_unicode());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// As [`escaped`], for a reader that reserves nothing but trims white space.
pub fn trim_proof(text: &str) -> String {
    escaped(text, |at, character| is_outer_space(text, at, character))
}

pub fn is_active(character: char) -> bool {
    needs_escape(character) || matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// Whether the character is white space that a reader would trim off.
pub fn is_outer_space(text: &str, at: usize, character: char) -> bool {
    character.is_whitespace() && (at == 0 || at + character.len_utf8() == text.len())
}
