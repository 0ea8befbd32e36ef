//! Hook sequences, written from Claude Code's hook reference.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenko_schemas::Time;

use super::*;

/// Feeds hooks to a session, and keeps each agent's last status.
#[derive(Default)]
struct Script {
    session: Option<Session>,
    now: i64,
    pid: u32,
    last: BTreeMap<String, Value>,
    sent: Vec<Value>,
}

impl Script {
    fn working() -> Self {
        let mut script = Self { now: 1_800_000_000_000, pid: 7, ..Self::default() };
        script.hook("SessionStart", json!({"source": "startup"})).hook("UserPromptSubmit", json!({"prompt": "SECRET"}));
        script
    }

    fn hook(&mut self, name: &str, mut fields: Value) -> &mut Self {
        self.now += 10;
        fields["session_id"] = "s".into();
        fields["hook_event_name"] = name.into();
        fields["transcript_path"] = "/home/ada/.claude/projects/shop/s.jsonl".into();
        let json = fields.to_string();
        let (call, now) = (Call::parse(&json).unwrap(), Time(self.now));
        let origin =
            Origin { host: "desk".into(), pid: Some(self.pid), root: Some("/home/ada/shop".into()), parent: None };
        let session = self.session.take().unwrap_or_else(|| Session::new(&call, origin.clone(), now));
        self.session = Some(session);
        self.with(|session| session.take_hook(&call, origin, now))
    }

    fn with(&mut self, act: impl FnOnce(&mut Session) -> Vec<tenko_schemas::Event<'static>>) -> &mut Self {
        let session = self.session.as_mut().unwrap();
        for event in act(session) {
            event.validate().unwrap();
            let event = serde_json::to_value(event).unwrap();
            if event["state"].is_string() {
                self.last.insert(event["agent"].as_str().unwrap().into(), event.clone());
            }
            self.sent.push(event);
        }
        *session = serde_json::from_str(&serde_json::to_string(session).unwrap()).unwrap();
        self
    }

    fn tool(&mut self, hook: &str, agent: &str, tool: &str, id: &str) -> &mut Self {
        let mut fields = json!({"tool_name": tool, "tool_input": {"command": format!("SECRET {id}")}});
        if hook != "PermissionRequest" {
            fields["tool_use_id"] = id.into();
        }
        if !agent.is_empty() {
            (fields["agent_id"], fields["agent_type"]) = (agent.into(), "Explore".into());
        }
        self.hook(hook, fields)
    }

    fn subagent(&mut self, hook: &str, id: &str) -> &mut Self {
        self.hook(hook, json!({"agent_id": id, "agent_type": "Explore", "last_assistant_message": "SECRET"}))
    }

    fn notify(&mut self, kind: &str) -> &mut Self {
        self.hook("Notification", json!({"notification_type": kind, "message": "SECRET"}))
    }

    /// The presence file said `status` this long after the last hook.
    fn presence(&mut self, status: &str, after_ms: i64) -> &mut Self {
        let file = json!({"sessionId": "s", "status": status, "statusUpdatedAt": self.now + after_ms}).to_string();
        self.now += 1000;
        let now = Time(self.now);
        self.with(|session| session.take_evidence(Presence::parse(file.as_bytes()), |_| None, now))
    }

    #[track_caller]
    fn is(&mut self, agent: &str, expected: &str) -> &mut Self {
        let status = &self.last[agent];
        let on = status["waiting_on"].as_str().map(|on| format!(" on {on}")).unwrap_or_default();
        assert_eq!(format!("{}{on}", status["state"].as_str().unwrap()), expected, "{status}");
        assert!(!json!(self.sent).to_string().contains("SECRET"));
        self
    }
}

#[test]
fn a_permission_prompt_waits_until_its_own_call_ends() {
    let mut script = Script::working();
    script.tool("PreToolUse", "", "Bash", "1").tool("PreToolUse", "", "Bash", "2").is("s", "working");
    script.tool("PermissionRequest", "", "Bash", "1").is("s", "waiting on person");
    assert_eq!(script.last["s"]["question"], "Allow Bash?");
    assert_eq!(script.last["s"]["labels"]["name"], "shop");
    script.notify("permission_prompt").tool("PostToolUse", "", "Bash", "2").is("s", "waiting on person");
    script.tool("PostToolUse", "", "Bash", "1").notify("permission_prompt").is("s", "working");
    script.hook("Stop", json!({})).is("s", "idle");
    assert_eq!(script.sent.iter().filter(|event| event["kind"] == "activity").count(), 2);
}

#[test]
fn an_answered_prompt_stops_waiting() {
    let mut script = Script::working();
    script.tool("PreToolUse", "", "Bash", "1").tool("PermissionRequest", "", "Bash", "1");
    script.presence("busy", -5).is("s", "waiting on person").presence("busy", 5).is("s", "working");
    script.tool("PreToolUse", "", "Edit", "2").tool("PermissionRequest", "", "Edit", "2");
    script.hook("PostToolBatch", json!({})).is("s", "working");
}

#[test]
fn questions_wait_on_a_person() {
    for tool in ["AskUserQuestion", "ExitPlanMode"] {
        let mut script = Script::working();
        script.tool("PreToolUse", "", tool, "1").is("s", "waiting on person");
        script.tool("PermissionRequest", "", tool, "1").tool("PostToolUse", "", tool, "1").is("s", "working");
    }
    for kind in ["permission_prompt", "elicitation_dialog", "agent_needs_input"] {
        Script::working().notify("auth_success").is("s", "working").notify(kind).is("s", "waiting on person");
    }
    let mut script = Script::working();
    script.hook("Elicitation", json!({"message": "SECRET"})).is("s", "waiting on person");
    script.hook("ElicitationResult", json!({"content": "SECRET"})).is("s", "working");
}

#[test]
fn an_interrupt_ends_the_turn_by_any_of_three_signs() {
    Script::working().notify("idle_prompt").is("s", "idle");
    Script::working().presence("shell", 5).is("s", "idle");
    Script::working().presence("idle", -5).is("s", "working").presence("idle", 5).is("s", "idle");
    let mut script = Script::working();
    let now = Time(script.now);
    for (offset, state) in [(-5, "working"), (5, "idle")] {
        let content = json!([{"type": "text", "text": "[Request interrupted by user]"}]);
        let marker = json!({"type": "user", "timestamp": Time(now.0 + offset), "message": {"content": content}});
        let tail = format!("cut off\"}}\n{marker}\n{{\"type\":\"last-prompt\"}}\n");
        script.with(|session| session.take_evidence(None, |_| interrupted_at(tail.as_bytes()), now)).is("s", state);
        assert_eq!(interrupted_at(format!("{tail}{}\n", json!({"type": "assistant"})).as_bytes()), None);
    }
}

#[test]
fn a_long_tool_call_has_its_timeout_on_top_until_it_ends() {
    let mut script = Script::working();
    assert_eq!(script.last["s"]["silent_after"], 900);
    script.hook("PreToolUse", json!({"tool_name": "Bash", "tool_use_id": "1", "tool_input": {"timeout": 3_600_000}}));
    script.tool("PreToolUse", "", "Read", "2").tool("PostToolUse", "", "Read", "2");
    assert_eq!(script.last["s"]["silent_after"], 4500);
    script.hook("PostToolUseFailure", json!({"tool_name": "Bash", "tool_use_id": "1", "error": "SECRET"}));
    assert_eq!(script.is("s", "working").last["s"]["silent_after"], 900);
    assert_eq!(script.sent.last().unwrap()["ok"], false);
}

#[test]
fn a_subagent_is_an_agent_and_hides_no_prompt() {
    let mut script = Script::working();
    script.tool("PreToolUse", "", "Agent", "1").subagent("SubagentStart", "a").is("s", "waiting on agent");
    assert_eq!((&script.last["s.a"]["parent"], &script.last["s.a"]["role"]), (&json!("s"), &json!("Explore")));
    script.tool("PreToolUse", "", "Bash", "2").tool("PermissionRequest", "", "Bash", "2");
    script.tool("PreToolUse", "a", "Bash", "3").tool("PostToolUse", "a", "Bash", "3");
    script.hook("PostToolBatch", json!({"agent_id": "a"})).is("s.a", "working").is("s", "waiting on person");
    script.tool("PostToolUse", "", "Bash", "2").subagent("SubagentStop", "a").is("s.a", "done").is("s", "working");
}

#[test]
fn a_subagents_prompt_is_its_own() {
    let mut script = Script::working();
    script.subagent("SubagentStart", "a").hook("Stop", json!({"background_tasks": [{"id": "a"}]}));
    script.tool("PreToolUse", "a", "Bash", "1").tool("PermissionRequest", "a", "Bash", "1").notify("permission_prompt");
    script.is("s.a", "waiting on person").is("s", "idle");
}

#[test]
fn no_subagent_is_left_behind() {
    for (hook, fields) in [("SessionEnd", json!({})), ("Stop", json!({"background_tasks": []}))] {
        Script::working().subagent("SubagentStart", "a").hook(hook, fields).is("s.a", "done");
    }
    Script::working().subagent("SubagentStart", "a").presence("idle", 5).is("s.a", "done");
    let mut script = Script::working();
    script.hook("SubagentStop", json!({"agent_id": "inner", "agent_type": ""}));
    assert_eq!(script.last.len(), 1);
}

#[test]
fn late_hooks_revive_nothing() {
    let mut script = Script::working();
    script.hook("SessionStart", json!({"source": "compact"})).is("s", "working");
    script.tool("PermissionRequest", "", "Bash", "1").tool("PreToolUse", "", "Bash", "1").is("s", "waiting on person");
    script.hook("Stop", json!({})).tool("PostToolUse", "", "Bash", "1").tool("PreToolUse", "", "Bash", "1");
    script.hook("PostToolBatch", json!({})).is("s", "idle");
    script.subagent("SubagentStop", "a").subagent("SubagentStart", "a").tool("PostToolUse", "a", "Read", "2");
    script.is("s.a", "done").hook("SessionEnd", json!({})).tool("PreToolUse", "", "Bash", "3").is("s", "done");
}

#[test]
fn a_resumed_session_is_a_new_instance_that_the_old_one_cannot_end() {
    let mut script = Script::working();
    let first = script.hook("SessionEnd", json!({})).last["s"]["instance"].clone();
    script.pid = 8;
    script.hook("SessionStart", json!({"source": "resume"})).is("s", "idle");
    assert_ne!(script.last["s"]["instance"], first);
    script.pid = 7;
    script.tool("PreToolUse", "", "Bash", "1").hook("SessionEnd", json!({})).is("s", "idle");
}

#[test]
fn an_api_error_needs_a_person_until_the_next_prompt() {
    let mut script = Script::working();
    script.hook("StopFailure", json!({"error": "rate_limit", "error_details": "SECRET"})).notify("idle_prompt");
    assert_eq!(
        script.presence("idle", 5).is("s", "blocked").last["s"]["error"],
        "an API error ended the turn: rate_limit"
    );
    script.hook("UserPromptSubmit", json!({})).is("s", "working");
}

#[test]
fn a_killed_process_has_failed_only_in_the_middle_of_a_turn() {
    Script::working().with(|session| session.take_death(Time(0))).is("s", "failed");
    Script::working().hook("Stop", json!({})).with(|session| session.take_death(Time(0))).is("s", "offline");
}

#[test]
fn odd_details_do_not_lose_a_call() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let json = format!(
        r#"{{"session_id":"s","hook_event_name":"Stop","error":"\ud83d","source":{{}},"cwd":null,"tool_input":{deep}}}"#
    );
    assert_eq!(Call::parse(&format!("{json}\r\n")).unwrap().hook, Hook::Stop);
    assert!(Call::parse(r#"{"session_id":"","hook_event_name":"Stop"}"#).is_err());
}
