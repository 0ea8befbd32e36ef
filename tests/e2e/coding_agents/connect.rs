use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenko_harness::{Hub, Output, command, free_port, run, run_with_input, tenko};

use super::at_home;

const THEIRS: &str = r#"{
    "theme": "d\u00e4rk",
    "hooks": {
        "Stop": [
            {
                "hooks": [
                    {
                        "type": "command",
                        "command": "say done; tenko hook claude-code"
                    }
                ]
            }
        ]
    },
    "env": {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1"
    },
    "cleanupPeriodDays": 1.50
}
"#;

struct Home {
    folder: TempDir,
    url: String,
}

impl Home {
    fn with(settings: &str) -> Self {
        let home = Self { folder: tempfile::tempdir().unwrap(), url: format!("http://127.0.0.1:{}", free_port()) };
        fs::create_dir(home.folder.path().join(".claude")).unwrap();
        fs::write(home.file(), settings).unwrap();
        home
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join(".claude/settings.json")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(self.text().trim_start_matches('\u{feff}')).unwrap()
    }

    async fn connect(&self, args: &[&str]) -> Output {
        run(at_home(tenko(&[&["connect", "--url", &self.url], args].concat()), self.folder.path())).await
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn writing_twice_is_writing_once_and_removing_gives_back_every_byte() {
    for theirs in [THEIRS.to_owned(), format!("\u{feff}{}", THEIRS.replace('\n', "\r\n")), "{}".to_owned()] {
        let mut home = Home::with(&theirs);
        let shown = home.connect(&["claude-code"]).await.json();
        assert!(shown["hooks"]["Stop"].is_array() && shown["hooks"]["WorktreeCreate"].is_null());
        assert_eq!(home.text(), theirs);
        home.connect(&["claude-code", "--write"]).await.success();
        let once = home.text();
        assert_eq!(home.json()["hooks"]["Stop"].as_array().unwrap().last(), Some(&shown["hooks"]["Stop"][0]));
        assert_eq!(home.json()["env"]["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"], format!("{}/v1/logs", home.url));
        assert!(home.connect(&["claude-code", "--write"]).await.stderr.contains("already"));
        assert_eq!(home.text(), once);

        let moved = format!("http://127.0.0.1:{}", free_port());
        let expected = once.replace(&std::mem::replace(&mut home.url, moved), &home.url);
        home.connect(&["claude-code", "--write"]).await.success();
        assert_eq!(home.text(), expected);
        home.connect(&["claude-code", "--remove"]).await.success();
        assert_eq!(home.text(), theirs);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_understood_is_left_alone() {
    for (text, cause) in [
        ("{\n\"a\": 1,\n}", "line 3"),
        ("[]", "expected an object"),
        (r#"{"hooks": []}"#, "`hooks` is not an object"),
        (r#"{"hooks": {"Stop": {}}}"#, "`hooks.Stop` is not a list"),
        (r#"{"env": 1}"#, "`env` is not an object"),
    ] {
        let home = Home::with(text);
        let message = home.connect(&["claude-code", "--write"]).await.failure();
        assert!(message.contains(cause) && message.contains("alone"), "{message}");
        assert_eq!(home.text(), text);
    }
}

#[tokio::test]
async fn another_collector_keeps_its_logs_and_a_link_stays_a_link() {
    let home = Home::with("");
    let (real, env) = (home.folder.path().join("dotfiles.json"), json!({"OTEL_LOGS_EXPORTER": "console"}));
    fs::write(&real, json!({ "env": env }).to_string()).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(home.file()).unwrap();
    symlink(&real, home.file()).unwrap();
    assert!(home.connect(&["claude-code", "--write"]).await.stderr.contains("OTEL_LOGS_EXPORTER"));
    assert!(home.file().is_symlink() && home.json()["hooks"]["Stop"].is_array());
    assert_eq!((&home.json()["env"], mode(&real)), (&env, 0o640));
}

#[tokio::test]
async fn the_written_command_reaches_a_hub_that_has_a_token() {
    let hub = Hub::builder().env("TENKO_TOKEN", "a-long-enough-secret-token").start().await;
    let home = Home { url: hub.url(), ..Home::with("") };
    let file = home.folder.path().join("it's new/settings.json");
    let connect = |args: &[&str]| {
        let args = [&["connect", "claude-code", "--settings", file.to_str().unwrap()], args].concat();
        run(at_home(hub.command(&args), home.folder.path()))
    };
    assert!(!connect(&[]).await.success().contains("secret-token"));
    connect(&["--write"]).await.success();
    let settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let line = settings["hooks"]["SessionEnd"][0]["hooks"][0]["command"].as_str().unwrap();
    assert!(!line.contains("secret-token"));
    assert_eq!((mode(&file), mode(&file.with_extension("tenko-token"))), (0o600, 0o600));

    let end_session = async |id: &str| {
        let mut shell = at_home(command("sh"), home.folder.path());
        shell.args(["-c", line]);
        run_with_input(shell, format!(r#"{{"session_id":"{id}","hook_event_name":"SessionEnd"}}"#)).await.success();
        hub.wait_for(&format!("/v1/agents/claude-code/{id}"), |agent| agent["state"] == "done").await;
    };
    end_session("s1").await;
    // As an editor may save it.
    fs::write(file.with_extension("tenko-token"), "\u{feff}a-long-enough-secret-token\r\n").unwrap();
    end_session("s2").await;
    connect(&["--remove"]).await.success();
    assert_eq!(fs::read_to_string(&file).unwrap(), "{}\n");
    assert!(!file.with_extension("tenko-token").exists());
}

#[tokio::test]
async fn codex_and_gemini_get_their_settings_printed() {
    let home = Home::with("");
    let codex: Value = toml::from_str(&home.connect(&["codex"]).await.success()).unwrap();
    assert_eq!(codex["otel"]["exporter"]["otlp-http"]["endpoint"], format!("{}/v1/logs", home.url));
    assert_eq!(home.connect(&["gemini"]).await.json()["telemetry"]["otlpEndpoint"], home.url);
    assert!(home.connect(&["codex", "--write"]).await.failure().contains("only Claude Code"));
}
