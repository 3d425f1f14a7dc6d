//! librdkafka's errors, by what a caller may do about them.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wakeline_core::{Error, ErrorKind};

pub fn failure(error: &KafkaError) -> Error {
    match error {
        // Its own text would quote the value, which may be a password.
        KafkaError::ClientConfig(_, _, setting, _) => {
            Error::new(ErrorKind::Setup, format_args!("Kafka's client does not take this {setting}"))
                .with_fix("correct the URL")
        }
        KafkaError::ClientCreation(cause) => {
            Error::new(ErrorKind::Setup, format_args!("Kafka's client cannot start: {cause}"))
                .with_fix("correct the URL, or the files that it names")
        }
        KafkaError::AdminOp(code) | KafkaError::MessageConsumptionFatal(code) => classify(*code, ""),
        other => match other.rdkafka_error_code() {
            Some(code) => classify(code, ""),
            None => Error::new(ErrorKind::Transient, other),
        },
    }
}

/// `detail` is the client's own account, if it gave one.
pub fn classify(code: Code, detail: &str) -> Error {
    let cause = if detail.is_empty() { code.to_string() } else { detail.into() };
    // A connection that breaks during a handshake gets the handshake's code.
    let has_broken = ["Disconnected", "transport failure", "Timed out", "unexpected eof", "reset by peer"]
        .iter()
        .any(|words| detail.contains(words));
    let is_handshake = matches!(code, Code::Authentication | Code::SSL);
    let (kind, fix) = match if is_handshake && has_broken { Code::BrokerTransportFailure } else { code } {
        Code::Authentication
        | Code::SaslAuthenticationFailed
        | Code::UnsupportedSASLMechanism
        | Code::IllegalSASLState => (ErrorKind::Setup, "correct the URL's user, password or sasl"),
        Code::SSL => (
            ErrorKind::Setup,
            "name the root of the broker's certificate with sslrootcert, and use the host name in that \
             certificate; for a broker without TLS, write sslmode=disable",
        ),
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed => {
            (ErrorKind::Setup, "grant the account the rights that docs/kafka.md lists")
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            (ErrorKind::Data, "raise the topic's max.message.bytes, or exclude the long column in a map")
        }
        Code::InvalidRecord | Code::InvalidTimestamp => {
            (ErrorKind::Data, "see the broker's log; a compacted topic takes no message without a key")
        }
        Code::InvalidTopic => (
            ErrorKind::Setup,
            "see whether another topic's name differs from it only in . and _; choose another prefix, or `to` in a map",
        ),
        Code::InvalidPartitions
        | Code::InvalidReplicationFactor
        | Code::InvalidConfig
        | Code::PolicyViolation => {
            (ErrorKind::Setup, "change partitions or replication_factor, or create the topic yourself")
        }
        Code::UnsupportedFeature
        | Code::UnsupportedVersion
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType
        | Code::InvalidRequiredAcks => {
            (ErrorKind::Setup, "use a broker that speaks Kafka 2.4's protocol or later")
        }
        Code::BrokerTransportFailure | Code::Resolve => (
            ErrorKind::Transient,
            "see that the broker runs at that address, and that sslmode and sasl suit its listener",
        ),
        _ => return Error::new(ErrorKind::Transient, format_args!("Kafka: {cause}")),
    };
    Error::new(kind, format_args!("Kafka: {cause}")).with_fix(fix)
}
