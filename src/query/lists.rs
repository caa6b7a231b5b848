//! Comma lists whose items may hold commas of their own.

/// The items of a list, trimmed, without the blank ones. Brackets and backticks protect commas.
pub(super) fn list(text: &str) -> impl Iterator<Item = &str> + Clone {
    let (mut depth, mut is_quoted) = (0usize, false);
    let is_separator = move |character: char| {
        match character {
            '`' => is_quoted = !is_quoted,
            '(' | '[' | '{' if !is_quoted => depth += 1,
            ')' | ']' | '}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0 && !is_quoted
    };
    text.split(is_separator).map(str::trim).filter(|item| !item.is_empty())
}

/// The name and the arguments of `name(arguments)`.
pub(super) fn call(text: &str) -> Option<(&str, &str)> {
    text.trim().strip_suffix(')')?.split_once('(').map(|(name, arguments)| (name.trim(), arguments.trim()))
}

/// The two sides of `name: value`.
pub(super) fn option(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').map(|(name, value)| (name.trim(), value.trim()))
}

/// What stands between `[` and `]`.
pub(super) fn bracketed(text: &str) -> Option<&str> {
    text.trim().strip_prefix('[')?.strip_suffix(']')
}

pub(super) fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// The target of `target:asc` or `target:desc`, and whether it is the latter.
pub(super) fn directed(text: &str) -> Option<(&str, bool)> {
    let (target, direction) = text.rsplit_once(':')?;
    let is = |word| direction.trim().eq_ignore_ascii_case(word);
    (is("asc") || is("desc")).then(|| (target.trim(), is("desc")))
}
