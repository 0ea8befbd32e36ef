//! The part of the config that changes verdicts, and so is kept in the log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Period, Seconds, check_source_name, limits};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    /// For what an agent leaves unsaid.
    pub defaults: Promise,
    /// Override what an agent says.
    pub rules: Vec<Rule>,
    pub budgets: Vec<Budget>,
    pub expectations: Vec<Expectation>,
    /// Sources that may go silent with no alarm.
    pub intermittent: Vec<String>,
    /// For how long history, ids and archived agents are kept: 90 days, unless it is given.
    pub keep_history: Option<Seconds>,
}

/// How often an agent reports, and how long it may fail to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promise {
    pub every: Option<Seconds>,
    pub late_after: Option<Seconds>,
    pub silent_after: Option<Seconds>,
    pub stall_after: Option<Seconds>,
}

/// Picks agents. Each part is a pattern with `*` and `?`, and one that is left out takes all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selector {
    pub source: Option<String>,
    pub role: Option<String>,
    pub agent: Option<String>,
}

// `deny_unknown_fields` does not work through `flatten`, so the config's tables spell the selector out.
macro_rules! selecting {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            pub source: Option<String>,
            pub role: Option<String>,
            pub agent: Option<String>,
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $name {
            pub fn selector(&self) -> Selector {
                Selector { source: self.source.clone(), role: self.role.clone(), agent: self.agent.clone() }
            }
        }
    };
}

selecting! {
    /// Thresholds for the agents that it selects.
    Rule {
        every: Option<Seconds>,
        late_after: Option<Seconds>,
        silent_after: Option<Seconds>,
        stall_after: Option<Seconds>,
    }
}

selecting! {
    /// What the agents that it selects may spend in a period.
    Budget {
        /// Tokens in and out together.
        tokens: Option<u64>,
        cost_usd: Option<f64>,
        per: Period,
        /// Gives each agent the whole amount, instead of sharing it.
        each: bool,
    }
}

selecting! {
    /// A source that must be heard from or, with a role, an agent or a number, agents that must be alive.
    Expectation {
        at_least: Option<u32>,
        /// How long a shortfall may last. The default is a minute.
        within: Option<Seconds>,
    }
}

impl Rule {
    pub fn promise(&self) -> Promise {
        let Self { every, late_after, silent_after, stall_after, .. } = *self;
        Promise { every, late_after, silent_after, stall_after }
    }
}

impl Promise {
    /// Where nothing else gives one, and `silent_after` is no longer.
    pub const STALL_AFTER: Seconds = Seconds(900.0);

    #[inline]
    pub fn validate(&self) -> Result<(), Invalid> {
        for (field, value) in
            [("every", self.every), ("late_after", self.late_after), ("silent_after", self.silent_after)]
        {
            if value.is_some_and(|value| value.millis() <= 0) {
                return Err(Invalid::new(field, "must be at least 0.001 seconds"));
            }
        }
        match (self.every, self.silent_after) {
            (Some(every), Some(silent_after)) if silent_after <= every => Err(Invalid::new(
                "silent_after",
                format!("{silent_after} must be above `every` ({every}), or an agent that is on time would be hung"),
            )),
            _ => Ok(()),
        }
    }
}

impl Policy {
    /// Says which table of the config is wrong, and why.
    pub fn validate(&self) -> Result<(), String> {
        self.defaults.validate().map_err(|invalid| format!("[defaults]: {invalid}"))?;
        for (rule, number) in self.rules.iter().zip(1..) {
            rule.promise().validate().map_err(|invalid| format!("[[rule]] {number}: {invalid}"))?;
            if rule.promise() == Promise::default() {
                return Err(format!("[[rule]] {number}: give every, late_after, silent_after or stall_after"));
            }
        }
        for (budget, number) in self.budgets.iter().zip(1..) {
            let amounts = [budget.tokens.map(|tokens| tokens as f64), budget.cost_usd];
            if amounts == [None, None] || amounts.iter().flatten().any(|amount| !amount.is_normal() || *amount < 0.0) {
                return Err(format!("[[budget]] {number}: give tokens or cost_usd, above 0"));
            }
        }
        for (expectation, number) in self.expectations.iter().zip(1..) {
            if expectation.selector() == Selector::default() {
                return Err(format!("[[expect]] {number}: give a source, a role or an agent pattern"));
            }
        }
        if self.keep_history.is_some_and(|kept| kept < Seconds(3600.0)) {
            return Err("`keep_history` is at least an hour; give it a unit, as in \"90d\"".into());
        }
        if self.budgets.len().max(self.expectations.len()) > limits::BUDGETS {
            return Err(format!("at most {} each of [[budget]] and [[expect]]", limits::BUDGETS));
        }
        self.intermittent
            .iter()
            .try_for_each(|name| check_source_name(name).map_err(|invalid| format!("intermittent: {invalid}")))
    }
}
