use tenko_schemas::{Change, ChangeId, ChangeKind, Health, Time, subjects};

fn subject(kind: ChangeKind, health: Health, agent: Option<&str>) -> String {
    subjects::change(&Change { kind, health, source: "mesh".into(), agent: agent.map(Into::into), ..Change::default() })
}

#[test]
fn an_agents_name_is_always_one_token() {
    for (agent, token) in [("Ada_1-x", "Ada_1-x"), ("a.b *>", "a%2Eb%20%2A%3E"), ("é%\r\n", "%C3%A9%25%0D%0A")] {
        assert_eq!(subject(ChangeKind::Change, Health::Hung, Some(agent)), format!("tenko.changes.hung.mesh.{token}"));
        assert_eq!(subjects::token(agent).to_string(), token);
    }
}

#[test]
fn only_changes_of_state_or_health_are_under_changes() {
    assert_eq!(subject(ChangeKind::Change, Health::Down, None), "tenko.changes.down.mesh");
    assert_eq!(subject(ChangeKind::Update, Health::Hung, Some("ada")), "tenko.updates.hung.mesh.ada");
    assert_eq!(subject(ChangeKind::Finding, Health::Finding, None), "tenko.findings.finding.mesh");
}

#[test]
fn a_change_id_reads_back() {
    for (number, time) in [(0, 0), (1, 1_798_884_090_004), (u64::MAX, -1)] {
        let id = ChangeId { number, time: Time(time) };
        assert_eq!(id.to_string().parse(), Ok(id));
    }
    assert!("42".parse::<ChangeId>().unwrap_err().contains("not the id of a change"));
}
