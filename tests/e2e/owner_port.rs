//! The port that leads to the correlator that owns the fabric. Real correlators are in the rig's part `deploy`.

use reqwest::Method;

use crate::process::{Scratch, wait_for};
use crate::targets::{Server, ok};

const STANDING_BY: &str = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n";

#[test]
fn it_follows_the_owner_and_answers_nothing_while_there_is_none() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let peers = [ok("first"), STANDING_BY.into()].map(Server::answering);
    let places = peers.each_ref().map(|peer| peer.url.split('/').nth(2).unwrap()).join(",");
    let mut collector =
        scratch.collector(&["run", "--owner-listen", "127.0.0.1:0", "--correlators", &places, &agent.url]);
    collector.url = format!("http://{}", collector.process.logged("leading to the owner from"));
    let wait_for_answer = |expected: Option<&str>| {
        wait_for("the owner's answer", || {
            let answer = collector.request(Method::GET, "/").send().and_then(|reply| reply.text());
            (answer.ok().as_deref() == expected).then_some(())
        });
    };
    wait_for_answer(Some("first"));
    peers[0].answer(STANDING_BY.into());
    collector.process.logged("owns the fabric");
    wait_for_answer(None);
    peers[1].answer(ok("second"));
    wait_for_answer(Some("second"));
}

#[test]
fn it_cannot_open_a_collector_on_loopback_to_others() {
    let check = Scratch::new().run(&["check", "--owner-listen", ":9781", "--correlators", "localhost:9780"]);
    assert!(check.status == 2 && check.stderr.contains("must be on loopback"), "{}", check.stderr);
}
