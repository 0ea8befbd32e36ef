//! A query's result, as the `data` of Prometheus's HTTP API.

use std::io::{self, Write};

use crate::{Error, Steps, limits, runs::Line};

#[derive(Debug)]
pub struct Answer {
    lines: Vec<Line>,
    steps: Steps,
    is_scalar: bool,
}

impl Answer {
    pub(crate) fn new(lines: Vec<Line>, steps: Steps, is_scalar: bool) -> Result<Self, Error> {
        let points: usize = lines.iter().flat_map(|line| &line.runs).map(|run| (run.end - run.start) as usize).sum();
        if points > limits::ANSWER_POINTS {
            return Err(Error::Execution(format!(
                "the answer would have {points} points, and the limit is {}; aggregate, or use a longer step",
                limits::ANSWER_POINTS
            )));
        }
        Ok(Self { lines, steps, is_scalar })
    }

    /// Written by hand, because each time and each run's value then needs formatting only once.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { lines, steps, .. } = self;
        let times: Vec<_> = (0..steps.count).map(|step| format!(",[{},", steps.time(step) as f64 / 1000.0)).collect();
        let write_points = |out: &mut dyn Write, line: &Line| {
            let mut comma = 1;
            for run in &line.runs {
                let value = format!("\"{}\"]", spelled(run.value));
                for time in &times[run.start as usize..run.end as usize] {
                    out.write_all(&time.as_bytes()[std::mem::take(&mut comma)..])?;
                    out.write_all(value.as_bytes())?;
                }
            }
            io::Result::Ok(())
        };
        if let (true, [scalar]) = (self.is_scalar && steps.is_instant, &lines[..]) {
            out.write_all(br#"{"resultType":"scalar","result":"#)?;
            write_points(out, scalar)?;
            return out.write_all(b"}");
        }
        let (kind, open, close) =
            if steps.is_instant { ("vector", r#","value":"#, "}") } else { ("matrix", r#","values":["#, "]}") };
        write!(out, r#"{{"resultType":"{kind}","result":["#)?;
        for (place, line) in lines.iter().enumerate() {
            out.write_all(&br#",{"metric":"#[usize::from(place == 0)..])?;
            serde_json::to_writer(&mut *out, &line.labels)?;
            out.write_all(open.as_bytes())?;
            write_points(out, line)?;
            out.write_all(close.as_bytes())?;
        }
        out.write_all(b"]}")
    }
}

fn spelled(value: f64) -> String {
    match value {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ if value != 0.0 && !(1e-6..1e21).contains(&value.abs()) => format!("{value:e}"),
        _ => value.to_string(),
    }
}
