//! The config file, and the flags that it can stand in for. A flag or its variable wins over the file.

mod file;

use std::{
    collections::HashSet,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use serde::Deserialize;
use tenko_adapters::{
    Adapter, machine,
    nats::{self, Secret},
};
use tenko_alerts::{Alerts, Deadman, DeadmanConfig, Links, NotifyConfig, Receiver};
use tenko_schemas::{Policy, Seconds, check_source_name};
use tenko_server::http::Access;
use tenko_server::{Settings, log::LEAST_LOG_BYTES};
use toml::{Table, Value};

use self::file::{read, read_table, tables, unknown};

/// The flags that say what a hub is. Each is also a key of the config.
#[derive(Clone, Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct HubFlags {
    /// A TOML file with sources, receivers and thresholds
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,
    /// Where the hub keeps its data [default: tenko, in the user's data folder]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The address for HTTP [default: 127.0.0.1:7420]. Any but loopback needs a token
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// What requests must carry. Prefer the variable: other users can see a command line
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    pub token: Option<Secret>,
    /// A second token that only reads, as for Grafana or a wall display
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    pub read_token: Option<Secret>,
    /// A second token that only sends events, for agents
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    pub write_token: Option<Secret>,
    /// Where people open the hub, for the links in notifications [default: its own address]
    #[arg(long, value_name = "URL")]
    pub public_url: Option<String>,
    /// For how long history is kept [default: 90d]
    #[arg(long, value_name = "DURATION", help_heading = "Retention")]
    pub keep_history: Option<Seconds>,
    /// For how long the log keeps a record at least, unless it fills [default: 7d]
    #[arg(long, value_name = "DURATION", help_heading = "Retention")]
    pub keep_log: Option<Seconds>,
    /// The log's cap. It is trimmed when it is half full [default: 8GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Retention")]
    pub log_size: Option<ByteSize>,
    /// The address of the hub's own NATS server, which runs unless --nats names one [default: 127.0.0.1:7421]
    #[arg(long, value_name = "ADDR", help_heading = "NATS")]
    pub nats_listen: Option<String>,
    /// On how many servers of a NATS cluster the streams are kept [default: 1]
    #[arg(long, value_name = "N", help_heading = "NATS")]
    pub replicas: Option<usize>,
    #[command(flatten)]
    #[serde(flatten)]
    pub nats: nats::Settings,
}

const KEEP_LOG: Seconds = Seconds(7.0 * 86_400.0);
/// The keys that are not flags.
const TABLES: &[&str] = &["defaults", "rule", "budget", "expect", "source", "notify", "deadman"];

pub struct Config {
    pub flags: HubFlags,
    pub policy: Policy,
    /// The adapters to run, by their sources' names.
    pub adapters: Vec<(String, Adapter)>,
    notify: Vec<NotifyConfig>,
    deadman: Option<DeadmanConfig>,
}

impl Config {
    pub fn load(flags: HubFlags) -> anyhow::Result<Self> {
        let Some(file) = flags.config.clone() else { return Self::of(flags, Table::new()) };
        let read = || Self::of(flags, read_table(&file)?);
        read().with_context(|| file.display().to_string())
    }

    fn of(flags: HubFlags, mut file: Table) -> anyhow::Result<Self> {
        check_keys(&file)?;
        let mut policy = Policy {
            defaults: file.remove("defaults").map(read).transpose().context("[defaults]")?.unwrap_or_default(),
            rules: tables(&mut file, "rule", read)?,
            budgets: tables(&mut file, "budget", read)?,
            expectations: tables(&mut file, "expect", read)?,
            ..Policy::default()
        };
        let (mut adapters, mut names) = (Vec::new(), HashSet::new());
        for SourceTable { name, intermittent, adapter } in tables(&mut file, "source", SourceTable::read)? {
            ensure!(names.insert(name.clone()), "two [[source]] tables have the name {name:?}; rename one");
            policy.intermittent.extend(intermittent.then(|| name.clone()));
            adapters.extend(adapter.map(|adapter| (name, adapter)));
        }
        let notify = tables(&mut file, "notify", read)?;
        let deadman = file.remove("deadman").map(read).transpose().context("[deadman]")?;
        let flags = flags.over(file)?;
        policy.keep_history = flags.keep_history;
        policy.validate().map_err(|cause| anyhow!(cause))?;
        Ok(Self { flags, policy, adapters, notify, deadman })
    }

    /// For a hub that keeps its files in `data`. Ask before `nats` is pointed at the hub's own server.
    pub fn hub_settings(&self, data: &Path, receivers: tenko_alerts::Statuses) -> Settings {
        Settings {
            data: data.to_owned(),
            replicas: self.flags.replicas.unwrap_or(1),
            owns_nats: self.flags.nats.nats.is_none(),
            log_size: self.flags.log_size.map(|size| size.as_u64()),
            keep_log: self.flags.keep_log.unwrap_or(KEEP_LOG).duration(),
            accepts_loss: false,
            policy: self.policy.clone(),
            receivers,
        }
    }

    /// For a hub at `address`. Only now are secrets read, so that other commands work without them.
    pub fn alerts(&self, address: SocketAddr) -> anyhow::Result<Alerts> {
        let own_url = || match address.ip().is_unspecified() {
            true => format!("http://{}:{}", machine::host_name(), address.port()),
            false => format!("http://{address}"),
        };
        let links = Links::new(&self.flags.public_url.clone().unwrap_or_else(own_url))?;
        let file = self.flags.config.as_deref().unwrap_or(Path::new(""));
        let (folder, in_file) = (file.parent().unwrap_or(file), || file.display().to_string());
        let deadman = self.deadman.as_ref().map(|deadman| Deadman::new(deadman, folder)).transpose();
        Ok(Alerts {
            receivers: Receiver::all(&self.notify, &links, folder).with_context(in_file)?,
            deadman: deadman.with_context(in_file)?,
        })
    }
}

impl HubFlags {
    fn over(self, file: Table) -> anyhow::Result<Self> {
        let mut file: Self = read(file.into())?;
        // Naming one kind of NATS server on the command line sets aside the file's choice of the other.
        file.nats.nats.take_if(|_| self.nats_listen.is_some());
        file.nats_listen.take_if(|_| self.nats.nats.is_some());
        macro_rules! first_given {
            ($($($field:ident).+),+) => {$(file.$($field).+ = self.$($field).+.or(file.$($field).+);)+};
        }
        first_given!(read_token, write_token, public_url);
        first_given!(keep_history, keep_log, log_size);
        first_given!(config, data, listen, token, nats_listen, replicas, nats.nats, nats.nats_creds, nats.nats_user);
        first_given!(nats.nats_password, nats.nats_token, nats.nats_nkey, nats.nats_ca, nats.nats_cert, nats.nats_key);
        ensure!(file.nats.nats.is_none() || file.nats_listen.is_none(), "give --nats or --nats-listen, and not both");
        ensure!((1..=5).contains(&file.replicas.unwrap_or(1)), "`replicas` takes a number from 1 to 5");
        let is_in_range = |size: ByteSize| (LEAST_LOG_BYTES..=1 << 49).contains(&size.as_u64());
        ensure!(file.log_size.is_none_or(is_in_range), "`log_size` takes from 8MiB to 512TiB");
        ensure!(file.keep_log.is_none_or(|kept| kept >= Seconds(1.0)), "`keep_log` is at least a second");
        Ok(file)
    }

    pub fn data_folder(&self) -> anyhow::Result<PathBuf> {
        self.data.clone().map_or_else(crate::flags::default_data_folder, Ok)
    }

    pub fn http_address(&self) -> anyhow::Result<SocketAddr> {
        address("--listen", self.listen.as_deref().unwrap_or("127.0.0.1:7420"))
    }

    pub fn access(&self) -> anyhow::Result<Access> {
        let address = self.http_address()?;
        let [all, read, write] = [&self.token, &self.read_token, &self.write_token]
            .map(|token| token.as_ref().map(|token| token.0.as_str()));
        let access = Access::new(all, read, write)?;
        ensure!(
            access.token().is_some() || address.ip().is_loopback(),
            "others can reach {address}, so the hub needs a token; set TENKO_TOKEN, or listen on 127.0.0.1"
        );
        Ok(access)
    }

    pub fn nats_address(&self) -> anyhow::Result<SocketAddr> {
        address("--nats-listen", self.nats_listen.as_deref().unwrap_or("127.0.0.1:7421"))
    }
}

fn address(flag: &str, typed: &str) -> anyhow::Result<SocketAddr> {
    // Of the two addresses of `localhost`, clients try the IPv4 one by default.
    let found = typed.trim().to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.with_context(|| format!("{flag} takes an address and a port, such as 127.0.0.1:7420, and not {typed:?}"))
}

struct SourceTable {
    name: String,
    intermittent: bool,
    /// None for a source whose adapter runs elsewhere.
    adapter: Option<Adapter>,
}

impl SourceTable {
    fn read(table: Value) -> anyhow::Result<Self> {
        let mut table: Table = read(table)?;
        let name: String = read(table.remove("name").context("give it a `name`")?).context("`name`")?;
        check_source_name(&name).map_err(|invalid| anyhow!("`name`: {}", invalid.problem))?;
        let intermittent = table.remove("intermittent").map(read).transpose().context("`intermittent`")?;
        ensure!(intermittent.is_some() || !table.is_empty(), "give it a `type`");
        if let Some(Value::String(kind)) = table.get_mut("type") {
            kind.make_ascii_lowercase();
        }
        let adapter = (!table.is_empty()).then(|| read(table.into())).transpose()?;
        Ok(Self { name, intermittent: intermittent.unwrap_or_default(), adapter })
    }
}

fn check_keys(file: &Table) -> anyhow::Result<()> {
    let flags = <HubFlags as clap::Args>::augment_args(clap::Command::new(""));
    let flags = flags.get_arguments().map(|flag| flag.get_id().as_str()).filter(|name| *name != "config");
    let known: Vec<&str> = flags.chain(TABLES.iter().copied()).collect();
    match file.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => bail!(unknown("key", key, &known)),
        None => Ok(()),
    }
}
