//! Finding `nats-server`.

use std::{env, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use tokio::{process::Command, time::timeout};

const INSTALL: &str = "install it (apt install nats-server, brew install nats-server, or https://nats.io/download) \
                       and put it on PATH or in TENKO_NATS_SERVER, or name a running server with --nats";
const VERSION_WAIT: Duration = Duration::from_secs(20);

/// Major and minor.
pub(super) type Version = (u32, u32);

pub(super) struct Program {
    pub path: PathBuf,
    pub version: Version,
}

impl Program {
    pub async fn find() -> anyhow::Result<Self> {
        let path = locate()?;
        let shown = path.display();
        let mut ask = Command::new(&path);
        ask.arg("--version").stdin(Stdio::null()).kill_on_drop(true);
        let answer = (timeout(VERSION_WAIT, ask.output()).await)
            .with_context(|| format!("{shown} does not answer to --version; check that it is nats-server"))?
            .with_context(|| format!("cannot run {shown}; check that it is nats-server, built for this machine"))?;
        let version = parse_version(&String::from_utf8_lossy(&answer.stdout))
            .with_context(|| format!("{shown} is not nats-server; {INSTALL}"))?;
        ensure!(version >= (2, 9), "{shown} is version {}.{}, and Tenko needs 2.9; {INSTALL}", version.0, version.1);
        Ok(Self { path, version })
    }
}

fn locate() -> anyhow::Result<PathBuf> {
    if let Some(named) = env::var_os("TENKO_NATS_SERVER").filter(|named| !named.is_empty()) {
        return (which::which(&named).ok()).with_context(|| {
            format!("TENKO_NATS_SERVER names {}, which is not a program; {INSTALL}", named.display())
        });
    }
    // Debian keeps it in /usr/sbin, which is not on a user's PATH.
    let elsewhere = [Some("/usr/sbin".into()), dirs::home_dir().map(|home| home.join(".local/bin"))];
    let elsewhere = elsewhere.into_iter().flatten().map(|folder: PathBuf| folder.join("nats-server"));
    (["nats-server".into()].into_iter().chain(elsewhere))
        .find_map(|candidate| which::which(candidate).ok())
        .with_context(|| format!("nats-server was not found; {INSTALL}"))
}

fn parse_version(answer: &str) -> Option<Version> {
    let mut numbers = answer.split_once("nats-server: v")?.1.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_numbers() {
        assert_eq!(parse_version("nats-server: v2.9.10\n"), Some((2, 9)));
        assert_eq!(parse_version("nats-server: v2.11.0-RC.1\n"), Some((2, 11)));
        assert_eq!(parse_version("true (GNU coreutils) 9.1"), None);
    }
}
