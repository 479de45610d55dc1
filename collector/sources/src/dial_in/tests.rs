//! Who is admitted, and what passes through a tunnel. The rig has the same with other people's clients.

use std::net::SocketAddr;
use std::time::Duration;

use fabricscope_proto::tunnel::offer::Change;
use fabricscope_proto::tunnel::registration::Subject;
use fabricscope_proto::tunnel::tunnel_client::TunnelClient;
use fabricscope_proto::tunnel::{Chunk, Offer, Registration};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Streaming;
use tonic::transport::Channel;

use super::*;

const PATIENCE: Duration = Duration::from_secs(120);

fn listener(keys: &str) -> Listener {
    toml::from_str(&format!("listen = '127.0.0.1:0'\n{keys}")).unwrap()
}

/// Tunnels for `leaf1` alone, from this network.
async fn tunnels(network: &str) -> (Tunnels, SocketAddr) {
    let tunnels = Tunnels::default();
    tunnels.admit(["leaf1".to_owned()].into());
    let address = tunnels.listen(&listener(&format!("plain = true\nallow = ['{network}']"))).await.unwrap();
    (tunnels, address)
}

struct Switch {
    client: TunnelClient<Channel>,
    line: Streaming<Registration>,
}

impl Switch {
    /// Also gives the collector's answer.
    async fn register(address: SocketAddr, name: &str) -> anyhow::Result<(Self, Offer)> {
        let mut client =
            TunnelClient::new(Channel::from_shared(format!("http://{address}"))?.connect().await?);
        let offer = Offer {
            change: Change::Add.into(),
            target: name.into(),
            target_type: "GNMI_GNOI".into(),
            ..Offer::default()
        };
        let messages =
            stream::iter([Registration { subject: Some(Subject::Offer(offer)) }]).chain(stream::pending());
        let line = client.register(messages).await?.into_inner();
        let mut switch = Self { client, line };
        match switch.hear().await {
            Subject::Offer(answer) => Ok((switch, answer)),
            other => panic!("{other:?}"),
        }
    }

    async fn hear(&mut self) -> Subject {
        self.line.message().await.unwrap().unwrap().subject.unwrap()
    }
}

#[test]
fn a_listener_must_say_whom_it_admits_and_choose_to_do_without_tls() {
    let refusal = |keys| check(&listener(keys)).unwrap_err().detail;
    assert!(refusal("plain = true").contains("which devices to admit"));
    assert!(refusal("allow = ['127.0.0.1']").contains("plain = true"));
    assert!(refusal("plain = true\nclient_ca_file = 'ca.pem'").contains("give cert_file"));
}

#[tokio::test]
async fn a_stranger_is_refused_by_its_address_or_its_name() {
    let (_tunnels, address) = tunnels("127.9.0.0/16").await;
    assert!(Switch::register(address, "leaf1").await.is_err());

    let (_tunnels, address) = tunnels("127.0.0.1").await;
    let (_, answer) = Switch::register(address, "leaf2").await.unwrap();
    assert_eq!((answer.accept, &*answer.error), (false, "no target of the collector has this name"));
}

#[tokio::test]
async fn bytes_pass_both_ways_through_a_session() {
    let (tunnels, address) = tunnels("127.0.0.1").await;
    let (mut switch, answer) = Switch::register(address, "leaf1").await.unwrap();
    assert!(answer.accept);
    let answer_the_call = async {
        let Subject::Session(session) = switch.hear().await else { panic!("no session was asked for") };
        let chunks = ["", "up"].map(|text| Chunk { tag: session.tag, data: text.into(), close: false });
        switch.client.tunnel(stream::iter(chunks).chain(stream::pending())).await.unwrap().into_inner()
    };
    let (ours, mut theirs) = tokio::join!(tunnels.connect("leaf1", PATIENCE), answer_the_call);
    let (mut ours, mut heard) = (ours.unwrap(), [0; 2]);
    ours.read_exact(&mut heard).await.unwrap();
    ours.write_all(b"down").await.unwrap();
    assert_eq!((&heard, &*theirs.message().await.unwrap().unwrap().data), (b"up", &b"down"[..]));
}
