//! The web console's files, which are built into the program as they are written.

use axum::http::header;
use axum::{Router, routing};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../console/src/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "activity.js",
    "api.js",
    "comparisons.js",
    "format.js",
    "history.js",
    "index.html",
    "live.js",
    "logo.svg",
    "main.js",
    "mapping/draft.js",
    "mapping/editor.js",
    "mapping/result.js",
    "pages/charts.js",
    "pages/collisions.js",
    "pages/errors.js",
    "pages/files.js",
    "pages/mapping.js",
    "pages/overview.js",
    "pages/quarantine.js",
    "pages/registrations.js",
    "pages/subscriber.js",
    "pages/tables.js",
    "pages/unlock.js",
    "pages/verify.js",
    "resource.js",
    "route.js",
    "shell.js",
    "styles/base.css",
    "styles/charts.css",
    "styles/content.css",
    "styles/controls.css",
    "styles/mapping.css",
    "styles/shell.css",
    "styles/topology.css",
    "theme.js",
    "topology/layout.js",
    "topology/picture.js",
    "ui/chart.js",
    "ui/confirm.js",
    "ui/controls.js",
    "ui/flow-parts.js",
    "ui/icons.js",
    "ui/listing.js",
    "ui/parts.js",
    "ui/remote-list.js",
    "ui/table.js",
    "view.js",
];

/// They hold no data, so they need no token.
pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, text)| {
        let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
        routes.route(&path, routing::get(([(header::CONTENT_TYPE, media_type(name))], text)))
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
