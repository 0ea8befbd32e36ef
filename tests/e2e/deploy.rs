//! The service files in `deploy/`, as far as they can be checked with no init system and no container engine.

use std::{fs, os::unix::fs::symlink};

use tenko_harness::{Process, command, free_port, program, repository, run, tenko};

fn read(name: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(name)).unwrap()
}

#[tokio::test]
async fn systemd_finds_no_fault_in_the_units_and_rates_them_as_hardened() {
    let (folder, built) = (tempfile::tempdir().unwrap(), tenko(&[]));
    for name in ["tenko.service", "tenko-adapter@.service"] {
        let unit =
            read(&format!("systemd/{name}")).replace("/usr/local/bin/tenko", built.get_program().to_str().unwrap());
        let file = folder.path().join(name.replace('@', "@shop"));
        fs::write(&file, unit).unwrap();
        let analyze = async |args: &[&str]| {
            let mut analyze = command(program("systemd-analyze"));
            analyze.args(args).arg(&file);
            run(analyze).await
        };
        let verified = analyze(&["verify"]).await;
        // An unknown key is only a warning.
        assert!(verified.status.success() && !verified.stderr.contains("tenko"), "{verified:#?}");
        analyze(&["security", "--offline=true", "--threshold=25"]).await.success();
    }
}

#[tokio::test]
async fn the_launchd_file_parses_and_its_command_runs_a_hub() {
    let mut python = command(program("python3"));
    python.args(["-c", "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))"]);
    python.arg(repository().join("deploy/launchd/tenko.plist"));
    let words: Vec<String> = serde_json::from_value(run(python).await.json()["ProgramArguments"].take()).unwrap();
    let home = tempfile::tempdir().unwrap();
    for folder in [".cargo/bin", "Library/Logs"] {
        fs::create_dir_all(home.path().join(folder)).unwrap();
    }
    symlink(tenko(&[]).get_program(), home.path().join(".cargo/bin/tenko")).unwrap();
    let mut launch = command(&words[0]);
    launch.args(&words[1..]).env("HOME", home.path()).env_remove("XDG_DATA_HOME");
    launch.env("TENKO_NATS_SERVER", program("nats-server"));
    launch.envs(["TENKO_LISTEN", "TENKO_NATS_LISTEN"].map(|name| (name, format!("127.0.0.1:{}", free_port()))));
    let mut hub = Process::spawn(launch);
    let log = || fs::read_to_string(home.path().join("Library/Logs/tenko.log")).unwrap_or_default();
    tenko_harness::wait_for("the hub's log", async || log().contains("listening on")).await;
    hub.stop().await.success();
}

#[tokio::test]
async fn the_container_files_name_only_variables_and_files_that_exist() {
    let help = run(tenko(&["serve", "--help"])).await.success() + &run(tenko(&["agents", "--help"])).await.success();
    let text = read("Dockerfile") + &read("compose.yaml");
    for word in text.split(|c: char| !c.is_ascii_uppercase() && c != '_').filter(|word| word.starts_with("TENKO_")) {
        assert!(help.contains(&format!("{word}]")), "{word}");
    }
    for mounted in text.lines().filter_map(|line| line.trim().strip_prefix("- ./")?.split(':').next()) {
        read(mounted);
    }
    assert!(text.contains(&format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
}
