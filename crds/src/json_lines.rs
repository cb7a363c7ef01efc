//! A list stored as one text, with a line of JSON for each entry.
//!
//! The API server validates and tracks every field of an object at each write. As a list of objects,
//! a node's history would double the time that each write to its HostState takes.

use serde::{
    Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error as _,
};

pub fn serialize<T: Serialize, S: Serializer>(list: &[T], to: S) -> Result<S::Ok, S::Error> {
    let lines: Result<Vec<String>, _> = list.iter().map(serde_json::to_string).collect();
    to.serialize_str(&lines.map_err(S::Error::custom)?.join("\n"))
}

/// Skips a line that can't be parsed. No schema checks the lines, and an error would hide the whole object.
pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let text = String::deserialize(from)?;
    Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::host_state::HostStateStatus;

    #[test]
    fn a_change_stays_on_its_line_and_a_damaged_line_costs_only_itself() {
        let line = r#"{"sequence":1,"time":"2026-01-02T03:04:05Z","config":"a","action":"x\ny"}"#;
        let stored = json!({"summary": "1/1", "history": format!("{line}\n{{oops\n{line}")});
        let status: HostStateStatus = serde_json::from_value(stored).unwrap();
        assert_eq!(Vec::from_iter(status.history.iter().map(|it| &it.action)), ["x\ny", "x\ny"]);
        assert_eq!(json!(status)["history"], format!("{line}\n{line}"));
    }
}
