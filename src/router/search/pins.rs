//! Pinned hits. They are found by a round of their own, and left out of the one that ranks.

use std::sync::Arc;

use foldhash::HashMap;

use super::round::Round;
use crate::query::{Condition, Grouping, Plan, Search};
use crate::router::Router;
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::runtime::Deadline;

impl Router {
    /// Runs a search that has done its widening again, with its pins. It widened without them, or
    /// pinning its only exact match would have let typos in. `within` binds every pin.
    pub(super) async fn round_with_pins(
        &self,
        collection: &Collection,
        search: &mut Search,
        within: &Condition,
        deadline: &Deadline,
    ) -> Result<Round, RouterError> {
        let ids = |is_filtered: bool| {
            let pins = search.pins.iter().filter(|pin| pin.is_filtered == is_filtered);
            Condition::Ids(pins.map(|pin| pin.id.clone()).collect())
        };
        let plan = Arc::make_mut(&mut search.plan);
        search.pinned = Condition::or([
            Condition::and([ids(false), within.clone()]),
            Condition::and([ids(true), plan.filter.clone()]),
        ]);
        let others = Condition::or([ids(false), ids(true)]).negated();
        plan.filter = Condition::and([std::mem::replace(&mut plan.filter, Condition::ALL), others]);
        let limit = search.pins.len();
        let of_pins = Arc::new(Plan {
            limit,
            tallies: plan.tallies.clone(),
            grouping: plan.grouping.clone().map(|grouping| Grouping { limit, ..grouping }),
            ..Plan::counting(search.pinned.clone())
        });
        let (mut round, mut pinned) = futures_util::future::try_join(
            self.round(collection, &search.plan, deadline),
            self.round(collection, &of_pins, deadline),
        )
        .await?;

        let places: HashMap<_, _> = search.pins.iter().map(|pin| pin.id.as_bytes()).zip(1..).collect();
        let mut found = std::mem::take(&mut pinned.result);
        for hit in found.all_hits() {
            hit.pin = places[pinned.locate(hit).id()];
            hit.part += round.views.len() as u32;
        }
        round.views.append(&mut pinned.views);
        round.result.add_pinned(found, &search.plan);
        Ok(round)
    }
}
