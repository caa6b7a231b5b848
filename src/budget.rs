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

/// Ends a step early. A heavy plan's least piece of work, one span, can outlast its deadline many times.
///
/// Once raised it must stay so. The piece under way is then void, and the work cannot go on.
#[derive(Clone, Copy)]
pub struct Interrupt<'a>(Option<&'a dyn Fn() -> bool>);

impl<'a> Interrupt<'a> {
    /// For work whose pieces are short, or that must finish.
    pub const NEVER: Self = Self(None);

    /// One that asks `is_raised`, if the work `is_heavy`. Light work is spared the cost of asking.
    pub fn when(is_heavy: bool, is_raised: &'a dyn Fn() -> bool) -> Self {
        Self(is_heavy.then_some(is_raised))
    }

    /// Whether to give up.
    #[inline]
    pub fn is_raised(self) -> bool {
        self.0.is_some_and(|is_raised| is_raised())
    }

    /// The same, as the end of a step.
    #[inline]
    pub fn check(self) -> Result<(), Paused> {
        if self.is_raised() { Err(Paused) } else { Ok(()) }
    }
}
