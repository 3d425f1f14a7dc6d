//! What connectors to database servers share: URLs, sockets, TLS, and waiting that a stop ends.

mod driver;
mod roll;
mod socket;
mod tls;
mod url;

pub use driver::Driver;
pub use roll::{Badge, Roll};
pub use socket::{Stream, connect_tcp, connect_unix, lost, unreachable, within_timeout};
pub use tls::{TlsFiles, TlsMode, TlsSetup, TlsWords};
pub use url::{number, url_parameters};
