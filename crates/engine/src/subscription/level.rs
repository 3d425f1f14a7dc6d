//! Gathering what the compatibility rules ask: from IBM's control tables where they exist, and else from the model.

use std::collections::BTreeMap;

use wakeline_core::contract::{Connector, Database, Format, Range};
use wakeline_core::ibm::compatibility::{Apply, Facts, Generation, Setting, agree};
use wakeline_core::ibm::{CAPPARMS, ChangeTables, Level, Platform, REGISTER, control_table_names, register};
use wakeline_core::{Cell, Error, ErrorKind, Finding, Layout, Result, TableName, Value};

use super::Subscription;
use crate::model::Server;
use crate::subscriber::refusal;

const SUBS_SET: &str = "IBMSNAP_SUBS_SET";
const APPLEVEL: &str = "IBMSNAP_APPLEVEL";

impl Subscription<'_> {
    /// The level whose width the subscription's LSNs have. Fails if the rules refuse the subscription.
    pub fn level(&self) -> Result<Level> {
        let mut findings = Vec::new();
        let level = self.check_level(&mut findings)?;
        refusal(&findings).map(|()| level)
    }

    /// The level means nothing if one of the findings is an error.
    pub fn check_level(&self, findings: &mut Vec<Finding>) -> Result<Level> {
        let Self { project, spec, name } = self;
        let mut facts = Facts {
            sets: Vec::from_iter(spec.arch_level.map(|level| {
                Setting::new(level, format_args!("arch_level = \"{level}\" of subscription {name}"))
            })),
            commit_count: spec
                .commit_count
                .map(|count| format!("commit_count = {count} of subscription {name}")),
            two_way: spec.two_way.then(|| format!("two_way = true of subscription {name}")),
            writes_ccd: spec.maps.iter().any(|map| map.ccd().is_some()),
            ..Facts::default()
        };
        let mut found = Vec::new();
        let mut source = project.open_source(&spec.source, &project.new_capture_name(&spec.source)?)?;
        let mut end = self.end(&spec.source, &mut *source)?;
        end.add_capture(&mut facts, &mut found)?;
        end.add_apply(name, true, &mut facts)?;
        facts.source_on_zos = end.on_zos();
        let mut target = self.open_target()?;
        let mut end = self.end(&spec.target, &mut *target)?;
        end.add_apply(name, facts.writes_ccd, &mut facts)?;
        facts.target_on_zos = end.on_zos();
        let level = agree(&facts).map_err(|refusals| found.extend(refusals)).unwrap_or_default();
        findings.extend(found.into_iter().map(|finding| finding.on_server(&spec.source)));
        Ok(level)
    }

    fn end<'a>(&'a self, name: &'a str, database: &'a mut dyn Database) -> Result<End<'a>> {
        let (server, connector) = (&self.project.model.servers[name], self.project.connector(name)?);
        Ok(End { name, server, connector, database })
    }
}

/// A subscription's source or target.
struct End<'a> {
    name: &'a str,
    server: &'a Server,
    connector: &'a dyn Connector,
    database: &'a mut dyn Database,
}

struct ControlTable {
    /// With its server.
    name: String,
    /// Those of the wanted columns that it has.
    columns: Vec<&'static str>,
    /// As text without padding, and without the NULLs. A binary value is its length.
    rows: Vec<BTreeMap<&'static str, String>>,
}

impl End<'_> {
    fn on_zos(&self) -> Option<String> {
        (self.server.platform == Some(Platform::Zos)).then(|| self.key("platform", "\"zos\""))
    }

    fn key(&self, key: &str, value: impl std::fmt::Display) -> String {
        format!("{key} = {value} of server {}", self.name)
    }

    fn level_key(&self, key: &str, level: Level) -> Setting<Level> {
        Setting::new(level, self.key(key, format_args!("\"{level}\"")))
    }

    fn release(&self) -> Option<Setting<Generation>> {
        let release = self.server.release?;
        let generation = release.generation(self.server.platform.unwrap_or_default());
        Some(Setting::new(generation, self.key("release", format_args!("\"{release}\""))))
    }

    fn add_capture(&mut self, facts: &mut Facts, findings: &mut Vec<Finding>) -> Result<()> {
        let Server { compatibility, members, capture_schema, .. } = self.server;
        facts.members = members.map(|members| Setting::new(members.get(), self.key("members", members)));
        facts.compatibility = compatibility.map(|level| self.level_key("compatibility", level));
        if self.connector.traits().change_tables == Some(ChangeTables::Ccd) {
            return self.add_ccd_widths(facts);
        }
        let Some(table) = self.read(CAPPARMS, capture_schema.as_deref(), &["COMPATIBILITY", "STARTMODE"])?
        else {
            facts.old_capture = self.release().filter(|it| it.value == Generation::Old).map(|it| it.origin);
            return Ok(());
        };
        let stored = if table.columns.contains(&"COMPATIBILITY") {
            table.levels("COMPATIBILITY", |_| true)?.pop()
        } else {
            facts.old_capture = Some(format!("{} without a COMPATIBILITY column", table.name));
            facts.old_capture.as_ref().map(|origin| Setting::new(Level::V0801, origin))
        };
        let Some(stored) = stored else { return Ok(()) };
        if let Some(declared) = facts.compatibility.take().filter(|it| it.value != stored.value) {
            let problem = format!("{} gives way to {}", declared.origin, stored.origin);
            findings.push(Finding::warning(problem, "take the key out of the model"));
        }
        facts.compatibility = Some(stored);
        Ok(())
    }

    fn add_ccd_widths(&mut self, facts: &mut Facts) -> Result<()> {
        let columns = ["SOURCE_OWNER", "SOURCE_TABLE", "SOURCE_STRUCTURE", "SYNCHPOINT"];
        let Some(table) = self.read(REGISTER, self.server.capture_schema.as_deref(), &columns)? else {
            return Ok(());
        };
        for row in &table.rows {
            let [owner, name, structure, width] =
                columns.map(|column| row.get(column).map_or("", |text| text));
            let is_ccd = structure.parse().is_ok_and(|code| register::CCD_STRUCTURES.contains(&code));
            if let Some(level) = width.parse().ok().and_then(Level::of_width).filter(|_| is_ccd) {
                let origin =
                    format!("the {width}-byte SYNCHPOINT of CCD table {}", TableName::new(owner, name));
                facts.source_ccds.push(Setting::new(level, origin));
            }
        }
        Ok(())
    }

    /// `is_read` says whether an IBM Apply here would meet the subscription's LSNs.
    fn add_apply(&mut self, subscription: &str, is_read: bool, facts: &mut Facts) -> Result<()> {
        let sets = self.read(SUBS_SET, None, &["SET_NAME", "ARCH_LEVEL", "COMMIT_COUNT", "WHOS_ON_FIRST"])?;
        if let Some(sets) = &sets {
            let is_own = |row: &BTreeMap<_, String>| {
                row.get("SET_NAME").is_some_and(|name| name.eq_ignore_ascii_case(subscription))
            };
            facts.sets.extend(sets.levels("ARCH_LEVEL", is_own)?);
            for row in sets.rows.iter().filter(|row| is_own(row)) {
                if let Some(count) = row.get("COMMIT_COUNT") {
                    facts.commit_count = Some(format!("COMMIT_COUNT = {count} in {}", sets.name));
                }
                // Only an update-anywhere set has a row for the way back.
                if row.get("WHOS_ON_FIRST").is_some_and(|side| side == "F") {
                    facts.two_way = Some(format!("WHOS_ON_FIRST = 'F' in {}", sets.name));
                }
            }
        }
        if !is_read {
            return Ok(());
        }
        let control_tables = match self.read(APPLEVEL, None, &["ARCH_LEVEL"])? {
            Some(table) => table.levels("ARCH_LEVEL", |_| true)?.pop(),
            None => sets.map(|sets| Setting::new(Level::V0801, format!("{} without {APPLEVEL}", sets.name))),
        };
        let generation = |Setting { value, origin }| {
            Setting::new(if value == Level::V0801 { Generation::Old } else { Generation::New }, origin)
        };
        // A new Apply can run on old control tables, but only the model can vouch that it does.
        let program = (self.server.apply_level.map(|level| generation(self.level_key("apply_level", level))))
            .or_else(|| self.release())
            .or_else(|| control_tables.clone().map(generation));
        facts.applies.extend(program.map(|program| Apply { program, control_tables }));
        Ok(())
    }

    fn read(
        &mut self,
        table: &str,
        schema: Option<&str>,
        wanted: &[&'static str],
    ) -> Result<Option<ControlTable>> {
        self.read_rows(table, schema, wanted).map_err(|error| error.in_table(table).on_server(self.name))
    }

    fn read_rows(
        &mut self,
        table: &str,
        schema: Option<&str>,
        wanted: &[&'static str],
    ) -> Result<Option<ControlTable>> {
        let (default, traits) = (&self.database.identity().default_schema, self.connector.traits());
        let names = control_table_names(table, schema, default, traits.schemas_are_databases);
        let Some(table) = self.database.describe(&names)?.into_iter().flatten().next() else {
            return Ok(None);
        };
        let present = wanted.iter().filter_map(|&name| {
            Some((name, table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?.clone()))
        });
        let (columns, described): (Vec<_>, Vec<_>) = present.unzip();
        let (layout, mut rows) = (Layout { columns: described, key: Vec::new() }, Vec::new());
        if !columns.is_empty() {
            self.database.view()?.read(&table.name, &layout, Range::ALL, Format::Cells, &mut |block| {
                for row in block.rows() {
                    let mut values = BTreeMap::new();
                    for ((&name, column), cell) in columns.iter().zip(&layout.columns).zip(row.cells()) {
                        let Cell::Value(cell) = cell else { continue };
                        let text = match self.connector.codec().decode(column, cell) {
                            Ok(Value::Bytes(bytes)) => bytes.len().to_string(),
                            Ok(value) => value.to_string().trim_end().to_owned(),
                            Err(misfit) => return Err(Error::new(ErrorKind::Data, misfit.0).in_column(name)),
                        };
                        values.insert(name, text);
                    }
                    rows.push(values);
                }
                Ok(())
            })?;
        }
        Ok(Some(ControlTable { name: format!("{} of server {}", table.name, self.name), columns, rows }))
    }
}

impl ControlTable {
    fn levels(
        &self,
        column: &str,
        is_wanted: impl Fn(&BTreeMap<&'static str, String>) -> bool,
    ) -> Result<Vec<Setting<Level>>> {
        let level = |text: &String| {
            let origin = format!("{column} = '{text}' in {}", self.name);
            let level = Level::from_control_table(text).ok_or_else(|| {
                Error::new(ErrorKind::Setup, format_args!("{origin} is no level"))
                    .with_fix("set it to 0801 or 1001")
            });
            Ok(Setting::new(level?, origin))
        };
        self.rows.iter().filter(|row| is_wanted(row)).filter_map(|row| row.get(column)).map(level).collect()
    }
}
