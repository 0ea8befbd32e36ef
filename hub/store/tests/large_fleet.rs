//! The short cuts that only large fleets and large batches take give what the long way gives.

use serde_json::{Value, json};
use tenko_schemas::{api, subjects};
use tenko_store::{AgentPaging, Filter, Position, Projection, Record};

const AGENTS: usize = 4000;

/// Batches of reports with some bad lines. Names follow the order of arrival only roughly.
fn batches(random: &mut fastrand::Rng, first: usize) -> Vec<String> {
    let mut report = |number: usize| {
        let state = random.choice(["working", "working", "idle", "idle", "blocked", "failed", "nonsense"]);
        let (source, agent) = (["b", "a"][number / 3000 % 2], format!("{:05}", number + random.usize(..400)));
        let age = if random.u8(..20) == 0 { 4000 } else { 0 };
        let parent = random.choice([None, None, Some(format!("b/{}", number / 500)), Some((number / 500).to_string())]);
        let status =
            json!({"source": source, "agent": agent, "state": state, "age": age, "every": 600, "parent": parent});
        let (tokens, cost) = (random.usize(..=number / 10), random.usize(..=number / 100));
        let usage = json!({"source": source, "agent": agent, "kind": "usage", "tokens_in": tokens, "cost_usd": cost});
        if age > 0 { format!("{status}\n") } else { format!("{status}\n{usage}\n") }
    };
    (first..first + AGENTS).step_by(250).map(|first| (first..first + 250).map(&mut report).collect()).collect()
}

fn records<'a>(after: &Projection, subject: &'a str, payloads: &'a [String]) -> Vec<Record<'a>> {
    let record = |(seq, payload): (u64, &'a String)| {
        let position = Position { seq, nanos: 1_800_000_000_000_000_000 + seq as i64 * 1_000_000 };
        Record { position, subject, payload: payload.as_bytes() }
    };
    (after.mark().position.seq + 1..).zip(payloads).map(record).collect()
}

fn list(projection: &Projection, filter: &Value, paging: Value) -> api::Agents {
    let (filter, paging): (Filter, AgentPaging) =
        (serde_json::from_value(filter.clone()).unwrap(), serde_json::from_value(paging).unwrap());
    projection.agents(&filter, &paging).unwrap()
}

/// A page that has room for all passes over none.
fn check_pages(projection: &Projection) {
    let names =
        |agents: &[api::Agent]| -> Vec<_> { agents.iter().map(|it| (it.source.clone(), it.agent.clone())).collect() };
    let mut children = list(projection, &json!({}), json!({"limit": 10_000})).agents;
    children.retain(|it| matches!((&*it.source, it.parent.as_deref()), (_, Some("b/3")) | ("b", Some("3"))));
    assert!(children.len() > 50);
    assert_eq!(names(&list(projection, &json!({"parent": "b/3"}), json!({"limit": 10_000})).agents), names(&children));
    for filter in [json!({}), json!({"state": "idle"}), json!({"source": "b", "health": "ok,failed"})] {
        for sort in ["health", "-health", "name", "-name", "tokens", "-tokens", "cost", "-cost", "-since"] {
            let whole = list(projection, &filter, json!({"sort": sort, "limit": 10_000}));
            assert!(whole.next.is_none() && whole.agents.len() > 500);
            let (mut cursor, mut seen) = (None, 0);
            for limit in [1, 20, whole.agents.len() / 2, 20, 20] {
                let page = list(projection, &filter, json!({"sort": sort, "limit": limit, "cursor": cursor}));
                assert_eq!(names(&page.agents), names(&whole.agents[seen..seen + limit]), "{filter} {sort} {seen}");
                assert_eq!(page.total, whole.agents.len() as u64);
                (cursor, seen) = (page.next, seen + limit);
            }
        }
    }
}

#[test]
fn short_pages_are_slices_of_the_whole_list_as_agents_come_and_go_and_after_a_restart() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let file = folder.path().join("projection");
    let projection = Projection::open(&file).unwrap();
    let fold = |subject, payloads: &[String]| projection.fold(&records(&projection, subject, payloads), || {}).unwrap();
    fold(subjects::POSTED, &batches(&mut random, 1000));
    check_pages(&projection);
    fold(subjects::CONTROL, &[json!({"kind": "forget", "source": "a"}).to_string()]);
    fold(subjects::POSTED, &batches(&mut random, 0));
    check_pages(&projection);
    drop(projection);
    check_pages(&Projection::open(&file).unwrap());
}

#[test]
fn records_folded_together_give_what_they_give_one_by_one() {
    let (folder, payloads) = (tempfile::tempdir().unwrap(), batches(&mut fastrand::Rng::with_seed(2), 0));
    let [together, singly] = [payloads.len(), 1].map(|at_once| {
        let projection = Projection::open(&folder.path().join(at_once.to_string())).unwrap();
        let records = records(&projection, subjects::POSTED, &payloads);
        records.chunks(at_once).for_each(|records| projection.fold(records, || {}).unwrap());
        let changes: Vec<_> = projection.changes_from(1, usize::MAX).unwrap().iter().map(|it| it.to_change()).collect();
        assert!(changes.len() > AGENTS / 2 && projection.peek(|view| view.core.refused) > 100);
        json!([changes, list(&projection, &json!({}), json!({"limit": 10_000})), projection.view().describe_sources()])
    });
    assert!(together == singly);
}
