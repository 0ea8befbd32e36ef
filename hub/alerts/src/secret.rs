//! Settings that may come from the config, the environment or a file. No message shows their value.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use tenko_schemas::saved::decode;
use url::Url;

/// The keys `KEY`, `KEY_env` and `KEY_file`.
pub type Places<'a> = (&'a Option<String>, &'a Option<String>, &'a Option<PathBuf>);

/// A relative file is looked for in `folder`.
pub fn read(key: &str, places: Places, folder: &Path) -> anyhow::Result<Option<String>> {
    let value = match places {
        (None, None, None) => return Ok(None),
        (Some(value), None, None) => value.clone().into_bytes(),
        (None, Some(variable), None) => {
            let is_name = variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_name && !variable.is_empty(), "{key}_env takes the bare name of a variable");
            env::var(variable)
                .ok()
                .with_context(|| format!("{key}_env: the variable {variable} is not set"))?
                .into_bytes()
        }
        (None, None, Some(file)) => {
            ensure!(!file.to_string_lossy().contains("://"), "{key}_file takes the path of a file");
            let file = folder.join(file);
            fs::read(&file).with_context(|| format!("{key}_file: cannot read {}", file.display()))?
        }
        _ => bail!("give only one of {key}, {key}_env and {key}_file"),
    };
    let value = decode(&value);
    let value = value.trim();
    ensure!(!value.is_empty(), "the {key} is empty");
    let is_garbled = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
    ensure!(!value.contains(is_garbled), "the {key} must be one line of UTF-8 text");
    Ok(Some(value.to_owned()))
}

pub fn read_url(places: Places, folder: &Path) -> anyhow::Result<Url> {
    let typed = read("url", places, folder)?.context("give url, url_env or url_file")?;
    let advice = "the url must be a whole address that begins with http:// or https://";
    let url = Url::parse(&typed).context(advice)?;
    ensure!(matches!(url.scheme(), "http" | "https"), advice);
    Ok(url)
}

#[test]
fn a_file_is_read_as_a_shell_saves_it_and_a_garbled_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let token = |saved: &[u8]| {
        fs::write(folder.path().join("token"), saved).unwrap();
        read("token", (&None, &None, &Some("token".into())), folder.path()).ok().flatten()
    };
    for saved in [&b"ab\n"[..], b"\xef\xbb\xbfab\r\n", b"\xff\xfea\0b\0\r\0\n\0"] {
        assert_eq!(token(saved).as_deref(), Some("ab"));
    }
    assert_eq!(token(b"a\xe9b"), None);
}
