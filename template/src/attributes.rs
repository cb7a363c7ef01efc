//! Makes the filters that read an attribute of each element strict. Jinja's own pass over a missing one, so a
//! typing mistake would select every element or none.

use minijinja::{
    Environment, Error, State, Value, filters,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};

use crate::{compare::require_defined, error::invalid, operators};

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_test(operators::CONDITION, |value: &Value| {
        require_defined(value)?;
        operators::condition(value.clone()).map(|it| it.is_true())
    });
    add_selecting(environment, "select", false, Value::from_function(filters::select));
    add_selecting(environment, "reject", false, Value::from_function(filters::reject));
    add_selecting(environment, "selectattr", true, Value::from_function(filters::selectattr));
    add_selecting(environment, "rejectattr", true, Value::from_function(filters::rejectattr));
    add_strict(environment, "map", None, Value::from_function(filters::map));
    add_strict(environment, "unique", None, Value::from_function(filters::unique));
    add_strict(environment, "groupby", Some(1), Value::from_function(filters::groupby));
    add_strict(environment, "sum", Some(1), Value::from_function(filters::sum));
}

/// Adds a filter that takes a test. Without one, it judges a value as `{% if %}` does.
fn add_selecting(
    environment: &mut Environment<'_>,
    name: &'static str,
    has_attribute: bool,
    filter: Value,
) {
    environment.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let mut arguments = arguments.into_values();
        if arguments.len() == 1 + usize::from(has_attribute) {
            arguments.push(operators::CONDITION.into());
        }
        if let [all, attribute, test, ..] = &arguments[..]
            && has_attribute
            && !matches!(test.as_str(), Some("defined" | "undefined"))
        {
            require_in_each(state, name, all, &attribute.to_string())?;
        }
        filter.call(state, &arguments)
    });
}

/// Adds a filter that takes `attribute=`, or the attribute at `position`, where the list itself is at 0.
pub fn add_strict(
    environment: &mut Environment<'_>,
    name: &'static str,
    position: Option<usize>,
    filter: Value,
) {
    environment.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let arguments = arguments.into_values();
        let (plain, options): (&[Value], Kwargs) = from_args(&arguments)?;
        let attribute = match position.and_then(|at| plain.get(at)).filter(|it| !it.is_none()) {
            Some(attribute) => Some(attribute.clone()),
            None => options.get::<Option<Value>>("attribute")?,
        };
        if let (Some(all), Some(attribute)) = (plain.first(), attribute)
            && !options.has("default")
        {
            // `sort` takes several attributes.
            for path in attribute.to_string().split(|it| it == ',' && name == "sort") {
                require_in_each(state, name, all, if name == "sort" { path.trim() } else { path })?;
            }
        }
        filter.call(state, &arguments)
    });
}

fn require_in_each(state: &State, name: &str, all: &Value, path: &str) -> Result<(), Error> {
    // The filter itself reports a value that is no list.
    let Ok(elements) = all.try_iter() else { return Ok(()) };
    for (index, element) in elements.enumerate() {
        state.consume_fuel(1)?;
        let found = path.split('.').try_fold(element, |value, part| match part.parse() {
            Ok(at) => value.get_item_by_index(at),
            Err(_) => value.get_attr(part),
        });
        if !found.is_ok_and(|it| !it.is_undefined()) {
            let (number, path) = (index + 1, hostconfig_text::head(path, 60));
            return Err(invalid(format!(
                "`{name}` finds no attribute {path:?} in element {number}; correct the name, or write `selectattr({path:?}, \"defined\")` first"
            )));
        }
    }
    Ok(())
}
