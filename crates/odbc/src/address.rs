//! Connection strings: `KEY=value;KEY={value}`, where `}}` stands for a brace within braces.

use std::fmt;

use wakeline_core::{Error, ErrorKind, Result};

/// The keys that say where a database is. Drivers name their secrets freely, so no other is ever shown.
const PLACE_KEYS: [&str; 13] = [
    "dsn",
    "driver",
    "database",
    "dbalias",
    "hostname",
    "host",
    "server",
    "servername",
    "system",
    "port",
    "uid",
    "user",
    "username",
];
/// Parts of the keys whose values are kept out of drivers' messages and out of models.
const SECRET_WORDS: [&str; 6] = ["pwd", "pass", "secret", "token", "key", "credential"];

/// Has no `Debug`, because it may hold a password.
pub struct Address {
    attributes: Vec<Attribute>,
}

struct Attribute {
    key: String,
    /// With its braces.
    written: String,
}

impl Attribute {
    fn value(&self) -> String {
        let braced = self.written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        braced.map_or_else(|| self.written.clone(), |inner| inner.replace("}}", "}"))
    }

    /// A value may hold settings of its own, as `pqopt={password=...}` does.
    fn is_secret(&self) -> bool {
        let inner = self.written.rsplit_once('=').map_or("", |(keys, _)| keys);
        let keys = format!("{} {inner}", self.key).to_lowercase();
        SECRET_WORDS.iter().any(|word| keys.contains(word))
    }
}

impl Address {
    /// Its errors quote nothing.
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = |cause: &str| {
            Error::new(ErrorKind::Usage, format_args!("the ODBC connection string {cause}"))
                .with_fix("write odbc:DSN=NAME;UID=USER;PWD=PASSWORD, with braces around a value that holds a semicolon")
        };
        let (mut attributes, mut rest) = (Vec::new(), text);
        while let start = rest.trim_start_matches([';', ' '])
            && !start.is_empty()
        {
            let pair = start.split_once('=').filter(|(key, _)| !key.contains(';'));
            let (key, value) = pair.ok_or_else(|| malformed("has a part that is not KEY=VALUE"))?;
            let length = match value.starts_with('{') {
                true => braced_length(value).ok_or_else(|| malformed("has a { without its }"))?,
                false => value.find(';').unwrap_or(value.len()),
            };
            attributes.push(Attribute { key: key.trim().into(), written: value[..length].into() });
            rest = value[length..].trim_start();
            if !rest.is_empty() && !rest.starts_with(';') {
                return Err(malformed("goes on after a } without a semicolon"));
            }
        }
        if attributes.is_empty() { Err(malformed("is empty")) } else { Ok(Self { attributes }) }
    }

    /// For the driver.
    pub fn whole(&self) -> String {
        self.join(|attribute| Some(attribute.written.clone()))
    }

    /// With `stand_in` for each secret.
    pub fn without_secrets(&self, stand_in: &str) -> String {
        self.join(|attribute| {
            Some(if attribute.is_secret() { stand_in.into() } else { attribute.written.clone() })
        })
    }

    /// Some drivers quote the connection string in their messages.
    pub fn conceal(&self, message: &str) -> String {
        let secrets = self.attributes.iter().filter(|attribute| attribute.is_secret());
        let spellings = secrets.flat_map(|secret| [secret.written.clone(), secret.value()]);
        spellings
            .filter(|secret| !secret.is_empty())
            .fold(message.into(), |text, secret| text.replace(&secret, "***"))
    }

    fn join(&self, value: impl Fn(&Attribute) -> Option<String>) -> String {
        let pairs = self.attributes.iter().filter_map(|it| Some(format!("{}={}", it.key, value(it)?)));
        pairs.collect::<Vec<_>>().join(";")
    }
}

fn braced_length(value: &str) -> Option<usize> {
    let mut end = 0;
    loop {
        end += value[end..].find('}')? + 1;
        if !value[end..].starts_with('}') {
            return Some(end);
        }
        end += 1;
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            |it: &Attribute| PLACE_KEYS.contains(&&*it.key.to_lowercase()).then(|| it.written.clone());
        write!(f, "odbc:{}", self.join(shown))
    }
}

#[test]
fn no_secret_is_shown_however_it_is_written() {
    let text = "Driver={IBM DB2};Database=SHOP; uid=app;Pwd={a;DSN=}}b};AccessToken=t0k;Novel=n0v";
    let address = Address::parse(text).unwrap();
    assert_eq!(address.whole(), text.replace("; ", ";"));
    assert_eq!(address.to_string(), "odbc:Driver={IBM DB2};Database=SHOP;uid=app");
    assert!(address.without_secrets("${P}").contains("Pwd=${P};AccessToken=${P};"));
    assert_eq!(address.conceal("bad a;DSN=}b or {a;DSN=}}b} or t0k"), "bad *** or *** or ***");
    assert_eq!(Address::parse("DSN=x;AccountKey=k3y").unwrap().conceal("bad k3y"), "bad ***");
    for text in ["", "PWD={hunter2", "DSN=x;hunter2", "PWD=a;hunter2;DSN=x", "PWD={a}hunter2"] {
        assert!(!Address::parse(text).err().unwrap().to_string().contains("hunter2"));
    }
}
