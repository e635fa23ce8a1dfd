//! Whether the work behind a result failed, or stopped early.

use pmcount::bench::Summary;

/// Why the result must not pass, if so. `allows_errors` accepts runs that ended with an error.
pub fn of(result: &Summary, allows_errors: bool) -> Option<String> {
    let notes = || result.notes().iter().map(String::as_str);
    if let Some(reason) = result
        .unfinished()
        .or_else(|| notes().find(|it| tells_of_a_stop(it)))
    {
        return Some(format!("the run did not finish: {reason}"));
    }
    let failed = match result.failed_runs() {
        0 => notes().find_map(failed_runs_in)?,
        some => some,
    };
    (!allows_errors).then(|| {
        format!(
            "{failed} of {} runs failed; if they are meant to, give --ignore-failure",
            result.runs()
        )
    })
}

// Files from the first release of `pmcount stat` have neither field, but notes in these words.

fn tells_of_a_stop(note: &str) -> bool {
    let endings = [
        "; the figures are that run's",
        "; it is left out of the figures",
    ];
    note.starts_with("interrupted before ") || endings.iter().any(|it| note.contains(it))
}

fn failed_runs_in(note: &str) -> Option<u64> {
    let (share, _) = note.split_once(" runs failed (the last with ")?;
    share.split_once(" of ")?.0.parse().ok()
}
