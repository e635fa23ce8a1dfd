//! The small pieces of a name: numbers, plain words and patterns, and the known word nearest to a typo.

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

/// Whether `word` is a misspelling of one of `known`: the same letters in another order, or up to one
/// wrong letter in five, and two at most.
pub(super) fn is_typo_for(word: &str, known: &[String]) -> bool {
    let sorted = |letters: &[u8]| {
        let mut letters = letters.to_vec();
        letters.sort_unstable();
        letters
    };
    let folded = fold(word);
    let is_near = |name: &String| {
        let name = fold(name);
        distance(&folded, &name) <= (name.len() / 5).min(2) || sorted(&folded) == sorted(&name)
    };
    !known.iter().any(|name| name.eq_ignore_ascii_case(word)) && known.iter().any(is_near)
}

pub(super) fn nearest(unknown: &str, known: impl Iterator<Item = String>) -> String {
    let unknown = fold(unknown);
    let nearest = known.min_by_key(|name| {
        let name = fold(name);
        // An abbreviation is many edits from its word: `inst` is nearer to `cs` than to
        // `instructions`.
        (!name.starts_with(&unknown), distance(&unknown, &name))
    });
    nearest.unwrap_or_default()
}

/// Drops the differences that say nothing about which name was meant.
fn fold(name: &str) -> Vec<u8> {
    let letters = name.bytes().filter(|byte| !b"-_.: ".contains(byte));
    letters.map(|byte| byte.to_ascii_lowercase()).collect()
}

/// The fewest insertions, deletions and replacements that turn one into the other.
fn distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (i, a) in from.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, b) in to.iter().enumerate() {
            let best = (diagonal + usize::from(a != b))
                .min(row[j] + 1)
                .min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[to.len()]
}

/// A number in decimal, or in hex after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => hex(digits),
        None => text.parse().ok().filter(|_| !text.starts_with('+')),
    }
}
