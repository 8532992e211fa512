//! `${NAME}` in a value. Expansion follows YAML parsing, so a variable is never read as YAML.

pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Replaces each `${NAME}` with the variable's value, and `$${` with `${`.
pub(super) fn expand(text: &str, environment: Environment) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, tail) = after
            .split_once('}')
            .filter(|(name, _)| is_variable_name(name))
            .ok_or("`${` must open a variable such as ${NAME}; write `$${` for the text itself")?;
        expanded += &environment(name).ok_or_else(|| {
            format!("the environment variable {name} is not set; export it before running lontra")
        })?;
        rest = tail;
    }
    Ok(expanded + rest)
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
