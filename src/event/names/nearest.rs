//! The known name that is nearest to an unknown one.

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

pub(super) fn among(unknown: &str, known: impl Iterator<Item = String>) -> String {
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
