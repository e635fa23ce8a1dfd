//! The list of topics, a file for each.

mod bare;
mod choosing;
mod cost;
mod cpus;
mod dead;
mod demands;
mod disturbed;
mod exact;
mod fallback;
mod groups;
mod hardware_suite;
mod hybrid;
mod inherited;
mod kernel_quirks;
mod loss;
mod profiler;
mod quickstart;
mod refusals;
mod rig_kernel;
mod rig_peers;
mod rig_reads;
mod workload;

use crate::sim::Trial;

pub fn trials() -> Vec<Trial> {
    let topics = [
        ("choosing", choosing::trials()),
        ("cost", cost::trials()),
        ("cpus", cpus::trials()),
        ("dead", dead::trials()),
        ("demands", demands::trials()),
        ("disturbed", disturbed::trials()),
        ("exact", exact::trials()),
        ("fallback", fallback::trials()),
        ("groups", groups::trials()),
        ("hardware_suite", hardware_suite::trials()),
        ("hybrid", hybrid::trials()),
        ("inherited", inherited::trials()),
        ("kernel_quirks", kernel_quirks::trials()),
        ("loss", loss::trials()),
        ("profiler", profiler::trials()),
        ("quickstart", quickstart::trials()),
        ("refusals", refusals::trials()),
        ("rig_kernel", rig_kernel::trials()),
        ("rig_peers", rig_peers::trials()),
        ("rig_reads", rig_reads::trials()),
    ];
    let named = |(topic, trials): (&'static str, Vec<Trial>)| {
        trials.into_iter().map(move |it| it.under(topic))
    };
    topics.into_iter().flat_map(named).collect()
}
