//! Seeded documents. Each is made of whole items, and is at least as long as asked.

use fastrand::Rng;

const WORDS: &str = "the of a to and in is that for it with as on by this from each when which \
    request server buffer thread value parser release memory window network library compiler \
    message returns writes opens keeps slowly never between configuration implementation naïve";

fn words(rng: &mut Rng, count: usize) -> String {
    let known: Vec<&str> = WORDS.split(' ').collect();
    // The lesser of two draws favours the first words, as prose favours a few.
    let mut word = || known[rng.usize(..known.len()).min(rng.usize(..known.len()))];
    Vec::from_iter((0..count).map(|_| word())).join(" ")
}

fn document(bytes: usize, mut item: impl FnMut(&mut Rng, usize) -> String) -> String {
    let (mut rng, mut text, mut index) = (Rng::with_seed(7), String::new(), 0);
    while text.len() < bytes {
        text += &item(&mut rng, index);
        index += 1;
    }
    text
}

pub fn markdown(bytes: usize) -> String {
    document(bytes, |rng, index| {
        let [a, b, c, long] = [1, 2, rng.usize(2..6), rng.usize(6..30)].map(|n| words(rng, n));
        match index % 7 {
            0 => format!("## {c}\n\n"),
            1 => format!("{c} *{b}* and `{a}` &amp; [{b}](https://example.org/{a}).\n\n"),
            2 => format!("- {c}\n- **{b}**\n  1. {a}\n\n"),
            3 => format!("| {a} | {b} |\n|---|--:|\n| {c} | {index} |\n\n"),
            4 => format!("```rust\nlet {a} = \"{c}\";\nassert!({a}.len() < {index});\n```\n\n"),
            5 => format!("> {long}\n> <em>{b}</em>\n\n"),
            _ => format!("{long}, {c}.\n{b} {long}.\n\n"),
        }
    })
}

pub fn json(bytes: usize) -> String {
    let orders = document(bytes, |rng, id| {
        let [tag, name, note] = [1, 2, rng.usize(2..12)].map(|n| words(rng, n));
        let (price, paid) = (rng.f64() * 500.0, rng.bool());
        format!(
            r#"{{"id": {id}, "name": "{name}", "price": {price:.2}, "paid": {paid},
              "tags": ["{tag}", "new"], "detail": {{"note": "\"{note}\"\n", "parent": null}}}},"#
        )
    });
    format!("[{}]", orders.trim_end_matches(','))
}

pub fn rust(bytes: usize) -> String {
    document(bytes, |rng, index| {
        let [a, b] = [(); 2].map(|()| format!("{}_{index}", words(rng, 1)));
        match index % 3 {
            0 => format!("const {a}: u8 = {index};\n"),
            1 => format!("#[derive(Debug)] pub struct {a}<'a, T> {{ {b}: Vec<&'a T> }}\n"),
            _ => format!(
                "fn {a}(all: &[u32]) -> Option<u32> {{ let {b} = all.iter().map(|it| it * 2 + 1).max()?; \
                 match {b} % 3 {{ 0 => None, rest if rest > 1 => Some(rest), _ => {a}(&all[1..]) }} }}\n"
            ),
        }
    })
}

pub fn toml(bytes: usize) -> String {
    document(bytes, |rng, index| {
        let [name, note] = [1, rng.usize(2..8)].map(|n| words(rng, n));
        let (ratio, is_on) = (rng.f64(), rng.bool());
        format!(
            "[part{index}]\nnames = [\"{name}\", 'b'] # {note}\nlimit = {{ ratio = {ratio:.3}, on = {is_on} }}\n"
        )
    })
}

/// A web server's log.
pub fn log(bytes: usize) -> String {
    document(bytes, |rng, second| {
        let path = words(rng, 2).replace(' ', "/");
        let method = ["GET", "GET", "GET", "POST"][rng.usize(..4)];
        let status = [200, 200, 200, 304, 404, 500][rng.usize(..6)];
        let (subnet, host, size) = (rng.u8(..4), rng.u8(..), rng.u16(..));
        let time = format!("09:{:02}:{:02}", second / 60 % 60, second % 60);
        format!("10.0.{subnet}.{host} [{time}] \"{method} /{path} HTTP/1.1\" {status} {size}\n")
    })
}
