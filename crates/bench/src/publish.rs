//! Publishing a backlog to Kafka, beside `tail` and beside a producer that has its messages ready.

use std::time::{Duration, Instant};

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use wakeline_testkit::{Kafka, KafkaMessage, Wakeline};

use crate::contender::{Contender, Side};
use crate::report::{Goal, Report};
use crate::rig::{Rig, Turn};
use crate::throughput::{Race, build_backlog};
use crate::workload::Workload;

const FORMS: [(&str, &str, bool); 2] =
    [("publish", "bare producer", true), ("publish, no schemas", "bare producer, no schemas", false)];
/// The bare producer sends so many of the last messages again and again. They fill several batches.
const SAMPLE: usize = 20_000;

pub fn measure(rig: &Rig, report: &mut Report) {
    let scale = rig.options.scale;
    for (name, workload) in
        [("publish, tpcb", Workload::tpcb(scale)), ("publish, bulk", Workload::bulk(scale))]
    {
        let races: Vec<_> = (0..rig.options.rounds).map(|_| race(rig, workload)).collect();
        report.races_with_goals(name, "changes", |_| None, &races);
        for (at, (form, ..)) in FORMS.iter().enumerate() {
            let ratio = |race: &Race| {
                let [tail, ours, bare] = [0, 1 + 2 * at, 2 + 2 * at].map(|at| race.turns[at].1.seconds);
                bare.max(tail / 0.8) / ours
            };
            let measure = format!("{form}, times the lower of 80% of tail and the bare producer");
            report.judge(name, &measure, races.iter().map(ratio).collect(), Goal::AtLeast(1.0));
        }
    }
}

/// `tail`, then each form and its bare producer.
fn race(rig: &Rig, workload: Workload) -> Race {
    let source = rig.source.database();
    workload.fill(&source);
    let publishers = FORMS.map(|(.., schemas)| {
        let (wakeline, kafka) = (Wakeline::new(&rig.options.wakeline), Kafka::start());
        let subscription = format!(
            "[subscription.with_{schemas}]\nsource = 's'\ntarget = 'k'\ntables = ['*']\npublish = {{ schemas = {schemas} }}"
        );
        wakeline.model(&[("s", &source.url), ("k", &kafka.url())], &subscription);
        wakeline.run(&["run", "--once"]).succeeds();
        (wakeline, kafka)
    });
    let tailer = Wakeline::new(&rig.options.wakeline);
    let tail =
        || tailer.spawn_into(&["tail", &source.url, "--once"], std::fs::File::create("/dev/null").unwrap());
    tail().finish().succeeds();
    let count = build_backlog(&source, workload);
    let mut turns = vec![(Contender { name: "tail", side: Side::Peer }, rig.time(tail))];
    for ((name, bare, _), (wakeline, kafka)) in FORMS.into_iter().zip(&publishers) {
        turns.push((
            Contender { name, side: Side::Wakeline },
            rig.time(|| wakeline.spawn(&["run", "--once"])),
        ));
        let status = wakeline.status();
        let tables = status["subscribers"][0]["tables"].as_array().unwrap();
        assert_eq!(tables.iter().map(|table| table["changes"].as_u64().unwrap()).sum::<u64>(), count);
        turns.push((Contender { name: bare, side: Side::Peer }, produce(kafka, &sample(kafka), count)));
    }
    Race { count, turns }
}

/// The last changes of each table's topic, which take turns.
fn sample(kafka: &Kafka) -> Vec<(String, KafkaMessage)> {
    let mut sample = Vec::new();
    for (topic, _) in kafka.topics().into_iter().filter(|(topic, _)| topic.contains(".public.")) {
        let is_change = |message: &KafkaMessage| {
            message
                .value
                .as_ref()
                .is_some_and(|it| String::from_utf8_lossy(it).contains(r#""snapshot":"false""#))
        };
        let last = kafka.read(&topic).into_iter().rev().filter(is_change).take(SAMPLE);
        sample.extend(last.enumerate().map(|(turn, message)| (turn, topic.clone(), message)));
    }
    sample.sort_by_key(|&(turn, ..)| turn);
    sample.into_iter().take(SAMPLE).map(|(_, topic, message)| (topic, message)).collect()
}

fn produce(kafka: &Kafka, sample: &[(String, KafkaMessage)], count: u64) -> Turn {
    let mut config = kafka.config();
    let producer: BaseProducer =
        config.set("enable.idempotence", "true").set("compression.type", "lz4").create().unwrap();
    let send = |(topic, message): &(String, KafkaMessage)| {
        let mut record = BaseRecord::<Vec<u8>, Vec<u8>>::to(topic).partition(message.partition);
        (record.key, record.payload) = (message.key.as_ref(), message.value.as_ref());
        let header = Header { key: "wakeline", value: message.header("wakeline") };
        producer
            .send(record.headers(OwnedHeaders::new().insert(header)))
            .map_err(|(error, _)| error)
            .unwrap();
    };
    let drain = |most: usize| {
        producer.poll(Duration::ZERO);
        while producer.in_flight_count() > most as i32 {
            producer.poll(Duration::from_millis(1));
        }
    };
    // Its clock starts once it is connected.
    send(&sample[0]);
    drain(0);
    let start = Instant::now();
    for (sent, message) in sample.iter().cycle().take(count as usize).enumerate() {
        send(message);
        if sent % 64 == 0 {
            drain(SAMPLE);
        }
    }
    drain(0);
    Turn {
        seconds: start.elapsed().as_secs_f64(),
        source_cpu: 0.0,
        target_cpu: 0.0,
        own_cpu: None,
        peak_mebibytes: None,
    }
}
