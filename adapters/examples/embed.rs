//! Watches a folder in which each agent keeps a file that holds its state, such as `working`, and touches it to beat.
//!
//! `cargo run --example embed -- FOLDER [NATS_URL]`

use std::{env, fs, path::PathBuf};

use anyhow::{Context, anyhow};
use tenko_adapters::{
    nats,
    shell::{Polled, Shell},
};
use tenko_schemas::{Event, Seconds};

struct StateFiles(PathBuf);

impl Polled for StateFiles {
    async fn poll(&mut self, shell: &mut Shell) -> anyhow::Result<()> {
        for entry in fs::read_dir(&self.0).with_context(|| format!("cannot read {}", self.0.display()))? {
            let entry = entry?;
            // One file that is half written must not hide the other agents.
            let Some(state) = fs::read_to_string(entry.path()).ok().and_then(|text| text.parse().ok()) else {
                continue;
            };
            // Reading a file again is no sign of life, so the event says how old its evidence is.
            let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
            let agent = entry.file_name().to_string_lossy().into_owned();
            shell.send(Event { age: Some(age.into()), ..Event::status(agent, state) }).await;
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = PathBuf::from(env::args().nth(1).ok_or_else(|| anyhow!("name the folder to watch"))?);
    let url = env::args().nth(2).unwrap_or_else(|| nats::DEFAULT_URL.to_owned());
    let client = nats::Settings::default().at(&url).connect_as_source("files").await?;
    let mut shell = Shell::open(client, "files", &folder.join(".tenko"), Seconds(2.0)).await?;
    tokio::select! {
        _ = shell.poll(StateFiles(folder)) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    shell.close().await
}
