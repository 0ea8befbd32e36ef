use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::Value;
use tenko_schemas::{Event, Kind, Seconds, State, Time, WaitingOn};

use crate::{client::HubArgs, flags, runtime, terminal};

/// Report one event to the hub, from a shell script
#[derive(clap::Args)]
#[command(after_help = "\
A status is the agent's whole present: a task or step that you leave out is cleared.

Examples:
  tenko send --agent backup --state working --task \"copy /srv\" --every 1m
  tenko send --agent backup --kind heartbeat
  tenko send --agent backup --kind activity --name upload --ok false
  tenko send --agent backup --state waiting --waiting-on person --question \"Overwrite?\"
  tenko send --agent backup --state done
  tenko send --file events.jsonl")]
pub struct Args {
    /// Send the events in this file of JSON or JSON Lines, as they are; - is standard input
    #[arg(long, short)]
    file: Option<PathBuf>,
    #[command(flatten)]
    event: Fields,
    #[command(flatten)]
    hub: HubArgs,
}

/// Each flag is the event's field of the same name.
#[derive(clap::Args, Serialize)]
struct Fields {
    /// The system that the agent belongs to
    #[arg(long, default_value = "shell")]
    source: String,
    /// Who the event is about
    #[arg(long)]
    agent: Option<String>,
    /// status, heartbeat, activity, usage, source or finding
    #[arg(long, default_value = "status")]
    kind: Kind,
    /// An event whose id this agent already has is ignored, so a retry is safe
    #[arg(long)]
    id: Option<String>,
    /// Your own timestamp, for the timeline
    #[arg(long, value_name = "TIME", value_parser = terminal::typed_time)]
    at: Option<Time>,
    /// How old the evidence already is
    #[arg(long, value_name = "DURATION")]
    age: Option<Seconds>,
    /// The process or session that speaks
    #[arg(long)]
    instance: Option<String>,

    /// starting, working, draining, waking, idle, waiting, blocked, sleeping, done, failed or offline
    #[arg(long, help_heading = "Status")]
    state: Option<State>,
    /// Your system's own word for the state
    #[arg(long, help_heading = "Status")]
    native: Option<String>,
    /// What it works on
    #[arg(long, help_heading = "Status", allow_hyphen_values = true)]
    task: Option<String>,
    /// Where it is in that work
    #[arg(long, help_heading = "Status", allow_hyphen_values = true)]
    step: Option<String>,
    /// The id of the run, also for an activity
    #[arg(long, help_heading = "Status")]
    run: Option<String>,
    /// person, agent or resource
    #[arg(long, help_heading = "Status", value_name = "WHAT")]
    waiting_on: Option<WaitingOn>,
    /// What it asks of a person
    #[arg(long, help_heading = "Status", allow_hyphen_values = true)]
    question: Option<String>,
    /// Where to answer or look
    #[arg(long, help_heading = "Status", value_name = "URL")]
    link: Option<String>,
    /// What went wrong, also for a source
    #[arg(long, help_heading = "Status", allow_hyphen_values = true)]
    error: Option<String>,
    /// How full its context window is
    #[arg(long, help_heading = "Status", value_name = "PERCENT", value_parser = finite)]
    context: Option<f64>,
    /// Ids of the work that it has taken, separated by commas
    #[arg(long, help_heading = "Status", value_name = "IDS", value_delimiter = ',')]
    holding: Option<Vec<String>>,
    /// How often it promises to report, such as 30 or 5m; also for a source
    #[arg(long, help_heading = "Status", value_name = "DURATION")]
    every: Option<Seconds>,
    /// The silence after which it is late
    #[arg(long, help_heading = "Status", value_name = "DURATION")]
    late_after: Option<Seconds>,
    /// The silence after which it is hung or lost
    #[arg(long, help_heading = "Status", value_name = "DURATION")]
    silent_after: Option<Seconds>,
    /// The time with no progress after which it is stalled; 0 is never
    #[arg(long, help_heading = "Status", value_name = "DURATION")]
    stall_after: Option<Seconds>,
    /// Its role
    #[arg(long, help_heading = "Status")]
    role: Option<String>,
    /// Who started it: AGENT or SOURCE/AGENT
    #[arg(long, help_heading = "Status")]
    parent: Option<String>,
    /// A label; repeat it for more
    #[arg(long = "label", help_heading = "Status", value_name = "NAME=VALUE", value_parser = label)]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "object")]
    labels: Vec<(String, String)>,

    /// What happened, or the type of a finding
    #[arg(long, help_heading = "Activity")]
    name: Option<String>,
    /// Whether it succeeded
    #[arg(long, help_heading = "Activity", num_args = 0..=1, default_missing_value = "true")]
    ok: Option<bool>,
    /// Any JSON
    #[arg(long, help_heading = "Activity", value_name = "JSON", value_parser = str::parse::<Value>)]
    detail: Option<Value>,
    /// false if it is no progress
    #[arg(long, help_heading = "Activity")]
    progress: Option<bool>,

    /// An amount to add; in a status, the process's running total
    #[arg(long, help_heading = "Usage", value_name = "N")]
    tokens_in: Option<u64>,
    /// As --tokens-in
    #[arg(long, help_heading = "Usage", value_name = "N")]
    tokens_out: Option<u64>,
    /// How many of --tokens-in came from a cache
    #[arg(long, help_heading = "Usage", value_name = "N")]
    tokens_cached: Option<u64>,
    /// An amount to add
    #[arg(long, help_heading = "Usage", value_name = "DOLLARS", value_parser = finite)]
    cost_usd: Option<f64>,
    /// The model that was called
    #[arg(long, help_heading = "Usage")]
    model: Option<String>,

    /// For a source: true vouches that all it knows is in the log
    #[arg(long, help_heading = "Source and finding", num_args = 0..=1, default_missing_value = "true")]
    up: Option<bool>,
    /// Tells a finding from the source's others
    #[arg(long, help_heading = "Source and finding")]
    key: Option<String>,
    /// What a finding is about
    #[arg(long, help_heading = "Source and finding")]
    subject: Option<String>,
    /// What is wrong, in plain words
    #[arg(long, help_heading = "Source and finding", allow_hyphen_values = true)]
    message: Option<String>,
    /// false clears a finding
    #[arg(long, help_heading = "Source and finding")]
    open: Option<bool>,
}

/// JSON would turn NaN and infinity into `null`, which stands for no value at all.
fn finite(typed: &str) -> Result<f64, &'static str> {
    typed.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 0.25")
}

fn label(typed: &str) -> Result<(String, String), &'static str> {
    let (name, value) = typed.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn object<S: serde::Serializer>(labels: &[(String, String)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(labels.iter().map(|(name, value)| (name, value)))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let body = match &args.file {
        Some(file) => read(file).with_context(|| format!("cannot read {}", file.display()))?,
        None => args.event.to_json()?,
    };
    let accepted = runtime::brief(args.hub.client()?.post_events(body))?;
    if args.hub.json {
        terminal::print_json(&accepted)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    if file != "-" {
        return std::fs::read(file);
    }
    let mut body = Vec::new();
    io::stdin().read_to_end(&mut body)?;
    Ok(body)
}

impl Fields {
    fn to_json(&self) -> anyhow::Result<Vec<u8>> {
        // The hub ignores a field that its kind does not have, and money must not go missing unnoticed.
        ensure!(
            self.kind == Kind::Usage || (self.cost_usd.is_none() && self.tokens_cached.is_none()),
            "--cost-usd and --tokens-cached count only with --kind usage"
        );
        let with_nulls = serde_json::to_vec(self)?;
        let event = Event::parse(&with_nulls).map_err(flags::blame)?;
        Ok(serde_json::to_vec(&event)?)
    }
}
