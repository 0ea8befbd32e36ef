//! Finds the project folders that `--root` names.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::machine::with_home;

pub fn check(patterns: &[String]) -> anyhow::Result<()> {
    ensure!(!patterns.is_empty(), "--root names no folder");
    for pattern in patterns.iter().filter(|pattern| !Path::new(&with_home(pattern)).exists()) {
        glob::Pattern::new(pattern).with_context(|| format!("--root {pattern:?} is neither a folder nor a pattern"))?;
    }
    Ok(())
}

/// The projects under their real paths, so that a link to one is not a second one.
pub fn find(pattern: &str) -> Vec<PathBuf> {
    let pattern = with_home(pattern);
    let matches = match Path::new(&pattern).exists() {
        true => vec![PathBuf::from(&pattern)],
        false => glob::glob(&pattern).into_iter().flatten().flatten().collect(),
    };
    let project = |mut folder: PathBuf| {
        if folder.ends_with(".instar") {
            folder.pop();
        }
        folder.join(".instar").is_dir().then(|| Path::new(".").join(folder).canonicalize().ok())?
    };
    matches.into_iter().filter_map(project).collect()
}
