//! The page's own URLs. All that a view shows follows from its address.

use std::fmt;

use axum::http::Uri;
use maud::{Markup, html};
use tenko_schemas::Time;
use url::form_urlencoded;

#[derive(Clone, PartialEq)]
pub struct Address {
    pub path: String,
    pairs: Vec<(String, String)>,
}

impl Address {
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), pairs: Vec::new() }
    }

    pub fn of(uri: &Uri) -> Self {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { path: uri.path().to_owned(), pairs }
    }

    pub fn run(source: &str, run: &str) -> Self {
        Self::new("/runs").with("source", source).with("run", run)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// An empty value takes the parameter away.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let (mut changed, value) = (self.without(&[name]), value.to_string());
        changed.pairs.extend((!value.is_empty()).then(|| (name.to_owned(), value)));
        changed
    }

    pub fn with_time(&self, name: &str, time: Time) -> Self {
        self.with(name, time.timestamp())
    }

    /// Empty parameters go too.
    pub fn without(&self, names: &[&str]) -> Self {
        let kept = self.pairs.iter().filter(|(name, value)| !value.is_empty() && !names.contains(&name.as_str()));
        Self { path: self.path.clone(), pairs: kept.cloned().collect() }
    }

    pub fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.pairs).finish()
    }

    /// Carries the parameters through a form.
    pub fn hidden_fields(&self) -> Markup {
        html! { @for (name, value) in &self.pairs { input type="hidden" name=(name) value=(value); } }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pairs.is_empty() { f.write_str(&self.path) } else { write!(f, "{}?{}", self.path, self.query()) }
    }
}

/// Where to go after a form: `wanted` if it is on this hub, and else the fleet.
pub fn local(wanted: Option<&str>) -> &str {
    let is_plain = |path: &str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    wanted.filter(|path| path.starts_with('/') && !path.starts_with("//") && is_plain(path)).unwrap_or("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_only_to_this_hub() {
        assert_eq!(local(Some("/agents/a/b%2Fc?at=1")), "/agents/a/b%2Fc?at=1");
        for foreign in ["//other.example", "/\\other.example", "/\t/other.example", "https://other.example", ""] {
            assert_eq!(local(Some(foreign)), "/");
        }
    }
}
