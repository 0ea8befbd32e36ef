//! Random PromQL.

use fastrand::Rng;

/// A query, and how Prometheus is asked for the same. They differ only where an answer depends on scrape times.
pub type Pair = [String; 2];

const METRICS: [(&str, &[&str]); 10] = [
    ("tenko_tokens_total", &["source", "agent", "role", "direction"]),
    ("tenko_cost_usd_total", &["source", "agent", "role"]),
    ("tenko_source_tokens_total", &["source", "direction"]),
    ("tenko_source_cost_usd_total", &["source"]),
    ("tenko_agents", &["source", "state", "health"]),
    ("tenko_agent_state", &["source", "agent", "role", "state"]),
    ("tenko_agent_health", &["source", "agent", "role", "health"]),
    ("tenko_agent_attention", &["source", "agent", "role"]),
    ("tenko_agent_info", &["source", "agent", "task"]),
    ("tenko_source_up", &["source"]),
];
const COUNTERS: usize = 4;
const LABELS: [&str; 6] = ["source", "agent", "role", "state", "health", "direction"];

pub struct Generator<'a> {
    pub rng: &'a mut Rng,
    /// The second at which history begins.
    pub start: i64,
    /// Only between ends of minutes is a counter's rise known exactly.
    pub on_minutes: bool,
}

fn map(pair: Pair, write: impl Fn(String) -> String) -> Pair {
    pair.map(write)
}

fn join([a, b]: Pair, [c, d]: Pair, write: impl Fn(String, String) -> String) -> Pair {
    [write(a, c), write(b, d)]
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, of: &[T]) -> T {
        of[self.rng.usize(..of.len())]
    }

    fn selector(&mut self, metrics: usize) -> String {
        let (name, labels) = self.pick(&METRICS[..metrics]);
        let matchers = Vec::from_iter((0..self.pick(&[0, 0, 1, 1, 2])).map(|_| {
            let label = if self.rng.u8(..12) == 0 { self.pick(&LABELS) } else { self.pick(labels) };
            let values: &[&str] = match label {
                "source" => &["mesh", "board", "ci"],
                "agent" => &["a0", "a1", "a3", "a5"],
                "role" => &["coder", "critic", ""],
                "state" => &["working", "idle", "blocked", "failed"],
                "health" => &["ok", "hung", "blocked", "unknown", "late"],
                "task" => &["plan", "prüfen"],
                _ => &["in", "out"],
            };
            let (one, other) = (self.pick(values), self.pick(values));
            match self.rng.u8(..7) {
                0 | 1 => format!(r#"{label}="{one}""#),
                2 => format!(r#"{label}!="{one}""#),
                3 => format!(r#"{label}=~"{one}|{other}""#),
                4 => format!(r#"{label}!~"{one}|{other}""#),
                _ => format!(r#"{label}=~"{}""#, self.pick(&[".*", ".+", ".*[io].*", "[a-c].*"])),
            }
        }));
        format!("{name}{{{}}}", matchers.join(","))
    }

    fn offset(&mut self) -> i64 {
        self.pick(&[0, 0, 0, 0, 60, 120, -60])
    }

    fn leaf(&mut self) -> Pair {
        let (selector, width, offset) = (self.selector(METRICS.len()), self.pick(&[7, 45, 60, 200]), self.offset());
        let shift = |seconds: i64| if seconds == 0 { String::new() } else { format!(" offset {seconds}s") };
        let window = format!("[{width}s]{}", shift(offset));
        match self.rng.u8(..10) {
            0 | 1 => {
                let function = self.pick(&["min", "max", "last", "present", "absent"]);
                [(); 2].map(|()| format!("{function}_over_time({selector}{window})"))
            }
            2 => [(); 2].map(|()| format!("changes({selector}{window})")),
            // A sample stands for the second that follows it, so the one at the window's end is not within it.
            3 | 4 => {
                let call = self.pick(&["count", "sum", "avg", "stddev", "stdvar", "quantile"]);
                let call = format!("{call}_over_time({}", if call == "quantile" { "0.75, " } else { "" });
                let samples = format!("[{}s]{}", width - 1, shift(offset + 1));
                // The two add up in different orders, and a later comparison would magnify the last bit.
                [window, samples].map(|window| format!("round({call}{selector}{window}), 0.000977)"))
            }
            5 | 6 if self.on_minutes => {
                let width = self.pick(&[60, 120, 300]);
                let window = format!("{}[{width}s]{}", self.selector(COUNTERS), shift(offset));
                let (function, per) = self.pick(&[("rate", width), ("increase", 1)]);
                [
                    format!("{function}({window})"),
                    format!("((max_over_time({window}) - min_over_time({window})) / {per})"),
                ]
            }
            _ => [(); 2].map(|()| format!("{selector}{}", shift(offset))),
        }
    }

    fn labels(&mut self) -> String {
        Vec::from_iter((0..self.rng.u8(..3)).map(|_| self.pick(&LABELS))).join(",")
    }

    fn scalar(&mut self, depth: u8) -> Pair {
        match self.rng.u8(..8) {
            0 => [(); 2].map(|()| format!("(time() - {})", self.start)),
            1 if depth > 0 => map(self.vector(depth - 1), |of| format!("scalar(count({of}))")),
            2 if depth > 0 => map(self.vector(depth - 1), |of| format!("scalar({of})")),
            _ => [self.pick(&["0", "1", "1", "2", "0.5", "300", "-4"]); 2].map(String::from),
        }
    }

    fn operator(&mut self) -> &'static str {
        self.pick(&["+", "-", "*", "/", "%", "==", "!=", ">", "<", ">=", "<=", "== bool", "> bool", "<= bool"])
    }

    pub fn vector(&mut self, depth: u8) -> Pair {
        if depth == 0 {
            return self.leaf();
        }
        let (of, labels) = (self.vector(depth - 1), self.labels());
        let (aggregation, operator) = (self.pick(&["sum", "sum", "count", "min", "max", "group"]), self.operator());
        match self.rng.u8(..16) {
            0..3 => map(of, |of| format!("{aggregation} by ({labels}) ({of})")),
            3 => map(of, |of| format!("{aggregation} without ({labels}) ({of})")),
            // The mean of two rounded values is often just halfway between multiples of the same unit.
            4 => map(of, |of| format!("round(avg by ({labels}) ({of}), 0.001{depth}7183)")),
            5 => join(of, self.scalar(depth - 1), |of, scalar| format!("({of} {operator} {scalar})")),
            6 => join(of, self.scalar(depth - 1), |of, scalar| format!("({scalar} {operator} {of})")),
            7 => join(of, self.vector(depth - 1), |a, b| {
                format!("(sum by ({labels}) ({a}) {operator} {aggregation} by ({labels}) ({b}))")
            }),
            8 => {
                let matching = self.pick(&["on (source, agent)", "ignoring (state, health)", "ignoring (direction)"]);
                join(of, self.leaf(), |a, b| format!("({a} {operator} {matching} {b})"))
            }
            9 => join(of, self.leaf(), |many, one| {
                format!("({many} {operator} on (source) group_left () {aggregation} by (source) ({one}))")
            }),
            10 => map(of, |many| {
                format!("(tenko_agent_health {operator} on (source, agent) group_right (health) {many})")
            }),
            11..14 => {
                let (set, matching) = (self.pick(&["and", "or", "unless"]), self.pick(&["on", "ignoring"]));
                join(of, self.vector(depth - 1), |a, b| format!("({a} {set} {matching} ({labels}) {b})"))
            }
            14 => {
                let (target, pattern) = (self.pick(&["team", "role"]), self.pick(&["(.)(.*)", "a([0-2])", "(m.*)|x"]));
                let source = self.pick(&LABELS[..3]);
                map(of, |of| format!(r#"label_replace({of}, "{target}", "x-$1", "{source}", "{pattern}")"#))
            }
            _ => {
                let calls =
                    ["absent(X)", "abs(X)", "(-X)", "ceil(X / 7)", "floor(X / 7)", "(X ^ 2)", "clamp_min(X, 2)"];
                let call = if self.rng.bool() { self.pick(&calls) } else { "(clamp_max(X, 50) or vector(3))" };
                map(of, |of| call.replace('X', &of))
            }
        }
    }

    /// Also what is compared by its values alone, because ties may fall either way.
    pub fn query(&mut self) -> Pair {
        let depth = self.pick(&[0, 1, 1, 1, 2, 2, 3]);
        let (of, labels, count) = (self.vector(depth), self.labels(), self.rng.u8(1..4));
        match self.rng.u8(..24) {
            0 => map(of, |of| format!("topk by ({labels}) ({count}, {of})")),
            1 => map(of, |of| format!("bottomk({count}, {of})")),
            2 => map(of, |of| format!("sort({of})")),
            3 => map(of, |of| format!("sort_desc({of})")),
            4 => join(self.scalar(1), self.scalar(1), |a, b| format!("{a} * {b} > bool 1")),
            5 => map(of, |of| format!(r#"{{__name__=~"tenko_agent_.*",source="ci"}} and on (agent) {of}"#)),
            _ => of,
        }
    }
}
