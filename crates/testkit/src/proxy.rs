//! A loopback TCP proxy whose connections can be cut, or made to lose their packets.

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::{io, thread};

use socket2::{SockFilter, SockRef};

/// The socket filter `ret #0`. The kernel then answers nothing on that one socket, not even a keepalive.
const DROP_ALL: [SockFilter; 1] = [SockFilter::new(0x06, 0, 0, 0)];

#[derive(Clone, Copy, Debug)]
pub enum End {
    Client,
    Server,
}

pub struct Proxy {
    port: u16,
    server_port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    down: bool,
    dropped: bool,
    links: Vec<Weak<Link>>,
}

/// One connection. It lasts as long as a thread forwards in it.
struct Link {
    /// By [`End`].
    sockets: [TcpStream; 2],
    is_stranded: AtomicBool,
}

impl Link {
    fn close(&self) {
        self.sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Proxy {
    /// Forwards to a port on loopback.
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), server_port, state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.dropped {
                    return;
                }
                if !state.down {
                    state.links.retain(|link| link.strong_count() > 0);
                    state.links.extend(forward(client, server_port));
                }
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `url`, changed to lead through this proxy.
    pub fn url(&self, url: &str) -> String {
        let direct = format!(":{}/", self.server_port);
        assert!(url.contains(&direct), "{url} is not behind this proxy");
        url.replace(&direct, &format!(":{}/", self.port))
    }

    /// Breaks the connections that are open now.
    pub fn cut(&self) {
        self.links().for_each(|link| link.close());
    }

    /// Leaves the open connections half open: `end` hears no more of them, and the other sees them closed.
    pub fn strand(&self, end: End) {
        for link in self.links().filter(|link| !link.is_stranded.swap(true, Ordering::SeqCst)) {
            SockRef::from(&link.sockets[end as usize]).attach_filter(&DROP_ALL).unwrap();
            let _ = link.sockets[1 - end as usize].shutdown(Shutdown::Both);
        }
    }

    /// The open connections lose all packets for as long as `meanwhile` takes.
    pub fn lose_packets(&self, meanwhile: impl FnOnce()) {
        let links: Vec<_> = self.links().filter(|link| !link.is_stranded.load(Ordering::SeqCst)).collect();
        let sockets = || links.iter().flat_map(|link| &link.sockets).map(SockRef::from);
        sockets().for_each(|socket| socket.attach_filter(&DROP_ALL).unwrap());
        meanwhile();
        sockets().for_each(|socket| socket.detach_filter().unwrap());
    }

    fn links(&self) -> impl Iterator<Item = Arc<Link>> {
        self.state.lock().unwrap().links.clone().into_iter().filter_map(|link| link.upgrade())
    }

    /// Breaks the open connections, and every new one until [`Self::come_up`].
    pub fn go_down(&self) {
        self.state.lock().unwrap().down = true;
        self.cut();
    }

    pub fn come_up(&self) {
        self.state.lock().unwrap().down = false;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().dropped = true;
        self.cut();
        // Wakes the listening thread.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn forward(client: TcpStream, server_port: u16) -> io::Result<Weak<Link>> {
    let sockets = [client, TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?];
    sockets.iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let link = Arc::new(Link { sockets, is_stranded: false.into() });
    for (from, link) in [(0, link.clone()), (1, link.clone())] {
        thread::spawn(move || {
            let _ = io::copy(&mut &link.sockets[from], &mut &link.sockets[1 - from]);
            if link.is_stranded.load(Ordering::SeqCst) {
                // Keeps the stranded socket open until it is cut.
                let _ = io::copy(&mut &link.sockets[from], &mut io::sink());
            } else {
                let _ = link.sockets[1 - from].shutdown(Shutdown::Both);
            }
        });
    }
    Ok(Arc::downgrade(&link))
}
