use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::serve::fixture::Lab;

async fn assert_host_shows(lab: &Lab, lines: &[&str]) {
    let mut stream = tokio::net::TcpStream::connect(lab.socket("http")).await.unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).await.unwrap();
    for line in lines {
        assert!(page.lines().any(|found| found == *line), "no {line} in\n{page}");
    }
}

#[tokio::test]
async fn a_host_shows_its_counters_and_its_neighbour_as_the_switch_names_it() {
    assert_host_shows(
        &Lab::start("cisco-nxos").await,
        &[
            r#"fabric_pfc_rx_pause_seconds_total{device="gpu1",port="eth0",priority="3"} 2.5"#,
            r#"fabric_fact_info{device="gpu1",fact="role",value="host"} 1"#,
            r#"fabric_fact_info{device="gpu1",port="eth0",fact="neighbor_name",value="leaf1.example.net"} 1"#,
            r#"fabric_fact_info{device="gpu1",port="eth0",fact="neighbor_port",value="Ethernet1/1"} 1"#,
        ],
    )
    .await;
}

#[tokio::test]
async fn round_trips_are_a_cumulative_histogram() {
    assert_host_shows(
        &Lab::start("arista-eos").await,
        &[
            "# TYPE fabric_mesh_rtt_seconds histogram",
            r#"fabric_mesh_rtt_seconds_bucket{device="gpu1",port="eth0",le="0.00001"} 0"#,
            r#"fabric_mesh_rtt_seconds_bucket{device="gpu1",port="eth0",le="0.000025"} 7"#,
            r#"fabric_mesh_rtt_seconds_bucket{device="gpu1",port="eth0",le="0.25"} 7"#,
            r#"fabric_mesh_rtt_seconds_bucket{device="gpu1",port="eth0",le="+Inf"} 8"#,
            r#"fabric_mesh_rtt_seconds_sum{device="gpu1",port="eth0"} 0.5"#,
            r#"fabric_mesh_rtt_seconds_count{device="gpu1",port="eth0"} 8"#,
            r#"fabric_mesh_path_lost_total{device="gpu1",port="eth0",path="15"} 2"#,
            r#"fabric_fact_info{device="gpu1",port="eth0",fact="mesh_peer",index="15",value="gpu2 eth0"} 1"#,
        ],
    )
    .await;
}
