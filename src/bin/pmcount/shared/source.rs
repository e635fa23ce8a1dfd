//! From a path to the profile or the saved results that it holds.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use pmcount::bench::Summary;
use pmcount::profile::Profile;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::output;
use super::reading::is_stdin;

/// A benchmark with the largest call tree that can be traced takes about 150 MiB.
const MAX_RESULTS_MIB: u64 = 1024;
const ENCODINGS: &str = "UTF-8, or UTF-16 with a byte-order mark";
const LONGEST_QUOTE: usize = 60;
/// A folder stands for its files of the first of these kinds that it has.
const EXTENSIONS: [&[&str]; 2] = [&["pmprof", "mm_profdata"], &["json"]];
/// The first bytes of our profiles, and of rustc's.
const PROFILE_STARTS: [&[u8]; 2] = [b"\x89pmc", b"MMPD"];

pub enum Content {
    Profile(Box<Profile>),
    Results(Vec<Summary>),
}

/// Whether a profile there is opened by its path, so that its errors name it. A pipe cannot be
/// opened twice.
pub fn is_file(path: &Path) -> bool {
    path.is_file() && !is_stdin(path)
}

pub fn is_folder(path: &Path) -> bool {
    path.is_dir() && !is_stdin(path)
}

/// Puts each folder's files in its place. A file that comes up again is left out.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if is_folder(path) {
            files.extend(in_folder(path)?);
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| {
        let is_new = seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone()));
        if !is_new {
            output::note(format_args!("{file:?} is given again, and counts once"));
        }
        is_new
    });
    Ok(files)
}

pub fn in_folder(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| format!("cannot read {folder:?}"))?;
    // macOS keeps a file's attributes under this prefix in archives and on foreign disks.
    let is_sidecar =
        |file: &Path| (file.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"._"));
    files.retain(|it| !is_sidecar(it) && !it.is_dir());
    let is_of = |kind: &[&str], file: &Path| {
        let extension = file.extension().unwrap_or_default();
        kind.iter().any(|it| extension.eq_ignore_ascii_case(it))
    };
    let kind = EXTENSIONS
        .into_iter()
        .find(|kind| files.iter().any(|it| is_of(kind, it)));
    let kind = kind.with_context(|| {
        format!(
            "the folder {folder:?} has no file that ends in .pmprof, .mm_profdata or .json; folders \
             inside it are not searched"
        )
    })?;
    files.retain(|it| is_of(kind, it));
    files.sort();
    Ok(files)
}

/// A file, or a folder of results or of one profile.
pub fn open(path: &Path) -> anyhow::Result<Content> {
    let content = open_first(path)?;
    ensure!(
        matches!(content, Content::Results(_)) || !is_folder(path) || in_folder(path)?.len() == 1,
        "the folder {path:?} has several profiles; name one, or add them up with `report` or `diff`"
    );
    Ok(content)
}

/// Of a folder, it gives all the results, or else the first profile.
pub fn open_first(path: &Path) -> anyhow::Result<Content> {
    if !is_folder(path) {
        return open_file(path);
    }
    let files = in_folder(path)?;
    Ok(match open_file(&files[0])? {
        Content::Results(first) => {
            let all = with_later_results(first, &files)?.into_iter();
            Content::Results(all.flat_map(|it| it.1).collect())
        }
        profile => profile,
    })
}

/// The results of each of the `files`, given those of the `first`.
pub fn with_later_results(
    first: Vec<Summary>,
    files: &[PathBuf],
) -> anyhow::Result<Vec<(PathBuf, Vec<Summary>)>> {
    let mut all = vec![(files[0].clone(), first)];
    for file in &files[1..] {
        match open_file(file)? {
            Content::Results(results) => all.push((file.clone(), results)),
            Content::Profile(_) => return Err(mixture(file, &files[0])),
        }
    }
    Ok(all)
}

pub fn mixture(profile: &Path, results: &Path) -> anyhow::Error {
    anyhow!("{profile:?} is a profile and {results:?} holds saved results; give files of one kind")
}

fn open_file(path: &Path) -> anyhow::Result<Content> {
    let unreadable = || format!("cannot read {path:?}");
    let mut source: Box<dyn Read + Send> = match is_stdin(path) {
        true => Box::new(io::stdin()),
        false => Box::new(BufReader::new(File::open(path).with_context(unreadable)?)),
    };
    let mut start = Vec::new();
    let mut head = source.by_ref().take(PROFILE_STARTS[0].len() as u64);
    head.read_to_end(&mut start).with_context(unreadable)?;
    ensure!(!start.is_empty(), "cannot read {path:?}: it is empty");
    let is_profile = PROFILE_STARTS.iter().any(|it| it.starts_with(&start));
    let source = Cursor::new(start).chain(source);
    if !is_profile {
        let size = (path.metadata().ok().filter(|_| is_file(path))).map_or(0, |it| it.len());
        return check_size(size)
            .and_then(|()| read_results(source))
            .map(Content::Results)
            .with_context(|| {
                format!("cannot read {path:?} as saved results (it is not a pmcount profile)")
            });
    }
    let profile = match is_file(path) {
        true => Profile::open(path)?,
        false => Profile::from_reader(source).with_context(unreadable)?,
    };
    Ok(Content::Profile(Box::new(profile)))
}

fn check_size(bytes: u64) -> anyhow::Result<()> {
    ensure!(
        bytes <= MAX_RESULTS_MIB << 20,
        "it is larger than {MAX_RESULTS_MIB} MiB"
    );
    Ok(())
}

fn read_results(source: impl Read) -> anyhow::Result<Vec<Summary>> {
    let mut bytes = Vec::new();
    source
        .take((MAX_RESULTS_MIB << 20) + 1)
        .read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "it is neither a profile nor text in {ENCODINGS}"
    );
    // `>>` and `cat` leave several objects or arrays in a row, and each may bring its byte-order mark.
    let text = text.replace("\n\u{feff}", "\n");
    drop(bytes);
    let values = Deserializer::from_str(&text);
    let results = if text.trim_ascii_start().starts_with('[') {
        let arrays: Result<Vec<Vec<Summary>>, _> = values.into_iter().collect();
        arrays.map(|arrays| arrays.into_iter().flatten().collect())
    } else {
        values.into_iter().collect()
    };
    results.map_err(|error| stray_line(&text).unwrap_or_else(|| error.into()))
}

/// An error that quotes the first line that is not JSON, such as one of a log.
fn stray_line(text: &str) -> Option<anyhow::Error> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let error = values.find_map(Result::err).filter(|it| it.is_syntax())?;
    // The column is 0 if it was the end of the line before that did not fit.
    let number = error.line() - usize::from(error.column() == 0);
    let line = text.lines().nth(number.checked_sub(1)?)?;
    let quote: String = line.trim().chars().take(LONGEST_QUOTE).collect();
    Some(anyhow!(
        "line {number} is not JSON: `{quote}` ({error}); a file must hold a profile, or results \
         and no other output, in {ENCODINGS}"
    ))
}
