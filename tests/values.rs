//! What a document gives the index.

use serde_json::json;
use shrike::schema::geo::Point;
use shrike::schema::value::Value;
use shrike::schema::{DocumentError, DocumentReader, FieldValue, Scalar, Schema};

fn schema(fields: serde_json::Value) -> Schema {
    let definition = json!({"name": "c", "enable_nested_fields": true, "fields": fields});
    Schema::new(serde_json::from_value(definition).unwrap()).unwrap()
}

/// Each column entry as `name=value@element`, and each empty value as its name.
fn columns(mut schema: Schema, document: serde_json::Value) -> Result<String, DocumentError> {
    let document = loop {
        match DocumentReader::default().document(&schema, document.to_string().into(), || "1".into()) {
            Err(DocumentError::NewFields(detections)) => schema = schema.with_detected(&detections).unwrap(),
            read => break read?,
        }
    };
    let shown = document.values().filter_map(|(id, value)| {
        let (name, scalar) = (&schema.field(id).name, schema.field(id).kind.scalar);
        match value {
            FieldValue::Text(_) => None,
            FieldValue::Empty => Some(name.clone()),
            FieldValue::Column(ring, _) if scalar == Scalar::Geopolygon => {
                Some(format!("{name}={}", ring.len() / Point::BYTES))
            }
            FieldValue::Column(bytes, at) => {
                Some(format!("{name}={}@{}", Value::decode(scalar, bytes), at.0))
            }
        }
    });
    Ok(Vec::from_iter(shown).join(" "))
}

#[test]
fn objects_in_arrays_are_numbered_as_they_open() {
    let document =
        json!({"a": [{"n": 1, "b": [{"n": 2}, {}], "o": {"n": [3]}}, null, {"n": 4}], "z": {"n": 5}});
    assert_eq!(
        columns(schema(json!([{"name": ".*", "type": "auto"}])), document).unwrap(),
        "a=true@1 a.n=1@1 a.b=true@2 a.b.n=2@2 a.b=true@3 a.o=true@1 a.o.n=3@1 a=true@4 a.n=4@4 z=true@0 z.n=5@0"
    );
}

#[test]
fn empty_values_are_noted_even_before_their_type_is_known() {
    let document = json!({"s": "", "l": [], "o": {}, "t": [""], "n": null});
    assert_eq!(
        columns(schema(json!([{"name": ".*", "type": "auto"}])), document).unwrap(),
        "s s=@0 l o o=true@0 t=@0"
    );
}

#[test]
fn a_point_or_a_polygon_is_one_value() {
    let optional = |name: &str, kind: &str| json!({"name": name, "type": kind, "optional": true});
    let places = || {
        let lists = [optional("l", "geopoint[]"), optional("a.p", "geopoint[]")];
        schema(json!([optional("p", "geopoint"), lists[0], lists[1], optional("g", "geopolygon")]))
    };
    assert_eq!(Vec::from_iter(places().fields().iter().map(|field| field.sort)), [true, true, true, false]);
    let document =
        json!({"p": [1.5, 2], "l": [[3, 4], [5, 6]], "a": [{"p": [7, 8]}], "g": [0, 0, 0, 1, 1, 1]});
    assert_eq!(columns(places(), document).unwrap(), "p=[1.5,2]@0 l=[3,4]@0 l=[5,6]@0 a.p=[7,8]@1 g=3");
    let misfits = [
        json!({"p": [1]}),
        json!({"p": []}),
        json!({"p": [[1, 2]]}),
        json!({"p": [0, 181]}),
        json!({"p": {"a": 1}}),
        json!({"l": [1, 2]}),
        json!({"g": [0, 0, 1, 1]}),
        json!({"g": [0, 0, 0, 1, 1, 1, 2]}),
    ];
    for document in misfits {
        assert!(columns(places(), document.clone()).is_err(), "{document}");
    }
}

#[test]
fn a_schema_knows_the_names_that_it_could_have() {
    let schema = schema(json!([
        {"name": "o", "type": "object"},
        {"name": "off", "type": "object", "index": false},
        {"name": ".*_n", "type": "int32"},
        {"name": "any", "type": "auto"},
    ]));
    assert!(["o.x.y", "a_n", "any", "any.x"].iter().all(|name| schema.could_have(name)));
    assert!(!["off.x", "a_nn", "a_n.x", "other"].iter().any(|name| schema.could_have(name)));
}
