//! How much the web page shows.

use serde_json::{Value, json};

use super::{json_of_size, text_of, under_a_cap};

#[tokio::test]
async fn lists_stop_at_their_limits_and_count_the_rest() {
    under_a_cap(async |hub| {
        let agent = |n: usize| json!({ "source": format!("s{}", n % 201), "agent": n.to_string(), "state": "failed" });
        hub.post(Value::from_iter((0..1001).map(agent))).await;
        for (path, item, count, rest) in [
            ("/", r#"id="needs-agent."#, 5, "996 more."),
            ("/?more=true", r#"id="needs-agent."#, 200, "801 more."),
            ("/?limit=1001", r#"id="agent."#, 1000, "cursor="),
            ("/?limit=1001&view=tree", r#"id="agent."#, 1000, "cursor="),
        ] {
            let page = text_of(hub, path).await;
            assert_eq!((page.matches(item).count(), page.contains(rest)), (count, true), "{path}");
        }
        let (fleet, sources) = (text_of(hub, "/").await, text_of(hub, "/sources?source=s200").await);
        assert_eq!((0..201).filter(|n| fleet.contains(&format!(r#"<option value="s{n}""#))).count(), 200);
        assert!(sources.contains(r#"href="/?source=s200""#));
    })
    .await;
}

#[tokio::test]
async fn a_large_detail_loses_its_place_in_a_timeline_and_then_its_colours() {
    under_a_cap(async |hub| {
        let post = async |name: &str, bytes| {
            let detail = json_of_size(bytes);
            hub.post(
                json!({ "source": "s", "agent": name, "kind": "activity", "run": name, "name": "n", "detail": detail }),
            )
            .await;
            hub.get(&format!("/v1/runs/s/{name}/events?limit=1")).await["entries"][0]["number"].take()
        };
        for (past, name) in [(0, "at"), (1, "past")] {
            post(name, (16 << 10) + past).await;
            let page = text_of(hub, &format!("/agents/s/{name}")).await;
            let is_shown = page.contains(&"x".repeat(16_000));
            assert_eq!((is_shown, page.contains("bytes: open as JSON")), (past == 0, past == 1));

            let number = post(name, (32 << 10) + past).await;
            let page = text_of(hub, &format!("/runs/entry?source=s&run={name}&tab=events&number={number}")).await;
            assert!(page.contains(&"x".repeat(16_000)));
            assert_eq!(page.contains(r#"class="string""#), past == 0);
        }
    })
    .await;
}
