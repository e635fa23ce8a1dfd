//! Which labels' records are given to the caller.

/// Takes every label unless it is given a test.
#[derive(Default)]
pub(crate) struct Selection {
    pub test: Option<Box<Test>>,
    /// By label, so that each is tested once.
    verdicts: Vec<Option<bool>>,
}

type Test = dyn Fn(&str) -> bool + Send;

impl Selection {
    #[inline]
    pub fn has(&mut self, label: u32, texts: &[Box<str>]) -> bool {
        let (Some(test), label) = (&self.test, label as usize) else {
            return true;
        };
        self.verdicts.resize(texts.len(), None);
        *self.verdicts[label].get_or_insert_with(|| test(&texts[label]))
    }
}
