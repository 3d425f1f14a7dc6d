//! What a source and a target have in common: a connection, and the reading done through it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::contract::Identity;
use wakeline_core::{Error, ErrorKind, Result, Stop, TableName};

use crate::catalog::{self, Described};
use crate::connection::{Address, Session};

pub struct Server {
    pub address: Arc<Address>,
    pub session: Session,
    pub identity: Identity,
    /// The account, quoted for a `GRANT`.
    pub role: String,
    /// The name of a source's slot and publication; empty on a target.
    pub capture: String,
    described: RefCell<HashMap<TableName, Arc<Described>>>,
}

impl Server {
    pub fn open(address: &Arc<Address>, capture: &str, stop: &Stop) -> Result<Self> {
        let session = Session::open(address, stop)?;
        let identity = catalog::identity(&session)?;
        let role = session.value("SELECT pg_catalog.quote_ident(current_user)", &[])?;
        Ok(Self {
            address: address.clone(),
            session,
            identity,
            role,
            capture: capture.into(),
            described: RefCell::default(),
        })
    }

    pub fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Arc<Described>>>> {
        let found = catalog::describe(&self.session, names, &self.capture)?;
        let found: Vec<_> = found.into_iter().map(|described| described.map(Arc::new)).collect();
        self.described
            .borrow_mut()
            .extend(found.iter().flatten().map(|it| (it.table.name.clone(), it.clone())));
        Ok(found)
    }

    /// The tables as this connection last described them.
    pub fn described(&self, names: &[&TableName]) -> Result<Vec<Arc<Described>>> {
        let is_new = |name: &&TableName| !self.described.borrow().contains_key(*name);
        let new: Vec<TableName> = names.iter().copied().filter(is_new).cloned().collect();
        if !new.is_empty() {
            self.describe(&new)?;
        }
        let (known, gone) =
            (self.described.borrow(), || Error::new(ErrorKind::Transient, "the table has just been dropped"));
        names.iter().map(|&name| known.get(name).cloned().ok_or_else(|| gone().in_table(name))).collect()
    }
}

/// Implements the `Database` contract for a type with a field `server`.
macro_rules! database_through_server {
    ($type:ty) => {
        impl wakeline_core::contract::Database for $type {
            fn identity(&self) -> &wakeline_core::contract::Identity {
                &self.server.identity
            }

            fn list(&mut self) -> Result<Vec<wakeline_core::contract::ListedTable>> {
                $crate::catalog::list(&self.server.session)
            }

            fn describe(&mut self, names: &[TableName]) -> Result<Vec<Option<wakeline_core::Table>>> {
                Ok(self.server.describe(names)?.into_iter().map(|found| Some(found?.table.clone())).collect())
            }

            fn view(&mut self) -> Result<Box<dyn wakeline_core::contract::Snapshot>> {
                let Server { address, session, .. } = &self.server;
                Ok(Box::new($crate::snapshot::PostgresSnapshot::open(address, session.stop(), None)?))
            }
        }
    };
}

pub(crate) use database_through_server;
