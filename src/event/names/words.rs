//! The small pieces of a name: numbers, plain words and patterns.

use crate::cpu::is_word;

/// The digits of a name that is meant as a raw code, whether or not they are valid.
pub(super) fn raw_digits(name: &str) -> Option<&str> {
    let after_r = name.strip_prefix(['r', 'R']);
    let code = after_r.unwrap_or(name);
    let after_0x = code.strip_prefix("0x").or_else(|| code.strip_prefix("0X"));
    after_0x.or(after_r.filter(|code| {
        code.starts_with(|c: char| c.is_ascii_digit())
            || code.bytes().all(|b| b.is_ascii_hexdigit())
    }))
}

pub(super) fn hex(digits: &str) -> Option<u64> {
    // `from_str_radix` alone would take a sign.
    let plain = digits.len() <= 16 && digits.bytes().all(|b| b.is_ascii_hexdigit());
    u64::from_str_radix(digits, 16).ok().filter(|_| plain)
}

/// Whether this is safe to print, and has nothing that would end a term or a list item.
pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:=".contains(c))
}

/// Whether this can name PMUs, with `*` for any text and `?` for any letter.
pub(super) fn is_pattern(text: &str) -> bool {
    is_word(&text.replace(['*', '?'], "_"))
}
