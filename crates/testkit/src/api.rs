//! A client of `wakeline run --listen`.

use std::sync::Mutex;

use reqwest::Method;
use reqwest::blocking::Client;
use reqwest::header::HeaderMap;

use crate::{Json, Process};

pub struct Api {
    /// As `http://127.0.0.1:PORT`.
    pub address: String,
    pub token: String,
    client: Client,
    heard: Mutex<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Api {
    /// Follows the link that a run on loopback prints when it has made up its token.
    #[track_caller]
    pub fn of(process: &mut Process) -> Self {
        let link = crate::wait::wait_for("the link", || {
            process.assert_running();
            let printed = process.stdout();
            Ok(printed
                .strip_prefix("console: ")
                .and_then(|it| it.split_once('\n'))
                .ok_or("none yet")?
                .0
                .to_owned())
        });
        let (address, token) = link.split_once("/#token=").expect("the link has no token");
        #[allow(deprecated, reason = "ring is what the program itself uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(crate::wait::PATIENCE);
        Self {
            address: address.into(),
            token: token.into(),
            client: client.build().unwrap(),
            heard: Mutex::default(),
        }
    }

    /// With just these headers, so without the token.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let request =
            self.client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.address));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = request.body(body.to_owned()).send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, body: response.text().unwrap() }
    }

    /// A route under `/api/v1`, with the token: a POST if there is a body.
    #[track_caller]
    pub fn ask(&self, route: &str, body: Option<&Json>) -> Reply {
        let bearer = format!("Bearer {}", self.token);
        let headers = [("authorization", &*bearer), ("content-type", "application/json")];
        let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
        let reply = self.request(method, &format!("/api/v1/{route}"), &headers, &body);
        self.heard.lock().unwrap().push_str(&reply.body);
        reply
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Json {
        self.ask(route, None).json(200)
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Json) -> Json {
        self.ask(route, Some(&body)).json(200)
    }

    /// Polls a route until its answer satisfies `holds`, and returns that.
    #[track_caller]
    pub fn wait_for(&self, route: &str, what: &str, holds: impl Fn(&Json) -> bool) -> Json {
        crate::wait::wait_for(what, || {
            let answer = self.get(route);
            if holds(&answer) { Ok(answer) } else { Err(answer.to_string()) }
        })
    }

    /// Every answer so far from under `/api/v1`.
    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Json {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}): {}", self.body))
    }

    /// Expects a failure with its cause and fix apart, and returns the cause.
    #[track_caller]
    pub fn refused(&self, status: u16) -> String {
        let failure = self.json(status);
        assert!(failure["fix"].is_string(), "no fix in {failure}");
        failure["error"].as_str().unwrap().into()
    }
}
