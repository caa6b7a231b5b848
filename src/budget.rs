//! Long work that can pause, so that a core can serve others in between.
//!
//! The index and the search know no executor. They keep their place in a struct, and return when
//! their budget is spent; the caller decides whether to yield before the next step.

/// The work stopped because its budget was spent. Call `step` again to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paused;

/// What one step may still do, in rough nanoseconds. Costs are estimates; no clock is read.
#[derive(Debug)]
pub struct Budget(usize);

impl Budget {
    /// A fraction of the reactor's time slice.
    pub const STEP_NANOS: usize = 50_000;

    /// A budget of about this many nanoseconds.
    pub fn new(nanos: usize) -> Self {
        Self(nanos.max(1))
    }

    /// Asks leave for the next piece of work. The first piece of a step is always granted, however
    /// costly, so every step makes progress.
    #[inline]
    pub fn spend(&mut self, nanos: usize) -> Result<(), Paused> {
        if self.0 == 0 {
            return Err(Paused);
        }
        self.charge(nanos);
        Ok(())
    }

    /// Records work whose cost was known only afterwards.
    #[inline]
    pub fn charge(&mut self, nanos: usize) {
        self.0 = self.0.saturating_sub(nanos);
    }
}

/// Work that is done in steps.
pub trait Resumable {
    /// Goes on until the work is done or the budget is spent.
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused>;

    /// Does all the work, in steps of the given size, for a caller that has nobody to yield to.
    fn run(&mut self, step_nanos: usize) {
        while self.step(&mut Budget::new(step_nanos)).is_err() {}
    }
}
