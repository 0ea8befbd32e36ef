//! Sizes past which input is refused.

pub const SOURCE_BYTES: usize = 64;
/// Agent names, ids, roles and other identifiers.
pub const NAME_BYTES: usize = 256;
/// Tasks, steps, errors and other prose.
pub const TEXT_BYTES: usize = 16 * 1024;
pub const LABELS: usize = 64;
pub const LABEL_BYTES: usize = 4 * 1024;
pub const HOLDINGS: usize = 1024;
/// One event, with its `detail`. It has to fit in a message.
pub const EVENT_BYTES: usize = 900 * 1024;
/// One NATS message. The server's default limit is 1 MiB, headers included.
pub const MESSAGE_BYTES: usize = 1000 * 1024;
pub const NESTING: usize = 100;
/// The largest whole number that every JSON reader holds exactly.
pub const COUNT: u64 = 1 << 53;
/// A century, so that sums of durations cannot overflow.
pub const SECONDS: f64 = 100.0 * 366.0 * 86_400.0;
pub const COST_USD: f64 = 1e9;
/// Budgets and expectations, each.
pub const BUDGETS: usize = 64;
/// The parts of one operation's response.
pub const RESPONSE_PARTS: u32 = 32;
/// An operation's response. Past this it is cut.
pub const RESPONSE_BYTES: usize = 8 << 20;
/// Agents that are not archived.
pub const AGENTS: usize = 5_000_000;
pub const SOURCES: usize = 10_000;
/// Open findings.
pub const FINDINGS: usize = 100_000;
pub const SILENCES: usize = 1000;
/// The body of one HTTP request.
pub const BODY_BYTES: usize = 64 << 20;
/// Open HTTP connections.
pub const CONNECTIONS: usize = 10_000;
/// A request's line and headers.
pub const HEAD_BYTES: usize = 128 * 1024;
/// Incidents in one acknowledgement.
pub const ACKS: usize = 10_000;
/// The large details that one page of a run's entries holds.
pub const PAGE_DETAIL_BYTES: usize = 64 << 20;
/// The combinations of name, role and outcome that the filters of one run's list tell apart.
pub const RUN_FACETS: usize = 1000;
