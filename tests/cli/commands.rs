//! `search`, `export` and `admin`, and what all commands share.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::{Shell, run};
use crate::support::{Server, command};

fn birds() -> Shell {
    let fields = json!([
        {"name": "name", "type": "string"},
        {"name": "family", "type": "string", "facet": true},
        {"name": "grams", "type": "int32"},
    ]);
    let hostile = "=1+1 \u{1b}[2J\u{9b}\u{202e}wren\nline";
    let documents = [
        json!({"id": "a", "grams": 60, "name": "Great grey shrike", "family": "Laniidae"}),
        json!({"id": "b", "grams": 30, "name": "Red-backed shrike", "family": "Laniidae"}),
        json!({"id": "c", "grams": -1, "name": hostile, "family": "Other", "tags": ["x", "y"]}),
    ];
    Shell::of(Server::holding(fields, &documents))
}

/// With single spaces between the words of each line.
fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn a_search_gives_a_table_or_the_servers_reply() {
    let shell = birds();
    let lines = squeezed(&shell.run("search shirke -c c --sort grams:asc --facet family").text());
    let expected = [
        "id name grams family",
        "b Red-backed shrike 30 Laniidae",
        "a Great grey shrike 60 Laniidae",
        "",
        "family count",
        "Laniidae 2",
        "",
    ];
    assert_eq!(lines[..7], expected);
    assert!(
        lines[7].starts_with("Found 2 documents") && lines[7].ends_with("Took `shirke` for shrike."),
        "{}",
        lines[7]
    );
    assert_eq!(
        squeezed(&shell.run("search -c c --filter grams:60 --fields family,id").text())[..2],
        ["family id", "Laniidae a"]
    );
    assert!(shell.run("search -c c -p group_by=family").text().contains("Found 2 groups"));

    let reply = shell.run("search grey -c c --json -p ranking=bm25").json();
    assert_eq!(reply["hits"][0]["highlight"]["name"]["snippet"], "Great <mark>grey</mark> shrike");
    assert!(reply["hits"][0]["score"].is_f64());
}

#[test]
fn no_text_steers_the_terminal() {
    let shell = birds();
    assert!(shell.run("search wren -c c").text().contains(r"=1+1 \u{1b}[2J\u{9b}\u{202e}wren line"));
    let (_, ran) = shell.import("id,n\u{9b}\na,\u{1b}]0;title\u{7}\nb,\u{1b}[31m,extra\n", "--field n:int32");
    assert!(ran.out.contains(r"\u{1b}]0;") && ran.err.contains(r"\u{1b}]0;"), "{}{}", ran.out, ran.err);
    assert!(!(ran.out + &ran.err).contains(['\u{1b}', '\u{7}', '\u{9b}']));
}

#[test]
fn an_export_in_any_format_can_be_imported_again() {
    let shell = birds();
    for (at, file) in ["out.jsonl", "out.json", "out.CSV", "out.tsv.gz"].into_iter().enumerate() {
        assert_eq!(shell.run(&format!("export -c c -o {file} --keep-formulas --json")).json()["exported"], 3);
        shell.run(&format!("import {file} -c copy{at}")).text();
        assert_eq!(shell.server.export(&format!("copy{at}")), shell.server.export("c"), "{file}");
    }
    assert!(
        shell.read("out.json").starts_with('[')
            && shell.read("out.CSV").starts_with("id,grams,name,family,tags\n")
    );
    assert_eq!(shell.run("export -c c --filter grams:30 --fields grams").text(), "{\"grams\":30}\n");
    assert_eq!(shell.run("export -c c --filter grams:31 --format json").json(), json!([]));
}

#[test]
fn only_a_whole_export_replaces_a_file() {
    let (shell, breaking) = (birds(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, path) = (breaking.local_addr().unwrap(), shell.folder.path().join("out.jsonl"));
    std::thread::spawn(move || {
        let (mut stream, _) = breaking.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n").unwrap();
    });
    shell.write("out.jsonl", "last night's");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    shell.run(&format!("export -c c -o out.jsonl --url {url}")).ended(4, &["broke off"]);
    assert_eq!(shell.read("out.jsonl"), "last night's");
    assert_eq!(shell.folder.path().read_dir().unwrap().count(), 1);

    shell.run("export -c c -o out.jsonl --filter id:a --fields id").text();
    assert_eq!(shell.read("out.jsonl"), "{\"id\":\"a\"}\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(shell.run("export -c c -o /dev/stdout --filter id:a --fields id").text().starts_with("{\"id\""));
}

#[test]
fn a_spreadsheet_runs_no_exported_text() {
    let table = birds().run("export -c c --format csv --filter id:c --fields name,grams").text();
    assert!(table.starts_with("name,grams\n\"'=1+1 ") && table.ends_with(",-1\n"), "{table}");
}

#[test]
fn each_kind_of_failure_has_its_exit_code() {
    let mut shell = birds();
    shell.run("search -c c --filter grams:x").ended(1, &["shrike: ", "whole number"]);
    shell.run("search").ended(2, &["--collection"]);
    shell.run("search -c c --url ftp://x").ended(2, &["not a URL"]);
    shell.run("search -c c --api-key wrong").ended(5, &["(401)"]);
    shell.run("export -c absent -o out.jsonl").ended(6, &["absent"]);
    assert!(!shell.folder.path().join("out.jsonl").exists());

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = shell.command("export -c c").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(unread.status.success() && unread.stderr.is_empty());

    shell.server.stop();
    shell.run("admin status").ended(4, &["no answer from http://127.0.0.1:"]);
    run(shell.command("admin status").env_remove("SHRIKE_API_KEY"), b"").ended(4, &["no answer"]);
}

#[test]
fn a_local_servers_own_key_is_found() {
    let start = || {
        let (folder, mut serve) = (Arc::new(TempDir::new().unwrap()), command());
        serve.args(["--cores", "1", "--listen", "127.0.0.1:0", "--data-dir"]).arg(folder.path().join("data"));
        Shell::of(Server::launch(serve, folder))
    };
    let keyless = |shell: &Shell, flags: &str| {
        run(shell.command(&format!("admin collections {flags}")).env_remove("SHRIKE_API_KEY"), b"")
    };
    let (one, other) = (start(), start());
    keyless(&one, "").text();
    keyless(&other, "").text();
    keyless(&one, &format!("--data-dir {}", other.server.data_dir().display())).ended(5, &["(401)"]);
    keyless(&Shell::new(), "").ended(5, &["pass --api-key"]);

    // Another program has the same port at another address.
    let stranger = TcpListener::bind(("127.0.0.2", one.server.address.port())).unwrap();
    let url = stranger.local_addr().unwrap();
    let heard = std::thread::spawn(move || {
        let lines = BufReader::new(stranger.accept().unwrap().0).lines().map(Result::unwrap);
        String::from_iter(lines.take_while(|line| !line.is_empty()))
    });
    keyless(&one, "").text();
    keyless(&one, &format!("--url {url}")).ended(4, &[]);
    let key_file = one.server.data_dir().join("api-key");
    assert!(!heard.join().unwrap().contains(std::fs::read_to_string(&key_file).unwrap().trim()));

    // Only root can give a file away.
    if std::os::unix::fs::chown(&key_file, Some(65534), None).is_ok() {
        keyless(&one, "").ended(5, &["belongs to another user"]);
    }
}

#[test]
fn a_private_authority_is_trusted_only_if_named() {
    let (folder, pair) =
        (TempDir::new().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let [chain, key] =
        [("chain", pair.cert.pem()), ("key", pair.signing_key.serialize_pem())].map(|(name, pem)| {
            std::fs::write(folder.path().join(name), pem).unwrap();
            folder.path().join(name).display().to_string()
        });
    let shell = Shell::of(Server::start_with(&["--cores", "1", "--tls-cert", &chain, "--tls-key", &key]));
    let list = format!("admin aliases --json --url https://{}", shell.server.address);
    shell.run(&list).ended(4, &["certificate"]);
    assert_eq!(shell.run(&format!("{list} --ca-cert {chain}")).json(), json!({"aliases": []}));
    shell.run(&format!("{list} --ca-cert {key}")).ended(1, &["no certificate"]);
}

#[test]
fn collections_and_aliases_are_managed() {
    let shell = birds();
    shell
        .write("schema.json", r#"{"name": "x", "fields": [{"name": "t", "type": "string", "infix": true}]}"#);
    shell.run("admin collections create schema.json --name a/b").text();
    assert!(squeezed(&shell.run("admin collections show a/b").text()).contains(&"t string infix".to_owned()));
    assert!(squeezed(&shell.run("admin collections").text()).iter().any(|line| line.starts_with("c 3 3 20")));

    shell.run("admin aliases set live c").text();
    assert_eq!(squeezed(&shell.run("admin aliases list").text())[1], "live c");
    shell.run("admin collections drop live --yes").ended(2, &["is an alias"]);
    shell.run("admin aliases delete live").text();
    shell.run("admin aliases delete live").ended(6, &[]);

    shell.pipe("yes\n", "admin collections drop c").ended(2, &["--yes"]);
    assert_eq!(shell.run("admin --json collections drop c --yes").json()["num_documents"], 3);
    assert_eq!(shell.run("admin collections --json").json()[0]["name"], "a/b");
}

#[test]
fn keys_are_managed() {
    let shell = birds();
    let key = shell.run("admin keys create shop --collections c --expires-at 2100-01-01T00:00:00Z").text();
    shell.run(&format!("search -c c --api-key {key}")).text();
    shell.run(&format!("export -c c --api-key {key}")).ended(5, &[]);
    let listed = format!("0 {} shop documents:search c 2100-01-01 00:00:00 UTC", &key[..4]);
    assert_eq!(squeezed(&shell.run("admin keys").text())[1], listed);
    shell.run("admin keys delete 0").text();
    shell.run(&format!("search -c c --api-key {key}")).ended(5, &[]);
}

#[test]
fn status_storage_and_top_show_the_servers_figures() {
    let shell = birds();
    let status = squeezed(&shell.run("admin status").text());
    assert!(status.iter().any(|line| line.starts_with("c 3 0 ")), "{status:?}");
    assert!(status[0].contains(" MiB of memory"), "{status:?}");

    assert!(shell.run("admin compact --json").json()["bytes_after"].as_u64() > Some(0));
    let storage = squeezed(&shell.run("admin storage").text());
    assert!(
        storage[1].starts_with("0 ") && storage[2].starts_with("1 ") && storage[2].contains("iB "),
        "{storage:?}"
    );

    (0..30).for_each(|_| _ = shell.server.found(&[]));
    std::thread::sleep(std::time::Duration::from_secs(1));
    let top = squeezed(&shell.run("admin top --interval 10").text());
    assert_eq!(
        Vec::from_iter(top[2..].iter().map(|line| line.split(' ').next().unwrap())),
        ["core", "all", "0", "1"]
    );
    let searches_per_second: f64 =
        top[3].split("] ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(searches_per_second >= 3.0, "{top:?}");
    assert_eq!(shell.run("admin top -d 1 -n 2 --json").text().lines().count(), 2);
}

#[test]
fn bash_completes_commands_and_flags() {
    let shell = Shell::new();
    shell.write("script", shell.run("completions bash").text());
    let ask = "source ./script; COMP_WORDS=(shrike import --dry); COMP_CWORD=2
        _shrike shrike --dry import; echo $COMPREPLY";
    assert_eq!(
        run(std::process::Command::new("bash").current_dir(&shell.folder).args(["-c", ask]), b"").text(),
        "--dry-run\n"
    );
}
