//! The translated events.

use support::Test;

use super::counting::{GROWN, REGRESSED, twice};
use super::project::{Project, STEPPED, TRANSLATED, trials};

fn every_count_repeats_and_equals_the_steppers() {
    let project = Project::new();
    let filter = "known|batched|changing|heap";
    // The stepper stops doubling sooner, and both have the short samples, which are the dearest.
    let counts = || {
        let results = project.results().into_iter();
        Vec::from_iter(results.map(|it| (it.events()[0].max().unwrap(), it.name().to_owned())))
    };
    twice(&project, &[TRANSLATED], filter);
    let translated = counts();
    project.bench(&[STEPPED], &[filter]).passes(&[]);
    assert_eq!(translated, counts());
    assert_eq!(translated.len(), 19);
}

fn the_saved_functions_add_up_to_each_count() {
    let project = Project::new();
    for (calls, has_tree) in [("0", false), ("1", true)] {
        let variables = [TRANSLATED, ("PMCOUNT_CALLS", calls)];
        project
            .bench(&variables, &["known|batched|changing|heap"])
            .passes(&[]);
        let results = project.results();
        assert_eq!(results.len(), 19);
        for summary in results {
            let functions = summary.events()[0]
                .functions()
                .unwrap_or_else(|| panic!("{}", summary.name()));
            let each = functions.total() as f64 / functions.iterations() as f64;
            assert_eq!(each, project.saved_count(summary.name()), "{summary}");
            assert_eq!(functions.call_paths().is_some(), has_tree);
            assert!(
                !functions.to_string().contains("pmcount::"),
                "{summary}{functions}"
            );
        }
    }
}

fn what_a_benchmark_allocates_beforehand_is_aligned_alike_in_every_run() {
    let project = Project::new();
    let results = ["50000", "50200", "51000"].map(|bytes| {
        let litter = ("FIXTURE_LITTER", bytes);
        project
            .bench(&[TRANSLATED, litter], &["placed"])
            .passes(&[]);
        project.results()
    });
    assert_eq!(results[0].len(), 1);
    assert!(results.iter().all(|it| *it == results[0]), "{results:?}");
}

fn one_more_instruction_is_a_regression() {
    let project = Project::new();
    project.bench(&[TRANSLATED], &["changing"]).passes(&[]);
    let before = project.saved_count("changing");
    project
        .bench(&[TRANSLATED, GROWN], &["changing"])
        .passes(&[REGRESSED]);
    assert_eq!(project.saved_count("changing"), before + 1.0);
}

fn a_sample_may_be_of_any_length() {
    let project = Project::new();
    let long = ("FIXTURE_LONG", "1");
    project.bench(&[TRANSLATED, long], &["long"]).passes(&[]);
    assert!((5e6..5.03e6).contains(&project.saved_count("long")));
    let branches = ("PMCOUNT_EVENT", "branches-translated:u");
    project.bench(&[branches, long], &["long"]).passes(&[]);
    assert!((5000.0..15_010.0).contains(&project.saved_count("long")));
}

fn a_panic_ends_the_translation_and_keeps_earlier_results() {
    let project = Project::new();
    let printed = project.bench(&[TRANSLATED, ("FIXTURE_PANIC", "1")], &["lazy|panics"]);
    printed.fails(&["the routine failed"]).lacks("signal");
    assert_eq!(project.saved_names(), ["heap/lazy"]);
}

pub fn tests() -> Vec<Test> {
    trials![without_perf:
        every_count_repeats_and_equals_the_steppers,
        what_a_benchmark_allocates_beforehand_is_aligned_alike_in_every_run,
        the_saved_functions_add_up_to_each_count,
        one_more_instruction_is_a_regression,
        a_sample_may_be_of_any_length,
        a_panic_ends_the_translation_and_keeps_earlier_results,
    ]
}
