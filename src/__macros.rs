//! Recording to the process-wide profiler, with no handle and no label to pass around.
//!
//! The items here are what the macros expand to. They are not public API, and may change in any release.

pub use crate::profile::record::global::{MacroSite, installed, no_span};

/// Opens a [`Span`](crate::Span) of the [installed](crate::Profiler::install) profiler.
///
/// The name is a constant, and its label is made once. With no profiler, opening the span costs a load
/// and a branch, ending it costs at most another branch, and nothing else is evaluated.
///
/// ```
/// use pmcount::{Profiler, span};
///
/// let _span = span!("build");
/// let _span = span!("typeck", 7); // with an argument
/// let _span = span!("parse", Profiler::global().label("main.rs"));
///
/// let parent = Profiler::global().current_span();
/// std::thread::spawn(move || {
///     let _span = span!(parent: parent, "codegen");
/// });
/// ```
#[macro_export]
macro_rules! span {
    (parent: $parent:expr, $name:expr $(, $argument:expr)? $(,)?) => {
        $crate::__macros::record!(span_under span_under_with [$parent] $crate::__macros::no_span(), $name $(, $argument)?)
    };
    ($name:expr $(, $argument:expr)? $(,)?) => {
        $crate::__macros::record!(span span_with [] $crate::__macros::no_span(), $name $(, $argument)?)
    };
}

/// Records a cache [hit](crate::Profiler::hit), with a name and an optional argument as in
/// [`span!`](crate::span!).
///
/// ```
/// pmcount::hit!("typeck", 7);
/// ```
#[macro_export]
macro_rules! hit {
    ($name:expr $(, $argument:expr)? $(,)?) => {
        $crate::__macros::record!(hit hit_with [] (), $name $(, $argument)?)
    };
}

/// Opens a [blocked](crate::Profiler::blocked) span, with a name and an optional argument as in
/// [`span!`](crate::span!).
///
/// ```
/// let _waiting = pmcount::blocked!("typeck", 7);
/// ```
#[macro_export]
macro_rules! blocked {
    ($name:expr $(, $argument:expr)? $(,)?) => {
        $crate::__macros::record!(blocked blocked_with [] $crate::__macros::no_span(), $name $(, $argument)?)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __record {
    (@label $name:expr) => {{
        static __PMCOUNT_SITE: $crate::__macros::MacroSite = $crate::__macros::MacroSite::new($name);
        __PMCOUNT_SITE.label()
    }};
    ($plain:ident $with:ident [$($parent:expr)?] $off:expr, $name:expr) => {
        match $crate::__macros::installed() {
            ::core::option::Option::None => $off,
            ::core::option::Option::Some(profiler) => {
                profiler.$plain($($parent,)? $crate::__macros::record!(@label $name))
            }
        }
    };
    ($plain:ident $with:ident [$($parent:expr)?] $off:expr, $name:expr, $argument:expr) => {
        match $crate::__macros::installed() {
            ::core::option::Option::None => $off,
            ::core::option::Option::Some(profiler) => {
                let argument = $argument;
                profiler.$with($($parent,)? $crate::__macros::record!(@label $name), argument)
            }
        }
    };
}

pub use __record as record;
