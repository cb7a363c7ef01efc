//! Filters for lists and maps.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args},
};

use super::types::wrong_type;
use crate::{compare::require_defined, data::MAX_DEPTH, error::invalid, operators};

type Map = BTreeMap<Value, Value>;

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("dict2items", dict2items);
    environment.add_filter("items2dict", items2dict);
    environment.add_filter("combine", combine);
    environment.add_filter("flatten", flatten);
    environment.add_filter("ternary", ternary);
    environment.add_filter("union", |state: &State, one: &Value, other: &Value| {
        let all = [list_for(state, "union", one)?, list_for(state, "union", other)?];
        Ok::<_, Error>(unique(all.into_iter().flatten()))
    });
    for (name, keeps_shared) in [("intersect", true), ("difference", false)] {
        environment.add_filter(name, move |state: &State, one: &Value, other: &Value| {
            let other = BTreeSet::from_iter(list_for(state, name, other)?);
            let one = list_for(state, name, one)?.into_iter();
            Ok::<_, Error>(unique(one.filter(|it| other.contains(it) == keeps_shared)))
        });
    }
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn list_for(state: &State, name: &str, value: &Value) -> Result<Vec<Value>, Error> {
    if !is_list(value) {
        return Err(wrong_type(name, "a list", value));
    }
    value.try_iter()?.map(|it| state.consume_fuel(1).map(|()| it)).collect()
}

fn map_for(state: &State, name: &str, value: &Value) -> Result<Map, Error> {
    if value.kind() != ValueKind::Map {
        return Err(wrong_type(name, "a map", value));
    }
    let entry = |key: Value| state.consume_fuel(1).and(value.get_item(&key)).map(|it| (key, it));
    value.try_iter()?.map(entry).collect()
}

fn unique(all: impl Iterator<Item = Value>) -> Value {
    let mut seen = BTreeSet::new();
    all.filter(|it| seen.insert(it.clone())).collect()
}

fn item_names(options: &Kwargs) -> Result<[Value; 2], Error> {
    let key = options.get::<Option<&str>>("key_name")?.unwrap_or("key");
    let value = options.get::<Option<&str>>("value_name")?.unwrap_or("value");
    options.assert_all_used()?;
    Ok([key.into(), value.into()])
}

fn dict2items(state: &State, map: &Value, options: Kwargs) -> Result<Value, Error> {
    let names = item_names(&options)?;
    let item = |(key, value)| Value::from_pairs(names.clone().into_iter().zip([key, value]));
    Ok(map_for(state, "dict2items", map)?.into_iter().map(item).collect())
}

fn items2dict(state: &State, items: &Value, options: Kwargs) -> Result<Value, Error> {
    let [key, value] = item_names(&options)?;
    let mut map = Map::new();
    for item in list_for(state, "items2dict", items)? {
        let mut item = map_for(state, "items2dict", &item)?;
        let lacking = || invalid(format!("`items2dict` needs {key} and {value} in each element"));
        map.extend([item.remove(&key).zip(item.remove(&value)).ok_or_else(lacking)?]);
    }
    Ok(Value::from(map))
}

fn combine(state: &State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (maps, options): (&[Value], Kwargs) = from_args(&arguments)?;
    let is_recursive = options.get::<Option<bool>>("recursive")? == Some(true);
    options.assert_all_used()?;
    let mut merged = Map::new();
    for map in flattened(state, maps.to_vec(), 1)? {
        merge(state, &mut merged, &map, if is_recursive { MAX_DEPTH } else { 0 })?;
    }
    Ok(Value::from(merged))
}

fn merge(state: &State, into: &mut Map, later: &Value, levels: usize) -> Result<(), Error> {
    let is_map = |it: &Value| it.kind() == ValueKind::Map;
    for (key, mut value) in map_for(state, "combine", later)? {
        if let Some(earlier) =
            into.get(&key).filter(|it| levels > 0 && is_map(it) && is_map(&value))
        {
            let mut inner = map_for(state, "combine", earlier)?;
            merge(state, &mut inner, &value, levels - 1)?;
            value = Value::from(inner);
        }
        into.insert(key, value);
    }
    Ok(())
}

fn flatten(
    state: &State,
    all: &Value,
    levels: Option<usize>,
    options: Kwargs,
) -> Result<Value, Error> {
    let levels = options.get::<Option<usize>>("levels")?.or(levels).unwrap_or(MAX_DEPTH);
    let skips_nulls = options.get::<Option<bool>>("skip_nulls")? != Some(false);
    options.assert_all_used()?;
    let all = flattened(state, list_for(state, "flatten", all)?, levels.min(MAX_DEPTH))?;
    all.iter().try_for_each(require_defined)?;
    Ok(all.into_iter().filter(|it| !(skips_nulls && it.is_none())).collect())
}

fn flattened(state: &State, all: Vec<Value>, levels: usize) -> Result<Vec<Value>, Error> {
    let mut flat = Vec::new();
    for item in all {
        if levels > 0 && is_list(&item) {
            flat.extend(flattened(state, list_for(state, "flatten", &item)?, levels - 1)?);
        } else {
            flat.push(item);
        }
    }
    Ok(flat)
}

fn ternary(value: Value, yes: Value, no: Value, if_none: Option<Value>) -> Result<Value, Error> {
    require_defined(&value)?;
    Ok(match if_none {
        Some(if_none) if value.is_none() => if_none,
        _ if operators::condition(value)?.is_true() => yes,
        _ => no,
    })
}
