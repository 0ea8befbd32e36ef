//! Tenko's part of Claude Code's settings: a hook for each event, and the variables that switch on OTLP logs.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use reqwest::StatusCode;
use serde_json::json;
use tenko_adapters::claude_code::Hook;
use tenko_schemas::api;

use super::{
    TOKEN_PLACEHOLDER,
    json_file::{Json, JsonFile, Object, replace_file},
};
use crate::{
    client::{HubArgs, Refusal},
    runtime, terminal,
};

/// Lists the variables that Tenko added, so that one which the user had set is not removed with them.
const ADDED: &str = "TENKO_CONNECT_ADDED";
const SWITCH: &str = "CLAUDE_CODE_ENABLE_TELEMETRY";
/// With one of these set, the logs already have a purpose, or another collector's key would go to the hub.
const TAKEN_BY: [&str; 5] = [
    "OTEL_LOGS_EXPORTER",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
    "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL",
];
const HOOK_TIMEOUT_SECONDS: u32 = 5;
const PROBE_LIMIT: Duration = Duration::from_secs(2);

pub fn show(file: Option<PathBuf>, address: &str, has_token: bool) -> anyhow::Result<(String, String)> {
    let (file, mut settings) = (settings_file(file)?, Object::default());
    add_hooks(&mut settings, &hook_command(address, has_token.then(|| token_file(&file)))?)?;
    let variables = variables(address, has_token.then_some(TOKEN_PLACEHOLDER));
    settings.entry("env", Json::Object(Object(variables.into_iter().map(|(k, v)| (k.into(), Json::of(v))).collect())));
    Ok((serde_json::to_string_pretty(&settings)?, format!("add --write to merge this into {}", file.display())))
}

pub fn write(file: Option<PathBuf>, hub: &HubArgs) -> anyhow::Result<ExitCode> {
    let (path, client) = (settings_file(file)?, hub.client()?);
    let (mut file, address, token) = (JsonFile::read(&path)?, client.address(), hub.token.as_deref().map(str::trim));
    let command = hook_command(&address, token.map(|_| token_file(&path)))?;
    let taken_by = add_hooks(&mut file.root, &command)
        .and_then(|()| add_variables(&mut file.root, variables(&address, token)))
        .with_context(|| format!("left {} alone", path.display()))?;
    if let Some(token) = token {
        replace_file(&token_file(&path), token, true).context("cannot write the token's file")?;
    }
    if file.save(token.is_some())? {
        terminal::note(format_args!("{} now reports to {address}; start a new session to see it", path.display()));
    } else {
        terminal::note(format_args!("{} already reports to {address}", path.display()));
    }
    if let Some(name) = taken_by {
        terminal::note(format_args!("you have set {name}, so telemetry is left as it is: expect no tokens or cost"));
    }
    if file.root.get("disableAllHooks").is_some_and(|flag| json!(flag) == true) {
        terminal::note("disableAllHooks is true in that file, so Claude Code will report no state");
    }
    let probe = async {
        let answer = tokio::time::timeout(PROBE_LIMIT, client.get::<api::Summary>("/v1/summary", &())).await;
        answer.map_err(|_| anyhow!("the hub at {address} does not answer yet"))?
    };
    // A write token may not read, but its refusal shows that the hub knows it.
    let only_writes = |no: &Refusal| no.status == StatusCode::FORBIDDEN && hub.token.is_some();
    if let Err(cause) = runtime::brief(probe)
        && !cause.downcast_ref().is_some_and(only_writes)
    {
        terminal::note(format_args!("{cause:#}"));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn remove(file: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let path = settings_file(file)?;
    let mut file = JsonFile::read(&path)?;
    remove_hooks(&mut file.root);
    if remove_variables(&mut file.root, &[]) {
        remove_if_empty(&mut file.root, "env");
    }
    let said = if file.save(false)? { "no longer reports to Tenko" } else { "has nothing of Tenko's" };
    if token_file(&path).exists() {
        fs::remove_file(token_file(&path)).context("cannot remove the token's file")?;
    }
    terminal::note(format_args!("{} {said}", path.display()));
    Ok(ExitCode::SUCCESS)
}

fn settings_file(named: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let configured = env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = configured.or_else(|| Some(dirs::home_dir()?.join(".claude")));
    let file = named.or_else(|| Some(folder?.join("settings.json")));
    Ok(path::absolute(file.context("this user has no home folder; name the file with --settings")?)?)
}

/// A file, because other users can read a command line, and the agent's own commands inherit its variables.
fn token_file(settings: &Path) -> PathBuf {
    settings.with_extension("tenko-token")
}

fn hook_command(address: &str, token_file: Option<PathBuf>) -> anyhow::Result<String> {
    let program = env::current_exe()?;
    // A package manager's link outlives the versioned file that it leads to.
    let on_path = which::which("tenko").ok().filter(|it| it.canonicalize().is_ok_and(|real| real == program));
    let program = on_path.filter(|it| it.is_absolute()).unwrap_or(program);
    let quoted = |path: &Path| path.to_str().map(shell_word).with_context(|| format!("{path:?} is not UTF-8"));
    let token = token_file.map(|file| quoted(&file)).transpose()?.map(|file| format!(" --token-file {file}"));
    Ok(format!("{} hook claude-code --url {}{}", quoted(&program)?, shell_word(address), token.unwrap_or_default()))
}

fn shell_word(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-:".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// True for a command as `hook_command` writes it, wherever the program was then. A user's own pipeline is not one.
fn is_ours(hook: &mut Json) -> bool {
    let Json::Object(hook) = hook else { return false };
    let command = hook.get("command").and_then(|command| command.text()).unwrap_or_default();
    let Some((program, flags)) = command.split_once(" hook claude-code") else { return false };
    let name = program.rsplit('/').next().unwrap_or_default().trim_end_matches('\'');
    let is_this_program = env::current_exe().is_ok_and(|this| this.ends_with(name));
    let unquoted: String = format!("{program}{flags}").replace(r"'\''", "").split('\'').step_by(2).collect();
    (name == "tenko" || is_this_program) && !unquoted.contains([';', '&', '|', '\n'])
}

fn hooks_of(group: &mut Json) -> Option<&mut Vec<Json>> {
    let Json::Object(group) = group else { return None };
    let Json::Array(hooks) = group.get("hooks")? else { return None };
    Some(hooks)
}

fn add_hooks(settings: &mut Object, command: &str) -> anyhow::Result<()> {
    let Json::Object(events) = settings.entry("hooks", Json::of(json!({}))) else { bail!("`hooks` is not an object") };
    for event in Hook::WANTED.map(|hook| format!("{hook:?}")) {
        let Json::Array(groups) = events.entry(&event, Json::Array(Vec::new())) else {
            bail!("`hooks.{event}` is not a list")
        };
        let mut hooks = groups.iter_mut().filter_map(hooks_of).flatten();
        if let Some(Json::Object(ours)) = hooks.find_map(|hook| is_ours(hook).then_some(hook)) {
            *ours.entry("command", Json::of(command)) = Json::of(command);
        } else {
            let hook = json!({"type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS});
            groups.push(Json::of(json!({ "hooks": [hook] })));
        }
    }
    Ok(())
}

fn remove_hooks(settings: &mut Object) {
    /// Retains what `keep` says, and tells whether that took the last item.
    fn emptied<T>(items: &mut Vec<T>, keep: impl FnMut(&mut T) -> bool) -> bool {
        let had_any = !items.is_empty();
        items.retain_mut(keep);
        had_any && items.is_empty()
    }
    let Some(Json::Object(events)) = settings.get("hooks") else { return };
    let keep_group = |group: &mut Json| !hooks_of(group).is_some_and(|hooks| emptied(hooks, |hook| !is_ours(hook)));
    let keep_event = |(_, groups): &mut (String, Json)| match groups {
        Json::Array(groups) => !emptied(groups, keep_group),
        _ => true,
    };
    if emptied(&mut events.0, keep_event) {
        settings.remove("hooks");
    }
}

fn variables(address: &str, token: Option<&str>) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        (SWITCH, "1".to_owned()),
        ("OTEL_LOGS_EXPORTER", "otlp".to_owned()),
        ("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/protobuf".to_owned()),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", format!("{address}/v1/logs")),
    ];
    variables.extend(token.map(|token| ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", format!("Authorization=Bearer {token}"))));
    variables
}

/// Adds none if the user has a telemetry setting that they would override, and returns its name.
fn add_variables(settings: &mut Object, wanted: Vec<(&'static str, String)>) -> anyhow::Result<Option<&'static str>> {
    let ours = added_names(settings);
    let theirs = |settings: &mut Object, name: &str| {
        let in_file = variable(settings, name).map(|value| value.text().unwrap_or_else(|| json!(value).to_string()));
        if ours.iter().any(|it| it == name) { None } else { in_file.or_else(|| env::var(name).ok()) }
    };
    let switched_off = theirs(settings, SWITCH).is_some_and(|value| value != "1" && value != "true");
    let taken_by =
        TAKEN_BY.into_iter().find(|name| theirs(settings, name).is_some()).or(switched_off.then_some(SWITCH));
    let is_free = |(name, _): &(&str, String)| ours.iter().any(|it| it == name) || variable(settings, name).is_none();
    let mut wanted: Vec<_> = wanted.into_iter().filter(|_| taken_by.is_none()).filter(is_free).collect();
    if !wanted.is_empty() {
        wanted.push((ADDED, wanted.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(",")));
    }
    remove_variables(settings, &wanted);
    for (name, value) in wanted {
        let Json::Object(env) = settings.entry("env", Json::of(json!({}))) else { bail!("`env` is not an object") };
        *env.entry(name, Json::of(&value)) = Json::of(&value);
    }
    Ok(taken_by)
}

/// Removes those that Tenko added, but for the `spared`. False if it had added none.
fn remove_variables(settings: &mut Object, spared: &[(&str, String)]) -> bool {
    let ours = added_names(settings);
    if let Some(Json::Object(env)) = settings.get("env") {
        env.0.retain(|(name, _)| (name != ADDED && !ours.contains(name)) || spared.iter().any(|it| it.0 == name));
    }
    !ours.is_empty()
}

fn remove_if_empty(settings: &mut Object, key: &str) {
    if matches!(settings.get(key), Some(Json::Object(object)) if object.0.is_empty()) {
        settings.remove(key);
    }
}

fn added_names(settings: &mut Object) -> Vec<String> {
    let list = variable(settings, ADDED).and_then(|list| list.text()).unwrap_or_default();
    list.split_terminator(',').map(str::to_owned).collect()
}

fn variable<'a>(settings: &'a mut Object, name: &str) -> Option<&'a mut Json> {
    let Json::Object(env) = settings.get("env")? else { return None };
    env.get(name)
}
