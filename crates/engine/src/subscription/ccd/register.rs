//! The rows of `IBMSNAP_REGISTER` that tell readers how far each CCD table is complete.

use wakeline_core::calendar::Timestamp;
use wakeline_core::contract::{Blueprint, Codec, Destination, Durability, Operation, Step, Target};
use wakeline_core::ibm::{DEFAULT_SCHEMA, Level, Lsn, REGISTER, control_table_names, register};
use wakeline_core::shape::Shape;
use wakeline_core::{
    Cell, Change, Column, Error, ErrorKind, Layout, Micros, Result, Row, Table, TableName, Type, Value,
};

use crate::subscription::Subscription;
use crate::subscription::ledger::Ledger;
use crate::subscription::mapping::{Slot, counterpart};
use crate::subscription::plan::{Action, Route};
use crate::subscription::session::Session;

/// The columns that Wakeline keeps current. The first three are the key.
const KEPT: [&str; 12] = [
    "SOURCE_OWNER",
    "SOURCE_TABLE",
    "SOURCE_VIEW_QUAL",
    "CCD_OLD_SYNCHPOINT",
    "SYNCHPOINT",
    "SYNCHTIME",
    "ARCH_LEVEL",
    "SOURCE_STRUCTURE",
    "SOURCE_CONDENSED",
    "SOURCE_COMPLETE",
    "BEFORE_IMG_PREFIX",
    "DESCRIPTION",
];
const KEY: [usize; 3] = [0, 1, 2];
const SYNCHPOINTS: [usize; 2] = [3, 4];

/// The columns that only a new row gets, and that are the user's from then on.
const DEFAULTS: [(&str, &str); 6] = [
    ("GLOBAL_RECORD", "N"),
    ("DISABLE_REFRESH", "0"),
    ("CONFLICT_LEVEL", "0"),
    ("CHG_UPD_TO_DEL_INS", "N"),
    ("OPTION_FLAGS", "NNNN"),
    ("STATE", "A"),
];

/// What a row is to say of its table.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub level: Level,
    /// A reader whose place lies below it has a gap. `None` leaves it as it is.
    pub oldest: Option<Lsn>,
    /// `None` while the table is being loaded.
    pub synchpoint: Option<Lsn>,
    pub time: Micros,
}

pub struct Register {
    pub name: TableName,
    layout: Layout,
    handle: usize,
    codec: &'static dyn Codec,
}

/// The register as it is or as it will be, and in that case its DDL.
pub fn locate(
    subscription: &Subscription<'_>,
    target: &mut dyn Target,
) -> Result<(Table, Option<Blueprint>)> {
    let Subscription { project, spec, .. } = subscription;
    let (declared, conventions) =
        (project.model.servers[&spec.target].capture_schema.as_deref(), subscription.conventions());
    let are_databases = project.connector(&spec.target)?.traits().schemas_are_databases;
    let default = target.identity().default_schema.clone();
    let names = control_table_names(REGISTER, declared, &default, are_databases);
    if let Some(table) = target.describe(&names)?.into_iter().flatten().next() {
        return Ok((table, None));
    }
    let schema = match declared {
        Some(schema) if !default.is_empty() => conventions.spell(schema),
        _ if are_databases || default.is_empty() => default,
        _ => conventions.spell(DEFAULT_SCHEMA),
    };
    let mut outline = register::table();
    for column in &mut outline.columns {
        column.name = conventions.spell(&column.name);
        column.shape = (column.canonical == Type::Bytes).then_some(Shape::Lsn);
    }
    outline.key.iter_mut().for_each(|name| *name = conventions.spell(name));
    let blueprint = target.design(&TableName::new(schema, conventions.spell(REGISTER)), &outline)?;
    Ok((blueprint.table.clone(), Some(blueprint)))
}

pub fn layout(table: &Table) -> Result<Layout> {
    let column = |name: &str| {
        counterpart(name, table).cloned().ok_or_else(|| {
            Error::new(ErrorKind::Setup, format_args!("the register has no column {name}"))
                .in_table(&table.name)
                .with_fix(
                    "add it as IBM's control tables have it, or name another capture_schema for the server",
                )
        })
    };
    let columns = KEPT.into_iter().chain(DEFAULTS.map(|(name, _)| name)).map(column);
    Ok(Layout { columns: columns.collect::<Result<_>>()?, key: KEY.into() })
}

impl Register {
    /// Creates the table if need be. No transaction may be open.
    pub fn open(
        subscription: &Subscription<'_>,
        target: &mut dyn Target,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let _creating = subscription.project.creating[&subscription.spec.target].lock();
        let (table, blueprint) = locate(subscription, target)?;
        if let Some(Blueprint { create, finish, .. }) = blueprint {
            target.execute(&[create, finish].concat()).map_err(|error| error.in_table(&table.name))?;
            ledger.commit(target, Durability::Accepted)?;
        }
        let (layout, [_, connector]) = (layout(&table)?, subscription.connectors()?);
        let handle = target.bind(Destination { table: &table.name, layout: &layout })?.handle;
        Ok(Self { name: table.name, layout, handle, codec: connector.codec() })
    }

    pub fn lsn_columns(&self) -> [&Column; 2] {
        SYNCHPOINTS.map(|at| &self.layout.columns[at])
    }

    /// What a table's row says now, if it has one with an LSN.
    pub fn read(&self, target: &mut dyn Target, route: &Route) -> Result<Option<Mark>> {
        let (mut key, mut mark) = (Vec::new(), None);
        identity(route).into_iter().zip(KEY).try_for_each(|(value, at)| self.put(at, value, &mut key))?;
        let found = target.find(self.handle, &KEY, &[Row(&key)], &mut |row| {
            let value = |at: usize| match row.cell(at) {
                Cell::Value(bytes) => self.codec.decode(&self.layout.columns[at], bytes).ok(),
                _ => None,
            };
            let [oldest, synchpoint] = SYNCHPOINTS.map(|at| match value(at) {
                Some(Value::Bytes(bytes)) => Lsn::parse(&bytes).map(Some),
                _ => Ok(None),
            });
            let (oldest, synchpoint) = (oldest?, synchpoint?);
            mark = synchpoint.or(oldest).map(|(_, level)| Mark {
                level,
                oldest: oldest.map(|(lsn, _)| lsn),
                synchpoint: synchpoint.map(|(lsn, _)| lsn),
                time: Micros::now(),
            });
            Ok(())
        });
        found.map(|()| mark).map_err(|error| error.in_table(&self.name))
    }

    /// Writes these CCD tables' rows in the open transaction. A new one vouches for nothing below its synchpoint.
    pub fn write(&self, target: &mut dyn Target, routes: &[&Route], mark: Mark) -> Result<()> {
        let rows = routes.iter().map(|route| self.row(route, mark, false)).collect::<Result<Vec<_>>>()?;
        let changes: Vec<_> = rows.iter().map(|row| Change::Update { old: None, new: Row(row) }).collect();
        let mut touch = |operation, changes: &[Change<'_>]| {
            let counts = target.attempt(&[Step { handle: self.handle, operation, changes }]);
            counts.map(|counts| counts[0] as usize).map_err(|error| error.in_table(&self.name))
        };
        if changes.is_empty() || touch(Operation::Update, &changes)? == changes.len() {
            return Ok(());
        }
        for (route, change) in routes.iter().zip(changes) {
            if touch(Operation::Update, &[change])? == 0 {
                let row = self.row(route, Mark { oldest: mark.oldest.or(mark.synchpoint), ..mark }, true)?;
                touch(Operation::Insert, &[Change::Insert { new: Row(&row) }])?;
            }
        }
        Ok(())
    }

    fn row(&self, route: &Route, mark: Mark, is_new: bool) -> Result<Vec<u8>> {
        let ccd = route.projection.ccd.as_ref().expect("only CCD tables are registered");
        let text = |text: &str| Some(Value::Text(text.to_owned().into()));
        let flag = |holds| text(if holds { "Y" } else { "N" });
        let lsn = |lsn: Option<Lsn>| {
            lsn.map(|lsn| lsn.bytes(mark.level).map(|bytes| Value::Bytes(bytes.to_vec().into()))).transpose()
        };
        let values = identity(route).into_iter().chain([
            lsn(mark.oldest)?,
            lsn(mark.synchpoint)?,
            Some(Value::Timestamp(Timestamp::from_micros(mark.time.0))),
            text(&mark.level.to_string()),
            Some(Value::Int(register::CCD_STRUCTURES[0])),
            flag(ccd.form.condensed),
            flag(ccd.form.complete),
            text(&ccd.prefix).filter(|_| !ccd.before_images.is_empty()),
            register::describe_key(route.mapping.target.key_names()).and_then(|key| text(&key)),
        ]);
        let mut row = Vec::new();
        for (at, value) in values.chain(DEFAULTS.map(|(_, value)| text(value))).enumerate() {
            if !is_new && (at >= KEPT.len() || at == SYNCHPOINTS[0] && value.is_none()) {
                Cell::Unchanged.append_to(&mut row);
            } else {
                self.put(at, value, &mut row)?;
            }
        }
        Ok(row)
    }

    fn put(&self, at: usize, value: Option<Value<'_>>, row: &mut Vec<u8>) -> Result<()> {
        let slot = Slot { column: &self.layout.columns[at], codec: self.codec };
        slot.write(value, row).map_err(|misfit| slot.refusal(misfit).in_table(&self.name))
    }
}

fn identity(route: &Route) -> [Option<Value<'_>>; 3] {
    let TableName { schema, name } = &route.table.name;
    [Value::Text(schema.into()), Value::Text(name.into()), Value::Int(0)].map(Some)
}

impl Session<'_> {
    /// Brings the rows of the live CCD tables up to date, if there are any. No transaction may be open.
    pub fn open_register(&mut self) -> Result<Option<Register>> {
        if !self.routes.iter().any(is_live) {
            return Ok(None);
        }
        let register = Register::open(self.subscription, &mut *self.target, &mut self.ledger)?;
        self.publish(&register)?;
        self.commit_durably().map(|()| Some(register))
    }

    /// Tells readers, in the open transaction, that the live CCD tables are complete up to the last number given.
    pub fn publish(&mut self, register: &Register) -> Result<()> {
        let numbering = self.ledger.numbering.expect("a CCD table is numbered by its copy");
        let time = self.ledger.checkpoint().time;
        let mark = Mark { level: numbering.level, oldest: None, synchpoint: Some(numbering.commit), time };
        register.write(
            &mut *self.target,
            &self.routes.iter().filter(|it| is_live(it)).collect::<Vec<_>>(),
            mark,
        )
    }
}

fn is_live(route: &Route) -> bool {
    route.mapping.ccd.is_some() && route.action == Action::Follow
}
