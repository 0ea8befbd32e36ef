//! What Grafana, `promtool` and a scraping Prometheus do with a hub.

use std::fs;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};
use tenko_harness::{Hub, Prometheus, command, program, repository, run, run_with_input, wait_for};

use super::{ask, hour_ago, scraped};

fn promtool(args: &[&str]) -> std::process::Command {
    let mut promtool = command(program("promtool"));
    promtool.args(args).current_dir(repository());
    promtool
}

#[tokio::test(flavor = "multi_thread")]
async fn every_query_of_the_dashboard_has_an_answer() {
    let start = hour_ago(3);
    let (hub, _data) = scraped::fleet(start, &mut Rng::with_seed(2)).0.start().await;
    let dashboard = fs::read(repository().join("deploy/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let (start, end) = (start.to_string(), (start + 800).to_string());
    for panel in dashboard["panels"].as_array().unwrap() {
        for (target, sources) in
            panel["targets"].as_array().unwrap().iter().flat_map(|it| [(it, ".*"), (it, "(ci|mesh)")])
        {
            let values = [("$source", sources), ("$agent", ".*"), ("$__range", "800s"), ("$__rate_interval", "1m0s")];
            let expr = target["expr"].as_str().unwrap().to_owned();
            let query = values.iter().fold(expr, |query, (name, value)| query.replace(name, value));
            let path = if target["instant"] == true { "query" } else { "query_range" };
            let form = [("query", &*query), ("time", &end), ("start", &start), ("end", &end), ("step", "15")];
            let (status, answer) = ask(&hub.url(), path, &form).await;
            assert!(status == 200 && answer["data"]["result"][0].is_object(), "{}: {answer}", panel["title"]);
        }
    }
    assert_eq!(dashboard["templating"]["list"][1]["query"], "label_values(tenko_source_up, source)");
    let sources =
        hub.get(&format!("/api/v1/label/source/values?match[]=tenko_source_up&start={start}&end={end}")).await;
    assert_eq!(sources["data"], json!(["board", "ci", "mesh"]));
}

#[tokio::test]
async fn the_routes_of_the_data_source_answer() {
    let hub = Hub::start().await;
    hub.post(r#"{"source":"s","agent":"ada","state":"blocked","role":"coder","tokens_in":7}"#).await;
    let check = hub.get("/api/v1/query?query=1%2B1&time=4").await;
    assert_eq!(check, json!({"status": "success", "data": {"resultType": "scalar", "result": [4, "2"]}}));
    assert_eq!(hub.get("/api/v1/status/buildinfo").await["data"].get("features"), None);
    for (path, pointer, expected) in [
        ("rules", "/groups", json!([])),
        ("query_exemplars?query=tenko_agents", "", json!([])),
        ("metadata", "/tenko_tokens_total/0/type", json!("counter")),
        ("labels", "/0", json!("__name__")),
        ("label/__name__/values", "/0", json!("tenko_agent_attention")),
        ("label/role/values", "", json!(["coder"])),
        ("label/direction/values?limit=1", "", json!(["in"])),
        ("label/agent/values?end=2001-01-01T00:00:00Z", "", json!([])),
        ("label/none/values", "", json!([])),
        ("series?match[]=tenko_source_up", "", json!([{"__name__": "tenko_source_up", "source": "s"}])),
        ("query?query=sum(tenko_tokens_total)", "/result/0/value/1", json!("7")),
    ] {
        assert_eq!(hub.get(&format!("/api/v1/{path}")).await["data"].pointer(pointer), Some(&expected), "{path}");
    }

    let (url, soon) = (hub.url(), (jiff::Timestamp::now().as_second() + 2).to_string());
    for (args, expected) in [
        (&["instant", &url, "tenko_agent_attention"][..], r#"{agent="ada", role="coder", source="s"} => 1 @"#),
        (&["range", "--end", &soon, &url, "sum by (health) (tenko_agents)"], "{health=\"blocked\"} =>\n1 @"),
        (&["series", "--match=tenko_agent_state", &url], r#"state="blocked""#),
        (&["labels", &url, "agent"], "ada"),
    ] {
        let printed = run(promtool(&[&["query"], args].concat())).await.success();
        assert!(printed.contains(expected), "{args:?} printed {printed}");
    }
}

#[tokio::test]
async fn a_bad_query_is_told_why() {
    let hub = Hub::start().await;
    let agents: String =
        (0..600).map(|n| format!("{{\"source\":\"s\",\"agent\":\"{n}\",\"state\":\"idle\"}}\n")).collect();
    hub.post(agents).await;
    let (deep, long) = (format!("{}1{}", "(".repeat(9000), ")".repeat(9000)), "a".repeat(70_000));
    let (chain, now) = ("-".repeat(200) + "tenko_agents", jiff::Timestamp::now().as_second());
    assert_eq!(ask(&hub.url(), "query", &[("query", &chain)]).await.0, 200);
    let (start, end) = ((now + 1).to_string(), (now + 11).to_string());
    let dense = |query| vec![("query", query), ("start", &*start), ("end", &*end), ("step", "0.001")];
    let heavy = [dense("sum(tenko_agent_state * time() * time() * time())"), vec![("timeout", "1ms")]].concat();
    for (path, form, status, kind, cause) in [
        ("query", vec![], 400, "bad_data", "parse error"),
        ("query", vec![("query", "sum(")], 400, "bad_data", "parse error"),
        ("query", vec![("query", "irate(tenko_tokens_total[5m])")], 400, "bad_data", "irate is not supported"),
        ("query", vec![("query", &deep)], 400, "bad_data", "levels of parentheses"),
        ("query", vec![("query", &long)], 400, "bad_data", "bytes"),
        ("query", vec![("query", "1"), ("time", "1e300")], 400, "bad_data", "\"time\""),
        ("query_range", vec![("query", "1"), ("start", "0"), ("end", "9")], 400, "bad_data", "\"step\" is missing"),
        (
            "query_range",
            vec![("query", "1"), ("start", "0"), ("end", "1e9"), ("step", "1s")],
            400,
            "bad_data",
            "points",
        ),
        ("query_range", dense("tenko_agent_state"), 422, "execution", "points"),
        ("query_range", heavy, 503, "timeout", "time limit"),
        ("series", vec![], 400, "bad_data", "match[]"),
    ] {
        let (given, answer) = ask(&hub.url(), path, &form).await;
        assert_eq!(
            (given, &answer["status"], &answer["errorType"]),
            (status, &json!("error"), &json!(kind)),
            "{answer}"
        );
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[tokio::test]
async fn prometheus_scrapes_the_hub_and_the_alert_rules_hold() {
    let hangs_up = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let receiver = hangs_up.local_addr().unwrap();
    tokio::spawn(async move { while hangs_up.accept().await.is_ok() {} });
    let config = format!("[[notify]]\nname = 'chat'\ntype = 'webhook'\nurl = 'http://{receiver}/'");
    let hub = Hub::builder().config(config).start().await;
    let task = "say \"hi\" \\ and\n# TYPE x gauge";
    hub.post(json!({"source": "s", "agent": "ada", "state": "failed", "task": task})).await;
    let metrics = async |path| hub.request(Method::GET, path).send().await.unwrap().text().await.unwrap();
    let (brief, all) = (metrics("/metrics").await, metrics("/metrics?agents=true").await);
    assert!(brief.contains("tenko_agents{health=\"failed\",source=\"s\",state=\"failed\"} 1\n"), "{brief}");
    assert!(brief.contains("\ntenko_watching 1\n"), "{brief}");
    assert!(!brief.contains("ada") && all.contains("tenko_agent_info{agent=\"ada\""), "{all}");
    run_with_input(promtool(&["check", "metrics"]), all).await.success();

    run(promtool(&["test", "rules", "tests/e2e/history/alerts_test.yaml"])).await.success();
    let rules = fs::read_to_string(repository().join("deploy/prometheus/alerts.yaml")).unwrap();
    let names = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("tenko_"));
    names.for_each(|name| assert!(brief.contains(&format!("# TYPE {name} ")), "{name}"));

    let job = json!({"job_name": "tenko", "scrape_interval": "200ms", "params": {"agents": ["true"]},
        "static_configs": [{"targets": [format!("127.0.0.1:{}", hub.port())]}]});
    let prometheus = Prometheus::start(&json!({"scrape_configs": [job]}).to_string()).await;
    let query = [("query", "tenko_agent_info and on () tenko_ready == 1 and on () tenko_receiver_failing == 1")];
    wait_for("a scrape", async || {
        ask(&prometheus.url(), "query", &query).await.1["data"]["result"][0]["metric"]["task"] == task
    })
    .await;
}
