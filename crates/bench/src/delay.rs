//! A loopback proxy that delays all bytes, as a long line does.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

const PIECE_BYTES: usize = 64 << 10;
/// Stands for TCP's window.
const MOST_PIECES: usize = 1024;

/// Returns a port that leads to `server_port` for as long as this program runs.
pub fn line_to(server_port: u16, round_trip: Duration) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else { continue };
            let _ = carry(&client, &server, round_trip / 2).and(carry(&server, &client, round_trip / 2));
        }
    });
    port
}

fn carry(from: &TcpStream, to: &TcpStream, delay: Duration) -> io::Result<()> {
    let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
    to.set_nodelay(true)?;
    let (send, pieces) = sync_channel(MOST_PIECES);
    thread::spawn(move || {
        let mut buffer = vec![0; PIECE_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && send.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = pieces.iter().try_for_each(|(due, piece)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
    Ok(())
}

#[test]
fn an_echo_comes_back_whole_and_no_sooner_than_the_round_trip() {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let round_trip = Duration::from_millis(30);
    let port = line_to(server.local_addr().unwrap().port(), round_trip);
    thread::spawn(move || {
        let (socket, _) = server.accept().unwrap();
        io::copy(&mut &socket, &mut &socket)
    });
    let (mut client, start) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), Instant::now());
    client.write_all(b"ping").unwrap();
    let mut answer = [0; 4];
    client.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"ping");
    assert!(start.elapsed() >= round_trip);
}
