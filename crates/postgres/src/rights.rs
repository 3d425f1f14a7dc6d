//! Findings for rights that the account lacks, each with its grant.

use std::collections::BTreeSet;

use wakeline_core::{Finding, Result, TableName};
use wakeline_sql::Dialect;

use crate::catalog::TABLE_OID;
use crate::database::Server;
use crate::dialect::Sql;

impl Server {
    /// The tables must exist.
    pub fn check_table_rights(
        &self,
        tables: &[&TableName],
        rights: &[&str],
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let answers = self.session.query_each(
            &format!(
                "SELECT ARRAY(SELECT r FROM unnest($3::text[]) r WHERE NOT has_table_privilege({TABLE_OID}, r)),
                        row_security_active({TABLE_OID})"
            ),
            &tables.iter().map(|table| [&table.schema as _, &table.name as _, &rights as _]).collect::<Vec<_>>(),
        )?;
        let schemas: BTreeSet<&String> = tables.iter().map(|table| &table.schema).collect();
        schemas.into_iter().try_for_each(|schema| self.check_schema_right(schema, "USAGE", findings))?;
        for (&table, row) in tables.iter().zip(answers.iter().flatten()) {
            let missing = row.get::<_, Vec<String>>(0).join(", ");
            if !missing.is_empty() {
                findings.push(self.lacks(&missing, &Sql.table(table)).in_table(table));
            }
            if row.get(1) {
                let finding = Finding::error(
                    "row-level security would hide rows from this account",
                    "let the account bypass it",
                );
                findings
                    .push(finding.in_table(table).with_sql(format!("ALTER ROLE {} BYPASSRLS", self.role)));
            }
        }
        Ok(())
    }

    /// A schema that does not exist needs the right to create it.
    pub fn check_schema_right(&self, schema: &str, right: &str, findings: &mut Vec<Finding>) -> Result<()> {
        let held: Option<bool> = self.session.value(
            "SELECT (SELECT has_schema_privilege(oid, $2) FROM pg_namespace WHERE nspname = $1::text::name)",
            &[&schema, &right],
        )?;
        let finding = match held {
            Some(false) => self.lacks(right, &format!("SCHEMA {}", Sql.quote(schema))),
            None if !self.may_create()? => {
                self.lacks("CREATE", &format!("DATABASE {}", Sql.quote(&self.identity.name)))
            }
            _ => return Ok(()),
        };
        if !findings.contains(&finding) {
            findings.push(finding);
        }
        Ok(())
    }

    /// Whether the account may create schemas and publications.
    pub fn may_create(&self) -> Result<bool> {
        self.session.value("SELECT has_database_privilege(current_database(), 'CREATE')", &[])
    }

    fn lacks(&self, rights: &str, object: &str) -> Finding {
        Finding::error(
            format!("account {} lacks {rights} on {object}", self.role),
            "have its owner grant that",
        )
        .with_sql(format!("GRANT {rights} ON {object} TO {}", self.role))
    }
}
