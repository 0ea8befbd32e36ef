//! Connecting to NATS, for adapters and the hub alike.

use std::{convert::Infallible, fmt, path::PathBuf, str::FromStr, sync::Mutex, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};
use tenko_schemas::{
    printable,
    saved::{decode, one_or_several},
};

/// Where `tenko serve` runs its own server.
pub const DEFAULT_URL: &str = "nats://127.0.0.1:7421";
/// A connection that has died without a word is noticed after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(5);

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.to_owned()))
    }
}

/// How to reach NATS. A field's name is also its key in the config.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize)]
#[group(id = "nats_settings")]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The NATS server, or several with commas between
    #[arg(long, value_name = "URL", help_heading = "NATS")]
    #[serde(deserialize_with = "urls")]
    pub nats: Option<Secret>,
    /// A credentials file, with a user's JWT and seed
    #[arg(long, value_name = "FILE", help_heading = "NATS")]
    pub nats_creds: Option<PathBuf>,
    /// The user to log in as
    #[arg(long, value_name = "NAME", help_heading = "NATS")]
    pub nats_user: Option<String>,
    /// That user's password. Others on the machine can see a flag, so prefer the variable
    #[arg(long, value_name = "SECRET", help_heading = "NATS", allow_hyphen_values = true)]
    pub nats_password: Option<Secret>,
    /// A token to log in with
    #[arg(long, value_name = "SECRET", help_heading = "NATS", allow_hyphen_values = true)]
    pub nats_token: Option<Secret>,
    /// A file with an NKey seed
    #[arg(long, value_name = "FILE", help_heading = "NATS")]
    pub nats_nkey: Option<PathBuf>,
    /// The certificates to trust, in PEM. It makes TLS required
    #[arg(long, value_name = "FILE", help_heading = "NATS")]
    pub nats_ca: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, value_name = "FILE", help_heading = "NATS")]
    pub nats_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", help_heading = "NATS")]
    pub nats_key: Option<PathBuf>,
}

fn urls<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Secret>, D::Error> {
    Ok(Some(Secret(one_or_several::<_, String>(from)?.join(","))))
}

impl Settings {
    /// The same credentials, for the server at `url`.
    pub fn at(self, url: &str) -> Self {
        Self { nats: Some(Secret(url.to_owned())), ..self }
    }

    /// The servers, fit for a log.
    pub fn addresses(&self) -> anyhow::Result<String> {
        let shown = self.servers()?.into_iter().map(|server| without_login(&server).into_inner().to_string());
        Ok(shown.collect::<Vec<_>>().join(", "))
    }

    /// Fails if no server answers now. Once connected, the client reconnects for ever.
    /// `name` is what the server's monitoring shows.
    pub async fn connect(&self, name: &str) -> anyhow::Result<Client> {
        self.dial(self.options(name).await?).await
    }

    /// For an adapter: a server that is away is no error, and the client keeps trying in the background.
    /// Its answers come under `_INBOX.<source>`, so that its user needs no right to read those of others.
    pub async fn connect_as_source(&self, source: &str) -> anyhow::Result<Client> {
        use ConnectErrorKind::{Dns, Io, TimedOut};
        let (name, inbox) = (format!("tenko adapter {source}"), format!("_INBOX.{source}"));
        let options = async || anyhow::Ok(self.options(&name).await?.custom_inbox_prefix(&inbox));
        match self.dial(options().await?).await {
            Err(cause) if cause.downcast_ref().is_some_and(|Failure(kind, _)| matches!(kind, Dns | Io | TimedOut)) => {
                tracing::warn!("{cause}; it will be tried until it answers");
                self.dial(options().await?.retry_on_initial_connect()).await
            }
            connected => connected,
        }
    }

    async fn dial(&self, options: ConnectOptions) -> anyhow::Result<Client> {
        let (servers, addresses) = (self.servers()?.iter().map(without_login).collect::<Vec<_>>(), self.addresses()?);
        Ok(options.connect(servers).await.map_err(|cause| Failure::new(&addresses, &cause))?)
    }

    fn servers(&self) -> anyhow::Result<Vec<ServerAddr>> {
        let urls = self.nats.as_ref().map_or(DEFAULT_URL, |urls| &urls.0).split(',').map(str::trim);
        let read = |url: &str| url.parse().ok().filter(|server: &ServerAddr| !server.host().is_empty());
        let servers: Option<Vec<_>> = urls.filter(|url| !url.is_empty()).map(read).collect();
        // The URL is not quoted, because it may hold a password.
        servers
            .filter(|servers| !servers.is_empty())
            .context("`nats` takes URLs such as nats://host:4222 or tls://host")
    }

    async fn options(&self, name: &str) -> anyhow::Result<ConnectOptions> {
        let last = Mutex::new(String::new());
        let options = ConnectOptions::new().name(name).ping_interval(PING_INTERVAL).event_callback(move |event| {
            log_once(&event, &last);
            async {}
        });
        self.with_tls(self.with_login(options).await?)
    }

    async fn with_login(&self, mut options: ConnectOptions) -> anyhow::Result<ConnectOptions> {
        // The client does not read a login from a URL, as the NATS tools do.
        if let Some(server) = self.servers()?.iter().find(|server| server.has_user_pass()) {
            let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
            let user = decoded(server.username().unwrap_or_default());
            options = match server.password() {
                Some(password) => options.user_and_password(user, decoded(password)),
                None => options.token(user),
            };
        }
        match (&self.nats_user, &self.nats_password) {
            (Some(user), Some(password)) => options = options.user_and_password(user.clone(), password.0.clone()),
            (None, None) => {}
            _ => bail!("--nats-user and --nats-password go together"),
        }
        if let Some(token) = &self.nats_token {
            options = options.token(token.0.clone());
        }
        if let Some(path) = &self.nats_creds {
            let unusable = |_| anyhow!("{} is not a NATS credentials file", path.display());
            options = options.credentials(&read(path).await?).map_err(unusable)?;
        }
        if let Some(path) = &self.nats_nkey {
            let text = read(path).await?;
            let seed = text.lines().map(str::trim).find(|line| line.starts_with("SU"));
            options = options.nkey(seed.with_context(|| format!("{} holds no user's seed", path.display()))?.into());
        }
        Ok(options)
    }

    fn with_tls(&self, mut options: ConnectOptions) -> anyhow::Result<ConnectOptions> {
        for path in [&self.nats_ca, &self.nats_cert, &self.nats_key].into_iter().flatten() {
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            options = options.require_tls(true);
        }
        ensure!(self.nats_cert.is_some() == self.nats_key.is_some(), "--nats-cert and --nats-key go together");
        if let Some((certificate, key)) = self.nats_cert.clone().zip(self.nats_key.clone()) {
            options = options.add_client_certificate(certificate, key);
        }
        Ok(self.nats_ca.iter().cloned().fold(options, ConnectOptions::add_root_certificates))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Failure(ConnectErrorKind, String);

impl Failure {
    fn new(addresses: &str, cause: &ConnectError) -> Self {
        let advice = match cause.kind() {
            ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
                "; check --nats-creds, --nats-nkey, --nats-token, or --nats-user and --nats-password"
            }
            ConnectErrorKind::Tls => "; check --nats-ca, --nats-cert and --nats-key",
            _ => "",
        };
        Self(cause.kind(), format!("cannot connect to NATS at {addresses}: {}{advice}", printable(&cause.to_string())))
    }
}

/// A file's text, without the BOM and the line ends that an editor may have given it.
async fn read(path: &PathBuf) -> anyhow::Result<String> {
    let saved = tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(decode(&saved).replace("\r\n", "\n"))
}

fn without_login(server: &ServerAddr) -> ServerAddr {
    let mut url = server.clone().into_inner();
    // These fail only for a URL with no host.
    let _ = (url.set_username(""), url.set_password(None));
    ServerAddr::from_url(url).expect("the scheme is unchanged")
}

/// The client reports every failed try to reconnect.
fn log_once(event: &Event, last: &Mutex<String>) {
    let told = event.to_string();
    let Ok(mut last) = last.lock() else { return };
    match event {
        _ if *last == told => {}
        Event::Connected if !last.is_empty() => tracing::info!("NATS: connected"),
        Event::Connected | Event::Draining | Event::Closed => {}
        _ => tracing::warn!("NATS: {}", printable(&told)),
    }
    *last = told;
}
