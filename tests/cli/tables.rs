//! `shrike import` of CSV and TSV, as people and spreadsheets save them.

use serde_json::{Value, json};

use super::{Shell, gzip, utf16};

const CLEAN: &str = "id,name,zip,price,count,added,in_stock
a,Café table,00701,1234.50,1200,2024-03-15,true
b,Lamp,10115,19.99,,2023-11-02,false
";

fn clean() -> Value {
    json!([
        {"id": "a", "name": "Café table", "zip": "00701", "price": 1234.5, "count": 1200,
         "added": "2024-03-15", "in_stock": true},
        {"id": "b", "name": "Lamp", "zip": "10115", "price": 19.99, "added": "2023-11-02", "in_stock": false},
    ])
}

fn changed(text: &str, changes: &[(&str, &str)]) -> String {
    changes.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

#[test]
fn the_ways_to_save_a_table_give_the_same_documents() {
    let shell = Shell::new();
    let with = |changes: &[(&str, &str)]| changed(CLEAN, changes);
    let forms = [
        (CLEAN.to_owned(), ""),
        (format!("\u{feff}{}", with(&[("\n", "\r\n")])), ""),
        (with(&[("\n", "\r")]), ""),
        (CLEAN.trim_end().to_owned(), ""),
        (with(&[(",", "\t")]), ""),
        (with(&[(",", "|")]), ""),
        (with(&[(",", ", "), ("Lamp", "\"Lamp\"")]), ""),
        (with(&[("\n", ",\n")]), ""),
        (with(&[("\nb", "\n,,,,,,\n  \n\nb")]), ""),
        (with(&[("id,", "ID ,"), ("true", "TRUE"), ("1200", "1200.0")]), ""),
        (with(&[("1234.50", "\"1,234.50\""), ("1200", "\"1,200\"")]), ""),
        (with(&[(",", ";"), ("1234.50", "1.234,50"), ("19.99", "19,99"), ("1200", "1.200")]), ""),
        (with(&[("\nb", &format!("\n{}\nb", CLEAN.lines().next().unwrap()))]), ""),
        (format!("sep=;\n{}", with(&[(",", ";")])), "line 2"),
        (format!("Stock list,,,,,,\n,,,,,,\n{CLEAN}"), "skipped 1 row above the header on line 3"),
        (format!("Exported,2024-01-01\nBy,Kim\n\n{CLEAN}"), "skipped 2 rows"),
        (format!("{CLEAN}Total,,,1254.49,1200,,\n"), "totals on line 4"),
        (with(&[("19.99,", "19.99,N/A")]), "`N/A` on line 3"),
        (with(&[("2024-03-15", "15/03/2024"), ("2023-11-02", "2/11/2023")]), "`15/03/2024` on line 2"),
        (with(&[("2024-03-15", "3/15/2024"), ("2023-11-02", "11/2/2023")]), "year-month-day"),
        (with(&[("2024-03-15", "15 Mar 2024"), ("2023-11-02", "2 November 2023")]), "year-month-day"),
    ];
    for (form, remark) in forms {
        assert_eq!(shell.imported(&form, "", &[remark]), clean(), "{form}");
    }
    assert_eq!(shell.imported(utf16(CLEAN), "", &[]), clean());
    assert_eq!(shell.imported(gzip(CLEAN), "", &[]), clean());
    let latin = Vec::from_iter(CLEAN.chars().map(|letter| letter as u8));
    shell.import(&latin, "").1.ended(1, &["line 2", "--encoding windows-1252"]);
    assert_eq!(shell.imported(&latin, "--encoding windows-1252", &[]), clean());
    let types = shell.server.field_types("new0");
    assert_eq!(types, "name:string zip:string price:float count:int64 added:string in_stock:bool .*:auto");
}

#[test]
fn a_value_in_doubt_stays_as_written_until_an_option_settles_it() {
    let shell = Shell::new();
    let cases = [
        (
            "id,v\na,01/02/2024",
            "two dates",
            json!("01/02/2024"),
            "--date-format %d/%m/%Y",
            json!("2024-02-01"),
        ),
        ("id;v\na;1.234", "--decimal", json!("1.234"), "--decimal comma", json!(1234)),
        ("id,v\na,\"1,5\"", "--decimal", json!("1,5"), "--decimal comma", json!(1.5)),
        ("id,v\na,5\nb,6\nc,5 kg", "`5 kg` on line 4", json!("5"), "--field v:string", json!("5")),
        ("id,v\na,45366", "spreadsheet", json!(45366), "--field v:string", json!("45366")),
        ("id,v\na,x|y", "", json!("x|y"), "--field v:string[]", json!(["x", "y"])),
        ("id,v\na,\"48.8, 2.3\"", "", json!("48.8, 2.3"), "--field v:geopoint", json!([48.8, 2.3])),
        ("id,v\na,1970-01-02 00:01", "", json!("1970-01-02 00:01"), "--field v:int64", json!(86460)),
    ];
    for (table, remark, kept, flags, settled) in cases {
        assert_eq!(shell.imported(table, "", &[remark])[0]["v"], kept, "{table}");
        assert_eq!(shell.imported(table, flags, &[])[0]["v"], settled, "{table}");
    }
}

#[test]
fn cells_keep_their_text() {
    let shell = Shell::new();
    let table = "id,t,t,\n1,\"two\r\nlines, \"\"quoted\"\"\",NA,+4930\n2,\"Weird Al\" Yankovic,5\" nail,\n";
    let expected = json!([
        {"id": "1", "t": "two\r\nlines, \"quoted\"", "t_3": "NA", "column_4": "+4930"},
        {"id": "2", "t": "\"Weird Al\" Yankovic", "t_3": "5\" nail"},
    ]);
    assert_eq!(shell.imported(table, "", &["`t_3`"]), expected);
    assert_eq!(
        shell.imported("note\nsalt, pepper\nbread\nmilk\ntea\n", "--separator tab", &[])[0]["note"],
        "salt, pepper"
    );
}

#[test]
fn a_code_on_the_last_line_of_a_long_file_keeps_its_zeros() {
    let (shell, row) = (Shell::new(), format!("12,{}\n", "x".repeat(1 << 16)));
    let table = format!("code,filler\n{}007,x\n", row.repeat(80));
    let documents = shell.imported(&table, "", &[]);
    assert_eq!([&documents[0]["code"], &documents[80]["code"]], ["12", "007"]);
    // A stream is judged by its beginning.
    shell.pipe(&table, "import - -c piped").ended(3, &["line 82: `code` has `007`, whose zeros"]);
}

#[test]
fn columns_find_the_fields_of_an_existing_collection() {
    let shell = Shell::new();
    let fields = json!([{"name": "in_stock", "type": "bool"}, {"name": "part", "type": "string"}]);
    shell.server.create(json!({"name": "c", "fields": fields}));
    shell.pipe("SKU,In Stock,PART\nx1,Yes,12\n", "import - -c c --id sku").text();
    assert_eq!(shell.server.export("c"), [json!({"id": "x1", "SKU": "x1", "in_stock": true, "part": "12"})]);
}

#[test]
fn bad_rows_are_saved_as_written_under_their_header() {
    let shell = Shell::new();
    shell.write(
        "in.csv",
        "id;t;n\r\na;\"x\r\ny\";1\r\n\r\nb;\"p;q\";many\r\nc;short\r\na;again;3\r\nd;\"open;4\r\ne;z;5\r\n",
    );
    let causes = [
        "line 5: `n` has `many`, which is not a number",
        "line 6: the row has 2 cells, and the header 3",
        "line 7: A document with id",
        "line 8: a quote here is never closed",
    ];
    shell.run("import in.csv -c c --field n:int32").ended(3, &causes);
    assert_eq!(shell.server.filtered(""), "a");
    let saved = shell.read("c.rejected.csv");
    assert!(
        saved.starts_with("id;t;n\nb;\"p;q\";many\nc;short\n") && saved.contains("\na;again;3\n"),
        "{saved}"
    );
}

#[test]
fn a_file_with_no_header_needs_names() {
    let shell = Shell::new();
    shell.import("a,12\nb,13\n", "").1.ended(1, &["line 1: `12` looks like data", "--columns"]);
    assert_eq!(shell.imported("a,12\n", "--columns id,n", &[]), json!([{"id": "a", "n": 12}]));
    assert_eq!(shell.imported("id,2020\na,5\n", "", &[]), json!([{"id": "a", "2020": 5}]));
    assert_eq!(shell.imported("x,y\nid,1\na,5\n", "--header-line 2", &[]), json!([{"id": "a", "1": 5}]));
}

#[test]
fn a_last_row_that_is_called_total_can_be_kept() {
    let (shell, table) = (Shell::new(), "id,stations\nShell,5\nTotal,7\n");
    assert_eq!(shell.imported(table, "", &["--keep-totals"]), json!([{"id": "Shell", "stations": 5}]));
    assert_eq!(shell.imported(table, "--keep-totals", &[])[1], json!({"id": "Total", "stations": 7}));
}

#[test]
fn a_column_called_star_hides_no_other_from_a_search() {
    let shell = Shell::new();
    shell.pipe("title,*\nEmma,starred\n", "import - -c c").text();
    assert_eq!(["emma", "starred"].map(|q| shell.server.found(&[("q", q)])), [1, 1]);
}
