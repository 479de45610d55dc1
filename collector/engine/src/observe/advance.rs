//! Brings every view up to the time of a judgement.

use fabricscope_model::{FactKey, Signal, Time, USUAL_WAIT_TICK_BYTES};

use super::cadence::{Group, Groups, News};
use super::fabric::{Device, DeviceId, Fabric, Port, PortId};
use super::flow::{Direction, End, Flow};
use super::inventory::Departure;
use super::passage::{Counters, Passage};
use super::pause_time::Showing;
use super::queue::QueueCounters;
use super::reading::{self, Count, Moment, Pause, Queues, Worst};
use super::series::{Rate, Silence};
use crate::sparse::Sparse;
use crate::time::seconds;
use crate::tuning::observe::{
    ASSUMED_PERIOD_SECONDS, CHOKING_RATIO, DUTY_SECONDS, FAIR_SHARE_FACTOR, FROZEN_SECONDS, FULL_SHARE,
    LEAST_DUTY, PATIENCE_SAMPLES, PRESSING_RATIO, PUSHING_MARGIN, TRIP_CAUSE, TRIPS_RECALLED,
};
use crate::tuning::queue::NEARLY_ALL_MARKS;

/// What has ceased to exist at a judgement.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub freed_ports: Vec<PortId>,
    pub departures: Vec<Departure>,
}

impl Fabric {
    pub fn advance(&mut self, now: Time) -> Changes {
        self.now = now;
        self.review_targets();
        let departures = self.release_departed();
        self.note_neighbors();
        self.rewired = std::mem::take(&mut self.must_rewire);
        let freed_ports = if self.rewired { self.rewire() } else { Vec::new() };
        self.follow_routes();
        self.close_probes();

        let devices = (0..self.device_slots.len() as u32).map(DeviceId);
        devices.clone().for_each(|id| self.read_device(id));
        let order = std::mem::take(&mut self.order);
        let mut held = vec![false; self.port_slots.len()];
        self.stalled.clear();
        for &id in &order {
            self.view_flow(id);
            held[id.position()] = self[id].flow.held;
            if self[id].recent.stall.is_on() {
                self.stalled.push(id);
            }
        }
        self.order = order;
        for id in devices {
            self.view_device(id, &held);
            self.view_queues(id);
        }
        Changes { freed_ports, departures }
    }

    /// The traffic that enters a port, even if its peer is unknown.
    pub fn inflow(&self, port: PortId) -> Flow {
        self.peer_of(port).map_or_else(|| self.own_inflow(port, false), |peer| peer.flow)
    }

    /// The same by the port's own counters alone, which cover the same moments as the rest of its device's.
    pub fn own_inflow(&self, id: PortId, was_stalled: bool) -> Flow {
        let direction = Direction {
            sender: None,
            receiver: self.end(id, |port| &port.inward),
            speed_bps: self[id].flow.speed_bps,
            duty: self.duty(id),
            dropping: false,
            credits: false,
            was_stalled,
        };
        direction.flow(self.settings(id))
    }

    fn end(&self, id: PortId, passage: fn(&Port) -> &Passage) -> Option<End<'_>> {
        let (port, device) = (&self[id], self.device_of(id));
        let trusted = port.cadence.trusts_stillness(&device.cadence, device.period.max(1.0));
        device.live.then(|| End { passage: passage(port), pace: device.pace, trusted })
    }

    fn read_device(&mut self, id: DeviceId) {
        let now = self.now;
        let device = &mut self.device_slots[id.position()];
        let (was_fresh, was_live) = (device.fresh, device.live);
        device.fresh = std::mem::take(&mut device.pending);
        device.live = device.fresh || device.heard_at.is_some_and(|at| seconds(at, now) <= device.patience());
        device.stirred = device.fresh || was_live != device.live || self.rewired;
        if device.live && !was_live {
            device.live_since = now;
        }
        if device.fresh {
            return self.read_ports(id);
        }
        for port in device.ports.iter().filter(|_| was_fresh || was_live != device.live) {
            let port = &mut self.port_slots[port.position()];
            if device.live {
                port.reading.rest();
                (port.outward.span, port.inward.span) = (0.0, 0.0);
            } else {
                (port.reading, port.outward, port.inward) = Default::default();
            }
        }
    }

    fn read_ports(&mut self, id: DeviceId) {
        let (now, device) = (self.now, &mut self.device_slots[id.position()]);
        let ports = || device.ports.iter().map(|port| &self.port_slots[port.position()]);
        let news: Vec<_> = ports().map(|port| reading::news(&port.series)).collect();
        device.learn_cadence(now, &self.port_slots, &news);

        let sampling = device.period.max(1.0);
        let repeats = device.repeated_at.is_some_and(|at| seconds(at, now) <= device.patience());
        let silence = Silence { now, pace: device.pace, means_no_growth: !repeats };
        let island = self.paused_priorities.entry(device.island).or_default();
        let (mut showings, mut room) = ([Showing::Nothing; 2], Vec::new());
        for (port, news) in device.ports.iter().zip(news) {
            let port = &mut self.port_slots[port.position()];
            let closings = port.cadence.close(&news, &device.cadence, sampling, port.flow.speed_bps);
            let cnp = self.settings.get(port.settings).unwrap_or(self.rules.base()).ecn.cnp_queue as u8;
            let queues =
                Queues { lossless: port.pfc_priorities.unwrap_or(*island | port.paused_priorities()), cnp };
            port.reading.take(&mut port.series, &Moment { news, closings, silence, queues }, &mut room);
            let shown = port.check_pause_time();
            showings = [0, 1].map(|way| showings[way].max(shown[way]));
        }
        device.pause_time_doubts.take(showings);
        for port in &device.ports {
            let port = &mut self.port_slots[port.position()];
            port.drop_false_pause_time(device.pause_time_doubts);
            port.take_passages(device.queue_pace.is_some());
            device.paused_priorities |= port.paused_priorities();
        }
    }

    fn view_flow(&mut self, id: PortId) {
        self[id].stirred = self.devices_at(id).iter().any(|device| device.stirred);
        if !self[id].stirred {
            self[id].flow.span = 0.0;
            return;
        }
        let (now, port) = (self.now, &self[id]);
        let mut direction = Direction {
            sender: self.end(id, |port| &port.outward),
            receiver: port.peer.and_then(|peer| self.end(peer, |port| &port.inward)),
            speed_bps: self.ends(id).find_map(|end| self[end].reading.speed_bps),
            duty: self.duty(id),
            dropping: port.reading.rate(Count::QueueDrops) > Some(0.0),
            credits: port.reading.wait_ticks.is_some(),
            was_stalled: port.flow.stalled,
        };
        // A rule about pause is most often written for the port that sends it.
        let settings = self.settings(port.peer.filter(|&peer| self[peer].settings != 0).unwrap_or(id));
        let flow = direction.flow(settings);
        direction.receiver = None;
        let own =
            (port.outward.span > 0.0 && flow.span != port.outward.span).then(|| direction.flow(settings));

        self[id].flow = flow;
        self[id].recent.take(now, &flow);
        self.note_events(id);
        for flow in [flow].into_iter().chain(own).filter(|flow| flow.span > 0.0 && flow.hold.is_some()) {
            let [pressed, surely] = [self.duty(id), 1.0].map(|flat_out| self.is_pressed(id, &flow, flat_out));
            let choked = pressed && self.can_starve(id, &flow);
            if pressed || self.can_clear(id, &flow) {
                self[id].recent.timeline.mark(now, flow.span, [pressed, surely, choked]);
            }
        }
    }

    /// Whether a window would have shown a stall. One that bridges a gap may hide it in its average, and a device none
    /// of whose counters has moved may be serving them from a cache.
    fn can_clear(&self, id: PortId, flow: &Flow) -> bool {
        let is_frozen = |end: PortId| {
            let device = self.device_of(end);
            device.moved_at.is_some_and(|at| Some(at) < device.heard_at && self.age(at) < FROZEN_SECONDS)
        };
        let by_peer = self[id].peer.is_some_and(|peer| self[peer].inward.counts_pause() && !is_frozen(peer));
        flow.span <= PATIENCE_SAMPLES * self.link_pace(id) && (by_peer || !is_frozen(id))
    }

    /// Notes a link's falls, and its watchdog's trips. A trip needs some pause or drops behind it to be believed.
    fn note_events(&mut self, id: PortId) {
        let (now, pace, port) = (self.now, self.device_of(id).pace, &self[id]);
        let (mut fell, mut touched, mut counted) = (self.link_up(id) == Some(false), false, false);
        for Port { reading, outward, inward, .. } in self.ends(id).map(|end| &self[end]) {
            fell |= reading.falls > 0 || reading.initialising || reading.grew(Count::Downs) > 0.0;
            touched |= outward.has_pause() || inward.has_pause();
            touched |= reading.dropping.is_some_and(|worst| worst.rate.per_second > 0.0);
            counted |= outward.counts_pause() || inward.counts_pause();
        }
        let gave_up = port.flow.credits && port.flow.held && !fell;
        let discards = if gave_up { port.reading.grew(Count::TxDiscards) } else { 0.0 };
        let believed = touched || !counted || self.is_within(port.recent.touched_at, TRIP_CAUSE, id);
        let trips = if believed { port.reading.grew(Count::Trips).max(discards) } else { 0.0 };
        // A NIC whose watchdog has fired drops instead of pausing, and is still stuck.
        let still_stuck = self.device_of(id).is_host && port.reading.grew(Count::IngressDrops) > 0.0;

        let recent = &mut self[id].recent;
        recent.unsettled_at = fell.then_some(now).or(recent.unsettled_at);
        recent.touched_at = touched.then_some(now).or(recent.touched_at);
        recent.trips.expire(now, TRIPS_RECALLED.at(pace));
        if trips > 0.0 {
            recent.trips.hit(now, pace, trips);
            recent.held_at = Some(now);
        } else if still_stuck && recent.trips.is_on() {
            recent.trips.last = now;
        }
    }

    /// Whether an egress may be backing its switch up: it is held, or has a queue that it sends from flat out.
    fn is_pressed(&self, id: PortId, flow: &Flow, flat_out: f32) -> bool {
        let (port, limits) = (&self[id], &self.settings(id).congestion);
        if (flow.held && flow.ratio() >= PRESSING_RATIO * self.duty(id)) || port.recent.trips.last == self.now
        {
            return true;
        }
        let deep = port.reading.depth.is_some_and(|depth| depth.bytes >= limits.queue_bytes);
        let marks_nothing =
            port.reading[Count::Marks].is_some_and(|marks| marks.is_fresh() && marks.count == 0.0);
        let utilisation = flow.utilisation.unwrap_or(0.0);
        let marks_nearly_all =
            port.queue.window.is_some_and(|window| window.marked_share >= Some(NEARLY_ALL_MARKS));
        deep || (marks_nearly_all && !marks_nothing)
            || utilisation >= if marks_nothing { FULL_SHARE } else { limits.utilisation_ratio } * flat_out
    }

    /// An egress that drains gives each waiting ingress a turn, so only one that drains slowly can stall any for long.
    fn can_starve(&self, id: PortId, flow: &Flow) -> bool {
        let speed_bps = flow.speed_bps.unwrap_or(0.0);
        let starved_bps =
            self.settings(id).pause.stalled_utilisation_ratio * self.device_of(id).pausing_bps.max(speed_bps);
        let mostly_held = flow.held && flow.ratio() >= CHOKING_RATIO;
        flow.stalled
            || mostly_held
            || speed_bps * flow.utilisation.unwrap_or(0.0) <= FAIR_SHARE_FACTOR * starved_bps
    }

    /// `held` is each port's [`Flow::held`], which is quicker to look up here than at the port.
    fn view_device(&mut self, id: DeviceId, held: &[bool]) {
        let mut pausing = std::mem::take(&mut self[id].pausing);
        pausing.clear();
        let holds = |id: PortId, port: &Port| match port.peer {
            Some(peer) => held[peer.position()],
            None => port.inward.has_pause() && self.inflow(id).held,
        };
        pausing.extend(self.ports_of(id).filter(|&(id, port)| holds(id, port)).map(|(id, _)| id));
        let device = &self[id];
        if device.fresh && device.cadence.is_settled() {
            let read = self.ports_of(id).filter(|(_, port)| port.flow.utilisation.is_some());
            let loads = read.flat_map(|(id, _)| self.ends(id)).map(|end| self[end].recent.load());
            let faded = device.duty.unwrap_or(0.0) * (1.0 - device.period / DUTY_SECONDS);
            // One sample may be late, so a load must show in two.
            let busiest = loads.reduce(f32::max);
            let lasting = busiest.zip(device.busiest_load).map(|(now, before)| now.min(before));
            self[id].duty = lasting.map(|load| load.max(faded).clamp(LEAST_DUTY, 1.0));
            self[id].busiest_load = busiest;
        }
        let island = self[id].island;
        *self.paused_priorities.entry(island).or_default() |= self[id].paused_priorities;
        self[id].pausing_bps = pausing
            .iter()
            .filter_map(|&port| Some(self[port].flow.speed_bps? * self.inflow(port).ratio()))
            .sum();
        let is_blocked = |(id, port): (PortId, &Port)| {
            port.flow.held && port.flow.ratio() >= CHOKING_RATIO * self.duty(id)
        };
        self[id].has_held_egress = !pausing.is_empty() && self.ports_of(id).any(is_blocked);
        self[id].pausing = pausing;
    }

    /// Whether its switch holds up a sender, for no longer than this egress sends, and no held egress explains that.
    fn may_push_back(&self, id: PortId) -> bool {
        let (device, sending) = (self.device_of(id), self[id].flow.utilisation.unwrap_or(1.0));
        let could_hold = |ingress: PortId| {
            let inflow = self.inflow(ingress);
            // The sender's last word stands while its samples are lost or in doubt, but is no news.
            let is_outdated = inflow.span == 0.0 && self[ingress].has_stopped_pausing();
            ingress != id
                && !is_outdated
                && (!inflow.is_measured() || inflow.ratio() <= sending + PUSHING_MARGIN)
        };
        !device.has_held_egress && device.pausing.iter().any(|&ingress| could_hold(ingress))
    }

    fn view_queues(&mut self, device: DeviceId) {
        if self[device].is_host {
            return;
        }
        for id in self.ports_of(device).map(|(id, _)| id).collect::<Vec<_>>() {
            if self[id].stirred {
                self.view_queue(id);
            } else if self[id].queue.fresh {
                self[id].queue.fresh = false;
            }
        }
    }

    fn view_queue(&mut self, id: PortId) {
        let port = &self[id];
        let far = self.peer_of(id).map(|peer| &*peer.reading);
        let either = |own: Count, theirs: Count| port.reading[own].or_else(|| far?[theirs]);
        let counters = QueueCounters {
            bytes: either(Count::TxBytes, Count::RxBytes),
            packets: either(Count::TxPackets, Count::RxPackets),
            marks: either(Count::Marks, Count::MarksReceived).or_else(|| far?[Count::CnpSent]),
            marks_are_own: port.reading[Count::Marks].is_some(),
            depth_bytes: port.reading.depth.map(|depth| depth.bytes),
            pushing_back: self.may_push_back(id),
        };
        let port = &mut self[id];
        match counters.bytes {
            Some(_) => port.queue.take(&counters, &port.flow),
            None => port.queue = Sparse::default(),
        }
    }
}

impl Device {
    fn learn_cadence(&mut self, now: Time, ports: &[Port], news: &[News]) {
        let ports = self.ports.iter().map(|port| &ports[port.position()]);
        let sampled = ports.clone().flat_map(|port| port.series.states()).filter(|series| series.sampled);
        let mut amounts = sampled.filter_map(|series| Some(series.tally()?.amount));
        if amounts.clone().any(|amount| amount > 0.0) {
            self.moved_at = Some(now);
        }
        if amounts.any(|amount| amount == 0.0) {
            self.repeated_at = Some(now);
        }
        let shortest_gap = |port: &Port| {
            let counters = port.series.states().filter(|series| series.sampled && series.tally().is_some());
            counters.map(|series| series.gap()).filter(|&gap| gap > 0.0).reduce(f32::min)
        };
        if let Some(gap) = ports.clone().find_map(shortest_gap) {
            self.cadence.note_sampling(gap);
        }
        let period = self.cadence.period();
        (self.paced, self.period) = (period.is_some(), period.unwrap_or(ASSUMED_PERIOD_SECONDS));

        let sampling = self.period.max(1.0);
        let gaps = ports.zip(news).map(|(port, news)| port.cadence.gaps(news));
        let shortest = |a: Groups<Option<f32>>, b: Groups<Option<f32>>| {
            std::array::from_fn(|group| a[group].into_iter().chain(b[group]).reduce(f32::min))
        };
        self.cadence.note_changes(gaps.fold([None; 3], shortest), sampling);
        let [port, queue] =
            [FactKey::PortRefreshSeconds, FactKey::QueueRefreshSeconds].map(|key| self.facts.number(key));
        self.cadence.stated = [port, port, queue];
        self.pace = sampling.max(self.cadence.refresh(Group::Traffic, sampling).unwrap_or(0.0));
        self.queue_pace = self.cadence.refresh(Group::Queue, sampling).map(|period| period.max(self.pace));
    }
}

impl Port {
    /// Whether its own counters, which have shown pause before, have just shown that it sends none.
    fn has_stopped_pausing(&self) -> bool {
        let has_counted = |signal| !self.never_counted(signal);
        let is_quiet = self.inward.span > 0.0 && self.inward.counts_pause() && !self.inward.has_pause();
        is_quiet && [Signal::PfcTxFrames, Signal::PfcTxPauseSeconds].into_iter().any(has_counted)
    }

    /// A bit for each priority on which it pauses or is paused now.
    fn paused_priorities(&self) -> u8 {
        let (received, sent) = (self.reading.received, self.reading.sent);
        let worst = [received.frames, received.seconds, sent.frames, sent.seconds].into_iter().flatten();
        let priorities = worst.filter(|worst| worst.rate.per_second > 0.0).filter_map(|worst| worst.index);
        priorities.fold(0, |bits, priority| bits | 1u8.checked_shl(priority.into()).unwrap_or(0))
    }

    /// A queue's bytes that stand still say nothing until it is known how often they are refreshed.
    fn take_passages(&mut self, queue_pace_is_known: bool) {
        let reading = &*self.reading;
        let pause =
            self.waiting().map_or(reading.received, |waiting| Pause { seconds: Some(waiting), frames: None });
        let priority_bytes = reading.paused_queue_bytes.filter(|_| queue_pace_is_known);
        self.outward.take(&Counters { bytes: reading[Count::TxBytes], pause, priority_bytes });
        self.inward.take(&Counters {
            bytes: reading[Count::RxBytes],
            pause: reading.sent,
            priority_bytes: None,
        });
    }

    /// The time for which an InfiniBand port waited for credits.
    fn waiting(&self) -> Option<Worst> {
        let ticks = self.reading.wait_ticks?;
        let tick_bytes = self.facts.number(FactKey::XmitWaitTickBytes).unwrap_or(USUAL_WAIT_TICK_BYTES);
        let tick_seconds = tick_bytes * 8.0 / self.reading.speed_bps.or(self.flow.speed_bps)?;
        let rate =
            Rate { per_second: ticks.per_second * tick_seconds, count: ticks.count * tick_seconds, ..ticks };
        Some(Worst { rate, index: None })
    }
}
