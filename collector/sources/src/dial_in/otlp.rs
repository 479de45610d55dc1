//! Receives OTLP metrics over gRPC, and hands them to the importer.

use std::sync::Arc;

use fabricscope_model::{Labels, Name, Time, printable};
use fabricscope_proto::otlp::metrics_service_server::{MetricsService, MetricsServiceServer};
use fabricscope_proto::otlp::series::Temporality;
use fabricscope_proto::otlp::{Attribute, Metric, Request, Response, Sample, metric, sample, scalar};
use tokio::sync::mpsc;
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;

use super::server::serve;
use crate::options::listener::Listener;
use crate::points::{Point, flattened};
use crate::{Failure, Feed, Profiles, import};

/// After decompression. A 256-port switch with every priority and class sends about 4 MiB.
const MAX_REQUEST_BYTES: usize = 16 << 20;
/// How many requests may wait for the importer. Any more are answered with a status that has them sent again.
const QUEUE: usize = 256;
/// A request's points each copy its resource's attributes, so there may be only so many, and so long.
const MOST_ATTRIBUTES: usize = 32;
const LONGEST_ATTRIBUTE: usize = 256;
const MOST_POINTS: usize = 200_000;
const NO_RECORDED_VALUE: u32 = 1;

fn labels(attributes: Vec<Attribute>) -> impl Iterator<Item = (String, String)> {
    let all = attributes.into_iter().filter_map(|Attribute { key, value }| {
        let text = match value?.value? {
            scalar::Value::Text(text) => text,
            scalar::Value::Integer(number) => number.to_string(),
            scalar::Value::Real(number) => number.to_string(),
        };
        (!text.is_empty() && key.len() + text.len() <= LONGEST_ATTRIBUTE).then(|| (flattened(&key), text))
    });
    all.take(MOST_ATTRIBUTES)
}

fn point(name: &Name, of_resource: &Labels, sample: Sample) -> Option<Point> {
    let value = match sample.value.filter(|_| sample.flags & NO_RECORDED_VALUE == 0)? {
        sample::Value::AsDouble(number) => number.to_string(),
        sample::Value::AsInt(number) => number.to_string(),
    };
    let stamp = i64::try_from(sample.time_unix_nano).ok().filter(|&nanos| nanos > 0).map(Time::from_nanos);
    let labels = labels(sample.attributes).chain(of_resource.clone()).collect();
    Some(Point { name: name.clone(), labels: Arc::new(labels), value: value.into(), stamp })
}

/// `sender` is the address that the request came from, for a switch that does not name itself.
fn points(request: Request, sender: &str, feed: &Feed) -> Vec<Point> {
    let mut points = Vec::new();
    for from in request.senders {
        let mut of_resource: Labels = labels(from.resource.unwrap_or_default().attributes).collect();
        of_resource.insert("sender".into(), sender.into());
        for Metric { name, data } in from.scopes.into_iter().flat_map(|scope| scope.metrics) {
            let Some(metric::Data::Gauge(series) | metric::Data::Sum(series)) = data else { continue };
            if series.temporality() == Temporality::Delta {
                feed.note(format!(
                    "{} is left out: it is sent as deltas, and totals are needed",
                    printable(&name)
                ));
                continue;
            }
            let (name, room) = (Name::from(name), MOST_POINTS - points.len());
            feed.count_unmapped(series.samples.len().saturating_sub(room) as u64);
            points.extend(
                series.samples.into_iter().take(room).filter_map(|it| point(&name, &of_resource, it)),
            );
        }
    }
    points
}

struct Receiver {
    feed: Feed,
    arrivals: mpsc::Sender<Vec<Point>>,
}

#[tonic::async_trait]
impl MetricsService for Receiver {
    async fn export(&self, request: tonic::Request<Request>) -> Result<tonic::Response<Response>, Status> {
        let place =
            self.arrivals.try_reserve().map_err(|_| Status::unavailable("the collector is behind"))?;
        let sender =
            request.remote_addr().map(|peer| peer.ip().to_canonical().to_string()).unwrap_or_default();
        place.send(points(request.into_inner(), &sender, &self.feed));
        Ok(tonic::Response::new(Response {}))
    }
}

pub(crate) async fn read(options: &Listener, feed: &Feed, profiles: &Profiles) -> Result<(), Failure> {
    let (sender, arrivals) = mpsc::channel(QUEUE);
    let service = MetricsServiceServer::new(Receiver { feed: feed.clone(), arrivals: sender })
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(MAX_REQUEST_BYTES);
    let (address, _serving) = serve(options, Routes::new(service)).await?;
    tracing::info!("receiving OTLP on {address}");
    import::follow(arrivals, "what switches send", feed, profiles).await
}

/// Reads encoded requests as the receiver would.
#[cfg(feature = "fuzz")]
pub fn fuzz<'a>(
    profiles: &Profiles,
    requests: impl Iterator<Item = &'a [u8]>,
) -> Vec<fabricscope_model::Batch> {
    let (feed, buffer) = crate::batch_buffer::BatchBuffer::feed(true);
    let Ok(mut importer) = import::Importer::new(&feed, profiles) else { return Vec::new() };
    for request in requests.filter_map(|bytes| <Request as prost::Message>::decode(bytes).ok()) {
        points(request, "192.0.2.1", &feed).into_iter().for_each(|point| importer.take(point));
        let _refusal_is_fine = importer.end_messages();
    }
    buffer.take()
}
