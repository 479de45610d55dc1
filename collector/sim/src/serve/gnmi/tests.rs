//! The server as a client sees it.

use fabricscope_model::{Signal, Value};
use fabricscope_proto::gnmi::g_nmi_client::GNmiClient;
use fabricscope_proto::gnmi::subscribe_response::Response as Answer;
use fabricscope_proto::gnmi::subscription_list::Mode;
use fabricscope_proto::gnmi::typed_value::Value as Typed;
use fabricscope_proto::gnmi::{Path, Poll, Subscription, SubscriptionList, SubscriptionMode};
use tonic::Code;

use fabricscope_proto::gnmi::Encoding;

use super::*;
use crate::serve::Dialect;
use crate::serve::fixture::Lab;

struct Client {
    requests: mpsc::Sender<SubscribeRequest>,
    answers: Streaming<SubscribeResponse>,
}

fn list(mode: Mode, encoding: Encoding, target: &str, path: &str) -> SubscriptionList {
    let subscription = Subscription {
        path: path.parse().ok(),
        mode: SubscriptionMode::OnChange.into(),
        ..Default::default()
    };
    SubscriptionList {
        prefix: Some(Path { target: target.into(), ..Path::default() }),
        subscription: vec![subscription],
        mode: mode.into(),
        encoding: encoding.into(),
        updates_only: false,
    }
}

impl Client {
    async fn subscribe(lab: &Lab, list: SubscriptionList) -> Self {
        let mut client = GNmiClient::connect(format!("http://{}", lab.socket("gnmi"))).await.unwrap();
        let (requests, stream) = mpsc::channel(1);
        let answers = client.subscribe(ReceiverStream::new(stream)).await.unwrap().into_inner();
        let client = Self { requests, answers };
        client.send(subscribe_request::Request::Subscribe(list)).await;
        client
    }

    async fn send(&self, request: subscribe_request::Request) {
        self.requests.send(SubscribeRequest { request: Some(request) }).await.unwrap();
    }

    /// The next notification as lines of text; `None` for a sync.
    async fn next(&mut self) -> Result<Option<Vec<String>>, Status> {
        let Some(Answer::Update(notification)) = self.answers.message().await?.unwrap().response else {
            return Ok(None);
        };
        let prefix = notification.prefix.unwrap_or_default().elem;
        let whole = |path: Path| Path { elem: [prefix.clone(), path.elem].concat(), ..Path::default() };
        let updates = notification.update.into_iter().map(|update| {
            let value = match update.val.unwrap().value.unwrap() {
                Typed::JsonVal(json) | Typed::JsonIetfVal(json) => String::from_utf8(json).unwrap(),
                typed => format!("{typed:?}"),
            };
            format!("{} {value}", whole(update.path.unwrap()))
        });
        Ok(Some(
            updates
                .chain(notification.delete.into_iter().map(|path| format!("{} gone", whole(path))))
                .collect(),
        ))
    }

    async fn until_sync(&mut self) -> Result<Vec<String>, Status> {
        let mut lines = Vec::new();
        while let Some(more) = self.next().await? {
            lines.extend(more);
        }
        Ok(lines)
    }
}

async fn once(dialect: &str, encoding: Encoding, target: &str, path: &str) -> Result<Vec<String>, Status> {
    let lab = Lab::start(dialect).await;
    Client::subscribe(&lab, list(Mode::Once, encoding, target, path)).await.until_sync().await
}

#[test]
fn every_table_holds_well_formed_paths() {
    assert!(Dialect::ALL.iter().all(|dialect| !model(dialect.platform).groups.is_empty()));
}

#[tokio::test]
async fn wildcards_and_keys_choose_the_leaves() {
    let expected = ["/interfaces/interface[name=Ethernet1]/state/counters/carrier-transitions UintVal(5)"];
    for path in [
        "/openconfig-interfaces:interfaces/interface/state/counters/carrier-transitions",
        "/interfaces/interface[name=*]/*/counters/carrier-transitions",
        "/interfaces/interface[name=Ethernet1]/.../carrier-transitions",
    ] {
        assert_eq!(once("arista-eos", Encoding::Json, "", path).await.unwrap(), expected, "{path}");
    }
    let no_such_port = "/interfaces/interface[name=Ethernet9]/state";
    assert!(once("arista-eos", Encoding::Json, "", no_such_port).await.unwrap().is_empty());
}

#[tokio::test]
async fn json_holds_what_lies_below_the_path_with_lists_as_arrays() {
    let lines = once("cisco-nxos", Encoding::Json, "", "/components/component/transceiver").await.unwrap();
    let lanes =
        r#"{"physical-channels":{"channel":[{"index":1,"state":{"input-power":{"instant":"-3.00"}}}]}}"#;
    assert!(lines.contains(&format!("/components/component[name=eth1/1]/transceiver {lanes}")), "{lines:?}");
}

#[tokio::test]
async fn each_platform_refuses_what_it_lacks() {
    let refusals = [
        ("openconfig", Encoding::Proto, "/interfaces/interface/ethernet/pfc", Code::Unimplemented),
        ("cisco-nxos", Encoding::JsonIetf, "/interfaces", Code::Unimplemented),
        ("cisco-nxos", Encoding::Json, "/System/ipqos-items", Code::InvalidArgument),
        ("cumulus", Encoding::Proto, "/interfaces", Code::Unimplemented),
        ("sonic", Encoding::JsonIetf, "/PORT_TABLE", Code::Unimplemented),
    ];
    for (dialect, encoding, path, code) in refusals {
        assert_eq!(once(dialect, encoding, "", path).await.unwrap_err().code(), code, "{dialect} {path}");
    }
}

#[tokio::test]
async fn sonic_queue_counters_stand_still_between_refreshes() {
    let lab = Lab::start("sonic").await;
    let queues = list(Mode::Poll, Encoding::Proto, "COUNTERS_DB", "/COUNTERS/Ethernet*/Queues");
    let mut client = Client::subscribe(&lab, queues).await;
    let drops = |n| {
        [format!(r#"/COUNTERS/Ethernet*/Queues {{"etp1:3":{{"SAI_QUEUE_STAT_DROPPED_PACKETS":"{n}"}}}}"#)]
    };
    assert_eq!(client.until_sync().await.unwrap(), drops(9));
    for (seconds, shown) in [(9, 9), (1, 50)] {
        lab.set(seconds, Signal::QueueDrops, Value::counter(50));
        client.send(subscribe_request::Request::Poll(Poll {})).await;
        assert_eq!(client.until_sync().await.unwrap(), drops(shown));
    }
}

#[tokio::test]
async fn on_change_sends_changes_and_deletes_and_ends_at_a_reboot() {
    let lab = Lab::start("junos").await;
    let mut client = Client::subscribe(&lab, list(Mode::Stream, Encoding::Proto, "", "/")).await;
    client.until_sync().await.unwrap();

    lab.set(1, Signal::TxDiscards, Value::counter(4));
    let change = "/interfaces/interface[name=et-0/0/0]/state/counters/out-discards UintVal(4)";
    assert_eq!(client.next().await.unwrap().unwrap(), [change]);

    lab.after(1, |switch| switch.ports[0].facts = Arc::new([]));
    let delete = "/lldp/interfaces/interface[name=et-0/0/0]/neighbors/neighbor[id=1] gone";
    assert_eq!(client.next().await.unwrap().unwrap(), [delete]);

    lab.after(1, |switch| switch.uptime = std::time::Duration::ZERO);
    assert_eq!(client.next().await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test]
async fn junos_leaves_zeros_out_of_samples_after_the_sync() {
    let lab = Lab::start("junos").await;
    let mut list = list(Mode::Stream, Encoding::Proto, "", "/interfaces/interface/state/counters/*");
    list.subscription[0].mode = SubscriptionMode::Sample.into();
    let mut client = Client::subscribe(&lab, list).await;
    let has = |lines: &[String], leaf| lines.iter().any(|line| line.contains(leaf));
    assert!(has(&client.until_sync().await.unwrap(), "out-discards"));
    let sample = client.next().await.unwrap().unwrap();
    assert!(has(&sample, "in-octets") && !has(&sample, "out-discards"), "{sample:?}");
}
