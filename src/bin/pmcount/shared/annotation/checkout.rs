//! Finding the text that a file had when it was counted.
//!
//! Results may come from anyone. So a path in them only suggests where to look inside the project, and
//! a line is shown only if the results have its hash.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use pmcount::__program::SourceFile;
use similar::DiffTag;

use super::pairing::diff;

/// How many of a file's latest commits are searched.
const MOST_COMMITS: usize = 200;
/// A file is looked for at most this deep in the project.
const MOST_FOLDERS: usize = 32;
/// Longer lines are generated ones.
const LONGEST_LINE: usize = 200;

/// The project's folder.
pub struct Checkout {
    root: Option<PathBuf>,
}

pub struct SourceText {
    /// The path within the project, or else as it was recorded.
    pub name: String,
    /// Empty if the file was not found. A line that has been edited since may be empty too.
    pub lines: Vec<String>,
    pub is_whole: bool,
}

impl Checkout {
    /// The repository that holds the folder, or else its Cargo workspace, or else the folder itself.
    pub fn holding(folder: &Path) -> Self {
        let root = folder.canonicalize().ok().map(|folder| {
            let marked = |mark| folder.ancestors().find(|it| it.join(mark).exists());
            let root = marked(".git").or_else(|| marked("Cargo.lock"));
            root.unwrap_or(&folder).to_owned()
        });
        Self { root }
    }

    pub fn text_of(&self, file: &SourceFile) -> SourceText {
        let root = self.root.as_deref();
        let found = root.and_then(|root| find(root, file));
        let (path, lines) = found.unwrap_or((file.path.as_str().into(), Vec::new()));
        let within = root.and_then(|root| path.strip_prefix(root).ok());
        SourceText {
            name: within.unwrap_or(&path).to_string_lossy().into_owned(),
            is_whole: !lines.is_empty() && lines.iter().all(Option::is_some),
            lines: lines.into_iter().map(Option::unwrap_or_default).collect(),
        }
    }
}

/// The file may have been counted in another checkout, so each ending of its path is tried.
fn find(root: &Path, file: &SourceFile) -> Option<(PathBuf, Vec<Option<String>>)> {
    file.hashes.first()?;
    let parts = Vec::from_iter(Path::new(&file.path).components());
    let endings = (1..=parts.len().min(MOST_FOLDERS)).rev();
    let endings = endings.map(|length| PathBuf::from_iter(&parts[parts.len() - length..]));
    let on_disk = Vec::from_iter(endings.filter_map(|it| read_inside(root, &it)));

    let is_exact = |text: &[u8]| SourceFile::hashes_of(text) == file.hashes;
    let exact = on_disk.iter().find(|(_, text)| is_exact(text)).cloned();
    let committed = || {
        on_disk.iter().find_map(|(path, _)| {
            let (folder, name) = (path.parent()?, path.file_name()?.to_str()?);
            let head = git(folder, &["cat-file", "blob", &format!("HEAD:./{name}")]);
            let earlier = || Some(in_history(folder, &format!(":(literal){name}"), is_exact)?.1);
            Some((
                path.clone(),
                head.filter(|it| is_exact(it)).or_else(earlier)?,
            ))
        })
    };
    let since_removed = || {
        let name = parts.last()?.as_os_str().to_str()?;
        let name = Some(name).filter(|it| !it.contains(['*', '?', '[', '\\']))?;
        in_history(root, &format!(":(glob)**/{name}"), is_exact)
    };
    match exact.or_else(committed).or_else(since_removed) {
        Some((path, text)) => Some((
            path,
            SourceFile::lines_of(&text)
                .map(|it| Some(shown(it)))
                .collect(),
        )),
        None => (on_disk.into_iter()).find_map(|(path, text)| Some((path, unedited(file, &text)?))),
    }
}

/// Reads a file unless, with all links followed, it is outside the project, hidden or a product of a build.
fn read_inside(root: &Path, ending: &Path) -> Option<(PathBuf, Vec<u8>)> {
    let path = root.join(ending).canonicalize().ok()?;
    let within = path.strip_prefix(root).ok()?;
    let is_built = (within.ancestors()).any(|it| root.join(it).join("CACHEDIR.TAG").exists());
    let status = path.metadata().ok()?;
    let is_source = status.is_file() && status.len() <= SourceFile::MAX_BYTES;
    let path = Some(&path).filter(|_| is_source && is_visible(within) && !is_built)?;
    Some((path.clone(), fs::read(path).ok()?))
}

fn is_visible(path: &Path) -> bool {
    (path.components()).all(
        |it| matches!(it, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b".")),
    )
}

/// The latest committed version of a file under `folder` that `is_wanted`.
fn in_history(
    folder: &Path,
    pathspec: &str,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<(PathBuf, Vec<u8>)> {
    let options = format!(
        "log --all -m -z --raw --root --relative --no-abbrev --no-renames --no-show-signature \
         --format= --max-count={MOST_COMMITS} --"
    );
    let log = git(
        folder,
        &Vec::from_iter(options.split(' ').chain([pathspec])),
    )?;
    let log = String::from_utf8_lossy(&log);
    let (fields, mut seen) = (Vec::from_iter(log.split('\0')), HashSet::new());
    fields.windows(2).find_map(|entry| {
        // An entry is `:OLD_MODE MODE OLD_BLOB BLOB STATUS`, and then the path.
        let mut change = entry[0].trim_start().strip_prefix(':')?.split(' ');
        let (mode, blob, path) = (change.nth(1)?, change.nth(1)?, Path::new(entry[1]));
        let is_new_file = mode.starts_with("100") && is_visible(path) && seen.insert(blob);
        let text = is_new_file.then(|| git(folder, &["cat-file", "blob", blob]))??;
        is_wanted(&text).then(|| (folder.join(path), text))
    })
}

fn git(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut command = Command::new("git");
    // A hook's variables would lead to another repository, and a partial clone would go to the network.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    command.env("GIT_NO_LAZY_FETCH", "1");
    let output = command.current_dir(folder).args(arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// The lines of `file` that a later text still has, if it has most of them.
fn unedited(file: &SourceFile, text: &[u8]) -> Option<Vec<Option<String>>> {
    let later = Vec::from_iter(SourceFile::lines_of(text));
    let (mut lines, mut found) = (vec![None; file.hashes.len()], 0);
    let changes = diff(&file.hashes, &SourceFile::hashes_of(text));
    for kept in changes.iter().filter(|it| it.tag() == DiffTag::Equal) {
        for (from, to) in kept.old_range().zip(kept.new_range()) {
            lines[from] = Some(shown(later[to]));
            found += 1;
        }
    }
    (2 * found > lines.len()).then_some(lines)
}

fn shown(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
    crate::shared::long_text::cut(line, LONGEST_LINE)
}
