//! The text of a query, and how many run at once. The `limits` benchmark tries what a query may hold.

use std::fs;

use futures_util::future::select_all;
use reqwest::Method;
use serde_json::Value;
use tenko_harness::{Hub, wait_for};

use super::{AT_AND_PAST, status, under_a_cap};

async fn ask(hub: &Hub, route: &str, form: &str) -> (u16, Value) {
    hub.answer(hub.request(Method::POST, &format!("/api/v1/{route}")).body(form.to_owned())).await
}

#[tokio::test]
async fn a_query_is_taken_at_each_limit_and_refused_past_it() {
    type Form = fn(usize) -> String;
    let limits: [(&str, usize, Form); 7] = [
        ("query", 64 << 10, |bytes| format!("query={}", "x".repeat(bytes))),
        ("query", 64, |levels| format!("query={}1{}", "(".repeat(levels), ")".repeat(levels))),
        ("query", 200, |operators| format!("query=1{}", "*1".repeat(operators))),
        ("query", 64, |patterns| format!("query=x{{{}}}", "a=~'b.*',".repeat(patterns))),
        ("query", 1 << 20, |bytes| format!("query=1&_={}", "x".repeat(bytes - "query=1&_=".len()))),
        ("query_range", 11_000, |steps| format!("query=1&start=0&end={steps}&step=1")),
        ("series", 64, |selectors| "match[]=x&".repeat(selectors)),
    ];
    under_a_cap(async |hub| {
        for (route, limit, form) in limits {
            for (past, status) in AT_AND_PAST {
                let (given, answer) = ask(hub, route, &form(limit + past)).await;
                let names_the_limit = answer["error"].to_string().replace(',', "").contains(&limit.to_string());
                assert_eq!((given, names_the_limit), (status, past > 0), "{limit}: {}", answer["error"]);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_fifth_query_waits_for_its_turn_within_its_timeout() {
    under_a_cap(async |hub| {
        hub.post(Value::from_iter((0..100).map(|number| status(&number.to_string(), "idle")))).await;
        let start = jiff::Timestamp::now().as_second() + 1;
        let chain = "*time()/time()".repeat(99);
        let slow = format!("query=sum(tenko_agent_state*time(){chain})&start={start}&end={}&step=0.001", start + 11);
        let running = || {
            let threads = fs::read_dir(format!("/proc/{}/task", hub.process.id())).unwrap().flatten();
            threads.filter(|it| fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name == "query\n")).count()
        };
        let fifth = async {
            wait_for("four queries to run", async || running() == 4).await;
            ask(hub, "query", "query=1&timeout=50ms").await
        };
        // Dropping the slow ones hangs up on them.
        tokio::select! {
            (answer, ..) = select_all((0..4).map(|_| Box::pin(ask(hub, "query_range", &slow)))) => {
                panic!("a slow query ended too soon, with {}", answer.0)
            }
            (status, answer) = fifth => assert_eq!((status, answer["errorType"].as_str()), (503, Some("timeout"))),
        }
        assert_eq!(ask(hub, "query", "query=1").await.0, 200);
        wait_for("the slow queries to end", async || running() == 0).await;
    })
    .await;
}
