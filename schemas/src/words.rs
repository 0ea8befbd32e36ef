//! The closed vocabularies. Each is read in any letter case and written in lower case.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{Text, clip};

/// The known word that `typed` most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = clip(typed, 64).to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

fn unknown_word(typed: &str, known: &[&str]) -> String {
    let hint = nearest(typed, known.iter().copied()).map(|word| format!(" (did you mean {word:?}?)"));
    format!("{:?} is not one of {}{}", clip(typed, 64), known.join(", "), hint.unwrap_or_default())
}

// Binary formats store the position of a word, so new words go last.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl FromStr for $name {
            type Err = String;

            #[inline]
            fn from_str(typed: &str) -> Result<Self, String> {
                match typed {
                    $($word => Ok(Self::$variant),)+
                    _ => (Self::ALL.iter().copied())
                        .find(|word| word.as_str().eq_ignore_ascii_case(typed.trim()))
                        .ok_or_else(|| unknown_word(typed, Self::WORDS)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() { to.serialize_str(self.as_str()) } else { to.serialize_u8(*self as u8) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                if from.is_human_readable() {
                    return Text::deserialize(from)?.parse().map_err(D::Error::custom);
                }
                Self::ALL.get(usize::from(u8::deserialize(from)?)).copied().ok_or_else(|| D::Error::custom("unknown word"))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "enum": Self::WORDS })
            }
        }
    };
}

words! {
    /// What an event reports.
    Kind {
        #[default]
        Status = "status",
        Heartbeat = "heartbeat",
        Activity = "activity",
        Usage = "usage",
        Source = "source",
        Run = "run",
        Operation = "operation",
        Finding = "finding",
        Nesting = "nesting",
    }
}

words! {
    /// What an agent says of itself.
    State {
        Starting = "starting",
        Working = "working",
        Draining = "draining",
        Waking = "waking",
        #[default]
        Idle = "idle",
        Waiting = "waiting",
        Blocked = "blocked",
        Sleeping = "sleeping",
        Done = "done",
        Failed = "failed",
        Offline = "offline",
    }
}

words! {
    /// What the hub concludes. An agent's healths come first, the most serious at the top.
    Health {
        Failed = "failed",
        Hung = "hung",
        Lost = "lost",
        Stalled = "stalled",
        Blocked = "blocked",
        Unknown = "unknown",
        Late = "late",
        #[default]
        Ok = "ok",
        /// Of a source that has stopped vouching.
        Down = "down",
        /// Of a finding that is open.
        Finding = "finding",
    }
}

words! {
    /// What a waiting agent waits for.
    WaitingOn {
        Person = "person",
        #[default]
        Agent = "agent",
        Resource = "resource",
    }
}

words! {
    /// What a message on the changes stream tells.
    ChangeKind {
        /// An agent appeared or changed state or health, or a source went down or came back.
        #[default]
        Change = "change",
        /// State and health stand, but it was acknowledged, silenced, archived or brought back.
        Update = "update",
        /// A finding was raised or cleared.
        Finding = "finding",
    }
}

words! {
    /// A calendar period in UTC. Weeks begin on Monday.
    Period {
        Hour = "hour",
        #[default]
        Day = "day",
        Week = "week",
        Month = "month",
    }
}

words! {
    /// How an event or an operation of a run went.
    Outcome {
        #[default]
        Ok = "ok",
        /// It succeeded, with warnings.
        Partial = "partial",
        Failed = "failed",
    }
}

words! {
    /// What a report has one row for.
    ReportBy {
        #[default]
        Agent = "agent",
        Role = "role",
        Source = "source",
    }
}

impl Kind {
    pub fn is_about_an_agent(self) -> bool {
        matches!(self, Self::Status | Self::Heartbeat | Self::Activity | Self::Usage)
    }
}

impl State {
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Starting | Self::Working | Self::Draining | Self::Waking)
    }

    pub fn is_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Offline)
    }

    pub fn is_resting(self) -> bool {
        !self.is_busy() && !self.is_ended()
    }
}

impl Health {
    /// The healths that an agent can have.
    pub const OF_AGENTS: &[Self] = Self::ALL.split_at(Self::Down as usize).0;

    pub fn needs_attention(self) -> bool {
        !matches!(self, Self::Unknown | Self::Late | Self::Ok)
    }
}
