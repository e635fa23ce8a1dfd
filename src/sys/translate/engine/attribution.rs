//! A region that finds out where its instructions went.

use super::family;
use super::guard::{Translation, natively, why_native};
use super::ledger::boundaries::Boundaries;
use super::ledger::executions::Executions;
use super::pool::translator::{Detail, Translator};
use crate::sys::missing::Missing;
use crate::sys::translate::types::Request;
use crate::translate::calls::Sign;
use crate::translate::weights::Quantities;

/// While one lives, its thread runs translated and keeps a ledger. They nest.
pub(crate) struct Attribution {
    inherits: bool,
    /// What the ledgers held when it began, if it is nested. The box keeps this value small: a larger
    /// one is moved by `memcpy`, whose count depends on alignment.
    baseline: Result<Option<Box<Executions>>, Missing>,
    translation: Translation,
}

impl Attribution {
    /// Traces calls if it is given the rising addresses at which functions start and end.
    #[inline(never)]
    pub fn begin(
        Request {
            quantities,
            inherit,
        }: Request,
        boundaries: Option<&'static [u64]>,
    ) -> Self {
        natively(|running| {
            let detail = boundaries.map_or(Detail::Addresses, |it| Detail::Calls(Boundaries(it)));
            let request = Request {
                // The others follow from the runs, and need no totals.
                quantities: quantities.without(Quantities::BY_CLASS),
                inherit,
            };
            let translation = Translation::join_or_start(running, request, detail);
            let baseline = translation.hold.and_then(|translator| {
                let is_outermost = translator.held.attributions.get() == 0;
                translator.held.attributions.update(|open| open + 1);
                if is_outermost {
                    translator.set_detail(detail);
                    translator.with_ledger(|ledger, data| ledger.open(data))?;
                }
                translator.check_descendants(request)?;
                let has_history = !is_outermost || (inherit && running.is_some());
                let baseline = has_history.then(|| executions_so_far(translator, inherit));
                Ok(baseline.transpose()?.map(Box::new))
            });
            let attribution = Self {
                inherits: inherit,
                baseline,
                translation,
            };
            (attribution.translation.hold.ok(), attribution)
        })
    }

    /// What has run since it began. Inside another, it has a call tree only if the outermost has.
    #[inline(never)]
    pub fn executions(&self) -> Result<Executions, Missing> {
        natively(|running| (running, self.executions_in(running)))
    }

    fn executions_in(&self, running: Option<&'static Translator>) -> Result<Executions, Missing> {
        let baseline = self.baseline.as_ref().map_err(|stop| *stop)?;
        let translator = running.filter(|_| self.translation.holds(running));
        let mut executions = executions_so_far(translator.ok_or_else(why_native)?, self.inherits)?;
        if let Some(baseline) = baseline {
            let taken_off = executions.combine(Sign::Minus, baseline);
            taken_off.map_err(|_| Missing::NoMemory)?;
        }
        Ok(executions)
    }
}

impl Drop for Attribution {
    #[inline(never)]
    fn drop(&mut self) {
        natively(|running| {
            self.baseline = Ok(None);
            if let Ok(translator) = self.translation.hold {
                translator.held.attributions.update(|open| open - 1);
            }
            (running, ())
        });
    }
}

fn executions_so_far(translator: &Translator, inherits: bool) -> Result<Executions, Missing> {
    let mut sum = Executions::none(translator.detail().boundaries());
    if inherits {
        family::totals_below(translator)?;
        family::add_executions(translator, &mut sum)?;
    } else {
        let added = translator.with_ledger(|it, data| it.add_to(data, &mut sum, false))?;
        added.map_err(|_| Missing::NoMemory)?;
    }
    Ok(sum)
}

/// How often each instruction of `region` ran, in the order of their addresses, with a few of this
/// function's own. `None` if the counting stopped.
pub fn count_by_address(region: &mut dyn FnMut()) -> Option<Vec<(u64, u64)>> {
    let attribution = Attribution::begin(Request::default(), None);
    region();
    let mut executions = attribution.executions().ok()?;
    drop(attribution);
    executions.merge();
    let runs = executions.by_address().map(|(at, _, runs)| (at, runs));
    Some(runs.collect())
}
