//! What every client shares: noticing why it cannot reach the cluster, and waiting that a stop ends.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::error::{classify, failure};

/// How long a cluster may give no answer before that counts as a fault.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// librdkafka tries again for ever, and tells only its context why. It does so only while it is polled.
#[derive(Default)]
pub struct Witness(Mutex<Option<Error>>);

impl Witness {
    /// Fails after a fault that trying again will not mend, such as a wrong password.
    pub fn check(&self) -> Result<()> {
        self.0.lock().clone().filter(|error| error.kind() != ErrorKind::Transient).map_or(Ok(()), Err)
    }

    /// The last fault that was seen, which says more than a timeout does.
    pub fn last(&self) -> Option<Error> {
        self.0.lock().clone()
    }

    /// The error for a cluster that has not answered in time.
    pub fn silence(&self) -> Error {
        self.last().unwrap_or_else(|| Error::new(ErrorKind::Transient, "Kafka does not answer"))
    }
}

impl ClientContext for Witness {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            None | Some(Code::PartitionEOF | Code::AllBrokersDown) => {}
            Some(code) if self.check().is_ok() => *self.0.lock() = Some(classify(code, reason)),
            Some(_) => {}
        }
    }
}

impl ConsumerContext for Witness {}

/// Makes a request, which cannot be interrupted, with ever longer timeouts until it is answered.
/// `listen` must poll the client.
pub fn ask<T>(
    (witness, stop): (&Witness, &Stop),
    listen: impl Fn(),
    mut request: impl FnMut(Duration) -> KafkaResult<T>,
) -> Result<T> {
    let (start, mut timeout) = (Instant::now(), Duration::from_millis(500));
    loop {
        let error = match request(timeout) {
            Ok(answer) => return Ok(answer),
            Err(error) => failure(&error),
        };
        listen();
        witness.check()?;
        if error.kind() != ErrorKind::Transient {
            return Err(error);
        } else if start.elapsed() > if witness.last().is_some() { PATIENCE / 30 } else { PATIENCE / 3 } {
            return Err(witness.last().unwrap_or(error));
        }
        stop.sleep(Duration::from_millis(20))?;
        timeout = (timeout * 2).min(PATIENCE / 10);
    }
}

/// Waits for an administrative request, which has a timeout of its own.
pub fn complete<T>(stop: &Stop, request: impl Future<Output = T>) -> Result<T> {
    let mut request = pin!(request);
    loop {
        match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => return Ok(answer),
            Poll::Pending => stop.sleep(Duration::from_millis(2))?,
        }
    }
}
