//! Of spans that lie inside one another, only one level counts: the innermost, unless an outer one came first.

use std::collections::HashMap;

/// Marks in each of two generations.
const GENERATION: usize = 200_000;
/// Ends the walk through a trace whose parents form a ring.
const DEPTH: usize = 128;

pub(super) struct Link {
    pub span: u64,
    pub parent: Option<u64>,
    pub has_usage: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Counted,
    /// A span within it has usage.
    Covered,
    /// It lies within a span that was counted.
    Within,
}

#[derive(Default)]
pub(super) struct Nesting {
    young: HashMap<u64, Mark>,
    old: HashMap<u64, Mark>,
}

impl Nesting {
    /// Says of each span of one export whether its usage counts. A retry gets the same answer.
    pub fn settle(&mut self, links: &[Link]) -> Vec<bool> {
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        let parents: HashMap<u64, u64> = links.iter().filter_map(|link| Some((link.span, link.parent?))).collect();
        let ancestors = |link: &Link| std::iter::successors(link.parent, |it| parents.get(it).copied()).take(DEPTH);
        let mut counts = vec![false; links.len()];
        for (link, counts) in links.iter().zip(&mut counts) {
            if ancestors(link).find_map(|it| self.mark(it)).is_some_and(|mark| mark != Mark::Covered) {
                self.young.entry(link.span).or_insert(Mark::Within);
                continue;
            }
            if !link.has_usage && self.mark(link.span) != Some(Mark::Covered) {
                continue;
            }
            *counts = link.has_usage;
            for ancestor in ancestors(link) {
                if self.mark(ancestor).is_some() {
                    break;
                }
                self.young.insert(ancestor, Mark::Covered);
            }
        }
        for (link, counts) in links.iter().zip(&mut counts).filter(|(_, counts)| **counts) {
            *counts = self.mark(link.span) != Some(Mark::Covered);
            if *counts {
                self.young.insert(link.span, Mark::Counted);
            }
        }
        counts
    }

    fn mark(&self, span: u64) -> Option<Mark> {
        self.young.get(&span).or_else(|| self.old.get(&span)).copied()
    }
}
