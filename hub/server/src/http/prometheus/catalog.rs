//! The metrics that have history.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    SourceUp,
    Agents,
    SourceTokens,
    SourceCost,
    AgentHealth,
    AgentState,
    AgentAttention,
    AgentInfo,
    AgentTokens,
    AgentCost,
}

pub struct Metric {
    pub kind: Kind,
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

/// The first that has a label is the cheapest that has all its values.
pub static METRICS: [Metric; 10] = [
    Metric {
        kind: Kind::SourceUp,
        name: "tenko_source_up",
        labels: &["source"],
        help: "1, or 0 while the source is down.",
    },
    Metric {
        kind: Kind::Agents,
        name: "tenko_agents",
        labels: &["source", "state", "health"],
        help: "How many live agents have this state and health.",
    },
    Metric {
        kind: Kind::SourceTokens,
        name: "tenko_source_tokens_total",
        labels: &["source", "direction"],
        help: "Tokens used by all agents of the source, archived ones too.",
    },
    Metric {
        kind: Kind::SourceCost,
        name: "tenko_source_cost_usd_total",
        labels: &["source"],
        help: "US dollars spent by all agents of the source, archived ones too.",
    },
    Metric {
        kind: Kind::AgentHealth,
        name: "tenko_agent_health",
        labels: &["source", "agent", "role", "health"],
        help: "1 while the agent has this health.",
    },
    Metric {
        kind: Kind::AgentState,
        name: "tenko_agent_state",
        labels: &["source", "agent", "role", "state"],
        help: "1 while the agent is in this state.",
    },
    Metric {
        kind: Kind::AgentAttention,
        name: "tenko_agent_attention",
        labels: &["source", "agent", "role"],
        help: "1 while the agent needs attention.",
    },
    Metric {
        kind: Kind::AgentInfo,
        name: "tenko_agent_info",
        labels: &["source", "agent", "name", "host", "task", "reason"],
        help: "1, with the agent's name, host and task, and the reason for its health.",
    },
    Metric {
        kind: Kind::AgentTokens,
        name: "tenko_tokens_total",
        labels: &["source", "agent", "role", "direction"],
        help: "Tokens used by the agent.",
    },
    Metric {
        kind: Kind::AgentCost,
        name: "tenko_cost_usd_total",
        labels: &["source", "agent", "role"],
        help: "US dollars spent by the agent.",
    },
];

impl Metric {
    pub fn is_per_agent(&self) -> bool {
        self.labels.contains(&"agent")
    }
}

pub fn type_of(name: &str) -> &'static str {
    if name.ends_with("_total") { "counter" } else { "gauge" }
}
