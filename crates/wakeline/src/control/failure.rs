//! How a request fails: always with a status, a cause and a fix.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind};

const SEE_MANUAL: &str = "see docs/api.md";

pub type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    pub fix: Option<String>,
}

pub struct Refusal(StatusCode, Failure);

impl Refusal {
    pub fn new(status: StatusCode, cause: &str, fix: &str) -> Self {
        Self(status, Failure { error: cause.into(), fix: Some(fix.into()) })
    }

    pub fn malformed(status: StatusCode, cause: &str) -> Self {
        Self::new(status, cause, SEE_MANUAL)
    }

    pub fn not_now(cause: &str, fix: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause, fix)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Self(status, Failure { error: error.problem(), fix: error.fix().map(String::from) })
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self::malformed(rejection.status(), &rejection.body_text())
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::malformed(rejection.status(), &rejection.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
