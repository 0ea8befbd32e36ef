//! Who started whom.

use std::collections::HashMap;

use crate::api::Agent;

/// Deeper agents are drawn at this depth, so that a long chain does not take the square of its length to print.
const DEEPEST: usize = 16;

/// Each agent once, under its parent, with the lines that lead to it. Siblings keep their order.
pub fn arrange(agents: &[Agent]) -> Vec<(String, &Agent)> {
    let names: Vec<_> = agents.iter().map(|agent| (&*agent.source, &*agent.agent, agent.parent.as_deref())).collect();
    draw(&without_cycles(parents(&names))).into_iter().map(|(branch, index)| (branch, &agents[index])).collect()
}

/// A name may hold a slash, so an agent of the same source is tried first.
fn parents(names: &[(&str, &str, Option<&str>)]) -> Vec<Option<usize>> {
    let index: HashMap<_, _> = names.iter().zip(0..).map(|(&(source, agent, _), at)| ((source, agent), at)).collect();
    let find = |source, parent| index.get(&(source, parent)).or_else(|| index.get(&parent.split_once('/')?)).copied();
    names.iter().map(|&(source, _, parent)| find(source, parent?)).collect()
}

/// Makes one member of each cycle a root.
fn without_cycles(mut parents: Vec<Option<usize>>) -> Vec<Option<usize>> {
    let mut reached_from = vec![None; parents.len()];
    for start in 0..parents.len() {
        let mut next = Some(start);
        while let Some(index) = next {
            if reached_from[index] == Some(start) {
                parents[index] = None;
            }
            if reached_from[index].is_some() {
                break;
            }
            reached_from[index] = Some(start);
            next = parents[index];
        }
    }
    parents
}

fn draw(parents: &[Option<usize>]) -> Vec<(String, usize)> {
    // Both lists are kept last first, which is the order that a stack wants.
    let (mut stack, mut children) = (Vec::new(), vec![Vec::new(); parents.len()]);
    for (index, parent) in parents.iter().enumerate().rev() {
        match parent {
            Some(parent) => children[*parent].push(index),
            None => stack.push((index, 0, true)),
        }
    }
    let (mut rows, mut trunk) = (Vec::with_capacity(parents.len()), Vec::new());
    while let Some((index, depth, last)) = stack.pop() {
        let mut branch = String::new();
        if depth > 0 {
            trunk.truncate(DEEPEST.min(depth) - 1);
            branch = trunk.concat() + if last { "└ " } else { "├ " };
            trunk.push(if last { "  " } else { "│ " });
        }
        rows.push((branch, index));
        stack.extend(children[index].iter().enumerate().map(|(rank, child)| (*child, depth + 1, rank == 0)));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(names: &[(&str, &str, Option<&str>)]) -> Vec<String> {
        draw(&without_cycles(parents(names))).into_iter().map(|(branch, index)| branch + names[index].1).collect()
    }

    #[test]
    fn parents_are_found_in_the_same_source_first_and_then_across() {
        let names = [
            ("b", "far", Some("a/root")),
            ("a", "root", None),
            ("b", "leaf", Some("far")),
            ("a", "near", Some("root")),
            ("c", "a/root", Some("gone")),
            ("c", "slash", Some("a/root")),
        ];
        assert_eq!(drawn(&names), ["root", "├ far", "│ └ leaf", "└ near", "a/root", "└ slash"]);
    }

    #[test]
    fn each_member_of_a_cycle_is_listed_once() {
        let names = [("a", "tail", Some("x")), ("a", "x", Some("y")), ("a", "y", Some("x")), ("a", "own", Some("own"))];
        assert_eq!(drawn(&names), ["x", "├ tail", "└ y", "own"]);
    }

    #[test]
    fn a_long_chain_stays_narrow() {
        let rows = draw(&without_cycles((0..100_000).map(|index| Some((index + 1) % 100_000)).collect()));
        assert_eq!(rows.len(), 100_000);
        assert_eq!(rows.iter().map(|(branch, _)| branch.chars().count()).max(), Some(2 * DEEPEST));
    }
}
