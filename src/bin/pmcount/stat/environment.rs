//! The library's environment variables, which do not steer `stat` or `compare`.

use std::env;

use anyhow::bail;
use pmcount::__program::wants_calls;

use super::options::Options;
use crate::shared::output;

/// Refuses a variable that asks for what this run would not do. The others may be meant for the
/// command, which inherits them, so they get a note.
pub fn check_environment(options: &Options, saves: bool) -> anyhow::Result<()> {
    for (name, refusal) in [
        (
            "PMCOUNT_CALLS",
            wants_calls()?.then_some("calls are traced only in regions, so unset it"),
        ),
        (
            "PMCOUNT_EVENT",
            (options.events.is_empty()).then_some("give the events with -e"),
        ),
        (
            "PMCOUNT_RESULTS",
            (!saves).then_some("give the file with -o"),
        ),
        ("PMCOUNT_PROFILE", None),
        ("PMCOUNT_STEP_LIMIT", None),
    ] {
        match (env::var_os(name).filter(|it| !it.is_empty()), refusal) {
            (None, _) => {}
            (Some(_), Some(remedy)) => bail!(
                "{name} does not apply to whole commands: {remedy}; if it is meant for the \
                 command, start that with `env {name}=...`"
            ),
            (Some(_), None) => output::note(format_args!(
                "{name} is passed on to the command, and does not change what is counted here"
            )),
        }
    }
    Ok(())
}
