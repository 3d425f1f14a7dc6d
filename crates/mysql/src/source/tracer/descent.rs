//! Applying statements to a description, to learn where each column comes from.

use wakeline_core::contract::{Captured, Codec, Descent, Earlier, Provenance};
use wakeline_core::upgrade::Fill;
use wakeline_core::{Column, Offset, Table, TableName, Type, Value};

use super::{Ddl, is_column, is_same};
use crate::codec::MysqlCodec;
use crate::native::{Kind, Native};
use crate::source::statement::{Clause, Initial, may_guard_key};

/// The statements that have treated one table, under whatever name.
pub struct Course<'a> {
    pub statements: Vec<&'a Ddl>,
    /// After them.
    pub name: TableName,
    folds_names: bool,
}

#[derive(Clone)]
struct Tracked<'a> {
    name: &'a str,
    /// Its earlier description, or how it was added.
    birth: Result<&'a Column, &'a Initial>,
    /// For each new definition, whether it was given in strict mode.
    definitions: Vec<bool>,
    has_new_default: bool,
}

impl<'a> Course<'a> {
    pub fn of(earlier: &Earlier, statements: &'a [Ddl], folds_names: bool) -> Self {
        let mut course =
            Self { statements: Vec::new(), name: earlier.captured.table.name.clone(), folds_names };
        for ddl in statements.iter().filter(|ddl| ddl.after >= earlier.as_of) {
            let database = TableName::new(&course.name.schema, "");
            if [&course.name, &database].iter().any(|name| is_same(folds_names, name, &ddl.table)) {
                course.statements.push(ddl);
                for clause in &ddl.clauses {
                    if let Clause::RenameTable(name) = clause {
                        course.name.clone_from(name);
                    }
                }
            }
        }
        course
    }

    pub fn descent(&self, earlier: &'a Captured, later: &Table, settled: Offset) -> Descent {
        let changed_after = self.statements.first().map(|ddl| ddl.after);
        let track = |column: &'a Column| Tracked::new(&column.name, Ok(column));
        let tracked = earlier.table.columns.iter().map(track).collect();
        let tracked = self.statements.iter().fold(tracked, |tracked, ddl| apply(ddl, tracked));
        let provenance = |column: &Column| {
            Some(tracked.iter().find(|it| is_column(it.name, &column.name))?.provenance(column))
        };
        let columns: Option<Vec<_>> = later.columns.iter().map(provenance).collect();
        let is_replaced = !is_same(self.folds_names, &self.name, &later.name);
        let remakes = |it: &Clause| matches!(it, Clause::Opaque(verb) if matches!(&**verb, "DROP" | "CREATE" | "RENAME"));
        let is_its_own = !is_replaced && !self.statements.iter().flat_map(|ddl| &ddl.clauses).any(remakes);
        let descent = match columns.filter(|columns| columns.len() == tracked.len() && is_its_own) {
            Some(columns) => Descent { columns, doubt: self.doubt(earlier), ..Descent::default() },
            None => {
                let cause = match is_replaced {
                    true => "another table took its name".into(),
                    false => self
                        .doubt(earlier)
                        .unwrap_or("its columns changed in a way that the binlog does not explain".into()),
                };
                Descent { doubt: Some(cause), ..Descent::by_name(&earlier.table, later, Provenance::Changed) }
            }
        };
        Descent { changed_after, settled: changed_after.map(|_| settled), ..descent }
    }

    fn doubt(&self, earlier: &Captured) -> Option<String> {
        self.statements.iter().flat_map(|ddl| &ddl.clauses).find_map(|clause| match clause {
            Clause::Opaque(verb) => Some(format!("the source ran {verb} on it")),
            Clause::DropIndex(name) if may_guard_key(earlier, name) => {
                Some(format!("index {name} was dropped, which may have kept its key unique"))
            }
            _ => None,
        })
    }
}

/// A clause for a column that is not there, or is already, has an `IF` and does nothing.
fn apply<'a>(ddl: &'a Ddl, before: Vec<Tracked<'a>>) -> Vec<Tracked<'a>> {
    let alter = |mut column: Tracked<'a>| {
        let name = column.name;
        for clause in &ddl.clauses {
            match clause {
                Clause::Drop(dropped) if is_column(dropped, name) => return None,
                Clause::Rename { from, to } if is_column(from, name) => column.name = to,
                Clause::Modify(modified) if is_column(modified, name) => {
                    column.definitions.push(ddl.is_strict)
                }
                _ => {}
            }
        }
        Some(column)
    };
    let mut after: Vec<Tracked<'a>> = before.into_iter().filter_map(alter).collect();
    let old = after.len();
    for clause in &ddl.clauses {
        let find = |after: &[Tracked<'_>], name| after.iter().position(|it| is_column(it.name, name));
        match clause {
            Clause::Add(name, initial) if find(&after, name).is_none() => {
                after.push(Tracked::new(name, Err(initial)))
            }
            // The same statement may go on to alter a column that it adds.
            Clause::Modify(name) | Clause::SetDefault(name) => match find(&after, name) {
                Some(at) if at >= old => after[at].definitions.push(ddl.is_strict),
                Some(at) => after[at].has_new_default = true,
                None => after.iter_mut().for_each(|column| column.has_new_default = true),
            },
            _ => {}
        }
    }
    after
}

impl<'a> Tracked<'a> {
    fn new(name: &'a str, birth: Result<&'a Column, &'a Initial>) -> Self {
        Self { name, birth, definitions: Vec::new(), has_new_default: false }
    }

    /// Of several definitions only the last is known, and one before it may have cut values.
    fn provenance(&self, later: &Column) -> Provenance {
        let earlier = match self.birth {
            Ok(earlier) => earlier,
            Err(initial) => return Provenance::Added(self.fill(initial, later)),
        };
        let is_kept = match self.definitions[..] {
            [] => earlier.native == later.native,
            [is_strict] => {
                // NULL becomes the time or the next number even in strict mode.
                let refuses_null = is_strict && Native::of(&later.native).kind != Kind::Timestamp;
                widens(earlier, later)
                    && (later.nullable || !earlier.nullable || refuses_null)
                    && (earlier.is_counter() || !later.is_counter())
            }
            _ => false,
        };
        let name = earlier.name.clone();
        if is_kept && earlier.generated == later.generated {
            Provenance::Kept(name)
        } else {
            Provenance::Changed(name)
        }
    }

    fn fill(&self, initial: &Initial, column: &Column) -> Option<Fill> {
        if !self.definitions.is_empty() || column.generated.is_some() || column.is_counter() {
            return None;
        }
        let kind = Native::of(&column.native).kind;
        let is_text = matches!(kind, Kind::Varchar | Kind::Text { .. });
        let value = match (initial, kind) {
            (Initial::Null, _) => return column.nullable.then_some(Fill::Null),
            (Initial::Implicit, _) if column.nullable => return Some(Fill::Null),
            (Initial::Implicit, Kind::Integer { .. }) => Value::Int(0),
            (Initial::Implicit, _) if is_text => Value::Text("".into()),
            // The catalog prints these defaults with loss.
            (Initial::Implicit, _) | (_, Kind::Float | Kind::Double | Kind::Binary) => return None,
            _ if !self.has_new_default => column.default.as_ref()?.value.constant()?,
            (Initial::Literal(digits), Kind::Integer { .. }) => Value::Int(digits.parse().ok()?),
            (Initial::Literal(text), _) if is_text && text.is_ascii() && !text.starts_with('0') => {
                Value::Text(text.into())
            }
            _ => return None,
        };
        let mut cell = Vec::new();
        MysqlCodec.encode(column, &value.fit(&column.canonical).ok()?, &mut cell).ok()?;
        Some(Fill::Cell(cell))
    }
}

/// Whether each cell of the one type is the same cell in the other.
fn widens(earlier: &Column, later: &Column) -> bool {
    let [then, now] = [earlier, later].map(|column| Native::of(&column.native));
    let bytes = |native: Native<'_>, per_unit: u32| match native.kind {
        Kind::Text { bytes } | Kind::Blob { bytes } => bytes,
        _ => native.size().unwrap_or(0).saturating_mul(per_unit),
    };
    let keeps_sign = then.is_unsigned() || !now.is_unsigned();
    let is_wider = match (then.kind, now.kind) {
        (Kind::Enum | Kind::Set, _) if then.hides_labels() || now.hides_labels() => false,
        _ if earlier.native == later.native => true,
        (Kind::Integer { bits }, Kind::Integer { bits: more }) => {
            keeps_sign && bits + u8::from(then.is_unsigned() != now.is_unsigned()) <= more
        }
        (Kind::Decimal, Kind::Decimal) => {
            keeps_sign && then.scale() == now.scale() && then.size() <= now.size()
        }
        (Kind::Char, Kind::Char)
        | (Kind::Char | Kind::Varchar, Kind::Varchar)
        | (Kind::Varbinary, Kind::Varbinary) => then.size() <= now.size(),
        (Kind::Char | Kind::Varchar | Kind::Text { .. }, Kind::Text { bytes: most }) => {
            bytes(then, 4) <= most
        }
        (Kind::Varbinary | Kind::Blob { .. }, Kind::Blob { bytes: most }) => bytes(then, 1) <= most,
        // The server converts an enum by its labels. A set is printed in their order.
        (Kind::Enum, Kind::Enum) => then.labels().all(|label| now.labels().any(|other| other == label)),
        (Kind::Set, Kind::Set) => then.labels().eq(now.labels().take(then.labels().count())),
        _ => false,
    };
    is_wider
        && then.character_set() == now.character_set()
        && (earlier.canonical == Type::Json) == (later.canonical == Type::Json)
}
