//! What can be measured on a port. `rx` and `tx` are as seen by that port, and units are base units.

/// How a signal's values behave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignalKind {
    /// An exact running total.
    Counter,
    /// A running total of time: held as nanoseconds, written as decimal seconds.
    Duration,
    /// A reading that holds until the next one.
    Gauge,
}

crate::words! {
    /// What a series' index counts. A device that gives only a port total leaves the index empty.
    pub enum Dimension as "index" {
        Priority = "priority", "A PFC priority, 0 to 7.";
        Queue = "queue", "An egress queue, from 0.";
        Lane = "lane", "An optical lane, from 1.";
        Bin = "bin", "The most symbols that FEC repaired in a codeword of this bin. The bin starts above the one before.";
        Path = "path", "One of a NIC's probed paths, from 0: a peer and a pair of UDP ports.";
        Bucket = "bucket", "A bucket of the round-trip histogram, from 0 for the fastest.";
    }
}

macro_rules! signals {
    ($($variant:ident = $name:literal, $kind:ident $(by $dimension:ident)?, $help:literal;)*) => {
        crate::words! {
            /// A vendor-neutral measurement.
            pub enum Signal as "signal" { $($variant = $name, $help;)* }
        }

        impl Signal {
            /// Counter, duration or gauge.
            #[inline]
            pub const fn kind(self) -> SignalKind {
                match self { $(Self::$variant => SignalKind::$kind,)* }
            }

            /// What this signal's index counts, if it has one.
            #[inline]
            pub const fn dimension(self) -> Option<Dimension> {
                match self { $(Self::$variant => signals!(@dimension $($dimension)?),)* }
            }
        }
    };
    (@dimension) => { None };
    (@dimension $dimension:ident) => { Some(Dimension::$dimension) };
}

signals! {
    RxBytes = "rx_bytes", Counter, "Bytes received.";
    TxBytes = "tx_bytes", Counter, "Bytes sent.";
    RxPackets = "rx_packets", Counter, "Packets received.";
    TxPackets = "tx_packets", Counter, "Packets sent.";
    RxDiscards = "rx_discards", Counter, "Received packets discarded, for any reason.";
    TxDiscards = "tx_discards", Counter, "Packets discarded instead of sent, for any reason.";
    LinkDowns = "link_downs", Counter, "Times the link went down; one flap adds one.";
    CrcErrors = "crc_errors", Counter, "Frames received with a bad checksum.";
    SymbolErrors = "symbol_errors", Counter, "Symbol errors on receive.";
    FecBitCorrections = "fec_bit_corrections", Counter, "Bits repaired by FEC.";
    FecCorrectedCodewords = "fec_corrected_codewords", Counter, "Codewords repaired by FEC.";
    FecUncorrectedCodewords = "fec_uncorrected_codewords", Counter, "Codewords that FEC could not repair.";
    PauseRxFrames = "pause_rx_frames", Counter, "Link-wide (802.3x) pause frames received.";
    PauseTxFrames = "pause_tx_frames", Counter, "Link-wide (802.3x) pause frames sent.";
    PauseRxSeconds = "pause_rx_seconds", Duration, "Time this port was held by link-wide (802.3x) pause.";
    PauseTxSeconds = "pause_tx_seconds", Duration, "Time this port held its peer with link-wide (802.3x) pause.";
    LinkUp = "link_up", Gauge, "1 while the link is up, else 0.";
    AdminUp = "admin_up", Gauge, "0 while the port is shut down, else 1.";
    SpeedBps = "speed_bps", Gauge, "Link speed in bits a second.";
    OpticTemperatureCelsius = "optic_temperature_celsius", Gauge, "Module temperature.";
    OpticVoltageVolts = "optic_voltage_volts", Gauge, "Module supply voltage.";

    CnpSent = "cnp_sent", Counter, "Congestion notifications sent by the data receiver.";
    CnpHandled = "cnp_handled", Counter, "Congestion notifications acted on by the data sender.";
    CnpIgnored = "cnp_ignored", Counter, "Congestion notifications ignored by the data sender.";
    EcnReceivedPackets = "ecn_received_packets", Counter, "RDMA packets that arrived ECN-marked.";
    RdmaOutOfSequence = "rdma_out_of_sequence", Counter, "Sequence gaps seen by the data receiver.";
    RdmaSequenceErrors = "rdma_sequence_errors", Counter, "Sequence NAKs seen by the data sender.";
    RdmaAckTimeouts = "rdma_ack_timeouts", Counter, "Acknowledgements that timed out.";
    RdmaRetransmits = "rdma_retransmits", Counter, "RDMA retransmissions.";
    RdmaRetriesExceeded = "rdma_retries_exceeded", Counter, "Requests that used up their retries and failed.";
    RdmaRnrNaks = "rdma_rnr_naks", Counter, "Receiver-not-ready NAKs seen by the data sender: the far application is slow.";
    RdmaOutOfBuffer = "rdma_out_of_buffer", Counter, "Packets refused because the application had posted no receive buffer.";
    RdmaCompletionErrors = "rdma_completion_errors", Counter, "Work requests that ended in an error, which may include those flushed after one.";
    NicMissing = "nic_missing", Gauge, "1 while a NIC that was up is gone from its host. Other NICs have no such series.";
    IbXmitWaitTicks = "ib_xmit_wait_ticks", Counter, "InfiniBand ticks with data ready and none sent.";
    IbLinkRecoveries = "ib_link_recoveries", Counter, "InfiniBand link error recoveries.";
    IbPortState = "ib_port_state", Gauge, "InfiniBand port state: 1 down, 2 init, 3 armed, 4 active.";
    PcieStallEvents = "pcie_stall_events", Counter, "Seconds in which the NIC stalled for lack of PCIe credits.";
    PcieSpeedBps = "pcie_speed_bps", Gauge, "PCIe bandwidth of the narrowest link above the NIC, all lanes together.";
    PcieMaxSpeedBps = "pcie_max_speed_bps", Gauge, "PCIe bandwidth that the NIC supports, all lanes together.";

    LlrTxReplays = "llr_tx_replays", Counter, "Experimental, Ultra Ethernet: link-level retry replays started.";
    LlrRxReplays = "llr_rx_replays", Counter, "Experimental, Ultra Ethernet: link-level retry replays seen.";
    LlrTxDiscards = "llr_tx_discards", Counter, "Experimental, Ultra Ethernet: frames that link-level retry discarded.";
    LlrRxBadFrames = "llr_rx_bad_frames", Counter, "Experimental, Ultra Ethernet: retry-eligible frames received damaged.";
    CbfcCreditsUsed = "cbfc_credits_used", Gauge, "Experimental, Ultra Ethernet: flow-control credits in use by the sender.";
    CbfcCreditsPeak = "cbfc_credits_peak", Gauge, "Experimental, Ultra Ethernet: the high-water mark of credits in use.";

    PfcRxFrames = "pfc_rx_frames", Counter by Priority, "PFC frames received: the peer paused this port.";
    PfcTxFrames = "pfc_tx_frames", Counter by Priority, "PFC frames sent: this port paused its peer.";
    PfcRxPauseSeconds = "pfc_rx_pause_seconds", Duration by Priority, "Time this port was paused by its peer.";
    PfcTxPauseSeconds = "pfc_tx_pause_seconds", Duration by Priority, "Time this port paused its peer.";
    PfcWatchdogTrips = "pfc_watchdog_trips", Counter by Priority, "Times the switch's or NIC's pause watchdog fired.";
    IngressDrops = "ingress_drops", Counter by Priority, "Packets dropped on arrival for lack of buffer.";

    EcnMarkedPackets = "ecn_marked_packets", Counter by Queue, "Packets that this egress queue marked with ECN.";
    QueueDrops = "queue_drops", Counter by Queue, "Packets dropped from this egress queue.";
    QueueTxBytes = "queue_tx_bytes", Counter by Queue, "Bytes sent from this egress queue.";
    TrimmedPackets = "trimmed_packets", Counter by Queue, "Experimental, Ultra Ethernet: packets trimmed instead of dropped.";
    TrimmedDrops = "trimmed_drops", Counter by Queue, "Experimental, Ultra Ethernet: trimmed packets that were then dropped.";
    QueueDepthBytes = "queue_depth_bytes", Gauge by Queue, "Bytes waiting in this egress queue.";
    QueuePeakBytes = "queue_peak_bytes", Gauge by Queue, "The egress queue's high-water mark.";

    OpticRxPowerDbm = "optic_rx_power_dbm", Gauge by Lane, "Received light; a dark lane reads -40.";
    OpticTxPowerDbm = "optic_tx_power_dbm", Gauge by Lane, "Transmitted light; a dark lane reads -40.";
    OpticBiasAmperes = "optic_bias_amperes", Gauge by Lane, "Laser bias current.";
    OpticBer = "optic_ber", Gauge by Lane, "The bit error ratio before FEC that the module measures on the light it receives.";
    OpticHostBer = "optic_host_ber", Gauge by Lane, "The same on the electrical signal from the module's own port.";
    OpticSnrDb = "optic_snr_db", Gauge by Lane, "The signal-to-noise ratio that the module measures on the light it receives.";

    FecHistogramCodewords = "fec_histogram_codewords", Counter by Bin, "Codewords received, by the number of symbols that FEC repaired in each.";

    MeshSent = "mesh_sent", Counter, "Probes sent.";
    MeshLost = "mesh_lost", Counter, "Probes that got no answer although their peer's agent was running.";
    MeshRttP50Seconds = "mesh_rtt_p50_seconds", Gauge, "The median round trip of the latest probes.";
    MeshRttP99Seconds = "mesh_rtt_p99_seconds", Gauge, "The 99th percentile of the same.";
    MeshRttProbes = "mesh_rtt_probes", Counter by Bucket, "Probes whose round trip fell in this bucket, and in no earlier one.";
    MeshRttSumSeconds = "mesh_rtt_sum_seconds", Duration, "The round trips of those probes, added up.";
    MeshPathAnswered = "mesh_path_answered", Counter by Path, "Probes of this path that were answered.";
    MeshPathLost = "mesh_path_lost", Counter by Path, "Probes of this path that were lost.";
    MeshPathRttSeconds = "mesh_path_rtt_seconds", Gauge by Path, "The median of this path's last five round trips.";
}

impl Signal {
    /// Whether values only ever grow, until a reset.
    #[inline]
    pub const fn is_cumulative(self) -> bool {
        !matches!(self.kind(), SignalKind::Gauge)
    }

    /// Whether probes measure it, and no device counts it.
    #[inline]
    pub const fn is_of_mesh(self) -> bool {
        self as u8 >= Self::MeshSent as u8 && self as u8 <= Self::MeshPathRttSeconds as u8
    }
}
