use std::process::ExitCode;

use anyhow::ensure;
use reqwest::Method;
use tenko_schemas::{Seconds, Selector, api, spoken_duration, subjects};

use crate::{
    client::HubArgs,
    runtime,
    terminal::{self, Column, Styled, Table},
};

/// Keep agents from notifying anyone for a time. With nothing to pick, list the silences in force
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko silence 'mesh/build-*' --for 2h --note \"new disks\"
  tenko silence --source laptop --for 3d
  tenko silence '*' --for 30m       Everything
  tenko silence
  tenko silence --end ID")]
pub struct Args {
    /// SOURCE/AGENT or AGENT, with * and ? as wildcards
    #[arg(conflicts_with_all = ["source", "agent"])]
    pattern: Option<String>,
    /// A pattern for sources. Alone, it covers their agents, their findings and their going down
    #[arg(long, env = "TENKO_SILENCE_SOURCE")]
    source: Option<String>,
    /// A pattern for roles
    #[arg(long, env = "TENKO_SILENCE_ROLE")]
    role: Option<String>,
    /// A pattern for agents' names
    #[arg(long, env = "TENKO_SILENCE_AGENT")]
    agent: Option<String>,
    /// How long, such as 30m or 2d [default: 1h]
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Seconds>,
    /// Why, for whoever finds it later
    #[arg(long)]
    note: Option<String>,
    /// End this silence now
    #[arg(long, value_name = "ID", conflicts_with_all = ["pattern", "source", "role", "agent"])]
    end: Option<String>,
    #[command(flatten)]
    hub: HubArgs,
}

impl Args {
    fn selector(&self) -> Option<Selector> {
        let (source, agent) = match self.pattern.as_deref() {
            Some(pattern) => pattern.split_once('/').map_or((None, Some(pattern)), |(it, of)| (Some(it), Some(of))),
            None => (self.source.as_deref(), self.agent.as_deref()),
        };
        source.or(agent).or(self.role.as_deref())?;
        // A pattern for agents, even `*`, would leave out a source's own changes, which have no agent.
        let agent = agent.filter(|agent| *agent != "*").map(String::from);
        Some(Selector { source: Some(source.unwrap_or("*").into()), role: self.role.clone(), agent })
    }

    /// Why the pattern may miss what was meant. It is no error, as a silence may come before its source.
    fn doubt(&self, sources: &api::Sources) -> Option<String> {
        let is_known = |name: &str| sources.sources.iter().any(|it| it.source == name);
        let pattern = self.pattern.as_deref()?;
        match pattern.split_once('/') {
            None => {
                is_known(pattern).then(|| format!("this picks agents of that name; for the source, give '{pattern}/*'"))
            }
            Some((source, _)) => (!source.contains(['*', '?']) && !is_known(source))
                .then(|| format!("there is no source {source:?} yet; for an agent with a / in its name, use --agent")),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.hub.client()?;
    if let Some(id) = &args.end {
        let request = client.request(Method::DELETE, &format!("/v1/silences/{}", subjects::token(id)));
        let answer: api::Done = runtime::brief(client.ask(request))?;
        return terminal::report(args.hub.json, &answer, format_args!("ended silence {id}"));
    }
    if let Some(Selector { source, role, agent }) = args.selector() {
        let sources: api::Sources = runtime::brief(client.get("/v1/sources", &()))?;
        if let Some(doubt) = args.doubt(&sources) {
            terminal::note(doubt);
        }
        let length = args.length.unwrap_or(Seconds(3600.0));
        let wish = api::NewSilence { source, role, agent, length, note: args.note };
        let made: api::Done = runtime::brief(client.ask(client.request(Method::POST, "/v1/silences").json(&wish)))?;
        let (length, id) = (spoken_duration(length.millis()), made.id.as_deref().unwrap_or_default());
        let words = format_args!("silenced for {length}; `tenko silence --end {id}` ends it sooner");
        return terminal::report(args.hub.json, &made, words);
    }
    ensure!(
        args.length.is_none() && args.note.is_none(),
        "say what to silence, such as mesh/ada, or '*' for everything"
    );
    let answer: api::Silences = runtime::brief(client.get("/v1/silences", &()))?;
    if args.hub.json {
        terminal::print_json(&answer)?;
    } else if answer.silences.is_empty() {
        terminal::note("no silence is in force");
    } else {
        let shrinking = |title| Column::new(title).shrinks_to(12);
        let [source, role, agent, note] = ["SOURCE", "ROLE", "AGENT", "NOTE"].map(shrinking);
        let mut table = Table::new([Column::new("ID"), source, role, agent, Column::new("UNTIL"), note]);
        for api::ActiveSilence { silence, until } in &answer.silences {
            let Selector { source, role, agent } = &silence.selector;
            let [source, role, agent] = [source, role, agent].map(|part| Styled::from(part.as_deref()));
            let until = terminal::local_time(*until).into();
            table.row([silence.id.as_str().into(), source, role, agent, until, silence.note.as_str().into()]);
        }
        table.show()?;
    }
    Ok(ExitCode::SUCCESS)
}
