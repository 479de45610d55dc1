"""What each dashboard shows. No query needs a recording rule, and no chart grows with the fabric.

Every query aggregates `instance` and `page` away, since two collectors may both export one port.
"""

from typing import Any

from generator.panels import (
    DEVICE,
    JOB,
    PORT,
    STEPS,
    STEPS_OF_TOTALS,
    Chart,
    Panel,
    board,
    chart,
    heat_map,
    listing,
    matrix,
    number,
    ranked_chart,
)

# A correlator repeats each collector's targets as "ADDRESS via COLLECTOR".
TARGET = DEVICE + ', target!~".* via .*"'
BY_PORT = "device, port"
WITH_PEER = "device, port, peer_device, peer_port, description"
PAUSED, PAUSING = "fabricscope_port_paused_peak_ratio", "fabricscope_port_pausing_peak_ratio"
BY_PAIR = "leaf, peer_leaf"
# The console's latency map has as many leaves, and marks its cells at the same levels.
LEAVES_MAPPED, LOSSY_RATIO, SLOW_SECONDS = 32, 0.005, 0.0005


def worst(title: str, about: str, line: str, rank: str, unit: str, by: str, lowest: bool = False) -> Chart:
    """The lines that rank worst over the whole range. Ranking each step apart would give many broken ones."""
    order, pick = ("min", "bottomk") if lowest else ("max", "topk")
    ranking = f"{pick}($top, {order} by ({by}) ({rank}))"
    expression = f"{order} by ({by}) (({line}) and on ({by}) {ranking})"
    if by.startswith(BY_PORT):
        return ranked_chart(title, about, expression, ranking, unit, by, order)
    return chart(title, about, expression, unit, by, order, STEPS_OF_TOTALS if "$port" in line else STEPS)


def among(series: str) -> str:
    """Keeps the ports for which `series` was ever above 0 in the range."""
    return series and f" and on (device, port) max_over_time({series}[$__range] @ end()) > 0"


def rates(title: str, about: str, signal: str, unit: str = "cps", index: str = "", only: str = "") -> Panel:
    series = f"fabric_{signal}_total{{{PORT}}}"
    line, rank = f"rate({series}[$__rate_interval])", f"increase({series}[$__range] @ end()){among(only)}"
    return worst(title, about, line, rank, unit, f"{BY_PORT}, {index}" if index else BY_PORT)


def levels(
    title: str, about: str, metric: str, unit: str, by: str = BY_PORT, only: str = "", lowest: bool = False
) -> Panel:
    series = f"{metric}{{{PORT}}}"
    rank = f"{'min' if lowest else 'max'}_over_time({series}[$__range] @ end()){among(only)}"
    return worst(title, about, series, rank, unit, by, lowest)


def peaks(title: str, about: str, metric: str, only: str = "") -> Panel:
    series = f"{metric}{{{PORT}}}"
    # In a storm many ports reach 100%, so they rank by how long they stayed there.
    rank = f"avg_over_time({series}[$__range] @ end()){among(only)}"
    about += " Each point is the worst of the minute before it; from pause frames alone, an upper bound."
    # A window that is shorter than the step would skip peaks, and one without a scrape in it would be empty.
    return worst(title, about, f"max_over_time({series}[$__rate_interval])", rank, "percentunit", BY_PORT)


def utilisation(title: str, direction: str, only: str = "") -> Panel:
    series, speed = f"fabric_{direction}_bytes_total{{{PORT}}}", f"fabric_speed_bps{{{PORT}}}"
    line = f"8 * rate({series}[$__rate_interval]) / ({speed} > 0)"
    rank = f"rate({series}[$__range] @ end()) / (max_over_time({speed}[$__range] @ end()) > 0){among(only)}"
    return worst(title, "As a share of the link's speed.", line, rank, "percentunit", BY_PORT)


def deepest_queues() -> Panel:
    both = [f"fabric_queue_{kind}_bytes{{{PORT}}}" for kind in ("peak", "depth")]
    rank = " or ".join(f"max_over_time({series}[$__range] @ end())" for series in both)
    about = "The high-water mark, or where a device has none, the depth when it was read."
    return worst("Deepest queues", about, " or ".join(both), rank, "bytes", f"{BY_PORT}, queue")


def ports(title: str, about: str, expression: str, value: str = "", unit: str = "none") -> Panel:
    """A list of ports with their far ends. One whose far end is unknown is still listed."""
    rows = f"max by ({BY_PORT}) ({expression})"
    info = f"topk by ({BY_PORT}) (1, fabricscope_port_info{{{PORT}}})"
    joined = f"{rows} * on ({BY_PORT}) group_left (peer_device, peer_port, description) {info}"
    return listing(title, about, f"topk(100, {joined} or on ({BY_PORT}) {rows})", WITH_PEER, value, unit)


def count(selection: str, measured: str, by: str = BY_PORT) -> str:
    """How many are selected: 0 only if something is measured, and else unknown."""
    return f"count(max by ({by}) ({selection})) or 0 * count({measured})"


def facts(title: str, about: str, keys: str) -> Panel:
    """Counts the ports that have each value, so that the odd one out shows."""
    each = f'max by (device, port, fact, value) (fabric_fact_info{{{PORT}, fact=~"{keys}"}})'
    return listing(title, about, f"count by (fact, value) ({each})", "fact, value", "ports")


def total(title: str, about: str, signal: str, unit: str, factor: str = "") -> Panel:
    """The rate of the whole selection."""
    rate = f"rate(fabric_{signal}_total{{{PORT}}}[$__rate_interval])"
    return chart(title, about, f"{factor}sum(max by ({BY_PORT}) ({rate}))", unit, "", steps=STEPS_OF_TOTALS)


def overview() -> Any:
    root = "severity, kind, device, port"
    up, link_up = f"fabricscope_target_up{{{TARGET}}}", f"fabric_link_up{{{PORT}}}"

    def incidents(severity: str) -> str:
        selection = f'fabricscope_open_incidents{{{JOB}, severity="{severity}"}}'
        # Only a process that diagnoses exports its ports. The page with its build has its incidents.
        diagnosed = f"fabricscope_port_info{{{JOB}}} and on (job, instance) fabricscope_build_info"
        return count(selection, diagnosed, root)

    flaps = f"increase(fabric_link_downs_total{{{PORT}}}[$__range])"
    lost = f"{link_up} == 0 and max_over_time({link_up}[1d]) == 1 unless fabric_admin_up{{{PORT}}} == 0"
    paused = f"{PAUSED}{{{PORT}}}"
    rows = {
        "Is the fabric healthy?": [
            number("Critical incidents", "In the whole fabric.", incidents("critical"), alarm="red"),
            number("Warnings", "In the whole fabric.", incidents("warning"), alarm="orange"),
            number(
                "Targets not answering",
                "Faults on these devices show only from their neighbours.",
                count(f"{up} == 0", up, "target"),
                alarm="orange",
            ),
            number(
                "Links lost",
                "Ports that were up in the last day, are down now and are not shut down.",
                count(lost, link_up),
                alarm="orange",
            ),
            number(
                "Ports stopped",
                "Ports that were paused for over 90% of the time at some moment of the last minute.",
                count(f"{paused} > 0.9", paused),
            ),
            number("Ports up", "Of those that are watched.", count(f"{link_up} == 1", link_up)),
            listing(
                "Open incidents: the ports to fix",
                "Each incident's root. The console has its evidence, its victims and what to do.",
                f"max by ({root}) (fabricscope_open_incidents{{{JOB}}})",
                root,
                span=24,
            ),
        ],
        "Where is it worst?": [
            peaks("Held by their peer", "The victims of pause or of a lack of credits.", PAUSED),
            peaks("Holding their peer", "A host that is here for long is a root.", PAUSING),
            ports("Links lost: where", "Up in the last day, down now, and not shut down.", lost),
            ports("Links that flapped", "In the time range.", f"round({flaps}) > 0", "flaps"),
            rates("CRC errors", "Damaged frames received.", "crc_errors"),
            utilisation("Busiest ports", "tx"),
        ],
        "Totals": [
            total("Sent", "By all chosen ports, so each hop counts.", "tx_bytes", "bps", "8 * "),
            total("RDMA retransmissions", "Loss, as jobs feel it.", "rdma_retransmits", "cps"),
        ],
    }
    return board("overview", "overview", "Is the fabric healthy, and if not, where?", rows)


def congestion() -> Any:
    rows = {
        "PFC": [
            peaks("Held by their peer", "Follow these downstream to find the root.", PAUSED),
            peaks("Holding their peer", "The root holds its peer and is not held itself.", PAUSING),
            ports(
                "Who holds whom",
                "Ports that held their peer for over 10% of the time at some moment of the last minute.",
                f"{PAUSING}{{{PORT}}} > 0.1",
                "peak",
                "percentunit",
            ),
            rates(
                "Average time paused",
                "Only where the device counts pause time.",
                "pfc_rx_pause_seconds",
                "percentunit",
                "priority",
            ),
            rates("PFC frames received", "The peer paused this port.", "pfc_rx_frames", "pps", "priority"),
            rates("PFC frames sent", "This port paused its peer.", "pfc_tx_frames", "pps", "priority"),
            rates(
                "Watchdog trips",
                "A pause lasted so long that the device gave up on it.",
                "pfc_watchdog_trips",
                index="priority",
            ),
            rates("Link-wide pause received", "802.3x stops every priority.", "pause_rx_frames", "pps"),
        ],
        "ECN and CNP": [
            rates("ECN marks", "Marks should come before pause does.", "ecn_marked_packets", "pps", "queue"),
            rates("Marked packets received", "By the NICs.", "ecn_received_packets", "pps"),
            rates("CNPs sent", "A NIC that receives marks must answer with these.", "cnp_sent", "pps"),
            rates("CNPs handled", "The senders that are slowing down.", "cnp_handled", "pps"),
        ],
        "Drops and load": [
            rates("Egress drops", "Any on a lossless queue is a fault.", "queue_drops", "pps", "queue"),
            rates(
                "Ingress drops",
                "On a lossless priority, lack of headroom.",
                "ingress_drops",
                "pps",
                "priority",
            ),
            utilisation("Sent", "tx"),
            deepest_queues(),
        ],
    }
    return board("congestion", "congestion", "PFC, ECN, CNPs and drops.", rows)


def links() -> Any:
    lanes = f"{BY_PORT}, lane"
    # A spare port has no light to receive, and would crowd out the links that are failing.
    linked = f"fabric_link_up{{{PORT}}}"
    light = f"fabric_optic_rx_power_dbm{{{PORT}}}"
    fallen = f"max_over_time({light}[$__range]) - {light} > 0.5"
    rows = {
        "Links": [
            rates("Flaps", "Times that the link went down.", "link_downs"),
            ports(
                "Links with CRC errors",
                "In the time range. The fault is on this cable, unless a cut-through switch passed it on.",
                f"round(increase(fabric_crc_errors_total{{{PORT}}}[$__range])) > 0",
                "errors",
            ),
            rates("CRC errors", "Damaged frames received.", "crc_errors"),
            rates("Uncorrected FEC codewords", "Each one loses frames.", "fec_uncorrected_codewords"),
            rates(
                "Corrected FEC codewords",
                "Normal on fast links. Look for one that rises, or stands far above the rest.",
                "fec_corrected_codewords",
            ),
            levels(
                "Slowest links",
                "Of the ports that have a link.",
                "fabric_speed_bps",
                "bps",
                BY_PORT,
                linked,
                True,
            ),
        ],
        "Optics": [
            levels(
                "Weakest light received",
                "If the far end sends well, clean or change the fibre. A dark lane reads -40.",
                "fabric_optic_rx_power_dbm",
                "dBm",
                lanes,
                linked,
                True,
            ),
            levels(
                "Weakest light sent",
                "A dying laser.",
                "fabric_optic_tx_power_dbm",
                "dBm",
                lanes,
                linked,
                True,
            ),
            ports(
                "Fading light", "The worst lane, against its best in the time range.", fallen, "lost", "dB"
            ),
            levels(
                "Highest laser bias", "It rises as a laser ages.", "fabric_optic_bias_amperes", "amp", lanes
            ),
            levels(
                "Hottest modules",
                "Heat raises the error ratio.",
                "fabric_optic_temperature_celsius",
                "celsius",
            ),
            facts(
                "Modules and their limits",
                "Choose one port to see its own.",
                "module_vendor|module_part|.x_power_low_.*|temperature_high_.*",
            ),
        ],
    }
    return board("links", "links and optics", "Flaps, errors, FEC and light.", rows)


def hosts() -> Any:
    only = f'fabricscope_port_info{{{PORT}, role="host"}}'
    narrow = f"fabric_pcie_speed_bps{{{PORT}}} / fabric_pcie_max_speed_bps{{{PORT}}} < 1"
    rows = {
        "Loss, as jobs feel it": [
            rates("Retransmissions", "By the sender.", "rdma_retransmits"),
            rates(
                "Retries exceeded", "Each one fails a request, and usually its job.", "rdma_retries_exceeded"
            ),
            rates("Sequence gaps", "Seen by the receiver: packets to it were lost.", "rdma_out_of_sequence"),
            rates("Acknowledgement timeouts", "Nothing came back at all.", "rdma_ack_timeouts"),
        ],
        "Congestion control": [
            peaks("NICs holding their switch", "A stuck NIC or a slow receiver.", PAUSING, only),
            peaks("NICs held by their switch", "The hosts that suffer.", PAUSED, only),
            rates("CNPs handled", "The senders that are slowing down.", "cnp_handled", "pps"),
            rates("CNPs ignored", "Congestion control is off on these NICs.", "cnp_ignored", "pps"),
        ],
        "The NICs": [
            utilisation("Sent", "tx", only),
            utilisation("Received", "rx", only),
            rates(
                "PCIe stalls",
                "Seconds in which the NIC lacked PCIe credits.",
                "pcie_stall_events",
                "percentunit",
            ),
            ports(
                "Narrow PCIe links",
                "As a share of what the NIC supports.",
                narrow,
                "bandwidth",
                "percentunit",
            ),
            facts("Firmware and settings", "Look for the odd one out.", "driver|firmware|pcie_link"),
            rates(
                "Discards on arrival",
                "The NIC or its host could not keep up.",
                "rx_discards",
                "pps",
                only=only,
            ),
        ],
    }
    return board("hosts", "host RDMA", "Retransmissions, congestion control and PCIe.", rows)


def latency() -> Any:
    loss, slowest, median = (
        f"fabricscope_leaf_pair_{name}{{{JOB}}}"
        for name in ("loss_ratio", "worst_rtt_seconds", "rtt_seconds")
    )
    unanswered = f"fabricscope_leaf_pair_unanswered_paths{{{JOB}}}"
    sent, lost = (f"fabric_mesh_{name}_total{{{PORT}}}" for name in ("sent", "lost"))
    incidents = f'fabricscope_open_incidents{{{JOB}, kind=~"silent_loss|high_latency"}}'
    buckets = f"rate(fabric_mesh_rtt_seconds_bucket{{{PORT}}}[$__rate_interval])"

    def leaf_map(title: str, series: str, unit: str, bad: float) -> Panel:
        about = (
            f"For the worst {LEAVES_MAPPED} leaves. (other) has the worst of the pairs that are not named."
        )
        rows = f"topk({LEAVES_MAPPED}, max by (leaf) ({series}))"
        return matrix(
            title,
            about,
            f"max by ({BY_PAIR}) ({series}) and on (leaf) {rows}",
            "leaf",
            "peer_leaf",
            unit,
            bad,
        )

    def pairs(title: str, series: str, unit: str) -> Chart:
        rank = f"max_over_time({series}[$__range] @ end())"
        return worst(title, "Each pair has a line under both of its leaves.", series, rank, unit, BY_PAIR)

    def share_lost(window: str) -> str:
        return f"rate({lost}{window}) / (rate({sent}{window}) > 0)"

    losing = "Of the probes that each NIC sent. A path that is wholly dead may count as unanswered instead."
    line, rank = share_lost("[$__rate_interval]"), share_lost("[$__range] @ end()")
    p50, p99 = (f"fabric_mesh_rtt_{name}_seconds" for name in ("p50", "p99"))
    rows = {
        "Do probes get through?": [
            number(
                "Incidents",
                "Loss or delay that no counter explains.",
                count(incidents, unanswered, "kind, device, port"),
                alarm="red",
            ),
            number("NICs probing", "Of those chosen.", count(f"rate({sent}[$__rate_interval]) > 0", sent)),
            number(
                "Leaves with unanswered paths",
                "The peer's agent is not running, or the path loses every probe.",
                count(f"{unanswered} > 0", unanswered, "leaf"),
                alarm="orange",
            ),
            number("Worst loss", "Between any two leaves.", f"max({loss})", "percentunit"),
            number("Usual round trip", "The median of the pairs of leaves.", f"quantile(0.5, {median})", "s"),
            number("Slowest path", "In the whole fabric.", f"max({slowest})", "s"),
        ],
        "Leaf by leaf, in the whole fabric": [
            leaf_map("Round trip of the slowest path", slowest, "s", SLOW_SECONDS),
            leaf_map("Probes lost", loss, "percentunit", LOSSY_RATIO),
            pairs("Slowest pairs", slowest, "s"),
            pairs("Pairs that lose most", loss, "percentunit").axis_soft_max(LOSSY_RATIO),
        ],
        "The NICs": [
            heat_map(
                "Round trips",
                "Probes a second of all chosen NICs. The compact set lacks the histogram.",
                f"sum by (le) (max by ({BY_PORT}, le) ({buckets}))",
                "s",
            ),
            levels("Median round trip", "Of each NIC's latest probes.", p50, "s"),
            levels(
                "Tail round trip", "The 99th percentile. A queue on a few paths shows here first.", p99, "s"
            ),
            worst("NICs that lose most", losing, line, rank, "percentunit", BY_PORT).axis_soft_max(
                LOSSY_RATIO
            ),
            ports(
                "NICs that lost probes",
                "In the time range.",
                f"{share_lost('[$__range]')} > 0",
                "lost",
                "percentunit",
            ),
        ],
    }
    return board("latency", "latency", "Round trips and loss, as the probe mesh measures them.", rows)


def jobs() -> Any:
    chosen = f'{JOB}, job_id=~"$workload"'
    members, about_jobs = f"fabricscope_job_host_info{{{chosen}}}", "job_id, name, user"
    names = f"max by ({about_jobs}) (fabricscope_job_info{{{chosen}}})"

    def named(metric: str) -> str:
        return f"{names} * on (job_id) group_left () max by (job_id) ({metric}{{{chosen}}})"

    def by_job(title: str, about: str, series: str, over: str, total: str, unit: str) -> Panel:
        """`over` is a function of a range, and `total` joins ports and hosts."""

        def joined(hosts: str, window: str) -> str:
            per_host = f"{total} by (device) (max by ({BY_PORT}) ({over}({series}{window})))"
            each = f"max by (job_id, device) ({hosts}) * on (device) group_left () {per_host}"
            return f"{total} by (job_id) ({each})"

        rank = joined(f"max_over_time({members}[$__range] @ end())", "[$__range] @ end()")
        return worst(title, about, joined(members, "[$__rate_interval]"), rank, unit, "job_id")

    def counted(title: str, about: str, signal: str, unit: str) -> Panel:
        return by_job(title, about, f"fabric_{signal}_total{{{PORT}}}", "rate", "sum", unit)

    def by_nic(title: str, about: str, series: str, over: str, unit: str, lowest: bool = False) -> Panel:
        line = f"{over}({series}[$__rate_interval]) and on (device) {members}"
        rank = (
            f"{over}({series}[$__range] @ end()) and on (device) max_over_time({members}[$__range] @ end())"
        )
        return worst(title, about, line, rank, unit, BY_PORT, lowest)

    paused, sent = f"{PAUSED}{{{PORT}}}", f"fabric_tx_bytes_total{{{PORT}}}"
    hurt = f"topk(100, {named('fabricscope_job_open_incidents')} > 0)"
    rows = {
        "Which jobs run, and which are hurt?": [
            listing(
                "Jobs that are hurt", "`fabricscope why --job` names the port.", hurt, about_jobs, "incidents"
            ),
            listing(
                "Largest jobs", "By GPUs.", f"topk(100, {named('fabricscope_job_gpus')})", about_jobs, "GPUs"
            ),
        ],
        "By job. Jobs that share a host share its counters": [
            by_job("Pause", "At the job's most paused NIC.", paused, "max_over_time", "max", "percentunit"),
            counted("Retransmissions", "Of all the job's NICs.", "rdma_retransmits", "cps"),
            counted("Marked packets", "That reached the job's NICs.", "ecn_received_packets", "pps"),
            counted("Traffic", "Sent by all the job's NICs.", "tx_bytes", "Bps"),
        ],
        "The NICs of the chosen jobs": [
            by_nic("Slowest NICs", "Those that sent least.", sent, "rate", "Bps", lowest=True),
            by_nic("Most paused NICs", "Held by their switch.", paused, "max_over_time", "percentunit"),
        ],
    }
    return board("jobs", "jobs", "What each job's hosts feel of the fabric.", rows, jobs=True)


def infiniband() -> Any:
    only = f"fabric_ib_port_state{{{PORT}}}"
    blind = "device, port, signal"
    rows = {
        "Credits": [
            peaks("Waiting for credits", "Follow these downstream to find the root.", PAUSED, only),
            peaks("Withholding credits", "The root withholds and does not wait itself.", PAUSING, only),
            rates("Transmit wait", "Ticks with data ready and none sent.", "ib_xmit_wait_ticks"),
            rates("Transmit discards", "Packets that waited too long.", "tx_discards", "pps", only=only),
            utilisation("Sent", "tx", only),
            utilisation("Received", "rx", only),
        ],
        "Links": [
            rates("Symbol errors", "A bad cable or connector.", "symbol_errors", only=only),
            rates("Link error recoveries", "The link retrained without going down.", "ib_link_recoveries"),
            rates("Flaps", "Times that the link went down.", "link_downs", only=only),
            rates("Receive errors", "Damaged packets received.", "crc_errors", only=only),
            ports(
                "Ports that are not activated",
                "In state 2 (init) or 3 (armed): the link is up, but the subnet manager has not finished.",
                f"{only} > 1 < 4",
                "state",
            ),
            listing(
                "Saturated counters",
                "Stuck at their maximum, so their charts read zero. Clear them to see again.",
                f"topk(100, max by ({blind}) (fabric_saturated_info{{{PORT}}}))",
                blind,
            ),
        ],
    }
    return board("infiniband", "InfiniBand", "Credit waits, link errors and port states.", rows)


def repairs() -> Any:
    def total(title: str, about: str, metric: str, selector: str = JOB, alarm: str = "") -> Panel:
        return number(title, about, f"sum(max by (job) (fabricscope_{metric}{{{selector}}}))", alarm=alarm)

    def repaired(title: str, about: str, state: str, alarm: str = "") -> Panel:
        return total(title, about, "repaired_links", f'{JOB}, state="{state}"', alarm)

    order = f"{BY_PORT}, trouble, step, safe_to_drain, peer_device, peer_port"
    scores = f"topk(100, max by ({order}) (fabricscope_repair_score{{{PORT}}}))"
    failed = f"topk($top, max by (part) (fabricscope_part_failed_ratio{{{JOB}}}))"
    rows = {
        "Which links need a technician?": [
            total("Due", "Links on the repair list.", "repairs_due", alarm="orange"),
            total("Judged", "Their downs or errors are read.", "repair_links_judged"),
            total(
                "Unseen", "Neither is read, so they are never listed.", "repair_links_unseen", alarm="orange"
            ),
            repaired("On probation", "Repaired, and clean so far.", "on_probation"),
            repaired("Verified", "Repaired in the last 30 days, and proved under load.", "verified"),
            repaired("Back on the list", "The last repair did not help.", "failed", "red"),
            listing(
                "To service", "`fabricscope repairs` gives the reasons.", scores, order, "score", span=24
            ),
        ],
        "Is it getting better?": [
            chart(
                "Links due", "The length of the list.", f"max(fabricscope_repairs_due{{{JOB}}})", "none", ""
            ),
            listing(
                "Failures by part", "Listed, or replaced in trouble.", failed, "part", "failed", "percentunit"
            ),
        ],
    }
    return board("repairs", "repairs", "The links to service, and how repairs turn out.", rows)


def collector() -> Any:
    up = f"fabricscope_target_up{{{TARGET}}}"

    def own(title: str, about: str, counter: str, by: str, selector: str = JOB) -> Panel:
        series = f"fabricscope_{counter}_total{{{selector}}}"
        line, rank = f"rate({series}[$__rate_interval])", f"increase({series}[$__range] @ end())"
        return worst(title, about, line, rank, "cps", by)

    def highest(title: str, about: str, series: str, unit: str) -> Panel:
        return worst(title, about, series, f"max_over_time({series}[$__range] @ end())", unit, "instance")

    def zeros(title: str, about: str, metric: str, by: str, alarm: str = "orange") -> Panel:
        return number(title, about, count(f"{metric}{{{JOB}}} == 0", f"{metric}{{{JOB}}}", by), alarm=alarm)

    samples = f"rate(fabricscope_samples_total{{{DEVICE}}}[$__rate_interval])"
    age = f"time() - fabricscope_target_last_sample_timestamp_seconds{{{DEVICE}}}"
    kinds = "protocol, platform"
    rows = {
        "Is the fabric being seen?": [
            zeros("Collectors down", "Prometheus cannot scrape them.", "up", "instance", "red"),
            number("Targets answering", "Of all that are configured.", f"avg({up})", "percentunit"),
            zeros(
                "Outputs failing",
                "Pages, Kafka or the recording.",
                "fabricscope_output_up",
                "instance, output",
            ),
            zeros(
                "Stale settings", "A reload or an inventory fails.", "fabricscope_config_current", "instance"
            ),
            number(
                "Samples dropped",
                "In the time range.",
                f"round(sum(increase(fabricscope_dropped_samples_total{{{JOB}}}[$__range])))",
                "short",
                "orange",
            ),
            number(
                "Restarts",
                "In the time range.",
                f"sum(changes(fabricscope_start_timestamp_seconds{{{JOB}}}[$__range]))",
            ),
        ],
        "Targets": [
            listing(
                "Not answering",
                "The console's targets page, or `fabricscope probe`, gives the reason.",
                f"topk(100, max by (device, target, instance) ({up} == 0))",
                "device, target, instance",
            ),
            listing(
                "Oldest samples",
                "As of Prometheus's last scrape.",
                f"topk($top, min by (device, target) ({age}))",
                "device, target",
                "age",
                "s",
            ),
            chart("Samples read", "From all chosen targets.", f"sum({samples})", "cps", ""),
            own("Failed sessions", "Targets that come and go.", "target_failures", "device", TARGET),
            own("Unreadable values", "A profile may not fit this software.", "bad_values", "device", TARGET),
            listing(
                "Platforms",
                "How the targets are read.",
                f"count by ({kinds}) (fabricscope_target_info{{{TARGET}}})",
                kinds,
                "targets",
            ),
        ],
        "Collectors": [
            highest(
                "Engine lag", "Pages are late by this much.", f"fabricscope_engine_lag_seconds{{{JOB}}}", "s"
            ),
            own("Samples dropped, by collector", "The engine fell behind.", "dropped_samples", "instance"),
            own("Messages delivered", "By output.", "output_sent", "instance, output"),
            own("Messages lost", "By output.", "output_dropped", "instance, output"),
            highest(
                "Series a scrape",
                "Of the largest page. Shares, the compact set and the [metrics] table cut these.",
                f"scrape_samples_scraped{{{JOB}}}",
                "short",
            ),
            highest(
                "Scrape time", "It must stay under the timeout.", f"scrape_duration_seconds{{{JOB}}}", "s"
            ),
        ],
    }
    return board("collector", "collector health", "Whether the fabric is being seen.", rows, ports=False)


def all_boards() -> dict[str, Any]:
    """Each dashboard under its file's name."""
    return {
        f"{make.__name__}.json": make()
        for make in (overview, congestion, links, hosts, latency, jobs, repairs, infiniband, collector)
    }
