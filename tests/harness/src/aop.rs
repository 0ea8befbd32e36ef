//! A stand-in for Agentic Orchestrator: it writes the files under `.aop/` as AOP does.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};

use crate::ago;

pub struct Aop {
    pub root: PathBuf,
}

impl Aop {
    /// A repository with no `.aop` yet.
    pub fn new(root: impl AsRef<Path>) -> Self {
        fs::create_dir_all(&root).unwrap();
        Self { root: root.as_ref().to_owned() }
    }

    /// `name` is below `.aop/`. Its folder is made.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root.join(".aop").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        let scratch = self.path(name).with_file_name(".writing");
        fs::write(&scratch, content).unwrap();
        fs::rename(scratch, self.path(name)).unwrap();
    }

    /// `more` is further lines of front matter.
    pub fn feature(&self, id: &str, status: &str, more: &str) {
        let text = format!("---\nfeature_id: {id}\nstatus: {status}\n{more}\n---\n## Activity\n");
        self.replace(&format!("features/{id}/state.md"), text);
    }

    /// A lease last renewed `age` seconds ago, or with `None` a released one.
    pub fn lease(&self, run: &str, feature: &str, age: Option<i64>) {
        let expires = age.map_or_else(|| "1970-01-01T00:00:00.000Z".to_owned(), |age| ago(age - 300));
        let lease = json!({ "run_id": run, "owner_instance_id": "one", "last_heartbeat_at": ago(age.unwrap_or(0)),
            "lease_expires_at": expires, "feature_sessions": { feature: { "builder_session_id": "b" } } });
        self.replace("runtime/one/run-lease.json", format!("{lease:#}"));
    }

    /// A worker event of `age` seconds ago, with all the fields that AOP gives one.
    pub fn line(run: &str, feature: &str, role: &str, kind: &str, age: i64) -> Value {
        let ts = format!("{:.3}", jiff::Timestamp::now() - jiff::SignedDuration::from_secs(age));
        let usage = json!({ "status": "reported", "input_tokens": 100, "output_tokens": 10, "total_tokens": 110,
            "estimated_cost_usd": 0.01 });
        let has_failed = matches!(kind, "worker_failed" | "worker_timeout");
        json!({ "ts": ts, "run_id": run, "feature_id": feature, "role": role, "phase": "execution", "event_type": kind,
            "execution_mode": "deterministic", "output_types": [], "patch_count": 0, "plan_submission_count": 0,
            "request_count": 0, "note_count": 0, "valid": !has_failed, "error_code": has_failed.then_some("provider_error"),
            "interactive_outcome": null, "checkpoint_id": null, "checkpoint_diff_hash": null,
            "checkpoint_net_new_worktree_change": null, "checkpoint_validation_status": null, "provider": "stand-in",
            "model": "model-1", "usage": (kind == "worker_completed").then_some(usage), "watchdog_reason": null, "signal": null })
    }

    pub fn append(&self, run: &str, lines: impl IntoIterator<Item = impl ToString>) {
        let text: String = lines.into_iter().map(|line| line.to_string() + "\n").collect();
        let path = self.path(&format!("runtime/worker-events/{run}.jsonl"));
        fs::File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Each operation is a tool, a request's hash and a response. They are a second apart, and the first is an hour old.
    pub fn ledger(&self, run: &str, feature: &str, operations: &[(&str, &str, Value)]) {
        let start = *HOUR_AGO;
        let entry = |(number, (tool, hash, response)): (i64, &(&str, &str, Value))| {
            let (id, at) =
                (format!("{tool}__{feature}__{number}"), (start + jiff::SignedDuration::from_secs(number)).to_string());
            let entry = json!({ "operation_id": id, "tool_name": tool, "request_hash": hash, "response": response,
                "created_at": at, "updated_at": at });
            (id, entry)
        };
        let operations: Map<_, _> = (0..).zip(operations).map(entry).collect();
        let ledger = json!({ "run_id": run, "updated_at": ago(0), "operations": operations });
        self.replace(&format!("runtime/operation-ledger/{run}.json"), format!("{ledger:#}"));
    }
}

/// Fixed, so that an operation keeps its time when its ledger is written again.
static HOUR_AGO: std::sync::LazyLock<jiff::Timestamp> =
    std::sync::LazyLock::new(|| jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1));
