//! Hits that are put at set positions, and hits that are left out.

use foldhash::HashSet;

use crate::query::error::QueryError;

const MAX_PINS: usize = 1000;

/// A document that takes a position whether it matches or not.
#[derive(Clone, Debug)]
pub struct Pin {
    /// Its id.
    pub id: Box<str>,
    /// From 1, across pages.
    pub position: u32,
    /// Whether it must pass the search's filter.
    pub is_filtered: bool,
}

/// One search's pinned and hidden hits.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    /// Of two with one id, or at one position, the earlier wins.
    pub pinned: Vec<Pin>,
    /// These are not shown even if they are pinned.
    pub hidden: Vec<Box<str>>,
}

impl Pins {
    /// Reads `pinned_hits` and `hidden_hits`.
    pub fn parse(pinned: &str, hidden: &str, is_filtered: bool) -> Result<Self, QueryError> {
        let items = |text| str::split(text, ',').map(str::trim).filter(|item| !item.is_empty());
        let pin = |item: &str| {
            let (id, position) = item.rsplit_once(':').unwrap_or_default();
            let position = position.trim().parse().ok().filter(|&position| position > 0 && !id.is_empty());
            position.map(|position| Pin { id: id.trim().into(), position, is_filtered }).ok_or_else(|| {
                QueryError::item("pinned_hits", item, "write each as `id:position`, with positions from 1")
            })
        };
        Ok(Self {
            pinned: items(pinned).map(pin).collect::<Result<_, _>>()?,
            hidden: items(hidden).map(Box::from).collect(),
        })
    }

    /// The pins that count, by position.
    pub(in crate::query) fn in_order(&self) -> Result<Vec<Pin>, QueryError> {
        if self.pinned.is_empty() {
            return Ok(Vec::new());
        }
        QueryError::check_limit(self.pinned.len(), MAX_PINS, "The number of pinned hits")?;
        let mut taken: HashSet<&str> = self.hidden.iter().map(|id| &**id).collect();
        let mut pins: Vec<_> = self.pinned.iter().filter(|pin| taken.insert(&pin.id)).cloned().collect();
        pins.sort_by_key(|pin| pin.position);
        Ok(pins)
    }

    /// Puts `pinned`, in the order of their positions, among `ranked`, which follows `before` earlier
    /// rows. One whose position is taken comes next, and those past the end come last.
    pub fn place<T>(
        ranked: impl IntoIterator<Item = T>,
        pinned: impl IntoIterator<Item = (u32, T)>,
        before: u64,
    ) -> impl Iterator<Item = T> {
        let (mut ranked, mut pinned) = (ranked.into_iter(), pinned.into_iter().peekable());
        (before.saturating_add(1)..=u64::MAX).map_while(move |position| {
            let due = pinned.next_if(|(own, _)| u64::from(*own) <= position).map(|(_, row)| row);
            due.or_else(|| ranked.next()).or_else(|| pinned.next().map(|(_, row)| row))
        })
    }
}
