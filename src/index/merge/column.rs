//! Merges one column: finds the values still in use, unites them, then renumbers each document's.

use super::DocMap;
use super::union::{SortedList, Union};
use crate::budget::{Budget, Paused};
use crate::index::column::{Column, ColumnSections, ColumnWriter};
use crate::index::live::LiveSegment;
use crate::index::output::Output;
use crate::schema::Field;

/// Marks a value that a live document holds, until its new ordinal is known.
const IN_USE: u32 = u32::MAX;

struct Values<'a> {
    column: &'a Column,
    ordinal: u32,
}

impl SortedList for Values<'_> {
    fn next_entry(&mut self) -> Option<(&[u8], u64)> {
        self.ordinal += 1;
        (self.ordinal <= self.column.value_count())
            .then(|| (self.column.value(self.ordinal), self.ordinal.into()))
    }
}

pub(super) struct ColumnMerge<'a> {
    columns: Vec<Option<&'a Column>>,
    /// For each source, the new ordinal of each of its own; 0 for a value that is dropped.
    new_ordinals: Vec<Vec<u32>>,
    marked_docs: usize,
    values: Option<Union<Values<'a>>>,
    written_docs: usize,
    writer: ColumnWriter,
}

impl<'a> ColumnMerge<'a> {
    pub fn new(field: &Field, sources: &'a [LiveSegment]) -> Self {
        let columns: Vec<_> = sources.iter().map(|source| source.segment.column(field.id)).collect();
        let is_multi = columns.iter().flatten().any(|column| column.is_multi());
        let has_elements = columns.iter().flatten().any(|column| column.has_elements());
        let lists = columns
            .iter()
            .enumerate()
            .filter_map(|(source, &column)| Some((source, Values { column: column?, ordinal: 0 })));
        Self {
            new_ordinals: columns
                .iter()
                .map(|column| vec![0; column.map_or(0, Column::value_count) as usize + 1])
                .collect(),
            marked_docs: 0,
            values: Some(Union::new(lists)),
            written_docs: 0,
            writer: ColumnWriter::new(field, is_multi, has_elements),
            columns,
        }
    }

    pub fn step(&mut self, map: &DocMap, budget: &mut Budget) -> Result<(), Paused> {
        if self.columns.iter().all(Option::is_none) {
            return Ok(());
        }
        while let Some(&(source, doc)) = map.origins.get(self.marked_docs) {
            budget.spend(6)?;
            if let Some(column) = self.columns[source as usize] {
                let marks = &mut self.new_ordinals[source as usize];
                column.for_each_ordinal(&[doc], |_, ordinal| marks[ordinal as usize] = IN_USE);
            }
            self.marked_docs += 1;
        }
        self.unite_values(budget)?;
        let mut own = Vec::new();
        while let Some(&(source, doc)) = map.origins.get(self.written_docs) {
            budget.spend(10 + own.len() * 3)?;
            own.clear();
            let (column, new_ordinals) = (self.columns[source as usize], &self.new_ordinals[source as usize]);
            if let Some(column) = column {
                own.extend(
                    column.entries(doc).map(|(ordinal, element)| (new_ordinals[ordinal as usize], element)),
                );
            }
            let listed = column.into_iter().flat_map(|column| column.listed(doc));
            self.writer.push_listed(listed.map(|ordinal| new_ordinals[ordinal as usize]));
            self.writer.push_doc(&own);
            self.written_docs += 1;
        }
        Ok(())
    }

    fn unite_values(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        while let Some(values) = &mut self.values {
            budget.spend(80)?;
            if !values.advance() {
                self.values = None;
            } else if values.holders().any(|(source, old)| self.new_ordinals[source][old as usize] == IN_USE)
            {
                let ordinal = self.writer.push_value(values.bytes());
                values.holders().for_each(|(source, old)| self.new_ordinals[source][old as usize] = ordinal);
            }
        }
        Ok(())
    }

    pub fn finish(self, output: &mut Output) -> Option<ColumnSections> {
        self.writer.finish(output)
    }
}
