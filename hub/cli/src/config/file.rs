//! Reading TOML as people write it, with errors that say what was meant.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use tenko_adapters::machine::with_home;
use tenko_schemas::{nearest, saved::decode};
use toml::{Table, Value};

pub fn read_table(file: &Path) -> anyhow::Result<Table> {
    let bytes = std::fs::read(file).context("cannot read the config")?;
    let text = decode(&bytes);
    let table: Table = text.parse().map_err(|cause: toml::de::Error| {
        let before = &text[..cause.span().map_or(0, |span| span.start)];
        anyhow!("line {}: {}", before.matches('\n').count() + 1, cause.message())
    })?;
    with_plain_keys(table)
}

/// A key may be spelt as its flag is, with hyphens, and in any letter case. Labels keep their own spelling.
/// A path may begin with `~`.
fn with_plain_keys(table: Table) -> anyhow::Result<Table> {
    fn plain(value: Value) -> anyhow::Result<Value> {
        Ok(match value {
            Value::Table(table) => with_plain_keys(table)?.into(),
            Value::Array(items) => items.into_iter().map(plain).collect::<Result<Vec<_>, _>>()?.into(),
            other => other,
        })
    }
    let mut respelt = Table::new();
    for (key, value) in table {
        let key = key.to_lowercase().replace('-', "_");
        let value = match value {
            _ if matches!(key.as_str(), "label" | "labels") => value,
            Value::String(path) if takes_a_path(&key) => {
                let meant = with_home(&path);
                ensure!(
                    meant == path || !Path::new(&path).exists(),
                    "`{key}`: {path} means {meant}, but the working folder has a {path} too; move that, or write ./{path}"
                );
                meant.into()
            }
            _ => plain(value)?,
        };
        ensure!(respelt.insert(key.clone(), value).is_none(), "`{key}` is given twice");
    }
    Ok(respelt)
}

fn takes_a_path(key: &str) -> bool {
    key.ends_with("_file")
        || matches!(key, "data" | "root" | "nats_creds" | "nats_nkey" | "nats_ca" | "nats_cert" | "nats_key")
}

pub fn unknown(what: &str, typed: &str, known: &[&str]) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(meant) => format!("unknown {what} `{typed}`; did you mean `{meant}`?"),
        None => format!("unknown {what} `{typed}`; the choices are {}", known.join(", ")),
    }
}

/// The `[[name]]` tables of the file, each through `read`.
pub fn tables<T>(file: &mut Table, name: &str, read: impl Fn(Value) -> anyhow::Result<T>) -> anyhow::Result<Vec<T>> {
    let Value::Array(tables) = file.remove(name).unwrap_or(Value::Array(Vec::new())) else {
        bail!("write each {name} as a [[{name}]] table, with two brackets");
    };
    tables
        .into_iter()
        .zip(1..)
        .map(|(table, number)| read(table).with_context(|| format!("[[{name}]] {number}")))
        .collect()
}

pub fn read<T: DeserializeOwned>(value: Value) -> anyhow::Result<T> {
    value.try_into().map_err(|cause: toml::de::Error| {
        // serde quotes the unknown word first, and then those that it knows.
        let quoted: Vec<&str> = cause.message().split('`').skip(1).step_by(2).collect();
        match (cause.message().split_once(" `"), quoted.split_first()) {
            (Some(("unknown field", _)), Some((typed, known))) => anyhow!(unknown("key", typed, known)),
            (Some(("unknown variant", _)), Some((typed, known))) => anyhow!(unknown("value", typed, known)),
            // It may be a secret, so it is not repeated.
            (Some(_), Some(_)) if cause.message().ends_with("expected a string") => {
                anyhow!(cause.to_string().replace(cause.message(), "text needs quotes around it"))
            }
            _ => anyhow!("{cause}"),
        }
    })
}

#[test]
fn a_tilde_is_the_home_folder_in_paths_and_nowhere_else() {
    let config = |home: &str| {
        let text = format!(
            "data = '{home}/a'\nnats_ca = '~b'\ntoken = '~/c'\n[[source]]\nroot = '{home}/d'\n\
             [[notify]]\nurl_file = '{home}/e'\nlabels = {{ root = '~/f' }}"
        );
        text.parse::<Table>().unwrap()
    };
    assert_eq!(with_plain_keys(config("~")).unwrap(), config(std::env::home_dir().unwrap().to_str().unwrap()));
}
