//! Mapping rows for readers of events, who have no table to match.

use wakeline_core::contract::{Captured, Codec, Connector};
use wakeline_core::{Column, Table, TableName};

use super::{Family, Mapped, Mapping, Projection};

impl Mapping {
    /// Also describes the mapped rows. Cells that the map keeps stay as they are, and `codec` makes the computed ones.
    pub fn for_events(
        (source, projection, name): (&Captured, &Projection, &TableName),
        from: &dyn Connector,
        codec: &'static dyn Codec,
    ) -> (Self, Table) {
        let (mut table, _) = Mapped { source, projection, name }.outline(&Family::new());
        let column =
            |kept: &Column| Column { generated: None, ..table.column(&kept.name).unwrap_or(kept).clone() };
        table.columns = projection.outputs.iter().map(|output| column(&output.column)).collect();
        let names: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
        table.indexes.retain(|index| index.reads.iter().all(|name| names.contains(name)));
        // What only capture needs would make two descriptions of the same rows differ.
        (table.name, table.lineage, table.incarnation) = (name.clone(), String::new(), String::new());
        table.whole_rows_sql.clear();
        let mapping = Self::new(source, projection, &table, [from, from], &mut Vec::new());
        (Self { encoder: codec, keeps_before: true, ..mapping }, table)
    }
}
