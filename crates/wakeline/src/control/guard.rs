//! Who may ask what over the network.
//!
//! All data is under `/api`, and opens only to a token in a header. No browser adds that header by
//! itself, so another site cannot borrow a user's rights. The checks of `Origin` and `Host` keep such a
//! site from what is open on loopback too, also if it has its own name resolve to 127.0.0.1.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use axum_server::ConnectionShutdown;

use super::failure::Refusal;
use super::{TOKEN_VARIABLE, is_loopback, random_word};

/// Takes the token, and gives the cookie that opens the console's files.
const SESSION: &str = "/api/v1/session";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Rules {
    pub token: String,
    /// The cookie's value. Not the token, as a browser shows cookies to every port of a host.
    pub pass: String,
    pub is_loopback: bool,
    pub has_tls: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Area {
    Api,
    Monitoring,
    Pages,
}

pub async fn guard(State(rules): State<Arc<Rules>>, request: Request, next: Next) -> Response {
    let mut response = match rules.intercept(&request) {
        Some(response) => {
            // Whoever was refused must not keep one of the few connections.
            request.extensions().get().inspect(|it: &&ConnectionShutdown| it.graceful_shutdown());
            ([(header::CONNECTION, "close")], response).into_response()
        }
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .entry(HeaderName::from_static(name))
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

impl Rules {
    pub fn scheme(&self) -> &'static str {
        if self.has_tls { "https" } else { "http" }
    }

    /// `None` lets the request pass.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let area = match request.uri().path() {
            path if path.starts_with("/api/") => Area::Api,
            "/metrics" | "/healthz" | "/readyz" => Area::Monitoring,
            _ => Area::Pages,
        };
        if let Err(refusal) = self.check_site(request, area) {
            return Some(refusal.into_response());
        }
        let bearer = text(request, "authorization").and_then(|value| value.split_once(' '));
        let given =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token);
        if given.is_some_and(|given| is_equal(given, &self.token)) {
            let signs_in = request.method() == Method::POST && request.uri().path() == SESSION;
            return signs_in.then(|| {
                let cookie =
                    format!("{}={}; Path=/; Secure; HttpOnly; SameSite=Lax", cookie(request), self.pass);
                (StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]).into_response()
            });
        }
        if self.is_loopback && area != Area::Api || area == Area::Pages && self.has_pass(request) {
            return None;
        }
        let mut response = if area == Area::Pages {
            sign_in_page()
        } else {
            let cause = if given.is_some() { "the token is wrong" } else { "this needs the token" };
            let fix =
                format!("give the run's token: its {TOKEN_VARIABLE}, or the one in the link that it printed");
            Refusal::new(StatusCode::UNAUTHORIZED, cause, &fix).into_response()
        };
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        Some(response)
    }

    fn check_site(&self, request: &Request, area: Area) -> Result<(), Refusal> {
        let refuse = |cause, fix| Err(Refusal::new(StatusCode::FORBIDDEN, cause, fix));
        let host = host(request);
        // With TLS, the certificate says which names are this server's.
        let is_ours =
            |host: &&Authority| self.has_tls || url::Host::parse(host.host()).is_ok_and(is_loopback);
        let Some(host) = host.as_ref().filter(is_ours) else {
            return refuse("the request is for another host", "use localhost or 127.0.0.1 in the address");
        };
        let own_origin = format!("{}://{host}", self.scheme());
        let is_foreign = request.headers().get(header::ORIGIN).is_some_and(|origin| origin != &own_origin)
            || text(request, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
        let follows_link = request.method() == Method::GET
            && text(request, "sec-fetch-dest") == Some("document")
            && area != Area::Api;
        if is_foreign && !follows_link {
            return refuse(
                "the request comes from another site",
                "open the console at the run's own address",
            );
        }
        Ok(())
    }

    fn has_pass(&self, request: &Request) -> bool {
        let lines = request.headers().get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        cookies.any(|(name, value)| name == cookie(request) && is_equal(value, &self.pass))
    }
}

fn text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

/// HTTP/2 has it in the URI.
fn host(request: &Request) -> Option<Authority> {
    request.uri().authority().cloned().or_else(|| text(request, "host")?.parse().ok())
}

/// Each run on a host has a cookie of its own.
fn cookie(request: &Request) -> String {
    format!("__Host-wakeline-{}", host(request).and_then(|host| host.port_u16()).unwrap_or(443))
}

/// Without an early exit, the time taken does not tell how much was right.
fn is_equal(given: &str, secret: &str) -> bool {
    let differences = given.bytes().zip(secret.bytes()).fold(0, |any, (a, b)| any | a ^ b);
    given.len() == secret.len() && std::hint::black_box(differences) == 0
}

/// A browser cannot send the token for a page, so the refusal itself asks for it. It can load nothing else.
fn sign_in_page() -> Response {
    let nonce = random_word();
    let policy = POLICY.replacen("'self'", &format!("'nonce-{nonce}'"), 2);
    let page = Html(include_str!("sign_in.html").replace("NONCE", &nonce));
    (StatusCode::UNAUTHORIZED, [(header::CONTENT_SECURITY_POLICY, policy)], page).into_response()
}

#[test]
fn off_loopback_everything_needs_the_token_and_the_cookie_opens_only_pages() {
    let rules =
        Rules { token: "the-token".into(), pass: "the-pass".into(), is_loopback: false, has_tls: true };
    let ask = |method, path: &str, (name, value): (&str, &str)| {
        let request = Request::builder().method(method).uri(path).header("host", "db.example:7878");
        rules.intercept(&request.header(name, value).body(().into()).unwrap())
    };
    let token = ("authorization", "Bearer the-token");
    let session = ask("POST", SESSION, token).unwrap();
    let cookie = session.headers()[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    assert!(!cookie.contains("the-token"));
    for path in ["/", "/console/main.js", "/metrics", "/healthz", "/readyz", "/api/v1/summary"] {
        let status = |header| ask("GET", path, header).map(|refusal| refusal.status().as_u16());
        let is_page = path == "/" || path.starts_with("/console");
        assert_eq!(status(token), None);
        assert_eq!(status(("cookie", cookie)), (!is_page).then_some(401), "{path}");
        assert_eq!(status(("cookie", &cookie[..cookie.len() - 1])), Some(401));
        assert_eq!(status(("origin", "https://db.example:7878")), Some(401));
        assert_eq!(status(("origin", "https://db.example")), Some(403));
    }
}
