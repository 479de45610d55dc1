//! Shares out the connections, so that no crowd keeps a health check or a scrape from getting one.
//!
//! Once all seats are taken, the client that has been idle the longest gives up its own, and each answer closes its
//! connection. Requests may keep only a share of the seats busy, so there is always one to be had.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::api::Refusal;

/// A client keeps its seat for this long without a request, since one may be on its way.
const GRACE: Duration = Duration::from_millis(500);
/// How often a waiting client looks for a seat that has been idle for long enough.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// A request is refused while this share of the seats is busy.
const BUSY_FOR_SCRAPES: f64 = 15.0 / 16.0;
const BUSY_FOR_OTHERS: f64 = 3.0 / 4.0;

pub(super) struct Seats {
    count: usize,
    free: Arc<Semaphore>,
    next_number: AtomicU64,
    taken: Mutex<HashMap<u64, Occupant>>,
}

struct Occupant {
    /// `None` while a request is being answered.
    idle_since: Option<Instant>,
    leave: Arc<Notify>,
}

/// One connection's place, until it is dropped.
pub(super) struct Seat {
    seats: Arc<Seats>,
    number: u64,
    leave: Arc<Notify>,
    _permit: OwnedSemaphorePermit,
}

/// Keeps a seat busy until it is dropped.
pub(super) struct Turn(Arc<Seat>);

impl Seats {
    pub(super) fn new(count: usize) -> Arc<Self> {
        let free = Arc::new(Semaphore::new(count));
        Arc::new(Self { count, free, next_number: AtomicU64::new(0), taken: Mutex::default() })
    }

    /// Waits for a seat, and frees one if there is none.
    pub(super) async fn take(self: &Arc<Self>) -> Arc<Seat> {
        let permit = loop {
            if self.are_all_taken() {
                self.dismiss_the_idlest();
            }
            if let Ok(Ok(permit)) = timeout(LOOK_AGAIN, self.free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let (number, leave) = (self.next_number.fetch_add(1, Relaxed), Arc::new(Notify::new()));
        self.taken.lock().insert(number, Occupant { idle_since: Some(Instant::now()), leave: leave.clone() });
        Arc::new(Seat { seats: self.clone(), number, leave, _permit: permit })
    }

    fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    fn dismiss_the_idlest(&self) {
        let mut taken = self.taken.lock();
        let idle = taken.iter().filter_map(|(&number, occupant)| Some((occupant.idle_since?, number)));
        let idlest = idle.min().filter(|(since, _)| since.elapsed() >= GRACE);
        if let Some(occupant) = idlest.and_then(|(_, number)| taken.remove(&number)) {
            occupant.leave.notify_one();
        }
    }
}

impl Seat {
    /// Ends when the connection must be closed for another's sake.
    pub(super) async fn wanted_back(&self) {
        self.leave.notified().await;
    }

    /// `None` if there is no room for a request for `path`, or this connection is about to be closed.
    pub(super) fn admit(self: &Arc<Self>, path: &str) -> Option<Turn> {
        let share = match path {
            "/healthz" | "/readyz" => 1.0,
            _ if path.starts_with("/metrics") => BUSY_FOR_SCRAPES,
            _ => BUSY_FOR_OTHERS,
        };
        let mut taken = self.seats.taken.lock();
        let busy = taken.values().filter(|occupant| occupant.idle_since.is_none()).count();
        if busy as f64 >= share * self.seats.count as f64 {
            return None;
        }
        taken.get_mut(&self.number)?.idle_since = None;
        Some(Turn(self.clone()))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().remove(&self.number);
    }
}

impl Turn {
    /// The response, whose body now holds the turn: a scrape is still being written long after its head.
    pub(super) fn lasting_for(self, mut response: Response) -> Response {
        if self.0.seats.are_all_taken() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|body| {
            Body::new(body.map_err(move |error| {
                let _held = &self;
                error
            }))
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(occupant) = self.0.seats.taken.lock().get_mut(&self.0.number) {
            occupant.idle_since = Some(Instant::now());
        }
    }
}

/// The answer to a request that was not admitted.
pub(super) fn no_room() -> Response {
    let refusal = Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting; ask again".into());
    ([(RETRY_AFTER, "1"), (CONNECTION, "close")], refusal).into_response()
}
