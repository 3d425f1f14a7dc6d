//! Describing tables, with a fixed number of queries however many there are.

use std::collections::HashMap;

use tokio_postgres::Row;
use wakeline_core::{Column, ForeignKey, Result, Table, TableName};
use wakeline_sql::Dialect;

use super::defaults::Defaults;
use super::foreign_keys;
use super::indexes::{self, IndexInfo};
use super::lineage::{ColumnMarks, Leaf, Lineage};
use super::types::{Needs, Types};
use crate::connection::Session;
use crate::dialect::Sql;

const TABLES: &str = "
SELECT c.oid, c.relkind = 'p', c.relreplident = 'i',
  (SELECT m.oid || '/' || p.xmin FROM pg_publication p JOIN pg_publication_rel m ON m.prpubid = p.oid
   WHERE p.pubname::text = $3 AND m.prrelid = c.oid),
  (SELECT own.oid FROM pg_class own WHERE own.relname = 'subscriptions' AND own.relnamespace = to_regnamespace('wakeline')),
  c.relnatts, ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attisdropped ORDER BY attnum),
  ARRAY(SELECT xmin::text::oid FROM pg_attribute WHERE attrelid = c.oid AND attisdropped ORDER BY attnum)
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY wanted(schema, name, number)
LEFT JOIN pg_namespace n ON n.nspname = wanted.schema::name
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name::name AND c.relkind IN ('r', 'p')
ORDER BY wanted.number";

const COLUMNS: &str = "
SELECT a.attrelid, a.attname::text, a.attnum, a.atttypid, a.atttypmod, a.xmin::text::oid, format_type(a.atttypid, a.atttypmod),
  NOT a.attnotnull, CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text END, a.attcollation,
  coalesce(NOT c.collisdeterministic, false), a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
  a.attgenerated::text, a.attidentity = 'a',
  (SELECT pg_get_expr(d.adbin, d.adrelid) FROM pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND a.attgenerated <> '')
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_collation c ON c.oid = a.attcollation
WHERE a.attrelid = ANY($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum";

/// `CREATE TABLE ... PARTITION OF` writes a table's own and system columns in one command, whereas
/// `ATTACH` rewrites all of its own. A partition that never had a page came empty too.
const LEAVES: &str = "
WITH RECURSIVE family(root, oid, attached_by, born_there) AS (
  SELECT root, root, '{}'::oid[], true FROM unnest($1::oid[]) root
  UNION ALL
  SELECT family.root, p.oid, attached_by || i.xmin::text::oid, born_there AND EXISTS (
    SELECT FROM pg_attribute own JOIN pg_attribute system ON system.attrelid = p.oid AND system.attnum = -1
    WHERE own.attrelid = p.oid AND own.attnum > 0 AND own.xmin = system.xmin AND own.cmin = system.cmin)
  FROM family JOIN pg_inherits i ON i.inhparent = family.oid JOIN pg_class p ON p.oid = i.inhrelid AND p.relispartition)
SELECT family.root, c.oid, n.nspname::text, c.relname::text, c.relfilenode, attached_by,
  CASE WHEN born_there THEN true ELSE coalesce(pg_relation_size(c.oid) = 0, true) END,
  c.relreplident = 'f', c.relkind = 'r' AND c.relpersistence = 'p',
  ARRAY(SELECT a.attname::text FROM pg_index x JOIN pg_attribute a ON a.attrelid = c.oid
          AND a.attnum = ANY((x.indkey::int2[])[0:x.indnkeyatts - 1])
        WHERE x.indrelid = c.oid AND x.indisvalid AND x.indimmediate
          AND CASE c.relreplident WHEN 'd' THEN x.indisprimary WHEN 'i' THEN x.indisreplident END)
FROM family JOIN pg_class c ON c.oid = family.oid AND c.relkind <> 'p' JOIN pg_namespace n ON n.oid = c.relnamespace";

/// A table, with what only this connector needs to know of it.
pub struct Described {
    pub table: Table,
    pub lineage: Lineage,
    /// One for each of the table's columns.
    pub columns: Vec<ColumnDetail>,
    pub stores: Vec<Store>,
}

#[derive(Clone, Debug)]
pub struct ColumnDetail {
    /// The type for a cast that never cuts a value short: the write itself then checks the column's limits.
    pub cast: String,
    /// The equality operator that the type's indexes use.
    pub equals: String,
    pub always_identity: bool,
    pub portable_binary: bool,
}

/// A table that stores rows: a partition, or the table itself.
pub struct Store {
    pub name: TableName,
    /// Whether its changes reach the write-ahead log at all.
    pub logged: bool,
    pub full_identity: bool,
    pub identity_columns: Vec<String>,
}

/// With a `publication`, each lineage notes the table's membership in it.
pub fn describe(session: &Session, names: &[TableName], publication: &str) -> Result<Vec<Option<Described>>> {
    // No one plan suits both one table and thousands.
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = ''; SET LOCAL lock_timeout = '2s';
        SET LOCAL plan_cache_mode = force_custom_plan";
    session.tentatively(begin, || describe_in_transaction(session, names, publication))
}

/// The search path must be empty, so that every name in the result has its schema.
fn describe_in_transaction(
    session: &Session,
    names: &[TableName],
    publication: &str,
) -> Result<Vec<Option<Described>>> {
    let (schemas, bare): (Vec<&str>, Vec<&str>) =
        names.iter().map(|name| (&*name.schema, &*name.name)).unzip();
    let tables = session.query(TABLES, &[&schemas, &bare, &publication])?;
    let mut oids: Vec<u32> = tables.iter().filter_map(|row| row.get(0)).collect();
    oids.sort_unstable();
    oids.dedup();
    let columns = session.query(COLUMNS, &[&oids])?;
    let parts = Parts {
        types: Types::load(session, columns.iter().map(|row| row.get(3)).collect())?,
        columns: by_table(columns),
        leaves: by_table(session.query(LEAVES, &[&oids])?),
        indexes: indexes::load(session, &oids)?,
        defaults: Defaults::load(session, &oids)?,
        foreign_keys: foreign_keys::load(session, &oids)?,
        // Earlier versions cannot publish generated columns.
        publishes_stored: session.version >= 180_000,
    };
    let described =
        |(name, row): (&TableName, &Row)| Some(parts.assemble(name, row.get::<_, Option<u32>>(0)?, row));
    Ok(names.iter().zip(&tables).map(described).collect())
}

fn by_table(rows: Vec<Row>) -> HashMap<u32, Vec<Row>> {
    let mut grouped: HashMap<u32, Vec<Row>> = HashMap::new();
    rows.into_iter().for_each(|row| grouped.entry(row.get(0)).or_default().push(row));
    grouped
}

struct Parts {
    types: Types,
    columns: HashMap<u32, Vec<Row>>,
    leaves: HashMap<u32, Vec<Row>>,
    indexes: HashMap<u32, Vec<IndexInfo>>,
    defaults: Defaults,
    foreign_keys: HashMap<u32, Vec<ForeignKey>>,
    publishes_stored: bool,
}

impl Parts {
    fn assemble(&self, name: &TableName, oid: u32, head: &Row) -> Described {
        let mut lineage = Lineage {
            oid,
            partitioned: head.get(1),
            membership: head.get(3),
            width: head.get(5),
            ..Lineage::default()
        };
        lineage.dropped_by = head.get::<_, Vec<i16>>(6).into_iter().zip(head.get::<_, Vec<u32>>(7)).collect();
        let mut table = Table {
            name: name.clone(),
            engine: crate::ENGINE.into(),
            incarnation: format!("{}/{oid}", head.get::<_, Option<u32>>(4).unwrap_or(0)),
            foreign_keys: self.foreign_keys.get(&oid).cloned().unwrap_or_default(),
            ..Table::default()
        };
        let (mut needs, mut columns, mut stores) = (Needs::default(), Vec::new(), Vec::new());
        for row in self.columns.get(&oid).into_iter().flatten() {
            let marks = ColumnMarks {
                number: row.get(2),
                type_oid: row.get(3),
                type_modifier: row.get(4),
                altered_by: row.get(5),
                labels: self.types.labels(row.get(3)),
            };
            // An enum's labels are its column's marks.
            let spellings = (!marks.labels.is_empty()).then(|| needs.spellings.clone());
            self.types.note_type(marks.type_oid, &mut needs);
            needs.spellings = spellings.unwrap_or(needs.spellings);
            self.types.note_object("collation", row.get(9), &mut needs);
            let (mut column, detail) = self.column(row, &marks);
            if let Some((default, extensions)) = self.defaults.of(oid, marks.number, &column) {
                extensions
                    .into_iter()
                    .for_each(|extension| self.types.note_object("extension", extension, &mut needs));
                column.default = Some(default);
            }
            if let Some(clause) = &column.generated {
                needs
                    .spellings
                    .insert(format!("column {}", marks.number), format!("the definition {clause}"));
            }
            lineage.columns.insert(column.name.clone(), marks);
            table.columns.push(column);
            columns.push(detail);
        }
        for row in self.leaves.get(&oid).into_iter().flatten() {
            let name = super::table_name(row, 2);
            let leaf = Leaf {
                name: name.to_string(),
                file: row.get(4),
                attached_by: row.get(5),
                came_empty: row.get(6),
                logged: row.get(8),
            };
            lineage.leaves.insert(row.get(1), leaf);
            stores.push(Store {
                name,
                full_identity: row.get(7),
                logged: row.get(8),
                identity_columns: row.get(9),
            });
        }
        for info in self.indexes.get(&oid).into_iter().flatten() {
            let identifies =
                info.index.unique && if head.get(2) { info.replica_identity } else { info.primary };
            let key = info.index.columns().filter(|_| identifies);
            if !(info.primary && key.is_some()) {
                info.extensions
                    .iter()
                    .for_each(|&extension| self.types.note_object("extension", extension, &mut needs));
                info.collations
                    .iter()
                    .for_each(|&collation| self.types.note_object("collation", collation, &mut needs));
                table.indexes.push(info.index.clone());
            }
            table.key.extend(key.into_iter().flatten().map(String::from));
        }
        table.before_images = stores.iter().all(|store| store.full_identity);
        // From version 18, a virtual column in the identity makes the application's updates fail.
        if !(self.publishes_stored && table.columns.iter().any(|column| column.uncaptured)) {
            let partial = stores.iter().filter(|store| !store.full_identity);
            let alter =
                |store: &Store| format!("ALTER TABLE {} REPLICA IDENTITY FULL", Sql.table(&store.name));
            table.whole_rows_sql = partial.map(alter).collect();
            table.whole_rows_sql.sort();
        }
        table.prerequisites = needs.prerequisites;
        lineage.spellings = needs.spellings;
        table.lineage = serde_json::to_string(&lineage).expect("a lineage is plain data");
        // Every connection keeps a description of each of its tables.
        table.lineage.shrink_to_fit();
        table.columns.shrink_to_fit();
        columns.shrink_to_fit();
        stores.shrink_to_fit();
        Described { table, lineage, columns, stores }
    }

    fn column(&self, row: &Row, marks: &ColumnMarks) -> (Column, ColumnDetail) {
        let (_, _, base) = self.types.base(marks.type_oid, marks.type_modifier);
        let stored = row.get::<_, &str>(12) == "s";
        let generated = row.get::<_, Option<&str>>(14).map(|expression| {
            format!("GENERATED ALWAYS AS ({expression}) {}", if stored { "STORED" } else { "VIRTUAL" })
        });
        let column = Column {
            name: row.get(1),
            canonical: self.types.canonical(marks.type_oid, marks.type_modifier),
            shape: self.types.shape(marks.type_oid, marks.type_modifier),
            native: row.get(6),
            nullable: row.get(7),
            collation: row.get(8),
            lenient_equality: row.get::<_, bool>(10) || base.name.name == "citext",
            has_default: row.get(11),
            uncaptured: generated.is_some() && !(stored && self.publishes_stored),
            generated,
            ..Column::default()
        };
        let detail = ColumnDetail {
            cast: base.unbounded.clone(),
            equals: if base.has_own_operators() {
                format!("OPERATOR({}.=)", Sql.quote(&base.name.schema))
            } else {
                "=".into()
            },
            always_identity: row.get(13),
            portable_binary: self.types.has_portable_binary(marks.type_oid),
        };
        (column, detail)
    }
}
