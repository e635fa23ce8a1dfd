//! `pmcount bench`: counting a Cargo project's benchmarks as they are.
//!
//! A `session` has Cargo build what is on the `stage`, and gives each benchmark to a `worker` process.
//! There, `counting` runs it in translation. The `sampler` is told of each read of the clock, and the
//! `harness` says which of those bound a sample, and how many iterations that has.

mod arguments;
pub mod bisect;
mod build;
mod commits;
mod counting;
mod git;
mod harness;
mod length;
mod problem;
mod project;
mod range;
mod reads;
mod sampler;
mod selection;
mod session;
mod stage;
mod table;
mod tool;
mod transcript;
mod verdict;
mod worker;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use pmcount::__program::{events_of, translated_events};
use pmcount::{Counter, Event};

use crate::shared::saving;
pub use arguments::BenchArguments;
use project::Project;
use selection::Id;
use session::{Session, Settings};
use stage::Stage;

/// The processes that `pmcount bench` starts of itself.
#[derive(clap::Subcommand)]
pub enum Helper {
    Runner {
        program: PathBuf,
        arguments: Vec<OsString>,
    },
    Worker,
}

pub fn help(helper: Helper) -> anyhow::Result<ExitCode> {
    match helper {
        Helper::Runner { program, arguments } => build::describe_start(program, arguments),
        Helper::Worker => worker::work(),
    }
}

pub fn run(arguments: BenchArguments) -> anyhow::Result<ExitCode> {
    if !bisect::is_running() {
        let events = check(&arguments)?;
        return count(arguments, &events);
    }
    Ok(
        match check(&arguments).and_then(|events| bisect::check(&arguments).map(|()| events)) {
            Ok(events) => count(arguments, &events).unwrap_or_else(bisect::skip),
            Err(error) => bisect::abort(error),
        },
    )
}

fn count(mut arguments: BenchArguments, events: &[Event]) -> anyhow::Result<ExitCode> {
    let jobs = arguments.jobs.or(thread::available_parallelism().ok());
    let settings = Settings {
        events: events.iter().map(Event::to_string).collect(),
        jobs: jobs.map_or(1, NonZeroUsize::get),
        timeout: Duration::from_secs(arguments.timeout.get()),
    };
    let project = Project::find(&arguments.cargo, arguments.commits.is_none())?;
    arguments.comparing.project = project.metadata.workspace_root.clone().into();
    let repository = |option| {
        (project.repository.as_ref()).map_err(|it| anyhow!("{option} needs a git repository: {it}"))
    };
    if let Some(range) = &arguments.commits {
        let repository = repository("--commits")?;
        let commits = repository.range(range)?;
        let stage = Stage::new(&project, &arguments.cargo)?;
        let counted = range::count(
            &stage,
            &settings,
            repository,
            &commits,
            events,
            &arguments.selection,
        )?;
        return counted.judge(
            arguments.output.first(),
            &arguments.selection,
            &mut arguments.comparing,
        );
    }
    let resolve = |reference: &String| {
        let repository = repository("--base")?;
        let commit = repository.resolve(reference).context(bisect::Mistake)?;
        anyhow::Ok((repository, commit, format!("the base ({reference})")))
    };
    let base = arguments.base.as_ref().map(resolve).transpose()?;

    let origin = project.origin_of(None);
    let stage = Stage::new(&project, &arguments.cargo)?;
    let session = (stage.show_working_tree())
        .and_then(|metadata| Session::build(&stage, &metadata, &settings, "the benchmarks"))
        .context("cannot build the benchmarks")?;
    let choice = arguments.selection.resolve(&session.ids)?;
    let outcomes = session.count(&choice.among(&session.ids));
    let new = verdict::results_of(&outcomes, events, &origin, "");
    arguments
        .output
        .last()
        .map_or(Ok(()), |file| verdict::save(file, &new))?;

    let Some((repository, commit, title)) = base else {
        table::print(&new, events, arguments.comparing.medium())?;
        arguments.comparing.save_page_of("the working tree", &new)?;
        return verdict::of_counting(&outcomes);
    };
    let choose = |ids: &[Id]| Ok(choice.among_base(ids, &session.ids));
    let old = commits::count(&stage, &settings, repository, &commit, &title, choose)?
        .map_err(|reason| reason.into_error(&title).context(bisect::Mistake))?;
    let origin = project.origin_of(Some(&commit));
    let old = verdict::results_of(&old, events, &origin, &format!(" in {title}"));
    if let [file, _] = &arguments.output[..] {
        verdict::save(file, &old)?;
    }
    let sets = [(title, old), ("the working tree".to_owned(), new)];
    verdict::of_comparing(
        sets,
        &outcomes,
        &session.ids,
        &arguments.selection,
        &mut arguments.comparing,
    )
}

/// Finds the mistakes in the command line before the long work. Returns the events.
fn check(arguments: &BenchArguments) -> anyhow::Result<Vec<Event>> {
    let has_base = arguments.base.is_some();
    ensure!(
        has_base || arguments.commits.is_some() || !arguments.comparing.needs_comparison(),
        "the options for comparing need --base or --commits; with neither, save the results with -o, and give them \
         to `pmcount report` or `pmcount diff`"
    );
    ensure!(
        arguments.output.len() <= 1 + usize::from(has_base),
        "give -o once, or with --base twice: for the base, and then for the working tree"
    );
    if let [old, new] = &arguments.output[..] {
        ensure!(old != new, "the two files of -o are the same");
    }
    for file in &arguments.output {
        saving::check(file).with_context(|| format!("cannot write {file:?}"))?;
    }
    let outputs = Vec::from_iter(arguments.output.iter().map(PathBuf::as_path));
    arguments.comparing.check_html(&outputs)?;
    events(&arguments.comparing.gate.events)
}

fn events(names: &[String]) -> anyhow::Result<Vec<Event>> {
    let events = match names {
        [] => vec![Event::INSTRUCTIONS_TRANSLATED, Event::CYCLES_MODELLED],
        _ => events_of(&Counter::builder(names.join(",").as_str()))?,
    };
    for &event in &events {
        ensure!(
            translated_events().any(|it| it == event),
            "`pmcount bench` counts by translation, so it cannot count `{event}`; choose an event \
             such as `{}`",
            Event::INSTRUCTIONS_TRANSLATED
        );
    }
    Ok(events)
}
