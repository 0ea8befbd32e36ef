mod memory;
mod watcher;

use std::{
    env, fs,
    io::{self, IsTerminal, Read},
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};
use tenko_adapters::{
    claude_code::{Call, Origin, Session},
    machine,
};
use tenko_schemas::{Time, saved::decode};

use self::memory::Memory;
use crate::{client::HubArgs, outbox::Outbox, runtime, terminal};

/// With the start of the process, this keeps a call under 50 ms.
const SEND_LIMIT: Duration = Duration::from_millis(25);
const INPUT_BYTES: u64 = 256 << 20;

/// Report one hook call, read from standard input. It prints nothing and always succeeds
#[derive(clap::Args)]
#[command(after_help = "\
`tenko connect claude-code --write` makes Claude Code call this. To try it by hand:
  echo '{\"session_id\":\"test\",\"hook_event_name\":\"SessionEnd\"}' | tenko hook claude-code --explain")]
pub struct Args {
    /// The tool that calls
    tool: Tool,
    /// Say on standard error why a call did not reach the hub
    #[arg(long)]
    explain: bool,
    /// A file that holds the hub's token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Be the watcher of this session
    #[arg(long, hide = true)]
    watch_session: Option<String>,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Tool {
    ClaudeCode,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let explain = args.explain || io::stdin().is_terminal();
    if !explain {
        panic::set_hook(Box::new(|_| {}));
    }
    if let Ok(Err(cause)) = panic::catch_unwind(AssertUnwindSafe(|| runtime::brief(serve(args))))
        && explain
    {
        terminal::note(format_args!("{cause:#}"));
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve(Args { tool: Tool::ClaudeCode, token_file, watch_session, mut hub, .. }: Args) -> anyhow::Result<()> {
    // With a token file missing, the events still wait in the outbox.
    hub.token = token_file.and_then(|file| fs::read(file).ok()).map(|saved| decode(&saved).into_owned()).or(hub.token);
    let input = if watch_session.is_none() { read_input()? } else { Vec::new() };
    let client = hub.client()?;
    let (address, outbox) = (client.address(), Outbox::new(client));
    if let Some(session) = watch_session {
        return watcher::watch(&Memory::of(&address, &session)?, &outbox).await;
    }
    let input = decode(&input);
    let call = Call::parse(&input)?;
    let origin = origin(&call);
    // With nowhere to remember the session, each call is taken as its first.
    let memory = Memory::of(&address, &call.session_id).ok();
    let mut page = memory.as_ref().and_then(|memory| memory.open().ok());
    let now = Time::now();
    let mut session =
        page.as_mut().and_then(|it| it.read()).unwrap_or_else(|| Session::new(&call, origin.clone(), now));
    let events = session.take_hook(&call, origin, now);
    if events.is_empty() {
        return Ok(());
    }
    // While the page is locked, so that the outbox has the events in the order of the session's changes.
    let delivery = outbox.post(events, SEND_LIMIT);
    let remembered = page.map_or(Ok(()), |mut page| page.write(&session));
    let delivered = delivery.await;
    if let Some(memory) = memory.filter(|_| delivered.is_err() || watcher::is_needed(&session, now)) {
        watcher::start(&memory, &call.session_id, &hub).context("cannot start the session's watcher")?;
    }
    delivered.and(remembered.context("cannot remember the session"))
}

fn read_input() -> anyhow::Result<Vec<u8>> {
    ensure!(!io::stdin().is_terminal(), "this reads a hook call on standard input; see `tenko connect claude-code`");
    let mut input = Vec::new();
    io::stdin().take(INPUT_BYTES).read_to_end(&mut input)?;
    Ok(input)
}

fn origin(call: &Call) -> Origin {
    let project = env::var_os("CLAUDE_PROJECT_DIR").filter(|folder| !folder.is_empty());
    Origin {
        host: machine::host_name(),
        // From within a container or a sandbox the process cannot be seen, and must not be taken for dead.
        pid: env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()).filter(|pid| machine::is_alive(*pid)),
        root: project.map(PathBuf::from).or_else(|| call.cwd.clone()),
        parent: env::var("TENKO_PARENT").ok().filter(|parent| !parent.is_empty()),
    }
}
