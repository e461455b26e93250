//! The random delay that keeps a fleet from running a job all at once.

/// Bounds in seconds, both included.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Splay {
    pub(crate) least: i64,
    pub(crate) most: i64,
}

impl Splay {
    /// The delay for one run. It follows from its arguments alone, so a restart finds the same one.
    pub(crate) fn delay(self, seed: u64, run: u64) -> i64 {
        let seed = seed ^ fastrand::Rng::with_seed(run).u64(..);
        fastrand::Rng::with_seed(seed).i64(self.least..=self.most)
    }

    /// Narrowed so that every delay is shorter than `gap`.
    pub(crate) fn within(self, gap: i64) -> Self {
        let most = self.most.min(gap - 1);
        Self { least: if self.least <= most { self.least } else { 0 }, most }
    }
}
