//! The routes that docs/api.md describes.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use serde_json::{Value, json};
use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::{JobReply, Order};

use super::desk::{Desk, Scene};
use super::draft::{Draft, Wish};
use super::failure::{Answer, Refusal};
use super::lists::{
    Available, CollisionOrder, CollisionReport, Collisions, Files, List, Quarantine, Registrations,
};
use super::page::Page;
use super::request::{Body, Listing};
use super::watch::{Excerpt, NoFilter, ProcessState, TableFilter, Watch, metrics};
use super::{JOB_COMMANDS, JobOrder, ORDERS, STATUS};

const LARGEST_BODY: usize = 2 << 20;

/// What the servers of one process share, from one model to the next.
#[derive(Default)]
pub struct Hub {
    pub watch: Mutex<Watch>,
    pub desk: Desk,
    model_file: Option<PathBuf>,
}

type Shared = State<Arc<Hub>>;

impl Hub {
    pub fn new(model_file: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { model_file, ..Self::default() })
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Scene<'_>) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        self.desk.work(work).await.map(Json)
    }
}

pub fn routes(hub: &Arc<Hub>, pages: Router) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .route("/api/v1/summary", get(summary))
        .route("/api/v1/history", get(history))
        .route("/api/v1/tables", get(tables))
        .route("/api/v1/errors", get(errors))
        .route(STATUS, get(status))
        .route(Registrations::ROUTE, get(list::<Registrations>))
        .route(Files::ROUTE, get(list::<Files>))
        .route(Collisions::ROUTE, get(list::<Collisions>).post(review))
        .route(Quarantine::ROUTE, get(list::<Quarantine>))
        .route(Available::ROUTE, get(list::<Available>))
        .route(ORDERS, post(order))
        .route(JOB_COMMANDS, post(command_job))
        .route("/api/v1/draft", post(draft))
        .with_state(hub.clone())
        .merge(pages)
        .method_not_allowed_fallback(async || {
            Refusal::malformed(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .fallback(async || Refusal::malformed(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

/// Open on loopback, so it names nothing.
fn verdict(is_well: bool, state: ProcessState) -> Response {
    let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({ "ok": is_well, "state": state }))).into_response()
}

async fn health(hub: Shared) -> Response {
    let watch = hub.watch.lock();
    verdict(!watch.hangs(), watch.summary().state)
}

async fn readiness(hub: Shared) -> Response {
    let watch = hub.watch.lock();
    verdict(!watch.hangs() && watch.summary().is_ready(), watch.summary().state)
}

async fn scrape(hub: Shared) -> Response {
    let summary = hub.watch.lock().summary();
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], metrics(summary)).into_response()
}

async fn summary(hub: Shared) -> Response {
    let summary = hub.watch.lock().summary();
    Json(summary).into_response()
}

async fn status(hub: Shared) -> Result<Response, Refusal> {
    let status = hub.watch.lock().status();
    let status =
        status.ok_or_else(|| Refusal::not_now("the process is starting", "try again in a moment"))?;
    Ok(Json(status).into_response())
}

async fn history(hub: Shared, query: Result<Query<Excerpt>, QueryRejection>) -> Result<Response, Refusal> {
    let charts = hub.watch.lock().history.excerpt(&query?.0);
    Ok(Json(charts).into_response())
}

async fn tables(hub: Shared, Listing(paging, filter): Listing<TableFilter>) -> Response {
    let page = hub.watch.lock().tables(&filter, &paging);
    Json(page).into_response()
}

async fn errors(hub: Shared, Listing(paging, NoFilter {}): Listing<NoFilter>) -> Response {
    let page = hub.watch.lock().incidents.page(&paging);
    Json(page).into_response()
}

async fn list<L: List>(hub: Shared, Listing(paging, list): Listing<L>) -> Answer<Page<L::Item>> {
    hub.work(move |scene| list.page(&paging, scene)).await
}

async fn order(hub: Shared, Body(order): Body<Order>) -> Answer<Value> {
    hub.work(move |scene| scene.project.carry_out(&order, scene.venue, scene.cancel)).await
}

async fn command_job(hub: Shared, Body(order): Body<JobOrder>) -> Answer<JobReply> {
    hub.work(move |scene| scene.project.control.command(order.service.as_deref(), order.command)).await
}

async fn review(hub: Shared, Body(order): Body<CollisionOrder>) -> Answer<CollisionReport> {
    hub.work(move |scene| order.carry_out(scene.project)).await
}

async fn draft(hub: Shared, Body(wish): Body<Wish>) -> Answer<Draft> {
    let file = hub.model_file.clone().ok_or_else(|| {
        Error::new(ErrorKind::Usage, "the process has no model file")
            .with_fix("write one with `wakeline init`")
    })?;
    hub.work(move |scene| wish.draft(&file, scene.cancel)).await
}
