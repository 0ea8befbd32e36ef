//! Fuzz targets. Each panics if a parser does, or if what it read breaks a promise, and says how much it read.

use std::{sync::LazyLock, time::Duration};

use tenko_adapters::{aop, board, boxmaker, claude_code, command, files, irc, otlp};
use tenko_fold::{Fold, MemoryPast};
use tenko_promql::{Budget, NAME, Query, Selector, Series, Span, Steps};
use tenko_schemas::{
    ChangeId, Event, Seconds, State, Time, export,
    record::{self, Item},
    subjects,
};

pub type Target = fn(&[u8]) -> usize;

/// Each has a file of the same name in `seeds/`.
pub const TARGETS: &[(&str, Target)] = &[
    ("aop", aop),
    ("commands", commands),
    ("events", events),
    ("otlp", otlp),
    ("promql", promql),
    ("servers", servers),
    ("times", times),
];

/// 2026-09-14T12:00:00Z
const NOW: Time = Time(1_789_387_200_000);
/// Parts the files, answers or messages of one input.
const NEXT: &str = "\n~\n";

/// An adapter's event that is not valid would be lost.
fn valid<'a>(events: impl IntoIterator<Item = Event<'a>>) -> usize {
    events.into_iter().map(|event| Event { source: "s".into(), ..event }.validate().unwrap()).count()
}

/// Messages of the log, through the fold and through an export.
fn events(input: &[u8]) -> usize {
    let (mut fold, mut past, mut read) = (Fold::default(), MemoryPast::default(), 0);
    for (message, seq) in input.split(|byte| *byte == b'~').zip(1..) {
        let (time, mut folded, mut exported, mut lines) = (Time(NOW.0 + seq as i64 * 1000), 0, 0, Vec::new());
        let mut step = fold.begin(seq, time, &mut past);
        record::decode(subjects::CONTROL, message, |item| step.apply(item));
        record::decode(subjects::POSTED, message, |item| {
            if let Item::Event(event, _) = item {
                let written = serde_json::to_vec(event).unwrap();
                assert_eq!(Event::parse(&written).unwrap().agent, event.agent);
                folded += 1;
            }
            step.apply(item);
        });
        step.end();
        export::write_record(&mut lines, seq, time, subjects::POSTED, message);
        for line in str::from_utf8(&lines).unwrap().lines() {
            let line: export::Line = serde_json::from_str(line).unwrap();
            line.read(|item| exported += usize::from(matches!(item, Item::Event(..)))).unwrap();
        }
        assert_eq!(folded, exported);
        read += folded;
    }
    serde_json::to_vec(&(fold.view().summary(), fold.view().describe_sources())).unwrap();
    read
}

/// Times, durations and ids, as people and other programs write them.
fn times(input: &[u8]) -> usize {
    let read = |text: &str| {
        let times = [Time::parse_typed(text, NOW, &jiff::tz::TimeZone::UTC), files::read_time(text)];
        let times = times.into_iter().flatten().map(|time| files::read_time(&time.to_string()).unwrap());
        let duration = text.parse::<Seconds>().map(|seconds| tenko_schemas::spoken_duration(seconds.millis()));
        let id = text.parse::<ChangeId>().map(|id| assert_eq!(id.to_string().parse::<ChangeId>().ok(), Some(id)));
        let others = [duration.is_ok(), id.is_ok(), tenko_promql::parse_duration(text).is_ok()];
        times.count() + others.into_iter().filter(|is_read| *is_read).count()
    };
    files::decode(input).split(NEXT).map(read).sum()
}

fn promql(input: &[u8]) -> usize {
    let series = |agent, value| Series {
        labels: [(NAME, "x"), ("agent", agent)].into_iter().collect(),
        spans: [Span::new(0, 60_000, value), Span::new(90_000, 400_000, 2.0 * value)].into(),
    };
    let storage = vec![series("ada", 1.0), series("bo", -7.5)];
    let answer = |text: &str| {
        let _ = Selector::parse(text);
        let (query, mut json) = (Query::parse(text).ok()?, Vec::new());
        for steps in [Steps::instant(100_000), Steps::range(0, 500_000, 50_000).unwrap()] {
            json.clear();
            query.evaluate(&storage, steps, &Budget::new(Duration::from_secs(5))).ok()?.write_json(&mut json).unwrap();
            serde_json::from_slice::<serde_json::Value>(&json).unwrap();
        }
        Some(())
    };
    files::decode(input).split(NEXT).filter_map(answer).count()
}

fn otlp(input: &[u8]) -> usize {
    let mut read = 0;
    let _ = otlp::inflate("gzip", input);
    for signal in [otlp::Signal::Logs, otlp::Signal::Traces] {
        for encoding in [otlp::Encoding::Json, otlp::Encoding::Protobuf] {
            let _ = otlp::translate(signal, encoding, input, |event| event.validate().inspect(|()| read += 1));
        }
    }
    read
}

/// Claude Code's hooks and transcripts, and boxmaker's output.
fn commands(input: &[u8]) -> usize {
    let mut run = command::Run::new(Event::status("ada", State::Idle));
    let mut turn = boxmaker::Turn::new(&run);
    let mut events: Vec<_> = input.chunks(61).flat_map(|bytes| turn.hear(&mut run, bytes).events).collect();
    events.extend(turn.end(&mut run, &command::Ending::Success));

    let _ = (claude_code::Presence::parse(input), claude_code::interrupted_at(input));
    let origin = claude_code::Origin { host: "desk".into(), pid: Some(7), root: None, parent: None };
    let mut session = None;
    for call in files::decode(input).lines().flat_map(claude_code::Call::parse) {
        let session = session.get_or_insert_with(|| claude_code::Session::new(&call, origin.clone(), NOW));
        events.extend(session.take_hook(&call, origin.clone(), NOW));
    }
    valid(events)
}

/// What agentirc and the board answer.
fn servers(input: &[u8]) -> usize {
    let text = files::decode(input);
    valid(irc::fuzz::read(text.split(NEXT), NOW)) + valid(board::fuzz::read(text.split(NEXT), NOW))
}

/// AOP's files, and the following of a file that is rewritten.
fn aop(input: &[u8]) -> usize {
    static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    valid(aop::fuzz::read(files::decode(input).split(NEXT), &SCRATCH.path().join("events"), NOW))
}

#[test]
fn every_target_reads_its_seeds_and_bears_their_being_cut_short() {
    for (name, target) in TARGETS {
        let seeds = std::fs::read_to_string(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        for seed in seeds.trim_end().split("\n\n") {
            assert!(target(seed.as_bytes()) > 0, "{name} reads nothing of {seed}");
            (0..seed.len()).step_by(7).for_each(|length| _ = target(&seed.as_bytes()[..length]));
        }
    }
}
