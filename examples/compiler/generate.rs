//! Something to compile when no file is given.

use crate::database::Source;

/// Constants come before what they use, so that queries have to call each other.
const TEMPLATES: [&str; 3] = [
    "const whole@ = top@ % low@ == 0;
     const top@ = 84 / common@;
     const low@ = seed@ / common@;
     const common@ = gcd@(84, seed@);
     fn gcd@(a: int, b: int): int = if b == 0 then a else gcd@(b, a % b);",
    "const pairs@ = young@ + old@;
     const young@ = fib@(month@);
     const old@ = fib@(month@ - 1);
     const month@ = 3 + seed@ % 2;
     fn fib@(n: int): int = if n < 2 then n else fib@(n - 1) + fib@(n - 2);",
    "const next@ = if even@(rest@) then seed@ / 2 else 3 * seed@ + 1;
     const rest@ = seed@ % 6;
     fn even@(n: int): bool = if n == 0 then true else odd@(n - 1);
     fn odd@(n: int): bool = if n == 0 then false else even@(n - 1);",
];

pub fn module(number: usize) -> Source {
    let (template, seed) = (TEMPLATES[number % TEMPLATES.len()], 30 + 5 * number);
    Source {
        name: format!("module{number}"),
        text: format!("{template}\nconst seed@ = {seed};\n").replace('@', &number.to_string()),
    }
}
