//! Settings that may come from the config, the environment or a file. No message shows their value.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use url::Url;

/// The keys `KEY`, `KEY_env` and `KEY_file`.
pub type Places<'a> = (&'a Option<String>, &'a Option<String>, &'a Option<PathBuf>);

/// A relative file is looked for in `folder`.
pub fn read(key: &str, places: Places, folder: &Path) -> anyhow::Result<Option<String>> {
    let value = match places {
        (None, None, None) => return Ok(None),
        (Some(value), None, None) => value.clone(),
        (None, Some(variable), None) => {
            let is_name = variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_name && !variable.is_empty(), "{key}_env takes the bare name of a variable");
            env::var(variable).ok().with_context(|| format!("{key}_env: the variable {variable} is not set"))?
        }
        (None, None, Some(file)) => {
            ensure!(!file.to_string_lossy().contains("://"), "{key}_file takes the path of a file");
            let file = folder.join(file);
            fs::read_to_string(&file).with_context(|| format!("{key}_file: cannot read {}", file.display()))?
        }
        _ => bail!("give only one of {key}, {key}_env and {key}_file"),
    };
    let value = value.trim_start_matches('\u{feff}').trim();
    ensure!(!value.is_empty(), "the {key} is empty");
    ensure!(!value.contains(char::is_control), "the {key} must be one line of UTF-8 text");
    Ok(Some(value.to_owned()))
}

pub fn read_url(places: Places, folder: &Path) -> anyhow::Result<Url> {
    let typed = read("url", places, folder)?.context("give url, url_env or url_file")?;
    let advice = "the url must be a whole address that begins with http:// or https://";
    let url = Url::parse(&typed).context(advice)?;
    ensure!(matches!(url.scheme(), "http" | "https"), advice);
    Ok(url)
}
