use std::{io::Write, process::ExitCode};

use crate::{flags, terminal};

/// Print the script that completes tenko's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko completions bash > ~/.local/share/bash-completion/completions/tenko
  tenko completions zsh > \"${fpath[1]}/_tenko\"
  tenko completions fish > ~/.config/fish/completions/tenko.fish")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut flags::definition(), "tenko", &mut script);
    let mut out = terminal::stdout();
    out.write_all(&script)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
