//! Lets a program in another language run a function in a translated region.

/// Prints the count to standard error, and returns 0 if it has a value.
#[unsafe(no_mangle)]
pub extern "C" fn measure(work: extern "C" fn()) -> i32 {
    let reader = pmcount::Counter::builder("instructions-translated:u").reader();
    let ((), count) = reader.expect("translation is refused").measure(|| work());
    eprintln!("{count}");
    count.missing().is_some().into()
}
