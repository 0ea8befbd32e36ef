//! Hooks, `tenko connect` and OTLP. The hook calls are written from Claude Code's reference, not made by it.

mod connect;
mod hooks;
mod otlp;

use std::{path::Path, process::Command};

/// Keeps a command from the developer's own settings, outbox and Claude Code session.
fn at_home(mut command: Command, home: &Path) -> Command {
    for (name, _) in std::env::vars_os() {
        if ["CLAUDE", "OTEL_", "XDG_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("HOME", home).current_dir(home);
    command
}
