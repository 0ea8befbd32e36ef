//! Months of a fleet's life, folded in virtual time. The benchmarks run the same at full size.

use std::fmt::Write;

use tempfile::TempDir;
use tenko_schemas::subjects;
use tenko_store::{Position, Projection, Record};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
const START: i64 = 20_000 * DAY;

pub struct Months {
    pub projection: Projection,
    folder: TempDir,
    seq: u64,
    /// Seconds since the start.
    now: i64,
}

impl Months {
    pub fn keeping(days: i64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let projection = Projection::open(&folder.path().join("projection.redb")).unwrap();
        let mut months = Self { projection, folder, seq: 0, now: 0 };
        months.fold(subjects::CONTROL, &format!(r#"{{"kind":"policy","policy":{{"keep_history":"{days}d"}}}}"#));
        months
    }

    pub fn fold(&mut self, subject: &str, lines: &str) {
        self.seq += 1;
        let position = Position { seq: self.seq, nanos: (START + self.now) * 1_000_000_000 };
        self.projection.fold(&[Record { position, subject, payload: lines.as_bytes() }], || {}).unwrap();
    }

    /// One record of what `write` gives each `step` seconds, until the end of `day`.
    fn live(&mut self, day: i64, step: i64, write: impl Fn(i64, &mut String)) {
        while self.now < day * DAY {
            let mut lines = String::new();
            write(self.now, &mut lines);
            self.fold(subjects::POSTED, &lines);
            self.now += step;
            if self.now % (6 * HOUR) == 0 {
                self.projection.checkpoint().unwrap();
            }
        }
    }

    /// 200 agents beat each `every` seconds. Each changes its state and spends `turns` times a day.
    pub fn beat_until(&mut self, day: i64, every: i64, turns: i64) {
        self.live(day, every.min(HOUR), |now, lines| {
            let turn = now / (DAY / turns);
            let (state, tokens) = (["working", "idle"][turn as usize % 2], 1000 * turn);
            for agent in (0..200).filter(|_| now % every == 0) {
                let status = format_args!(r#""state":"{state}","every":{every},"stall_after":0,"tokens_in":{tokens}"#);
                writeln!(lines, r#"{{"source":"s","agent":"agent-{agent}",{status}}}"#).unwrap();
            }
        });
    }

    /// Each hour, `hourly` agents named `HOUR-NUMBER` start, spend a token under the id `call`, and end.
    pub fn churn_until(&mut self, day: i64, hourly: usize) {
        self.live(day, HOUR, |now, lines| {
            for number in 0..hourly {
                for rest in [r#""state":"working""#, r#""kind":"usage","id":"call","tokens_in":1"#, r#""state":"done""#]
                {
                    writeln!(lines, r#"{{"source":"s","agent":"{}-{number}",{rest}}}"#, now / HOUR).unwrap();
                }
            }
        });
    }

    /// The bytes of the file, and of a snapshot. The file grows in large steps, so the snapshot is the finer measure.
    pub fn sizes(&self) -> [f64; 2] {
        let snapshot = self.projection.snapshot().unwrap().bytes;
        [self.folder.path().join("projection.redb").metadata().unwrap().len(), snapshot].map(|bytes| bytes as f64)
    }
}
