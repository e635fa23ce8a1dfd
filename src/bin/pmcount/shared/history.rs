//! Putting saved results in the order of their commits.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pmcount::__program::{Origin, Tree, origin_of};
use pmcount::bench::Summary;

const HASH_DIGITS: usize = 7;

/// One commit, or one run.
pub struct Point {
    pub title: String,
    pub origin: Origin,
    pub results: Vec<Summary>,
    /// Why it has no results, as in "does not build".
    pub skipped: Option<&'static str>,
}

/// The oldest point comes first.
pub struct History(pub Vec<Point>);

impl Point {
    pub fn of(origin: Origin) -> Self {
        let hash = origin
            .commit
            .iter()
            .flat_map(|it| it.chars().take(HASH_DIGITS));
        let mark = if origin.tree == Some(Tree::Dirty) {
            "-dirty"
        } else {
            ""
        };
        Self {
            title: String::from_iter(hash) + mark,
            origin,
            results: Vec::new(),
            skipped: None,
        }
    }

    fn is_of(&self, other: &Origin) -> bool {
        (&self.origin.commit, self.origin.tree) == (&other.commit, other.tree)
    }
}

impl History {
    /// A file may have several commits. Files of one commit are one point if they have no benchmark in
    /// common, as the shares of a suite do.
    pub fn of_files(files: Vec<(PathBuf, Vec<Summary>)>) -> Self {
        let mut points = Vec::<Point>::new();
        for (path, results) in files {
            let mut parts = Vec::<Point>::new();
            for result in results {
                let origin = origin_of(&result).cloned().unwrap_or_default();
                let at = parts
                    .iter()
                    .rposition(|it| it.is_of(&origin))
                    .unwrap_or_else(|| {
                        parts.push(Point::of(origin));
                        parts.len() - 1
                    });
                parts[at].results.push(result);
            }
            for mut part in parts {
                if part.origin.commit.is_none() {
                    part.title = path.display().to_string();
                }
                let names = BTreeSet::from_iter(part.results.iter().map(Summary::full_name));
                let is_other_share = |it: &&mut Point| {
                    it.is_of(&part.origin)
                        && !it.results.iter().any(|it| names.contains(&it.full_name()))
                };
                match points.iter_mut().find(is_other_share) {
                    Some(point) => point.results.append(&mut part.results),
                    None => points.push(part),
                }
            }
        }
        Self(in_order(points))
    }

    /// The results, if there are too few points for a history.
    pub fn into_only_point(self) -> Result<Vec<Summary>, Self> {
        match self.0.len() {
            0 | 1 => Ok(self.0.into_iter().flat_map(|it| it.results).collect()),
            _ => Err(self),
        }
    }
}

/// By what all points have of their ancestry, their commits' dates and their own. Ancestry comes first
/// because a rebase gives many commits one date.
fn in_order(mut points: Vec<Point>) -> Vec<Point> {
    let has_ancestors = points.iter().all(|it| it.origin.ancestors.is_some());
    let has_commits = points.iter().all(|it| it.origin.committed.is_some());
    let has_dates = points.iter().all(|it| it.origin.date.is_some());
    points.sort_by_cached_key(|Point { origin, .. }| {
        (
            origin.ancestors.filter(|_| has_ancestors),
            origin.committed.clone().filter(|_| has_commits),
            has_commits && origin.tree == Some(Tree::Dirty),
            origin.date.clone().filter(|_| has_dates),
        )
    });
    points
}
