//! TLS and SASL in front of a broker that has neither, on loopback.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::num::NonZeroU32;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac, pbkdf2};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::{Authority, Kafka};

const METADATA: i16 = 3;
const FIND_COORDINATOR: i16 = 10;
const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const SASL_AUTHENTICATE: i16 = 36;
const UNSUPPORTED_VERSION: u8 = 35;
const AUTHENTICATION_FAILED: u8 = 58;

const USER: &str = "app";
const PASSWORD: &str = "s3cret@";
const SALT: &[u8] = b"salt";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// Its certificate names `localhost` only.
pub struct KafkaGate {
    pub port: u16,
}

impl KafkaGate {
    /// Clients prove who they are `by_certificate`, or else as `app` with the password `s3cret@`.
    pub fn open(kafka: &Kafka, authority: &Authority, by_certificate: bool) -> Self {
        let certificate = |pem: String| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let (provider, mut roots) =
            (Arc::new(rustls::crypto::ring::default_provider()), RootCertStore::empty());
        roots.add(certificate(authority.certificate())).unwrap();
        let clients = match by_certificate {
            true => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
            }
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (own, key) = authority.issue_for_localhost();
        let config = (ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap())
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate(own)], PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, broker) = (listener.local_addr().unwrap().port(), kafka.address.parse().unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let client = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                let login = Login { is_done: by_certificate, ..Login::default() };
                std::thread::spawn(move || {
                    serve(client, TcpStream::connect::<std::net::SocketAddr>(broker)?, port, login)
                });
            }
        });
        Self { port }
    }
}

fn receive(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn serve(
    mut client: impl Read + Write,
    mut broker: TcpStream,
    port: u16,
    mut login: Login,
) -> io::Result<()> {
    let address = |host: &[u8], port: u16| [host, &u32::from(port).to_be_bytes()].concat();
    let (behind, before) = (address(b"127.0.0.1", broker.peer_addr()?.port()), address(b"localhost", port));
    loop {
        let request = receive(&mut client)?;
        let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
        let (kind, id, body) = (short(0), &request[4..8], &request[10 + short(8).max(0) as usize..]);
        let mut forward = || broker.write_all(&counted(&request)).and_then(|()| receive(&mut broker));
        let response = match kind {
            API_VERSIONS if short(2) > 0 => [id, &[0, UNSUPPORTED_VERSION, 0, 0, 0, 0]].concat(),
            API_VERSIONS => {
                let mut response = forward()?;
                response[9] += 2;
                response.extend(
                    [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0].map(i16::to_be_bytes).as_flattened(),
                );
                response
            }
            SASL_HANDSHAKE => {
                login.mechanism = String::from_utf8_lossy(&body[2..]).into();
                [id, &[0, 0, 0, 0, 0, 1], body].concat()
            }
            SASL_AUTHENTICATE => match login.answer(&String::from_utf8_lossy(&body[4..])) {
                Some(answer) => [id, &[0, 0, 255, 255], &counted(answer.as_bytes())].concat(),
                None => [id, &[0, AUTHENTICATION_FAILED, 255, 255, 0, 0, 0, 0]].concat(),
            },
            _ if !login.is_done => return Ok(()),
            METADATA | FIND_COORDINATOR => {
                let mut response = forward()?;
                if let Some(at) = response.windows(behind.len()).position(|it| it == behind) {
                    response[at..][..before.len()].copy_from_slice(&before);
                }
                response
            }
            _ => forward()?,
        };
        client.write_all(&counted(&response)).and_then(|()| client.flush())?;
    }
}

#[derive(Default)]
struct Login {
    mechanism: String,
    /// SCRAM's first message from each side.
    greetings: Option<String>,
    is_done: bool,
}

impl Login {
    /// `None` refuses the client.
    fn answer(&mut self, message: &str) -> Option<String> {
        let (derivation, signing) = match &*self.mechanism {
            "SCRAM-SHA-256" => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            "SCRAM-SHA-512" => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
            _ => {
                self.is_done = message == format!("\0{USER}\0{PASSWORD}");
                return self.is_done.then(String::new);
            }
        };
        let Some(greetings) = &self.greetings else {
            let nonce = message.strip_prefix(&format!("n,,n={USER},r="))?;
            let answer = format!("r={nonce}gate,s={},i={ITERATIONS}", BASE64_STANDARD.encode(SALT));
            self.greetings = Some(format!("{},{answer}", &message[3..]));
            return Some(answer);
        };
        let (unproven, proof) = message.rsplit_once(",p=")?;
        let (said, mut salted) =
            (format!("{greetings},{unproven}"), vec![0; signing.digest_algorithm().output_len()]);
        pbkdf2::derive(derivation, ITERATIONS, SALT, PASSWORD.as_bytes(), &mut salted);
        let sign = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(signing, key), text.as_bytes()).as_ref().to_vec()
        };
        let key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(signing.digest_algorithm(), &key).as_ref(), &said);
        self.is_done =
            BASE64_STANDARD.decode(proof).ok()?.into_iter().eq(key.iter().zip(signature).map(|(a, b)| a ^ b));
        self.is_done
            .then(|| format!("v={}", BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &said))))
    }
}
