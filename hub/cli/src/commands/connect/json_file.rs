//! A person's JSON file, changed with its order of keys, its spelling of values and its layout kept.

use std::{
    fmt,
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, ser::PrettyFormatter, value::RawValue};
use tenko_adapters::machine;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Json {
    Object(Object),
    Array(Vec<Json>),
    Leaf(Box<RawValue>),
}

#[derive(Clone, Default)]
pub struct Object(pub Vec<(String, Json)>);

impl Json {
    pub fn of(value: impl Serialize) -> Self {
        serde_json::from_str(&serde_json::to_string(&value).expect("plain data")).expect("just written")
    }

    pub fn text(&self) -> Option<String> {
        let Self::Leaf(raw) = self else { return None };
        serde_json::from_str(raw.get()).ok()
    }
}

impl Object {
    /// Of a key that stands twice, the last counts, as in JavaScript.
    pub fn get(&mut self, key: &str) -> Option<&mut Json> {
        self.0.iter_mut().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value of `key`, which is `fresh` if it had none.
    pub fn entry(&mut self, key: &str, fresh: Json) -> &mut Json {
        let index = self.0.iter().rposition(|(name, _)| name == key).unwrap_or_else(|| {
            self.0.push((key.to_owned(), fresh));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(name, _)| name != key);
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Object)
            }
        }

        from.deserialize_map(Visitor)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(from)?;
        let json = match raw.get().as_bytes()[0] {
            b'{' => serde_json::from_str(raw.get()).map(Self::Object),
            b'[' => serde_json::from_str(raw.get()).map(Self::Array),
            _ => Ok(Self::Leaf(raw.to_owned())),
        };
        json.map_err(de::Error::custom)
    }
}

pub struct JsonFile {
    /// Where any links lead, so that a file kept among dotfiles stays there.
    path: PathBuf,
    original: String,
    pub root: Object,
}

impl JsonFile {
    /// A file that is missing or blank is an empty object.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let original = read_or_empty(path)?;
            ensure!(path.exists() || !path.is_symlink(), "it is a link that leads nowhere");
            let path = if path.exists() { path.canonicalize()? } else { path.to_owned() };
            anyhow::Ok(Self { root: parse(&original)?, path, original })
        };
        read().with_context(|| format!("left {} alone, because it cannot be read as a JSON object", path.display()))
    }

    /// Replaces the file in one step. False if there was nothing to change.
    pub fn save(&self, holds_secret: bool) -> anyhow::Result<bool> {
        if serde_json::to_string(&parse(&self.original)?)? == serde_json::to_string(&self.root)? {
            return Ok(false);
        }
        let replace = || {
            ensure!(read_or_empty(&self.path)? == self.original, "another program has just changed it; try again");
            replace_file(&self.path, &self.text()?, holds_secret)
        };
        replace().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(true)
    }

    fn text(&self) -> anyhow::Result<String> {
        let mut indents = self.original.lines().filter_map(|line| line.split_once('"')).map(|(indent, _)| indent);
        let indent = indents.find(|it| !it.is_empty() && it.trim().is_empty()).unwrap_or("  ");
        let mut json = Vec::new();
        let layout = PrettyFormatter::with_indent(indent.as_bytes());
        self.root.serialize(&mut serde_json::Serializer::with_formatter(&mut json, layout))?;
        let bom = if self.original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let end = if self.original.ends_with('}') { "" } else { "\n" };
        let text = format!("{bom}{}{end}", String::from_utf8(json)?);
        Ok(if self.original.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
    }
}

fn parse(text: &str) -> serde_json::Result<Object> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Object::default());
    }
    // This names the line of a fault, and limits the nesting.
    serde_json::from_str::<Value>(text)?;
    serde_json::from_str(text)
}

fn read_or_empty(path: &Path) -> io::Result<String> {
    fs::read_to_string(path).or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(String::new()) } else { Err(it) })
}

/// Keeps the owner, and the permissions unless `text` is secret. A new file is private.
pub fn replace_file(path: &Path, text: &str, is_secret: bool) -> anyhow::Result<()> {
    let folder = path.parent().context("it is no file")?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(path) {
        ensure!(!old.permissions().readonly(), "it is read-only");
        if old.uid() != file.as_file().metadata()?.uid() {
            std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        file.as_file().set_permissions(Permissions::from_mode(old.mode() & if is_secret { 0o700 } else { 0o777 }))?;
    }
    file.write_all(text.as_bytes())?;
    Ok(machine::put_in_place(file, path)?)
}
