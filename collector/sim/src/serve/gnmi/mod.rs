//! A switch's gNMI server, without TLS or credentials.

mod encoding;
mod model;
mod openconfig;
mod render;
mod select;
mod sonic;
mod srlinux;
mod subscribe;
#[cfg(test)]
mod tests;
mod vendors;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fabricscope_proto::gnmi::g_nmi_server::{GNmi, GNmiServer};
use fabricscope_proto::gnmi::{
    CapabilityRequest, CapabilityResponse, GetRequest, GetResponse, ModelData, SubscribeRequest,
    SubscribeResponse, subscribe_request,
};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use self::encoding::encoding;
use self::model::{Model, Quirk};
use self::render::{Round, Style};
use self::subscribe::Call;
use super::device::Device;
use super::dialect::Platform;

const QUEUED_ANSWERS: usize = 256;
/// How long a switch that sets up one call at a time takes over each.
const SET_UP_TIME: Duration = Duration::from_millis(30);

fn model(platform: Platform) -> &'static Model {
    macro_rules! once {
        ($build:path) => {{
            static MODEL: LazyLock<Model> = LazyLock::new($build);
            &MODEL
        }};
    }
    match platform {
        Platform::AristaEos => once!(vendors::arista),
        Platform::Sonic => once!(sonic::spectrum),
        Platform::SonicBroadcom => once!(sonic::broadcom),
        Platform::Cumulus => once!(vendors::cumulus),
        Platform::Cumulus513 => once!(vendors::cumulus_5_13),
        Platform::CiscoNxos => once!(vendors::nxos),
        Platform::Junos => once!(vendors::junos),
        Platform::Srlinux => once!(srlinux::model),
        _ => once!(openconfig::model),
    }
}

pub(super) async fn serve(listener: TcpListener, device: Arc<Device>) {
    let model = model(device.platform);
    let calls = Arc::new(Semaphore::new(model.most_calls));
    let switch = Switch { device, model, calls, setting_up: Semaphore::new(1) };
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    if let Err(error) = Server::builder().serve_with_incoming(GNmiServer::new(switch), incoming).await {
        tracing::warn!("a simulated gNMI server stopped: {error}");
    }
}

struct Switch {
    device: Arc<Device>,
    model: &'static Model,
    calls: Arc<Semaphore>,
    setting_up: Semaphore,
}

impl Switch {
    async fn reached(&self) -> Result<(), Status> {
        if self.device.reached().await { Ok(()) } else { Err(Status::unavailable("the simulator stopped")) }
    }
}

#[tonic::async_trait]
impl GNmi for Switch {
    async fn capabilities(
        &self,
        _: Request<CapabilityRequest>,
    ) -> Result<Response<CapabilityResponse>, Status> {
        self.reached().await?;
        let module = |&(name, organization): &(&str, &str)| ModelData {
            name: name.to_owned(),
            organization: organization.to_owned(),
            version: String::new(),
        };
        Ok(Response::new(CapabilityResponse {
            supported_models: self.model.modules.iter().map(module).collect(),
            supported_encodings: self.model.encodings.iter().map(|&encoding| encoding.into()).collect(),
            g_nmi_version: self.model.version.to_owned(),
        }))
    }

    async fn get(&self, request: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
        self.reached().await?;
        if self.model.has(Quirk::StreamOnly) {
            return Err(Status::unimplemented("this switch does not support Get"));
        }
        let (request, model) = (request.into_inner(), self.model);
        let prefix = request.prefix.clone().unwrap_or_default();
        let style =
            Style { model, encoding: encoding(model, request.encoding())?, target: prefix.target.clone() };
        let mut notification = Vec::new();
        for path in &request.path {
            let mut selections = self.device.read(0, |at| select::select(model, at, &prefix, path))?;
            notification.extend(style.render(&self.device, &mut selections, Round::First));
        }
        Ok(Response::new(GetResponse { notification }))
    }

    type SubscribeStream = ReceiverStream<Result<SubscribeResponse, Status>>;

    async fn subscribe(
        &self,
        request: Request<Streaming<SubscribeRequest>>,
    ) -> Result<Response<Self::SubscribeStream>, Status> {
        self.reached().await?;
        if self.model.has(Quirk::OneSetUpAtATime) {
            let _turn = self.setting_up.try_acquire().map_err(|_| Status::cancelled("System is busy"))?;
            tokio::time::sleep(SET_UP_TIME).await;
        }
        let busy = |_| Status::resource_exhausted("too many subscriptions");
        let permit = self.calls.clone().try_acquire_owned().map_err(busy)?;
        let (device, model, mut requests) = (self.device.clone(), self.model, request.into_inner());
        let (out, answers) = mpsc::channel(QUEUED_ANSWERS);
        tokio::spawn(async move {
            let _permit = permit;
            let call = async {
                match requests.message().await?.and_then(|first| first.request) {
                    Some(subscribe_request::Request::Subscribe(list)) => {
                        Call::new(device.clone(), model, &list)?.run(requests, &out).await
                    }
                    _ => Err(Status::invalid_argument("the first message must be a subscription list")),
                }
            };
            let outcome = tokio::select! {
                outcome = call => outcome,
                () = out.closed() => Ok(()),
                () = device.stopped() => Ok(()),
            };
            if let Err(status) = outcome {
                let _client_left = out.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(answers)))
    }
}
