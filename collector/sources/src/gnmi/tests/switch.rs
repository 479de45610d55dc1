//! A gNMI server on loopback that answers each call from a script.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use fabricscope_proto::gnmi::g_nmi_server::{GNmi, GNmiServer};
use fabricscope_proto::gnmi::{
    CapabilityRequest, CapabilityResponse, GetRequest, GetResponse, ModelData, SubscribeRequest,
    SubscriptionList, subscribe_request,
};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use super::*;

pub(super) type Answer = BoxStream<'static, Result<SubscribeResponse, Status>>;
type Script = dyn Fn(&SubscriptionList) -> Answer + Send + Sync;

pub(super) fn sync() -> SubscribeResponse {
    SubscribeResponse { response: Some(subscribe_response::Response::SyncResponse(true)) }
}

/// These messages, and then the end of the call.
pub(super) fn only(messages: impl IntoIterator<Item = SubscribeResponse>) -> Answer {
    stream::iter(messages.into_iter().map(Ok).collect::<Vec<_>>()).boxed()
}

/// These notifications and a sync, and then silence.
pub(super) fn synced(notifications: impl IntoIterator<Item = Notification>) -> Answer {
    only(notifications.into_iter().map(response).chain([sync()])).chain(stream::pending()).boxed()
}

pub(super) fn refuse(status: Status) -> Answer {
    stream::iter([Err(status)]).boxed()
}

/// One message over and over.
pub(super) fn repeating(message: SubscribeResponse) -> Answer {
    let later = |message| async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(message)
    };
    stream::repeat(message).then(later).boxed()
}

pub(super) fn asks_for(list: &SubscriptionList, path: &str) -> bool {
    list.subscription.iter().any(|subscription| subscription.path.as_ref().unwrap().to_string() == path)
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) calls: Mutex<Vec<(SubscriptionList, MetadataMap)>>,
    pub(super) peers: Mutex<HashSet<SocketAddr>>,
    pub(super) open_calls: AtomicUsize,
}

struct OpenCall(Arc<Log>);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.open_calls.fetch_sub(1, Ordering::SeqCst);
    }
}

struct Service {
    model: &'static str,
    script: Arc<Script>,
    log: Arc<Log>,
}

#[tonic::async_trait]
impl GNmi for Service {
    type SubscribeStream = Answer;

    async fn capabilities(
        &self,
        _: Request<CapabilityRequest>,
    ) -> Result<Response<CapabilityResponse>, Status> {
        if self.model.is_empty() {
            return Err(Status::unimplemented("no capabilities"));
        }
        let supported_models = vec![ModelData { name: self.model.into(), ..ModelData::default() }];
        Ok(Response::new(CapabilityResponse { supported_models, ..CapabilityResponse::default() }))
    }

    async fn get(&self, _: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
        Err(Status::unimplemented("no Get"))
    }

    /// Like many servers, it ends a call whose request stream closes. A poll gets the script's answer anew.
    async fn subscribe(
        &self,
        request: Request<Streaming<SubscribeRequest>>,
    ) -> Result<Response<Answer>, Status> {
        self.log.peers.lock().extend(request.remote_addr());
        let (metadata, _, mut requests) = request.into_parts();
        let Some(subscribe_request::Request::Subscribe(list)) =
            requests.message().await?.and_then(|first| first.request)
        else {
            return Err(Status::invalid_argument("no subscription"));
        };
        let (script, answer) = (self.script.clone(), (self.script)(&list));
        self.log.calls.lock().push((list.clone(), metadata));
        self.log.open_calls.fetch_add(1, Ordering::SeqCst);
        let open = OpenCall(self.log.clone());
        let mut answer = answer.fuse();
        let answers = stream::poll_fn(move |context| {
            let _open = &open;
            while let Poll::Ready(request) = requests.poll_next_unpin(context) {
                let Some(Ok(_poll)) = request else { return Poll::Ready(None) };
                answer = script(&list).fuse();
            }
            answer.poll_next_unpin(context)
        });
        Ok(Response::new(answers.boxed()))
    }
}

pub(super) struct Switch {
    pub(super) target: Target,
    pub(super) log: Arc<Log>,
    server: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Switch {
    /// `model` is the one that it lists; with none it has no Capabilities.
    pub(super) fn new(
        model: &'static str,
        script: impl Fn(&SubscriptionList) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let mut target =
            Target::new(format!("gnmi+plain://{}", incoming.local_addr().unwrap()).parse().unwrap());
        target.timeout = Duration::from_secs(30);
        let log = Arc::<Log>::default();
        let service = GNmiServer::new(Service { model, script: Arc::new(script), log: log.clone() });
        let server = tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        Self { target, log, server }
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.server.abort();
    }
}
