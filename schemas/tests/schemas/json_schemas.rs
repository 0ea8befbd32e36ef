use std::{env, fs, path::Path};

use schemars::{JsonSchema, generate::SchemaSettings};
use tenko_schemas::{Change, Event};

fn check<T: JsonSchema>(file: &str, settings: SchemaSettings) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("json").join(file);
    let current = serde_json::to_string_pretty(&settings.into_generator().into_root_schema_for::<T>()).unwrap() + "\n";
    if env::var_os("UPDATE_SCHEMAS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    let kept = fs::read_to_string(path).unwrap();
    // As values, because the order of keys depends on which features of serde_json a build has.
    let [kept, current] = [kept, current].map(|text| text.parse::<serde_json::Value>().unwrap());
    assert!(kept == current, "{file} is out of date; run UPDATE_SCHEMAS=1 cargo test -p tenko-schemas");
}

#[test]
fn the_files_are_current() {
    check::<Event>("event.schema.json", SchemaSettings::draft2020_12().for_deserialize());
    check::<Change>("change.schema.json", SchemaSettings::draft2020_12().for_serialize());
}
