//! Reading a request. A word that is not known is refused: left out, it would choose everything.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::failure::Refusal;
use super::page::Paging;

pub struct Body<T>(pub T);

impl<S: Sync + Send, T: Serialize + DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let Json(given) = Json::<Value>::from_request(request, state).await?;
        let malformed = |cause: String| Refusal::malformed(StatusCode::BAD_REQUEST, &cause);
        let body = T::deserialize(&given)
            .map_err(|error| malformed(format!("the request is malformed: {error}")))?;
        // Serde cannot refuse unknown fields beside flattened ones.
        match stray_field(&given, &serde_json::to_value(&body).expect("a request is plain data")) {
            Some(field) => Err(malformed(format!("the request has the unknown field {field}"))),
            None => Ok(Self(body)),
        }
    }
}

fn stray_field<'a>(given: &'a Value, understood: &Value) -> Option<&'a str> {
    given.as_object()?.iter().find_map(|(name, value)| match understood.get(name) {
        Some(understood) => stray_field(value, understood),
        None => Some(name.as_str()),
    })
}

/// The query of a list: the page, and the list's own parameters.
pub struct Listing<F>(pub Paging, pub F);

impl<S: Sync, F: DeserializeOwned> FromRequestParts<S> for Listing<F> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let is_paging = |pair: &&str| matches!(pair.split('=').next(), Some("offset" | "limit" | "q"));
        let (paging, own): (Vec<_>, Vec<_>) = pairs.partition(is_paging);
        let uri =
            |pairs: Vec<&str>| Uri::try_from(format!("/?{}", pairs.join("&"))).expect("it was part of a URI");
        Ok(Self(Query::try_from_uri(&uri(paging))?.0, Query::try_from_uri(&uri(own))?.0))
    }
}
