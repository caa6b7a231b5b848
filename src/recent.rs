//! A bounded map that forgets what has not been used lately.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

/// Entries live in two generations. When the young one is full the old one is dropped, so a
/// look-up keeps no list in order.
#[derive(Debug)]
pub struct Recent<K, V> {
    young: HashMap<K, (V, usize)>,
    old: HashMap<K, (V, usize)>,
    young_weight: usize,
    budget: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    /// A map whose entries' weights add up to at most `budget`.
    pub fn new(budget: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), young_weight: 0, budget }
    }

    /// The value under `key`, which now counts as used.
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        if let Some((key, (value, weight))) = self.old.remove_entry(key) {
            self.insert(key, value, weight);
        }
        self.young.get_mut(key).map(|(value, _)| value)
    }

    /// Adds or replaces an entry, unless it alone would fill a generation.
    pub fn insert(&mut self, key: K, value: V, weight: usize) {
        self.old.remove(&key);
        self.young_weight -= self.young.remove(&key).map_or(0, |(_, weight)| weight);
        if weight > self.budget / 2 {
            return;
        }
        if self.young_weight + weight > self.budget / 2 {
            (self.old, self.young_weight) = (std::mem::take(&mut self.young), 0);
        }
        self.young_weight += weight;
        self.young.insert(key, (value, weight));
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        *self = Self::new(self.budget);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_used_outlives_any_number_of_others() {
        let mut recent = Recent::new(10);
        for key in 0..100 {
            recent.insert(key, (), 1);
            assert!(recent.get(&0).is_some());
            assert!(recent.young.len() + recent.old.len() <= 10);
        }
        assert!(recent.get(&1).is_none());
        recent.insert(0, (), 6);
        assert!(recent.get(&0).is_none(), "a value that is too heavy still replaces the one before");
    }
}
