//! The Rust client's producers, against a server whose replies are sometimes lost.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use shrike::client::{Action, BufferLimits, BufferedProducer, Client, ClientError, Producer, WriteOptions};

use crate::support::{KEY, Server};

const NEVER: BufferLimits = BufferLimits { documents: usize::MAX, bytes: usize::MAX, delay: Duration::MAX };

fn server() -> Server {
    Server::holding(json!([{"name": "n", "type": "int32"}]), &[json!({"id": "old", "n": 0})])
}

fn producer(address: SocketAddr, action: Action) -> Producer {
    let options = WriteOptions { action, patience: Duration::from_millis(500), ..WriteOptions::default() };
    Producer::new(Client::new(&address.to_string(), KEY).unwrap(), "c", options)
}

/// A proxy that hangs up on its first connection once the server has begun to reply. It takes `more` after that.
fn losing_first_reply(server: SocketAddr, more: usize) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for (at, client) in listener.incoming().take(1 + more).enumerate() {
            let (mut client, mut server) = (client.unwrap(), TcpStream::connect(server).unwrap());
            let (mut from_client, mut to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from_client, &mut to_server));
            if at > 0 {
                std::thread::spawn(move || std::io::copy(&mut server, &mut client));
                continue;
            }
            server.read_exact(&mut [0]).unwrap();
            client.write_all(b"H").and_then(|()| client.shutdown(std::net::Shutdown::Both)).unwrap();
        }
    });
    address
}

/// A producer, and for each of its batches the number written and the tags of those refused.
fn buffered(
    producer: Producer,
    limits: BufferLimits,
) -> (BufferedProducer<u32>, mpsc::Receiver<(usize, Vec<u32>)>) {
    let (sender, batches) = mpsc::channel();
    let producer = BufferedProducer::new(producer, limits, move |delivery| {
        sender.send((delivery.written, delivery.refused.iter().map(|refused| *refused.tag).collect())).ok();
    });
    (producer, batches)
}

#[test]
fn a_document_is_searchable_once_it_is_sent() {
    let server = server();
    let producer = producer(server.address, Action::Create);
    let id = producer.send(&json!({"n": 1})).unwrap();
    assert_eq!(server.filtered("n:1"), id);
    assert_eq!(producer.send(&json!({"id": 7, "n": 2})).unwrap(), "7");
    let status = |document: Value| producer.send(&document).unwrap_err().status();
    assert_eq!(
        [json!({"id": "old", "n": 0}), json!({"n": "x"}), json!([])].map(status),
        [409, 400, 400].map(Some)
    );
}

#[test]
fn a_batch_goes_at_its_count_its_size_or_its_time() {
    let server = server();
    let limits = [
        BufferLimits { documents: 3, ..NEVER },
        BufferLimits { bytes: 50, ..NEVER },
        BufferLimits { delay: Duration::from_millis(500), ..NEVER },
    ];
    for limits in limits {
        let (mut producer, batches) = buffered(producer(server.address, Action::Upsert), limits);
        let next = || batches.recv_timeout(Duration::from_secs(30)).unwrap();
        for tag in 0..3 {
            producer
                .send_json(
                    if tag == 1 { b"{\"id\":\"a\",\n\"n\":\"x\"}" } else { b"{\"id\":\"a\",\n\"n\":1}" },
                    tag,
                )
                .unwrap();
        }
        assert_eq!(next(), (2, vec![1]), "{limits:?}");
        assert!(matches!(producer.send_json(b" \n", 3), Err(ClientError::Document(_))));
        producer.send(&json!({"n": 2}), 4).unwrap();
        drop(producer);
        assert_eq!(next(), (1, Vec::new()));
    }
}

#[test]
fn a_second_try_stores_nothing_twice_and_hides_no_conflict() {
    let server = server();
    let (mut producer, batches) =
        buffered(producer(losing_first_reply(server.address, 1), Action::Create), NEVER);
    let documents =
        [json!({"n": 1}), json!({"id": "new", "n": 2}), json!({"id": "old", "n": 3}), json!({"n": 1})];
    (0..).zip(documents).for_each(|(tag, document)| producer.send(&document, tag).unwrap());
    producer.finish().unwrap();
    assert_eq!(Vec::from_iter(batches), [(3, vec![2])]);
    assert_eq!(Vec::from_iter(server.export("c").iter().map(|document| &document["n"])), [0, 1, 2, 1]);
}

#[test]
fn each_id_keeps_its_order_through_a_second_try() {
    let server = server();
    let limits = BufferLimits { documents: 7, ..NEVER };
    let (mut producer, _) = buffered(producer(losing_first_reply(server.address, 1), Action::Upsert), limits);
    (0..200).for_each(|n| producer.send(&json!({"id": n % 5, "n": n}), n).unwrap());
    producer.flush().unwrap();
    assert_eq!(
        Vec::from_iter(server.export("c").iter().map(|document| &document["n"])),
        [0, 195, 196, 197, 198, 199]
    );
}

#[test]
fn an_increment_that_may_have_arrived_is_not_sent_again() {
    let server = server();
    let increment = json!({"id": "old", "$operations": {"increment": {"n": 1}}});
    let sent = producer(losing_first_reply(server.address, 1), Action::Update).send(&increment);
    assert!(matches!(sent, Err(ClientError::Connection { was_sent: true, .. })), "{sent:?}");
    assert_eq!(server.filtered("n:1"), "old");
}

#[test]
fn a_batch_that_cannot_be_delivered_stops_the_producer() {
    let server = server();
    let limits = BufferLimits { documents: 1, ..NEVER };
    let (mut producer, batches) =
        buffered(producer(losing_first_reply(server.address, 0), Action::Create), limits);
    let failure = (0..10).find_map(|n| producer.send(&json!({"n": n}), n).err());
    assert!(matches!(failure, Some(ClientError::Connection { .. })), "{failure:?}");
    assert!(producer.finish().is_err() && batches.recv().is_err());
    assert_eq!(server.found(&[]), 2);
}
