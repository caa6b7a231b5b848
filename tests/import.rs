//! JSON Lines import.

use serde_json::{Value, json};

use crate::support::{Raw, Server, wait_until};

const IMPORT: &str = "/collections/c/documents/import";

fn server() -> Server {
    Server::holding(json!([{"name": "t", "type": "string"}]), &[])
}

fn successes(count: usize) -> Vec<Value> {
    vec![json!({"success": true}); count]
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let server = server();
    let body = "\u{feff}{\"id\":\"a\",\"t\":\"x\"}\r\n\r\n \t\n  {\"id\":\"b\",\"t\":\"y\"}  \r\n{\"id\":\"c\",\"t\":\"z\"}";
    assert_eq!(server.send("POST", IMPORT, body).lines(), successes(3));
    assert_eq!(
        server.export("c"),
        [json!({"id": "a", "t": "x"}), json!({"id": "b", "t": "y"}), json!({"id": "c", "t": "z"})]
    );
    assert_eq!(server.send("POST", IMPORT, "").lines(), successes(0));
}

#[test]
fn one_bad_line_fails_alone_with_its_reason() {
    let server = server();
    let too_long = format!("{{\"t\":\"{}\"}}", "x".repeat(17 << 20));
    let bad: [(&[u8], u16, &str); 9] = [
        (b"{\"t\":\"\xff\"}", 400, "not UTF-8"),
        (br#"{"t":"\ud83d"}"#, 400, "Bad JSON"),
        (br#"{"t":"\ude00 x"}"#, 400, "Bad JSON"),
        (br#"{"t":"cut"#, 400, "Bad JSON"),
        (br#"{"t":"x"} {"t":"y"}"#, 400, "trailing"),
        (br#"["t"]"#, 400, "JSON object"),
        (br#"{"t":5}"#, 400, "`t` must be of type string"),
        (br#"{"u":"x"}"#, 400, "`t` is declared"),
        (too_long.as_bytes(), 413, "limit"),
    ];
    for (line, code, reason) in bad {
        let body = [br#"{"t":"before"}"#, line, br#"{"t":"after"}"#].join(&b'\n');
        let results = server.send("POST", &format!("{IMPORT}?return_doc=true"), body).lines();
        let outcomes: Vec<_> = results.iter().map(|result| result["success"] == true).collect();
        assert_eq!(
            (outcomes, &results[1]["code"]),
            (vec![true, false, true], &json!(code)),
            "{}",
            results[1]
        );
        assert!(results[1]["error"].as_str().unwrap().contains(reason), "{}", results[1]);
    }
    assert_eq!(server.found(&[]), 2 * bad.len() as u64);
}

#[test]
fn lines_apply_in_order() {
    let server = server();
    let lines = [json!({"id": "k", "t": "plum"}), json!({"id": "k", "t": "pear"})];
    let results = server.import_results("c", "create", &lines);
    assert_eq!((&results[0]["success"], &results[1]["code"]), (&json!(true), &json!(409)));
    assert_eq!(server.export("c"), lines[..1]);
    server.import("c", "upsert", &lines);
    assert_eq!((server.export("c"), server.found(&[("q", "plum")])), (lines[1..].to_vec(), 0));

    // Far enough apart to be in different commits.
    let versions: Vec<_> =
        (0..60_000).map(|n| json!({"id": format!("d{}", n % 7), "t": "x".repeat(100), "n": n})).collect();
    server.import("c", "upsert", &versions);
    assert_eq!(server.get("/collections/c/documents/d2").json(200)["n"], 59_999);
}

#[test]
fn results_can_repeat_the_id_and_the_document() {
    let server = server();
    let results = server
        .send(
            "POST",
            &format!("{IMPORT}?return_id=true&return_doc=true"),
            "{\"t\":\"x\"}\n{\"id\":\"b\",\"t\":1}",
        )
        .lines();
    assert_eq!(results[0]["document"], json!({"id": results[0]["id"], "t": "x"}));
    assert_eq!((&results[1]["document"], &results[1]["id"]), (&json!("{\"id\":\"b\",\"t\":1}"), &json!("b")));
}

#[test]
fn only_the_request_itself_can_fail_the_request() {
    let server = server();
    server.send("POST", "/collections/nope/documents/import", "{}").refused(404, "`nope`");
    server.send("POST", &format!("{IMPORT}?action=merge"), "{}").refused(400, "`action`");
    server.send("POST", &format!("{IMPORT}?batch_size=many"), "{}").refused(400, "`batch_size`");
    assert_eq!(
        server.send("POST", &format!("{IMPORT}?throwOnFail=true&batch_size=40"), "{\"t\":\"x\"}").lines(),
        successes(1)
    );
}

#[test]
fn chunks_may_end_anywhere() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    connection.head(&format!("POST {IMPORT}"), &["Transfer-Encoding: chunked"]);
    for byte in "{\"id\":\"a\",\"t\":\"é京\"}\r\n{\"id\":\"b\",\"t\":\"y\"}".bytes() {
        connection.chunk(&[byte]);
    }
    assert_eq!(connection.write("0\r\nX-Trailer: 1\r\n\r\n").reply().lines(), successes(2));
    assert_eq!(server.export("c")[0]["t"], "é京");
    assert_eq!(connection.head("GET /health", &[]).reply().status, 200);
}

#[test]
fn a_line_that_is_cut_off_is_not_stored_and_the_reply_does_not_look_whole() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    connection
        .head(&format!("POST {IMPORT}"), &["Content-Length: 500"])
        .write("{\"id\":\"a\",\"t\":\"x\"}\n");
    wait_until("the first line", || server.found(&[]) == 1);
    assert!(connection.write("{\"id\":\"b\",\"t\":\"x\"}").stop_writing().try_reply().is_none());
    server.settle();
    assert_eq!(server.matching(&[]), "a");
}

#[test]
fn a_client_may_send_a_million_lines_before_it_reads() {
    let server = server();
    let body: String = (0..1_000_000).map(|id| format!("{{\"id\":\"{id}\",\"t\":\"x\"}}\n")).collect();
    let mut connection = Raw::connect(server.address);
    connection
        .head(&format!("POST {IMPORT}?return_id=true"), &[&format!("Content-Length: {}", body.len())])
        .write(body);
    let results = connection.reply().text(200);
    assert!(results.split('\n').eq((0..1_000_000).map(|id| format!("{{\"success\":true,\"id\":\"{id}\"}}"))));
    assert_eq!(server.found(&[("q", "x")]), 1_000_000);
}

#[test]
fn a_search_returns_the_documents_that_it_ranked() {
    let server = server();
    let all_as = |word: &str| (0..50).map(|id| json!({"id": id.to_string(), "t": word})).collect::<Vec<_>>();
    server.import("c", "upsert", &all_as("open"));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let client = server.reconnected();
            (0..300).for_each(|round| client.import("c", "upsert", &all_as(["secret", "open"][round % 2])));
        });
        while !writer.is_finished() {
            let reply = server.search(&[("q", "open"), ("per_page", "50")]).json(200);
            let hits = reply["hits"].as_array().unwrap();
            assert!(
                hits.iter().all(|hit| hit["document"]["t"] == "open") && reply["found"] == hits.len(),
                "{reply}"
            );
            assert_eq!(reply["out_of"], 50);
        }
    });
}
