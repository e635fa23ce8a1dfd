//! Putting saved results in the order of their commits.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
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

/// By the commits' dates or else by those of counting, if all points have them.
fn in_order(points: Vec<Point>) -> Vec<Point> {
    let has_commits = points.iter().all(|it| it.origin.committed.is_some());
    let has_dates = points.iter().all(|it| it.origin.date.is_some());
    let by_commit = BTreeMap::from_iter(
        points
            .iter()
            .filter_map(|it| Some((it.origin.commit.as_ref()?, it))),
    );
    // A rebase gives many commits one date, so a commit also comes after its known ancestors.
    let rank = |point: &Point| {
        let line = successors(Some(point), |it| {
            by_commit.get(it.origin.parent.as_ref()?).copied()
        });
        let line = Vec::from_iter(line.take(points.len()));
        let committed = line
            .iter()
            .map(|it| it.origin.committed.as_ref())
            .max()
            .flatten()
            .cloned();
        let of_commit = (
            committed,
            line.len(),
            point.origin.tree == Some(Tree::Dirty),
        );
        (
            has_commits.then_some(of_commit),
            point.origin.date.clone().filter(|_| has_dates),
        )
    };
    let mut ranked = Vec::from_iter(
        Vec::from_iter(points.iter().map(rank))
            .into_iter()
            .zip(points),
    );
    ranked.sort_by(|one, other| one.0.cmp(&other.0));
    ranked.into_iter().map(|it| it.1).collect()
}
