//! Serving the routes, on a thread of their own.

use std::fs::{DirBuilder, Permissions};
use std::future::{Ready, ready};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use axum_server::accept::Accept;
use axum_server::tls_rustls::RustlsAcceptor;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, oneshot};
use wakeline_core::{Error, ErrorKind, Result};

use super::guard::guard;
use super::routes::routes;
use super::{GRACE, Hub, Remote, SOCKET_FOLDER, runtime, socket_path};

const MOST_CONNECTIONS: usize = 256;
/// How long a connection may go without a request. Idle and dead ones would otherwise keep health checks out.
const LONGEST_IDLING: Duration = Duration::from_secs(10);

/// Turns connections away before they take the file descriptors that the flows need.
#[derive(Clone)]
struct Door(Arc<Semaphore>);

impl Accept<TcpStream, Router> for Door {
    type Stream = TcpStream;
    type Service = Router;
    type Future = Ready<io::Result<(TcpStream, Router)>>;

    fn accept(&self, stream: TcpStream, routes: Router) -> Self::Future {
        let Ok(ticket) = self.0.clone().try_acquire_owned().map(Arc::new) else {
            return ready(Err(io::Error::other("too many connections")));
        };
        ready(stream.set_nodelay(true).map(|()| (stream, routes.layer(Extension(ticket)))))
    }
}

/// Serves until it is dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Server {
    pub fn on_network(hub: &Arc<Hub>, Remote { listener, tls, rules }: Remote) -> Result<Self> {
        let guarded = routes(hub, crate::console::routes()).layer(from_fn_with_state(Arc::new(rules), guard));
        let (service, handle) = (guarded.into_make_service(), axum_server::Handle::new());
        let (ending, door) = (handle.clone(), Door(Arc::new(Semaphore::new(MOST_CONNECTIONS))));
        let serve = async move {
            let mut server =
                axum_server::from_tcp(listener)?.handle(handle).first_request_timeout(LONGEST_IDLING);
            server.http_builder().http1().header_read_timeout(LONGEST_IDLING);
            server.http_builder().http2().keep_alive_interval(LONGEST_IDLING);
            match tls {
                Some(tls) => server.acceptor(RustlsAcceptor::new(tls).acceptor(door)).serve(service).await,
                None => server.acceptor(door).serve(service).await,
            }
        };
        Ok(Self::start(runtime()?, serve, move || ending.graceful_shutdown(None)))
    }

    /// The caller must own the state folder.
    pub fn in_state_folder(hub: &Arc<Hub>, state: &Path) -> Result<Self> {
        let runtime = runtime()?;
        let socket = bind_socket(&runtime, state).map_err(|error| {
            let cause = format!("cannot make the socket for commands in {}: {error}", state.display());
            Error::new(ErrorKind::Setup, cause)
                .with_fix("give the state folder room, and keep it on a local file system")
        })?;
        let (end, ended) = oneshot::channel::<()>();
        let serve =
            axum::serve(socket, routes(hub, Router::new())).with_graceful_shutdown(async { _ = ended.await });
        Ok(Self::start(runtime, serve.into_future(), move || drop(end)))
    }

    /// After `wind_down`, `serve` gets a moment for the answers that are on their way.
    fn start(
        runtime: Runtime,
        serve: impl Future<Output = io::Result<()>> + Send + 'static,
        wind_down: impl FnOnce() + Send + 'static,
    ) -> Self {
        let (end, ended) = oneshot::channel();
        let serving = runtime.spawn(async {
            serve.await.unwrap_or_else(|error| tracing::error!("commands are no longer served: {error}"));
        });
        let wait = async move {
            let _ = ended.await;
            wind_down();
            let _ = tokio::time::timeout(GRACE, serving).await;
        };
        Self(Some((end, std::thread::spawn(move || runtime.block_on(wait)))))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.0.take() {
            drop(end);
            drop(thread.join());
        }
    }
}

/// The socket has a private folder of its own, since the state folder may be one that the user made.
fn bind_socket(runtime: &Runtime, state: &Path) -> io::Result<tokio::net::UnixListener> {
    let (folder, _context) = (state.join(SOCKET_FOLDER), runtime.enter());
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    DirBuilder::new().mode(0o700).create(folder)?;
    let (path, _folder) = socket_path(state)?;
    let listener = tokio::net::UnixListener::bind(&path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
}
