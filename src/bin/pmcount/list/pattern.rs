//! Which names a pattern picks.

/// Whether the pieces between the stars all occur in `name`, in order and in any case.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_ascii_lowercase(), name.to_ascii_lowercase());
    let mut pieces = pattern.split('*');
    pieces
        .try_fold(name.as_str(), |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some()
}
