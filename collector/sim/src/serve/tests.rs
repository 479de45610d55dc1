use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::serve::fixture::Lab;

#[tokio::test]
async fn a_host_shows_its_counters_and_its_neighbour_as_the_switch_names_it() {
    let lab = Lab::start("cisco-nxos").await;
    let mut stream = tokio::net::TcpStream::connect(lab.socket("http")).await.unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).await.unwrap();
    for line in [
        r#"fabric_pfc_rx_pause_seconds_total{device="gpu1",port="eth0",priority="3"} 2.5"#,
        r#"fabric_fact_info{device="gpu1",fact="role",value="host"} 1"#,
        r#"fabric_fact_info{device="gpu1",port="eth0",fact="neighbor_name",value="leaf1.example.net"} 1"#,
        r#"fabric_fact_info{device="gpu1",port="eth0",fact="neighbor_port",value="Ethernet1/1"} 1"#,
    ] {
        assert!(page.lines().any(|found| found == line), "no {line} in\n{page}");
    }
}
