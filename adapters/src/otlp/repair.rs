//! JSON as senders write it, where the strict reader would refuse a whole export for one value.

use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::Value;

use crate::json::tidy;

/// Never read here, and spelled in several ways: an empty list has no `values`, and an enum may be its name.
const UNREAD: [&str; 5] = ["arrayValue", "kvlistValue", "severityNumber", "kind", "flags"];

pub(super) fn repair(json: &str) -> serde_json::Result<String> {
    let mut export = serde_json::from_str(&tidy(json))?;
    mend(&mut export);
    Ok(export.to_string())
}

fn mend(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mend),
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() && !UNREAD.contains(&name.as_str()));
            // As text, a number such as NaN spoils only the record that needs it.
            let is_whole =
                |number: &Value| number.is_i64() || number.as_str().is_some_and(|it| it.parse::<i64>().is_ok());
            let odd = match (fields.get("intValue"), fields.get("doubleValue")) {
                (Some(number), _) if !is_whole(number) => fields.remove("intValue"),
                (_, Some(number)) if !number.is_number() => fields.remove("doubleValue"),
                _ => None,
            };
            if let Some(number) = odd {
                let text = number.as_str().map_or_else(|| number.to_string(), str::to_owned);
                fields.insert("stringValue".to_owned(), text.into());
            }
            fields.values_mut().for_each(mend);
            if let Some(code) = fields.get_mut("code").filter(|code| code.is_string()) {
                *code = StatusCode::from_str_name(code.as_str().unwrap_or_default()).map_or(0, i32::from).into();
            }
        }
        _ => {}
    }
}
