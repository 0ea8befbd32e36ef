use std::{io::ErrorKind, net::SocketAddr, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow, ensure};
use tenko_alerts::Alerts;
use tenko_server::{
    Hub, Settings,
    http::{self, Access, Door},
};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;

use crate::{
    client::HubArgs,
    config::{Config, HubFlags},
    data_folder, demo,
    nats_child::{self, Credentials, NatsChild},
    otlp,
    outbox::Outbox,
    runtime,
};

/// How long requests that are under way may hold up the end.
const LINGER: Duration = Duration::from_secs(3);

/// Run the hub, and the sources of its config
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenko serve                              With a NATS server of its own, on loopback
  tenko serve --demo                       With a simulated fleet, and nothing kept
  tenko serve --config tenko.toml
  tenko serve --nats nats://queue:4222 --nats-creds hub.creds")]
pub struct Args {
    #[command(flatten)]
    hub: HubFlags,
    /// Watch a small simulated fleet, in a temporary folder and with a NATS server of its own
    #[arg(long, help_heading = None)]
    demo: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Huge pages cost the hub, and the NATS server that inherits this, a fifth more memory and no less time.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
    let mut config = Config::load(args.hub)?;
    for (name, adapter) in &config.adapters {
        adapter.check().with_context(|| format!("source {name}"))?;
    }
    let scratch = args.demo.then(|| tempfile::Builder::new().prefix("tenko-demo-").tempdir()).transpose()?;
    if let Some(scratch) = &scratch {
        ensure!(config.flags.nats.nats.is_none(), "--demo would leave simulated agents in your NATS; leave out --nats");
        config.flags.data = Some(scratch.path().to_owned());
    }
    let (data, address) = (config.flags.data_folder()?, config.flags.http_address()?);
    let access = config.flags.access()?;
    let _lock = data_folder::lock(&data)?;
    runtime::service(async |stop| {
        let port = Port::open(address, &stop).await?;
        let alerts = config.alerts(port.address)?;
        let settings = config.hub_settings(&data, alerts.statuses());
        let Some(mut nats) = stop.run_until_cancelled(own_nats(&config.flags, &data)).await.transpose()? else {
            return Ok(());
        };
        if let Some(child) = &nats {
            config.flags.nats = config.flags.nats.at(&child.url());
        }
        let lost = async {
            match &mut nats {
                Some(child) => child.lost().await,
                None => std::future::pending().await,
            }
        };
        let outcome = tokio::select! {
            outcome = serve(config, alerts, settings, port, access, args.demo, stop) => outcome,
            cause = lost => Err(cause),
        };
        if let Some(child) = nats {
            child.stop().await;
        }
        outcome
    })?;
    Ok(ExitCode::SUCCESS)
}

struct Port {
    address: SocketAddr,
    door: Door,
    answering: JoinHandle<()>,
}

impl Port {
    async fn open(address: SocketAddr, stop: &CancellationToken) -> anyhow::Result<Self> {
        let (listener, door) = (listen(address).await?, Door::default());
        let address = listener.local_addr()?;
        Ok(Self { address, answering: tokio::spawn(http::answer(listener, door.clone(), stop.clone())), door })
    }
}

pub(super) async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => anyhow!("{address} is in use; stop what listens there, or name another with --listen"),
        _ => anyhow!("cannot listen on {address} ({cause}); name another address with --listen"),
    })
}

pub(super) async fn own_nats(flags: &HubFlags, data: &Path) -> anyhow::Result<Option<NatsChild>> {
    match own_nats_settings(flags, data)? {
        Some(settings) => NatsChild::start(settings).await.map(Some),
        None => Ok(None),
    }
}

/// `None` if the flags name another server.
pub(super) fn own_nats_settings(flags: &HubFlags, data: &Path) -> anyhow::Result<Option<nats_child::Settings>> {
    let nats = &flags.nats;
    if nats.nats.is_some() {
        return Ok(None);
    }
    ensure!(flags.replicas.unwrap_or(1) == 1, "--replicas needs a NATS cluster; name its servers with --nats");
    let user = nats.nats_user.clone().zip(nats.nats_password.clone());
    let user = user.map(|(user, password)| Credentials::User { user, password: password.0 });
    let credentials = user.or_else(|| nats.nats_token.clone().map(|token| Credentials::Token(token.0)));
    Ok(Some(nats_child::Settings { listen: flags.nats_address()?, data: data.to_owned(), credentials }))
}

async fn serve(
    config: Config,
    alerts: Alerts,
    settings: Settings,
    Port { address, door, answering }: Port,
    access: Access,
    demo: bool,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // Also when this future is dropped, so that the fold's thread ends.
    let _stops = stop.clone().drop_guard();
    let Config { flags, adapters, .. } = config;
    let (replicas, data) = (settings.replicas, settings.data.clone());
    let opening = async {
        let client = flags.nats.connect("tenko hub").await?;
        Hub::open(client, settings, stop.clone(), |doing| door.post_notice(doing)).await
    };
    let Some(hub) = stop.run_until_cancelled(opening).await.transpose()? else { return Ok(()) };
    let client = hub.log.client.clone();
    tracing::info!("listening on http://{address}, with NATS at {}", flags.nats.addresses()?);

    let mut parts = JoinSet::new();
    // A demo keeps nothing, so it leaves the outbox to the real hub.
    if !demo {
        let this_hub = HubArgs { url: address.to_string(), token: access.token().map(Into::into), json: false };
        tokio::spawn(stop.clone().run_until_cancelled_owned(Outbox::new(this_hub.client()?).keep_draining()));
    }
    let mut routes = http::routes();
    routes.extend(otlp::routes());
    routes.extend(crate::aop_api::routes());
    http::open(&door, hub.clone(), access.clone(), routes, tenko_web::pages(access));
    let stopped = stop.clone().cancelled_owned();
    parts.spawn(async {
        tokio::select! {
            ended = answering => Ok(ended?),
            () = async { stopped.await; tokio::time::sleep(LINGER).await } => Ok(()),
        }
    });
    parts.spawn(hub.clone().run());
    let (leads, current) = (hub.leads.subscribe(), hub.is_current.subscribe());
    let host = tenko_alerts::Hub { jetstream: async_nats::jetstream::new(client.clone()), replicas, leads, current };
    parts.spawn(alerts.run(host, stop.clone()));
    for (name, adapter) in adapters {
        let (client, data, stop) = (client.clone(), data.clone(), stop.clone());
        parts.spawn(
            async move { adapter.run(&name, client, &data, stop).await.with_context(|| format!("source {name}")) },
        );
    }
    if demo {
        tracing::info!("this is a demo: the agents of the sources demo-* are simulated, and nothing is kept");
        tokio::spawn(demo::run(client.clone(), stop.clone()));
    }

    let mut outcome = Ok(());
    while let Some(part) = parts.join_next().await {
        stop.cancel();
        outcome = outcome.and(part?);
    }
    outcome
}
