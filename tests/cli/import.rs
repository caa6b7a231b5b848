//! `shrike import`: JSON, streams and folders, and what becomes of bad rows.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{Shell, gzip, utf16};
use crate::support::wait_until;

const LINES: &str = "{\"id\":\"a\",\"t\":\"Été\"}\n{\"id\":\"b\",\"n\":2}\n";

#[test]
fn every_form_of_json_gives_the_same_documents() {
    let (shell, expected) = (Shell::new(), json!([{"id": "a", "t": "Été"}, {"id": "b", "n": 2}]));
    let forms = [
        LINES.into(),
        format!("\u{feff}\n{}  \r\n", LINES.replace('\n', "\r\n")).into_bytes(),
        LINES.replace('\n', "\r").into_bytes(),
        LINES.replace('\n', "").into_bytes(),
        expected.to_string().into_bytes(),
        format!("{expected:#}").into_bytes(),
        format!("{:#}\n{:#}", expected[0], expected[1]).into_bytes(),
        utf16(LINES),
        LINES.split_inclusive('\n').flat_map(gzip).collect(),
    ];
    for (at, form) in forms.iter().enumerate() {
        assert_eq!(shell.imported(form, "", &[]), expected, "form {at}");
        shell.pipe(form, &format!("import - -c piped{at}")).text();
        assert_eq!(json!(shell.server.export(&format!("piped{at}"))), expected, "form {at}, piped");
    }
}

#[test]
fn a_new_collection_gets_a_schema_that_is_shown() {
    let shell = Shell::new();
    let lines = [
        json!({"id": 7, "title": "Emma", "zip": "007", "price": 3, "tags": ["a"], "by": {"name": "Austen"}, "odd": 1}),
        json!({"title": 1984, "price": 2.5, "pages": 328, "odd": [1], "link": "https://example.com/images"}),
    ];
    let (collection, ran) = shell.import(format!("{}\n{}", lines[0], lines[1]), "--facet zip");
    let shown = ran.text();
    assert!(
        shown.lines().any(|line| line.split_whitespace().eq(["zip", "string", "facet,", "sort", "007"])),
        "{shown}"
    );
    let types = shell.server.field_types(&collection);
    assert!(
        types.starts_with("title:string zip:string price:float tags:string[] by:object odd:auto pages:int64"),
        "{types}"
    );
    let documents = shell.server.export(&collection);
    assert_eq!([&documents[0]["id"], &documents[0]["zip"], &documents[1]["title"]], ["7", "007", "1984"]);
    let found =
        |word: &str| shell.run(&format!("search {word} -c {collection} --json")).json()["found"].clone();
    assert_eq!(["austen", "1984", "images"].map(found), [1, 1, 0]);
}

#[test]
fn a_dry_run_prints_a_schema_that_can_be_passed_back() {
    let shell = Shell::new();
    shell.write("in.jsonl", LINES);
    let mut schema = shell.run("import in.jsonl -c c --dry-run --field n:float").json();
    assert_eq!(shell.server.get("/collections").json(200), json!([]));
    schema["fields"].as_array_mut().unwrap().pop();
    shell.write("schema.json", schema.to_string());
    shell.run("import in.jsonl -c c --schema schema.json --id t").ended(3, &["line 2: it has no `t`"]);
    assert_eq!(
        (shell.server.field_types("c"), shell.server.filtered("")),
        ("t:string n:float".into(), "Été".into())
    );
    shell.run("import in.jsonl -c d --facet colour").ended(2, &["`colour`", "the fields are t, n"]);
}

#[test]
fn a_mixed_field_follows_the_collection_each_time() {
    let (shell, lines) = (Shell::new(), "{\"id\":\"a\",\"v\":1984}\n{\"id\":\"b\",\"v\":\"Emma\"}");
    let (texts, _) = shell.import(lines, "");
    shell.run(&format!("import input -c {texts} --action upsert")).text();
    assert_eq!(shell.server.export(&texts)[0], json!({"id": "a", "v": "1984"}));
    let (numbers, ran) = shell.import(lines, "--field v:int32");
    ran.ended(3, &["line 2", "1 row failed"]);
    assert_eq!(shell.server.export(&numbers), [json!({"id": "a", "v": 1984})]);
}

#[test]
fn an_id_that_another_field_displaces_is_kept() {
    let (shell, expected) = (Shell::new(), json!([{"id": "x1", "original_id": 7, "sku": "x1"}]));
    assert_eq!(shell.imported("id,sku\n7,x1\n", "--id sku", &["`original_id`"]), expected);
    assert_eq!(shell.imported(r#"{"id":7,"sku":"x1"}"#, "--id sku", &[]), expected);
    assert_eq!(shell.imported(r#"{"id":"7","sku":7}"#, "--id sku", &[]), json!([{"id": "7", "sku": 7}]));
}

#[test]
fn values_past_the_sample_are_neither_cut_nor_coerced() {
    let (shell, filler) = (Shell::new(), "x".repeat(1 << 20));
    let mut lines = format!("{{\"n\":1,\"filler\":\"{filler}\"}}\n").repeat(5);
    lines += "{\"id\":\"late\",\"n\":1.5,\"new\":\"word\"}\n{\"n\":\"007\"}\n";
    shell.pipe(lines, "import - -c c").ended(3, &["standard input, line 7: "]);
    assert_eq!(shell.server.filtered("n:>1 && new:word"), "late");
}

#[test]
fn a_piped_array_may_be_longer_than_the_sample() {
    let (shell, document) = (Shell::new(), json!({"filler": "x".repeat(1 << 20)}).to_string());
    let report = shell.pipe(format!("[\n{}\n]", [&*document; 6].join(",")), "import - -c c --json").json();
    assert_eq!([&report["imported"], &report["created"]["fields"][0]["name"]], [&json!(6), &json!("filler")]);
}

#[test]
fn bad_rows_are_named_by_line_and_saved_for_another_try() {
    let shell = Shell::new();
    shell.server.create(json!({"name": "c", "fields": [{"name": "n", "type": "int32"}]}));
    shell.write(
        "in.jsonl",
        "{\"id\":\"a\",\"n\":1}\n\n{\"id\":\"b\",\"n\":\"two\"}\r\n{\"id\":\"a\",\"n\":3}\n{\"id\":\n",
    );
    let phrases = [
        "in.jsonl, line 3: ",
        "line 4: ",
        "line 5: ",
        "--action upsert",
        "3 rows failed; saved in c.rejected.jsonl",
    ];
    let report: serde_json::Value =
        serde_json::from_str(&shell.run("import in.jsonl -c c --json").ended(3, &phrases).out).unwrap();
    assert_eq!([&report["imported"], &report["failed"], &report["errors"][0]["line"]], [1, 3, 3]);
    assert!(report["errors"][0]["cause"].as_str().unwrap().contains("`n`"), "{report}");

    shell.write("c.rejected.jsonl", shell.read("c.rejected.jsonl").replace("\"two\"", "2"));
    shell.run("import c.rejected.jsonl -c c --rejects ./c.rejected.jsonl").ended(2, &["being imported"]);
    shell.run("import c.rejected.jsonl -c c --action upsert").ended(3, &["c.rejected-2.jsonl"]);
    assert_eq!(shell.read("c.rejected-2.jsonl"), "{\"id\":\n");
    assert_eq!(json!(shell.server.export("c")), json!([{"id": "a", "n": 3}, {"id": "b", "n": 2}]));
}

#[test]
fn a_folder_of_parts_is_read_in_order_with_its_partitions() {
    let shell = Shell::new();
    shell.write("out/_SUCCESS", "");
    shell.write("out/_temporary/part-0", "{\"id\":\"draft\"}");
    shell.write("out/year=2020/.part-00000.crc", b"crc\0\xff");
    shell.write("out/year=2020/part-00000.json", "");
    shell.write("out/year=2020/part-00001.json.gz", gzip("{\"id\":\"a\"}"));
    shell.write("out/year=2021/city=S%C3%A3o/part-00000", "{\"id\":\"b\"}");
    shell.run("import out -c c").text();
    assert_eq!(
        json!(shell.server.export("c")),
        json!([{"id": "a", "year": 2020}, {"id": "b", "year": 2021, "city": "São"}])
    );

    shell.write("csv/zip=007/part-00000.csv", "a,\"say \\\"hi\\\"\"\n");
    shell.write("csv/zip=123/part-00001.csv", "b,bye\n");
    shell.run("import csv -c d").ended(1, &["part-00001.csv: its columns", "--columns"]);
    shell.run("import csv -c d --columns id,t").text();
    let expected =
        json!([{"id": "a", "t": "say \"hi\"", "zip": "007"}, {"id": "b", "t": "bye", "zip": "123"}]);
    assert_eq!(json!(shell.server.export("d")), expected);
}

#[test]
fn an_input_that_cannot_be_read_is_refused_with_its_cause() {
    let shell = Shell::new();
    let cases: [(&[u8], &str); 7] = [
        (b"", "holds no documents"),
        (b"[]", "holds no documents"),
        (b"a,b\n", "holds no documents"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"<?xml?>", "XML"),
        (b"{\0\"\0", "--encoding utf-16le"),
        (b"{\"t\":\"caf\xe9\"}", "line 1: it is not UTF-8"),
    ];
    for (content, cause) in cases {
        shell.import(content, "").1.ended(1, &[cause]);
    }
    shell.run("import absent.csv -c c").ended(1, &["absent.csv: No such file"]);
    assert_eq!(shell.server.get("/collections").json(200), json!([]));

    let (collection, ran) = shell.import("[{\"id\":\"a\"},\n{\"id\":\"b\"", "");
    ran.ended(1, &["line 2: ", "cut short"]);
    assert_eq!(shell.server.export(&collection).len(), 1);
    let packed = gzip(&LINES.repeat(100));
    shell.import(&packed[..packed.len() - 9], "--action upsert").1.ended(1, &["input"]);
}

#[test]
fn a_key_that_may_only_import_is_enough() {
    let shell = Shell::new();
    shell.pipe(LINES, "import - -c c").text();
    let key = shell.server.make_key(&["documents:import"], &["c"]);
    shell.pipe("{\"id\":\"z\"}", &format!("import - -c c --api-key {key}")).text();
    assert_eq!(shell.server.found(&[]), 3);
    shell.pipe(LINES, &format!("import - -c d --api-key {key}")).ended(5, &[]);
}

#[test]
fn a_stream_is_sent_as_it_comes_in_bounded_memory() {
    let shell = Shell::new();
    shell.server.create(json!({"name": "c", "fields": [{"name": "n", "type": "int32"}]}));
    let mut command = shell.command("import - -c c --action upsert");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"{\"id\":\"a\",\"n\":0}\n").unwrap();
    wait_until("the first line", || shell.server.found(&[]) == 1);

    let filler = "x".repeat(1 << 20);
    for n in 1..=300 {
        input.write_all(format!("{{\"id\":\"a\",\"n\":{n},\"filler\":\"{filler}\"}}\n").as_bytes()).unwrap();
    }
    let peak = procfs::process::Process::new(child.id() as i32).unwrap().status().unwrap().vmhwm.unwrap();
    drop(input);
    assert!(child.wait().unwrap().success());
    assert!(peak < 200 << 10, "{peak} KiB for 300 MiB");
    assert_eq!(shell.server.found(&[("filter_by", "n:300"), ("per_page", "0")]), 1);
}
