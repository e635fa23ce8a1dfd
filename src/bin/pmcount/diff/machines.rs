//! Whether two files were counted on the same machine.

use std::collections::{BTreeMap, BTreeSet};

use pmcount::__program::{environment_difference, has_machine, machine_differences, origin_of};

use super::input::{Input, InputKind};

#[derive(Default)]
pub struct Machines<'a> {
    /// A phrase for each thing that differs.
    pub differences: BTreeSet<String>,
    /// The results that were counted on two machines.
    pub moved: BTreeSet<&'a str>,
    /// Two commands' numbers of environment variables, if they differ.
    pub variables: Option<[usize; 2]>,
    /// Two results' compilers, if they differ.
    pub compilers: Option<[&'a str; 2]>,
    /// The files that do not say where they were counted.
    pub unrecorded: BTreeSet<&'a str>,
}

impl<'a> Machines<'a> {
    pub fn of(old: &'a Input, new: &'a Input) -> Self {
        match old.kind {
            InputKind::Profile => Self::of_profiles(old, new),
            InputKind::Results => Self::of_results(old, new),
        }
    }

    fn of_profiles(old: &'a Input, new: &'a Input) -> Self {
        let mut machines = Self::default();
        let origins = [&old.origin, &new.origin];
        if let [Some(before), Some(after)] = origins.map(|it| it.cpu.as_ref())
            && before != after
        {
            (machines.differences).insert(format!("CPU: {before}, then {after}"));
        }
        let silent = origins.into_iter().filter(|it| it.cpu.is_none());
        machines
            .unrecorded
            .extend(silent.map(|it| it.file.as_str()));
        machines
    }

    /// Each result has its own machine, since files can be joined.
    fn of_results(old: &'a Input, new: &'a Input) -> Self {
        let mut machines = Self::default();
        let mut by_name = BTreeMap::<&str, [Vec<_>; 2]>::new();
        for (side, input) in [old, new].into_iter().enumerate() {
            for (result, label) in input.results.iter().zip(&input.labels) {
                by_name.entry(label).or_default()[side].push(result);
            }
        }
        for (name, [olds, news]) in by_name {
            for (before, after) in olds.into_iter().zip(news) {
                let differences = machine_differences(before, after);
                machines
                    .moved
                    .extend((!differences.is_empty()).then_some(name));
                machines.differences.extend(differences);
                machines.variables = machines.variables.or(environment_difference(before, after));
                let compilers = [before, after].map(|it| origin_of(it)?.compiler.as_deref());
                if let [Some(before), Some(after)] = compilers
                    && before != after
                {
                    machines.compilers = Some([before, after]);
                }
                for (input, result) in [(old, before), (new, after)] {
                    let file = input.origin.file.as_str();
                    machines
                        .unrecorded
                        .extend((!has_machine(result)).then_some(file));
                }
            }
        }
        machines
    }

    /// `None` if nothing is known to differ.
    pub fn warning(&self) -> Option<String> {
        let differences = Vec::from_iter(self.differences.iter().map(String::as_str));
        (!differences.is_empty()).then(|| {
            format!(
                "the machines differ, which can change counts: {}",
                differences.join("; ")
            )
        })
    }
}
