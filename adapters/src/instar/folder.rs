//! Reads a project's `.instar/` folder. It opens files for reading only, and leaves each where it is.

use std::{
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::sight::Files;
use crate::{
    files::{decode, open},
    loose, machine,
};

const CONFIG: &str = ".instar/config.json";
pub const DECISIONS: &str = ".instar/logs/agent-sleep-events.jsonl";
const DEFAULT_PORT: u16 = 4040;
const FILE_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Config {
    pub name: String,
    pub port: u16,
}

/// The file also holds secrets, so no other key is kept and no error quotes it.
pub fn config(root: &Path) -> Result<Config, String> {
    #[derive(Deserialize)]
    struct Keys {
        #[serde(default, rename = "projectName")]
        name: Value,
        #[serde(default)]
        port: Value,
    }
    let bytes = read(root, CONFIG)?.ok_or_else(|| format!("{CONFIG} is missing"))?;
    let keys: Keys = serde_json::from_str(&decode(&bytes))
        .map_err(|cause| format!("{CONFIG} is not a JSON object (line {}, column {})", cause.line(), cause.column()))?;
    let port = match keys.port {
        Value::Null => Some(DEFAULT_PORT),
        port => loose::number(&port).filter(|port| (1.0..=65_535.0).contains(port)).map(|port| port as u16),
    };
    Ok(Config {
        name: loose::name(&keys.name).unwrap_or_else(|| folder_name(root)),
        port: port.ok_or_else(|| format!("`port` in {CONFIG} is not from 1 to 65535"))?,
    })
}

pub fn folder_name(root: &Path) -> String {
    loose::fit_name(root.file_name().unwrap_or(root.as_os_str()).to_string_lossy().into_owned())
}

pub fn files(root: &Path) -> Result<Files, String> {
    let json = |name: &str| -> Result<Option<Value>, String> {
        Ok(read(root, name)?.map(|bytes| serde_json::from_str(&decode(&bytes)).unwrap_or_default()))
    };
    let count = |bytes: Vec<u8>| serde_json::from_str::<Vec<IgnoredAny>>(&decode(&bytes)).ok().map(|it| it.len());
    let lifeline = json(".instar/lifeline.lock")?.and_then(|lock| loose::number(&lock["pid"])).map(|pid| pid as i32);
    Ok(Files {
        sleep_request: json(".instar/state/sleep-requested.json")?,
        wake_request: json(".instar/state/wake-requested.json")?,
        slept_marker: json(".instar/state/slept-marker.json")?,
        restart_request: json(".instar/state/restart-requested.json")?,
        planned_exit: json(".instar/state/planned-exit-marker.json")?,
        restart_count: json(".instar/state/restart-version-count.json")?,
        held_messages: read(root, ".instar/lifeline-queue.json")?.map_or(Some(0), count),
        dead_lifeline: lifeline.filter(|pid| *pid > 0 && !machine::is_alive(pid.cast_unsigned())),
    })
}

/// `None` if there is no such file.
fn read(root: &Path, name: &str) -> Result<Option<Vec<u8>>, String> {
    let read = || {
        let Some(file) = open(&root.join(name))? else { return Ok(None) };
        let mut bytes = Vec::with_capacity(4096);
        file.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > FILE_BYTES { Err(io::Error::other("it is over 16 MiB")) } else { Ok(Some(bytes)) }
    };
    read().map_err(|cause| format!("cannot read {name}: {cause}"))
}
