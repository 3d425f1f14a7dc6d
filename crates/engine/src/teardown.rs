//! Removing what Wakeline installed. Replicated tables and their rows stay.

use wakeline_core::{Error, ErrorKind, Result};

use crate::Project;
use crate::catalog::Catalog;
use crate::pause::PAUSES;
use crate::state::removed;
use crate::subscription::cutover::TURNS;
use crate::survey::find_name;

impl Project {
    /// With `tables`, only stops capturing those until the next run, which copies them again.
    /// Returns the statements, by server, that are left to someone with more rights.
    pub fn teardown(&self, tables: &[String]) -> Result<Vec<(String, String)>> {
        let state = self.state();
        let _ownership = state.0.exists().then(|| state.own()).transpose()?;
        self.refuse_beside_others()?;
        let catalog = if state.0.exists() { Catalog::open(&state)? } else { Catalog::preview(&state)? };
        let (mut left, mut unmatched, mut first_error) = (Vec::new(), tables.to_vec(), None);
        for server in self.sources() {
            // The source comes first, and does not wait for a target that is gone: it is the one at risk.
            let capture = self.capture_name(&server, &catalog).or_else(|_| self.new_capture_name(&server))?;
            let mut source = self.open_source(&server, &capture)?;
            let listed = source.list()?;
            let spellings: Vec<String> = listed
                .iter()
                .map(|table| table.name.relative_to(&source.identity().default_schema))
                .collect();
            let mut only = Vec::new();
            unmatched.retain(|name| {
                let found = find_name(name, spellings.iter().map(String::as_str));
                only.extend(
                    listed
                        .iter()
                        .zip(&spellings)
                        .filter(|(_, spelling)| Some(spelling.as_str()) == found)
                        .map(|(table, _)| table.name.clone()),
                );
                found.is_none()
            });
            let statements = source
                .teardown((!tables.is_empty()).then_some(&only))
                .map_err(|error| error.on_server(&server))?;
            left.extend(statements.into_iter().map(|statement| (server.clone(), statement)));
            if !tables.is_empty() {
                continue;
            }
            removed(&state.log(&server), std::fs::remove_dir_all(state.log(&server)))?;
            removed(&state.status(), std::fs::remove_file(state.status()))?;
            let failures: Vec<Error> = self
                .subscribers_of(&server)
                .iter()
                .filter_map(|subscriber| subscriber.teardown().err())
                .collect();
            catalog.forget_capture(&server)?;
            first_error = first_error.or(failures.into_iter().next());
        }
        for mesh in self.meshes().iter().filter(|_| tables.is_empty()) {
            let failures: Vec<Error> =
                mesh.servers().iter().filter_map(|it| mesh.uninstall(it).err()).collect();
            first_error = first_error.or(failures.into_iter().next());
        }
        for consumer in self.consumers().filter(|_| tables.is_empty()) {
            removed(&state.status(), std::fs::remove_file(state.status()))?;
            first_error = first_error.or(consumer.teardown().err());
        }
        if tables.is_empty() && first_error.is_none() {
            [PAUSES, TURNS].into_iter().try_for_each(|file| state.forget(file))?;
        }
        match (first_error, unmatched.first()) {
            (Some(error), _) => Err(error),
            (_, Some(name)) => {
                Err(Error::new(ErrorKind::Usage, format_args!("no source has a table {name}"))
                    .with_fix("see what `wakeline tables` lists"))
            }
            _ => Ok(left),
        }
    }
}
