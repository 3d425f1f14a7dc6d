//! Closed condense files.

use serde::{Deserialize, Serialize};
use wakeline_condense::{FileEntry, Token};
use wakeline_core::{CondenseOption, Result};
use wakeline_engine::{Job, Project, Venue};

use super::{List, Page, Paging, Scene};
use crate::output;

const SETS_AT_ONCE: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub job: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ClosedFile {
    pub job: String,
    pub set: u64,
    pub path: String,
    registration: String,
    version: u32,
    pub tag: String,
    pub condense: CondenseOption,
    pub records: u64,
    pub bytes: u64,
    first_token: Token,
    last_token: Token,
    first_time: String,
    last_time: String,
    pub closed_at: String,
    gap: Option<String>,
}

/// The job that `service` names, or else all, of which there must be some.
pub fn chosen_jobs<'a>(project: &'a Project, service: Option<&str>) -> Result<Vec<Job<'a>>> {
    let only = (service.is_some() || project.model.jobs.is_empty()).then(|| project.control.job(service));
    let only = only.transpose()?;
    Ok(project.jobs().filter(|job| only.is_none_or(|name| name == job.name)).collect())
}

impl List for Files {
    const ROUTE: &str = "/api/v1/files";
    type Item = ClosedFile;

    /// A catalog may hold years of sets, so it is read backwards, and no further than the page.
    fn page(&self, paging: &Paging, scene: &Scene<'_>) -> Result<Page<ClosedFile>> {
        if scene.venue == Venue::Running && scene.project.model.jobs.is_empty() {
            return Ok(paging.cut([]));
        }
        let (search, mut found, mut items) = (paging.search(), 0, Vec::new());
        for job in chosen_jobs(scene.project, self.job.as_deref())? {
            let catalog = job.catalog()?;
            for last in (catalog.progress.expired + 1..=catalog.progress.set).rev().step_by(SETS_AT_ONCE) {
                scene.cancel.check()?;
                let sets = catalog.sets((last + 1).saturating_sub(SETS_AT_ONCE as u64)).take(SETS_AT_ONCE);
                let sets = sets.collect::<Result<Vec<_>>>()?;
                for set in sets.into_iter().rev().filter(|set| set.progress.set <= last) {
                    for file in
                        set.files.into_iter().filter(|it| search(&[&it.registration, &it.tag, &it.name]))
                    {
                        if found == paging.end() {
                            return Ok(Page { total: None, more: true, items });
                        } else if found >= paging.offset {
                            let path = format!("{}/{}", catalog.store.location, file.path());
                            items.push(describe(
                                job.name,
                                set.progress.set,
                                output::time(set.closed_at),
                                path,
                                file,
                            ));
                        }
                        found += 1;
                    }
                }
            }
        }
        Ok(Page { total: Some(found), more: false, items })
    }
}

fn describe(job: &str, set: u64, closed_at: String, path: String, file: FileEntry) -> ClosedFile {
    let FileEntry {
        registration, version, tag, condense, records, bytes, first_token, last_token, gap, ..
    } = file;
    let [first_time, last_time] = [file.first_time, file.last_time].map(output::time);
    ClosedFile {
        job: job.into(),
        set,
        path,
        registration,
        version,
        tag,
        condense,
        records,
        bytes,
        first_token,
        last_token,
        first_time,
        last_time,
        closed_at,
        gap,
    }
}
