//! Any command as an agent: what is said of it while it lives, and when it ends.

use tenko_schemas::{Event, Kind, State, Text, limits};

/// How a command ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Success,
    /// Such as "exit status 3".
    Failure(String),
}

/// One run of a command.
pub struct Run {
    /// Its whole present. Each beat repeats it, so a hub that was away learns all from the next one.
    pub status: Event<'static>,
}

impl Run {
    /// `about` has the source, agent, instance, task, promise and whatever else holds for the whole run.
    pub fn new(about: Event<'static>) -> Self {
        Self { status: Event { state: Some(State::Working), ..about } }
    }

    /// An event of this run, with no other field.
    pub fn event(&self, kind: Kind) -> Event<'static> {
        let Event { source, agent, instance, .. } = &self.status;
        Event { source: source.clone(), agent: agent.clone(), instance: instance.clone(), ..Event::new(kind) }
    }

    /// Progress that leaves no history.
    pub fn progress(&self) -> Event<'static> {
        Event { progress: Some(true), ..self.event(Kind::Heartbeat) }
    }

    pub fn end(&self, ending: &Ending) -> Event<'static> {
        let (state, error) = match ending {
            Ending::Success => (State::Done, None),
            Ending::Failure(error) => (State::Failed, Some(Text::clipped(error, limits::TEXT_BYTES))),
        };
        let Event { task, role, parent, labels, .. } = self.status.clone();
        Event { state: Some(state), error, task, role, parent, labels, ..self.event(Kind::Status) }
    }
}
