//! A second port on each correlator, which leads to the one that owns the fabric.
//!
//! A load balancer can then hold every correlator to be ready. Bytes are passed on unread, so TLS and the token stay
//! between the client and the owner.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fabricscope_sources::TlsOptions;
use tokio::io::{AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::config::Config;

const ASK_EVERY: Duration = Duration::from_secs(1);
/// For a correlator to say whether it is ready, or to accept a connection.
const PATIENCE: Duration = Duration::from_secs(5);
/// For a client that reads nothing.
const STALL: Duration = Duration::from_secs(25);
/// More than the owner takes, so that it is the owner who dismisses idle clients.
const MOST_CONNECTIONS: usize = 320;

type Owner = Option<SocketAddr>;

/// Opens the port if the configuration has one, and serves it until the runtime ends.
pub async fn start(config: &Config) -> Result<()> {
    let Some(address) = config.owner_port.owner_listen else { return Ok(()) };
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("--owner-listen: cannot listen on {address}"))?;
    tracing::info!("leading to the owner from {}", listener.local_addr()?);
    // Nothing secret is sent to `/readyz`, and each client checks the owner's certificate for itself.
    let tls = TlsOptions { skip_verify: true, ..TlsOptions::default() }.client_config()?;
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = client.timeout(PATIENCE).tls_backend_preconfigured(tls).build()?;
    let correlators =
        Correlators { names: config.owner_port.correlators.clone(), scheme: config.scheme(), client };
    let (news, owner) = watch::channel(None);
    tokio::spawn(correlators.follow(news));
    tokio::spawn(accept(listener, owner));
    Ok(())
}

struct Correlators {
    names: Vec<String>,
    scheme: &'static str,
    client: reqwest::Client,
}

impl Correlators {
    async fn follow(self, news: watch::Sender<Owner>) {
        loop {
            let known = *news.borrow();
            let owner = self.find_owner(known).await;
            if owner != known {
                match owner {
                    Some(owner) => tracing::info!("the owner is at {owner}"),
                    None => tracing::warn!("none of {} owns the fabric", self.names.join(", ")),
                }
                news.send_replace(owner);
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// The known owner is asked first, so that a failure of DNS does not lose it.
    async fn find_owner(&self, known: Owner) -> Owner {
        if let Some(owner) = known
            && self.is_ready(owner).await
        {
            return known;
        }
        for name in &self.names {
            for address in lookup_host(name).await.into_iter().flatten() {
                if self.is_ready(address).await {
                    return Some(address);
                }
            }
        }
        None
    }

    async fn is_ready(&self, address: SocketAddr) -> bool {
        let reply = self.client.get(format!("{}://{address}/readyz", self.scheme)).send().await;
        reply.is_ok_and(|reply| reply.status().is_success())
    }
}

async fn accept(listener: TcpListener, owner: watch::Receiver<Owner>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let seat = room.clone().acquire_owned().await;
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) => {
                tracing::warn!("cannot accept a connection for the owner: {error}");
                sleep(ASK_EVERY).await;
                continue;
            }
        };
        let mut owner = owner.clone();
        // With no owner the connection is closed: a standby's empty list of incidents would read as good news.
        let Some(address) = *owner.borrow_and_update() else { continue };
        tokio::spawn(async move {
            let _seat = seat;
            tokio::select! {
                _ = pass_on(client, address) => {}
                _ = owner.changed() => {}
            }
        });
    }
}

/// Lasts until the owner closes the connection, so its limits on slow clients hold here too.
async fn pass_on(mut client: TcpStream, owner: SocketAddr) -> std::io::Result<u64> {
    let mut owner = timeout(PATIENCE, TcpStream::connect(owner)).await??;
    client.set_nodelay(true)?;
    owner.set_nodelay(true)?;
    rustix::net::sockopt::set_tcp_user_timeout(&client, STALL.as_millis() as u32)?;
    let ((mut from_client, mut to_client), (mut from_owner, mut to_owner)) = (client.split(), owner.split());
    let requests = async {
        let _the_answers_tell = copy(&mut from_client, &mut to_owner).await;
        to_owner.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        ended = requests => ended,
        ended = copy(&mut from_owner, &mut to_client) => ended,
    }
}
