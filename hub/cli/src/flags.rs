//! What holds for the flags of every command.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context, anyhow};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, builder::BoolishValueParser};
use tenko_schemas::Invalid;

use crate::commands::Command;

pub fn parse() -> Command {
    let parsed = definition().try_get_matches().and_then(|mut flags| Command::from_arg_matches_mut(&mut flags));
    parsed.unwrap_or_else(|error| {
        // To Claude Code, the status of a usage error means that the hook forbids the tool call.
        if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|it| it == "hook") && !stdin().is_terminal() {
            std::process::exit(0);
        }
        error.exit()
    })
}

pub fn definition() -> clap::Command {
    with_variables(Command::command())
}

fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_args(with_variable).mut_subcommands(with_variables)
}

/// Gives `--some-flag` the variable `TENKO_SOME_FLAG`, unless it names another.
fn with_variable(flag: Arg) -> Arg {
    let Some(long) = flag.get_long() else { return flag };
    let by_rule = || format!("TENKO_{}", long.to_uppercase().replace('-', "_")).into();
    let name = flag.get_env().map_or_else(by_rule, ToOwned::to_owned);
    // Compose files and unit files spell "not set" as an empty value.
    if std::env::var_os(&name).is_some_and(|value| value.is_empty()) {
        return flag.env(None);
    }
    // Any URL may hold a password, so the help shows no variable's value.
    let flag = flag.env(name).hide_env_values(true);
    match flag.get_action() {
        ArgAction::SetTrue => flag.value_parser(BoolishValueParser::new()),
        _ => flag,
    }
}

/// Names the flag that gave an event its invalid field.
pub fn blame(invalid: Invalid) -> anyhow::Error {
    match &invalid.field {
        Some(field) => anyhow!("--{}: {}", field.replace('_', "-").replace("labels", "label"), invalid.problem),
        None => invalid.into(),
    }
}

/// The data folder when `--data` names none.
pub fn default_data_folder() -> anyhow::Result<PathBuf> {
    let base = dirs::data_local_dir().context("this user has no home folder; name a data folder with --data")?;
    Ok(base.join("tenko"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::definition().debug_assert();
    }
}
