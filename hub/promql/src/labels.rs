use std::fmt;

use compact_str::CompactString;
use foldhash::HashSet;
use regex::Regex;
use serde::{Serialize, Serializer};

/// The label that holds a series' name.
pub const NAME: &str = "__name__";

/// A series' labels, sorted by name. An empty value is the same as no label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Vec<(CompactString, CompactString)>);

impl Labels {
    pub fn get(&self, name: &str) -> &str {
        self.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        match (self.0.binary_search_by(|(own, _)| own.as_str().cmp(name)), value) {
            (Ok(at), "") => drop(self.0.remove(at)),
            (Ok(at), _) => self.0[at].1 = value.into(),
            (Err(_), "") => {}
            (Err(at), _) => self.0.insert(at, (name.into(), value.into())),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| keep(name)).cloned().collect())
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let mut labels = Self(Vec::with_capacity(pairs.size_hint().0));
        pairs.for_each(|(name, value)| labels.set(name, value));
        labels
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

/// The labels by which series are grouped or paired.
#[derive(Clone, Debug)]
pub(crate) enum Grouping {
    /// `by` and `on`.
    Only(Vec<String>),
    /// `without` and `ignoring`, which also leave out the name.
    Except(Vec<String>),
}

impl Grouping {
    pub fn key(&self, labels: &Labels) -> Labels {
        match self {
            Self::Only(names) => labels.filtered(|name| names.iter().any(|own| own == name)),
            Self::Except(names) => labels.filtered(|name| name != NAME && names.iter().all(|own| own != name)),
        }
    }
}

/// One condition of a selector.
#[derive(Clone, Debug)]
pub struct Matcher {
    pub name: String,
    pub(crate) value: String,
    pub(crate) pattern: Option<Regex>,
    pub(crate) negated: bool,
}

impl Matcher {
    #[inline]
    pub fn allows(&self, value: &str) -> bool {
        self.pattern.as_ref().map_or_else(|| self.value == value, |pattern| pattern.is_match(value)) != self.negated
    }

    pub fn allows_all(&self) -> bool {
        self.pattern.is_some() && !self.negated && self.value == ".*"
    }

    fn exact(&self) -> Option<&str> {
        (self.pattern.is_none() && !self.negated).then_some(&self.value)
    }
}

/// Conditions that must all hold. The default selects every series.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    matchers: Vec<Matcher>,
    /// Labels, each with the only values that the rest of the query has a use for.
    useful: Vec<(String, HashSet<CompactString>)>,
}

impl From<Vec<Matcher>> for Selector {
    fn from(matchers: Vec<Matcher>) -> Self {
        Self { matchers, useful: Vec::new() }
    }
}

impl Selector {
    pub fn matchers(&self) -> &[Matcher] {
        &self.matchers
    }

    /// Lets a store leave out the series that agree with none of `partners` in one of the labels `names`.
    pub(crate) fn joined_to<'a>(&self, partners: impl Iterator<Item = &'a Labels> + Clone, names: &[String]) -> Self {
        let values = |name: &String| (name.clone(), partners.clone().map(|labels| labels.get(name).into()).collect());
        Self { matchers: self.matchers.clone(), useful: names.iter().map(values).collect() }
    }

    /// Whether a series whose label `name` is `value` can be selected. A store asks this to skip work.
    #[inline]
    pub fn allows(&self, name: &str, value: &str) -> bool {
        self.matchers.iter().all(|matcher| matcher.name != name || matcher.allows(value))
            && self.useful.iter().all(|(own, values)| own != name || values.contains(value))
    }

    /// The one value that the label `name` must have, if the selector gives one.
    pub fn exact(&self, name: &str) -> Option<&str> {
        self.matchers.iter().filter(|matcher| matcher.name == name).find_map(Matcher::exact)
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.matchers.iter().all(|matcher| matcher.allows(labels.get(&matcher.name)))
            && self.useful.iter().all(|(name, values)| values.contains(labels.get(name)))
    }

    /// The labels of `absent`'s answer: those that are given a value and are not mentioned again after it.
    pub(crate) fn implied_labels(&self) -> Labels {
        let mut labels = Labels::default();
        let mut given = vec![NAME];
        for matcher in &self.matchers {
            let value = matcher.exact().filter(|_| !given.contains(&matcher.name.as_str()));
            given.extend(value.map(|_| matcher.name.as_str()));
            labels.set(&matcher.name, value.unwrap_or_default());
        }
        labels
    }
}
