mod claude_code;
mod json_file;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::ensure;
use serde_json::json;

use crate::{client::HubArgs, terminal};

/// Stands for the token in what is printed, which may end up on a shared screen.
const TOKEN_PLACEHOLDER: &str = "YOUR_TENKO_TOKEN";

/// Show the settings that make a coding agent report to the hub, or write them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko connect claude-code --write     Add Tenko to Claude Code's settings
  tenko connect claude-code --remove    Take it out again
  tenko connect codex                   Print what to add to Codex's config")]
pub struct Args {
    tool: Tool,
    /// Merge them into Claude Code's settings file
    #[arg(long, conflicts_with = "remove")]
    write: bool,
    /// Take out what --write put in
    #[arg(long)]
    remove: bool,
    /// Claude Code's settings file [default: settings.json in $CLAUDE_CONFIG_DIR, or else in ~/.claude]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Tool {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let changes = args.write || args.remove;
    ensure!(
        args.tool == Tool::ClaudeCode || !changes,
        "only Claude Code's settings can be written; leave out the flag"
    );
    let (address, has_token) = (args.hub.client()?.address(), args.hub.token.is_some());
    let (settings, advice) = match args.tool {
        Tool::ClaudeCode if args.write => return claude_code::write(args.settings, &args.hub),
        Tool::ClaudeCode if args.remove => return claude_code::remove(args.settings),
        Tool::ClaudeCode => claude_code::show(args.settings, &address, has_token)?,
        Tool::Codex => codex(&address, has_token, args.hub.json)?,
        Tool::Gemini => gemini(&address, has_token),
    };
    let mut out = terminal::stdout();
    writeln!(out, "{}", settings.trim_end())?;
    out.flush()?;
    terminal::note(advice);
    Ok(ExitCode::SUCCESS)
}

fn codex(address: &str, has_token: bool, as_json: bool) -> anyhow::Result<(String, String)> {
    let mut exporter = json!({"endpoint": format!("{address}/v1/logs"), "protocol": "binary"});
    if has_token {
        exporter["headers"] = json!({"Authorization": format!("Bearer {TOKEN_PLACEHOLDER}")});
    }
    let settings = json!({"otel": {"exporter": {"otlp-http": exporter}}});
    let text = if as_json { settings.to_string() } else { toml::to_string(&settings)? };
    Ok((text, "add this to the end of ~/.codex/config.toml; sessions that start after that report their usage".into()))
}

fn gemini(address: &str, has_token: bool) -> (String, String) {
    let telemetry = json!({"enabled": true, "target": "local", "otlpEndpoint": address, "otlpProtocol": "http", "logPrompts": false});
    let mut advice = "merge this into ~/.gemini/settings.json".to_owned();
    if has_token {
        advice += &format!(", and set OTEL_EXPORTER_OTLP_HEADERS='Authorization=Bearer {TOKEN_PLACEHOLDER}'");
    }
    (format!("{:#}", json!({ "telemetry": telemetry })), advice + "; sessions that start after that report their usage")
}
