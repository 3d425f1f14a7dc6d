//! Checking, making and removing shadow tables. Each has a function of the same name.

use wakeline_core::contract::Shadow;
use wakeline_core::{Column, Error, ErrorKind, Finding, Result, Table, TableName};
use wakeline_sql::shadow::{self, Found, MARK};
use wakeline_sql::{Dialect, Role};

use super::trigger::{self, GUARD, KEEPER};
use super::{PostgresTarget, floor};
use crate::OWN_SCHEMA;
use crate::catalog::{TABLE_OID, family, table_name};
use crate::dialect::Sql;
use crate::target::check::{Effects, replica_grant};
use crate::target::progress::drop_schema;

/// The oid of the function whose schema and name are parameters 3 and 4.
const FUNCTION_OID: &str = "(SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE n.nspname = $3::text::name AND p.proname = $4::text::name AND p.pronargs = 0)";

pub struct State {
    found: Found,
    has_floor: bool,
    /// What the shadow table, its function and the row triggers lack.
    repairs: Vec<String>,
    /// The same for the triggers against `TRUNCATE`, which a new partition does not inherit.
    guards: Vec<String>,
    /// The owners of the table and its partitions whose rights the account lacks.
    strangers: Vec<String>,
}

impl State {
    pub fn is_at_work(&self) -> bool {
        self.has_floor && self.repairs.is_empty()
    }
}

pub fn survey(target: &PostgresTarget, shadows: &[Shadow]) -> Result<Vec<State>> {
    let names = shadows.iter().flat_map(|shadow| [shadow.table.name.clone(), shadow.name.clone()]);
    let described = target.server.describe(&Vec::from_iter(names))?;
    let has_floor = target.has_floor()?;
    let mut states = Vec::new();
    for (shadow, pair) in shadows.iter().zip(described.chunks(2)) {
        let table = pair[1].as_ref().map(|described| described.table.clone());
        let found = Found { table, ..Found::default() };
        let mut state =
            State { found, has_floor, repairs: Vec::new(), guards: Vec::new(), strangers: Vec::new() };
        state.repairs = table_repairs(shadow, state.found.table.as_ref());
        state.read(target, shadow, pair[0].as_ref().map(|described| trigger::body(shadow, described)))?;
        states.push(state);
    }
    Ok(states)
}

impl State {
    /// There is no `body` where the application's table is yet to be created.
    fn read(&mut self, target: &PostgresTarget, shadow: &Shadow, body: Option<String>) -> Result<()> {
        let (session, Shadow { table, name, .. }) = (&target.server.session, shadow);
        let own = session.row(
            &format!(
                "SELECT (SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = {TABLE_OID}),
                        (SELECT prosrc FROM pg_proc WHERE oid = {FUNCTION_OID} AND prosecdef)"
            ),
            &[&name.schema, &name.name, &name.schema, &name.name],
        )?;
        self.found.comment = own.get(0);
        let function = format!("{}()", Sql.table(name));
        if body.is_none() || body != own.get(1) {
            self.repairs.push(format!(
                "CREATE OR REPLACE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS {}",
                Sql.literal(&body.unwrap_or_default())
            ));
        }
        let works = |trigger| {
            format!(
                "EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '{trigger}' AND tgenabled = 'A' AND tgfoid = {FUNCTION_OID})"
            )
        };
        let members = session.query(
            &format!(
                "SELECT n.nspname::text, c.relname::text, {}, {},
                   EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '{KEEPER}' AND tgfoid IS DISTINCT FROM {FUNCTION_OID}),
                   CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN c.relowner::regrole::text END
                 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid IN {}",
                works(KEEPER),
                works(GUARD),
                family(TABLE_OID)
            ),
            &[&table.name.schema, &table.name.name, &name.schema, &name.name],
        )?;
        let enable = |on: &str, trigger| format!("ALTER TABLE {on} ENABLE ALWAYS TRIGGER {trigger}");
        if members.iter().any(|member| !member.get::<_, bool>(2)) {
            self.repairs.push(format!(
                "CREATE OR REPLACE TRIGGER {KEEPER} AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW EXECUTE FUNCTION {function}",
                Sql.table(&table.name)
            ));
            self.repairs
                .extend(members.iter().map(|member| enable(&Sql.table(&table_name(member, 0)), KEEPER)));
        }
        for member in members.iter().filter(|member| !member.get::<_, bool>(3)) {
            let on = Sql.table(&table_name(member, 0));
            let create = format!(
                "CREATE OR REPLACE TRIGGER {GUARD} BEFORE TRUNCATE ON {on} EXECUTE FUNCTION {function}"
            );
            self.guards.extend([create, enable(&on, GUARD)]);
        }
        self.found.rival = members.iter().any(|member| member.get(4));
        self.strangers = members.iter().filter_map(|member| member.get(5)).collect();
        self.strangers.dedup();
        Ok(())
    }
}

fn table_repairs(shadow: &Shadow, found: Option<&Table>) -> Vec<String> {
    // A counter's domain might refuse NULL.
    let role = Role { table: &shadow.table, in_constraint: false };
    let wanted = shadow::table(shadow, ["bigint", "bytea"], |counter| Sql.column_type(counter, role).native);
    let name = Sql.table(&shadow.name);
    let Some(found) = found else {
        return vec![
            shadow::create_table(&Sql, &wanted, &[]),
            format!("CREATE INDEX ON {name} (deleted) WHERE deleted = 1"),
            format!("COMMENT ON TABLE {name} IS {}", Sql.literal(&shadow::mark(shadow))),
        ];
    };
    let repair = |(column, exists): (&Column, bool)| {
        let (own, declaration) = (&column.name, shadow::declaration(column));
        match exists {
            true => format!(
                "ALTER TABLE {name} ALTER {own} TYPE {declaration} USING {own}::text::{}",
                column.native
            ),
            false => format!("ALTER TABLE {name} ADD {own} {declaration}"),
        }
    };
    shadow::outdated(&wanted, found).into_iter().map(repair).collect()
}

pub fn check(target: &PostgresTarget, shadows: &[Shadow]) -> Result<Vec<Finding>> {
    let (server, states, mut findings) = (&target.server, survey(target, shadows)?, Vec::new());
    server.check_schema_right(OWN_SCHEMA, "USAGE", &mut findings)?;
    if !states.iter().all(State::is_at_work) {
        server.check_schema_right(OWN_SCHEMA, "CREATE", &mut findings)?;
        let may_write = "SELECT coalesce((SELECT has_language_privilege(oid, 'USAGE') FROM pg_language WHERE lanname = 'plpgsql'), false)";
        if !server.session.value::<bool>(may_write, &[])? {
            let finding = Finding::error(
                "the account may not use PL/pgSQL, which shadow triggers need",
                "have a superuser allow it",
            );
            findings.push(finding.with_sql(format!("GRANT USAGE ON LANGUAGE plpgsql TO {}", server.role)));
        }
    }
    for (shadow, state) in shadows.iter().zip(&states) {
        let mut own = shadow::check(&Sql, shadow, shadows, &state.found);
        if own.is_empty() && state.found.table.is_some() {
            server.check_table_rights(
                &[&shadow.name],
                &["SELECT", "INSERT", "UPDATE", "DELETE"],
                &mut findings,
            )?;
        }
        for owner in state.strangers.iter().filter(|_| !state.repairs.is_empty() || !state.guards.is_empty())
        {
            let problem = format!("only its owner, {owner}, may give it triggers that always fire");
            let finding =
                Finding::error(problem, "make the account a member of that role, or the table's owner");
            own.push(finding.with_sql(format!("GRANT {owner} TO {}", server.role)));
        }
        own.extend(check_effects(target, &shadow.table)?);
        if let Some(column) = shadow::key_columns(shadow).find(|column| column.uncaptured) {
            let problem = format!("its key column {} is computed, and not captured", column.name);
            own.push(Finding::error(problem, "give it a key of plain columns"));
        }
        findings.extend(own.into_iter().map(|finding| finding.in_table(&shadow.table.name)));
    }
    Ok(findings)
}

/// A mesh judges foreign keys itself, and the other site has already run the triggers.
fn check_effects(target: &PostgresTarget, table: &Table) -> Result<Option<Finding>> {
    if target.as_replica {
        return Ok(None);
    }
    let effects = target
        .oid(&table.name)?
        .map(|oid| Effects::of(target, &[oid]))
        .transpose()?
        .and_then(|mut all| all.pop());
    let has_effects = effects
        .map_or(!table.foreign_keys.is_empty(), |Effects { triggers, parents, children }| {
            triggers.len() + parents.len() + children.len() > 0
        });
    let problem = "it has foreign keys or triggers, which the account cannot switch off for its own writes";
    Ok(has_effects.then(|| {
        Finding::error(problem, "have a superuser allow that").with_sql(replica_grant(&target.server))
    }))
}

pub fn install(target: &PostgresTarget, shadows: &[Shadow]) -> Result<()> {
    let session = &target.server.session;
    let states = survey(target, shadows)?;
    for (shadow, state) in shadows.iter().zip(&states) {
        if let Some(finding) = shadow::check(&Sql, shadow, shadows, &state.found).pop() {
            return Err(Error::new(ErrorKind::Setup, finding.problem)
                .with_fix(finding.fix)
                .in_table(&shadow.table.name));
        }
    }
    if !target.has_floor()? {
        target.alter(|| {
            if session.value("SELECT to_regnamespace($1) IS NULL", &[&OWN_SCHEMA])? {
                session.execute(&format!("CREATE SCHEMA {OWN_SCHEMA}"))?;
            }
            session.execute(&format!("CREATE SEQUENCE IF NOT EXISTS {} MINVALUE 0", floor()))
        })?;
    }
    for (shadow, State { repairs, guards, .. }) in shadows.iter().zip(states) {
        let statements = [repairs, guards].concat().join(";\n");
        if !statements.is_empty() {
            // Writers lock the table before its shadow, and so must this.
            let lock = format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", Sql.table(&shadow.table.name));
            let outcome = target.alter(|| session.execute(&format!("{lock}; {statements}")));
            outcome.map_err(|error| error.in_table(&shadow.table.name))?;
        }
    }
    Ok(())
}

pub fn remove(target: &PostgresTarget, tables: &[TableName]) -> Result<()> {
    let session = &target.server.session;
    for table in tables.iter().filter(|table| table.schema == OWN_SCHEMA) {
        let drop =
            format!("DROP FUNCTION IF EXISTS {0}() CASCADE; DROP TABLE IF EXISTS {0}", Sql.table(table));
        target.alter(|| session.execute(&drop)).map_err(|error| error.in_table(table))?;
    }
    target.alter(|| {
        let is_last = "SELECT to_regnamespace($1) IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class
            WHERE relnamespace = to_regnamespace($1) AND starts_with(obj_description(oid, 'pg_class'), $2))";
        if session.value(is_last, &[&OWN_SCHEMA, &MARK])? {
            session.execute(&format!("DROP SEQUENCE IF EXISTS {}; {}", floor(), drop_schema()))?;
        }
        Ok(())
    })
}
