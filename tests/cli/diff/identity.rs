//! Results are known by package, target and name.

use serde_json::{Value, json};

use super::{gate_results, result};
use crate::common::Folder;

fn parse_in(package: &str, target: &str, count: u64) -> Value {
    let mut result = result("parse", count, None);
    (result["package"], result["target"]) = (package.into(), target.into());
    result
}

#[test]
fn a_namesake_in_another_package_or_target_hides_no_rise() {
    let old = json!([parse_in("beta", "text", 1000)]);
    for (package, target) in [("alpha", "text"), ("beta", "binary")] {
        let new = json!([
            parse_in(package, target, 10),
            parse_in("beta", "text", 2000)
        ]);
        let run = gate_results(&old, &new, "1%").exits(3);
        assert_eq!(run.row("parse (beta/text)")[1..3], ["1,000", "2,000"]);
        gate_results(&old, &new, "1% --max-increase parse=100%").exits(0);
        gate_results(&old, &json!([new[0]]), "1%").exits(1);
    }
}

#[test]
fn a_result_with_no_package_pairs_only_with_a_name_that_is_not_shared() {
    let old = json!([result("parse", 1000, None), result("other", 1, None)]);
    let mut new = vec![old[1].clone(), parse_in("beta", "text", 2000)];
    gate_results(&old, &json!(new), "1%").exits(3);
    new.insert(0, parse_in("alpha", "text", 10));
    gate_results(&old, &json!(new), "1%")
        .exits(1)
        .notes("does not say which");
}

#[test]
fn exports_and_reports_tell_namesakes_apart() {
    let results = json!([parse_in("alpha", "text", 10), parse_in("beta", "text", 20)]);
    let folder = Folder::with("new", results.to_string());
    let exported = folder.run(["export", "--format=bencher", "new"]).json();
    assert_eq!(exported["parse (beta/text)"]["instructions:u"]["value"], 20);
    folder
        .run(["report", "new"])
        .prints("parse (alpha/text): 5 runs");
}
