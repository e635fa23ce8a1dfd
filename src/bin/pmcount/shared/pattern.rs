//! Which names a pattern picks, in limits and label filters.

/// Whether the pattern is the whole name, where `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let after = |rest, piece| Some(str::split_once(rest, piece)?.1);
    (name.strip_prefix(start).and_then(|it| it.strip_suffix(end)))
        .and_then(|between| middle.split('*').try_fold(between, after))
        .is_some()
}
